//! Finding NVRTC, and compiling with it.
//!
//! It is loaded here and not through cudarc, which takes no path and tries versions that the
//! driver cannot run.
#![expect(unsafe_code)]

use std::{
    env,
    ffi::{CStr, CString, c_char, c_int, c_void},
    fs,
    path::{Path, PathBuf},
    ptr,
    sync::{Mutex, OnceLock},
};

use libloading::Library;
use tensorcmp::Result;

use crate::{error::device_error, lock::lock, variant::FILES};

/// With any of these at its default, borderline elements get other verdicts than on the CPU.
const EXACT_ARITHMETIC: [&str; 4] =
    ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

const OLDEST_MAJOR: i32 = 12;

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds folders to search before the system's, such as those where pip puts NVRTC.
pub fn look_for_nvrtc_in(folders: impl IntoIterator<Item = PathBuf>) {
    lock(&FOLDERS).extend(folders);
}

type Handle = *mut c_void;
type Texts = *const *const c_char;

pub(crate) struct Nvrtc {
    library: Library,
    /// NVRTC opens these by name, which fails in pip's folders unless they are open already.
    _builtins: Vec<Library>,
    version: [c_int; 2],
    architectures: Vec<c_int>,
}

/// All that decides what a compilation yields.
#[derive(Hash)]
pub(crate) struct Program {
    version: [c_int; 2],
    source: String,
    files: &'static [(&'static str, &'static str)],
    options: Vec<String>,
    is_cubin: bool,
}

/// Calls an NVRTC function, whose parameters have the given types. It is `None` on any failure.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $library
            .get::<unsafe extern "C" fn($($type),*) -> c_int>($name)
            .ok()
            .and_then(|function| (function($($argument),*) == 0).then_some(()))
    };
}

impl Nvrtc {
    /// One whose code a driver for CUDA `driver_major` can run. A failure is not remembered.
    pub(crate) fn get(driver_major: i32) -> Result<&'static Self> {
        static FOUND: OnceLock<Nvrtc> = OnceLock::new();
        if let Some(nvrtc) = FOUND.get() {
            return Ok(nvrtc);
        }
        let nvrtc = match env::var_os("TENSORCMP_NVRTC").filter(|path| !path.is_empty()) {
            Some(path) => Self::open(path.as_ref()).ok_or_else(|| {
                device_error(format!(
                    "TENSORCMP_NVRTC is {path:?}, which does not load as NVRTC; correct or unset it"
                ))
            }),
            None => Self::search(driver_major),
        }?;
        Ok(FOUND.get_or_init(|| nvrtc))
    }

    fn search(driver_major: i32) -> Result<Self> {
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].map(env::var_os).into_iter().flatten();
        let toolkits =
            toolkits.chain(["/usr/local/cuda".into()]).map(|home| Path::new(&home).join("lib64"));
        // The empty folder leaves the search to the system's loader.
        let folders: Vec<_> =
            lock(&FOLDERS).iter().cloned().chain([PathBuf::new()]).chain(toolkits).collect();
        let names = (OLDEST_MAJOR..=driver_major).rev().map(|major| format!("libnvrtc.so.{major}"));
        let mut paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
        paths.find_map(|path| Self::open(&path)).ok_or_else(|| {
            device_error(match driver_major {
                ..OLDEST_MAJOR => format!(
                    "the driver runs CUDA {driver_major}; update it to {OLDEST_MAJOR} or later"
                ),
                _ => format!(
                    "NVRTC was not found; run pip install \"{}\", \
                     or set TENSORCMP_NVRTC to the path of libnvrtc.so.{driver_major}",
                    if driver_major == OLDEST_MAJOR {
                        "nvidia-cuda-nvrtc-cu12"
                    } else {
                        "tensorcmp[cuda]"
                    }
                ),
            })
        })
    }

    fn open(path: &Path) -> Option<Self> {
        let siblings =
            path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
        let builtins = siblings
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."));
        // SAFETY: these are NVIDIA's libraries, or what the user says are, and the signatures are
        // those of `nvrtc.h`.
        unsafe {
            let library = Library::new(path).ok()?;
            let _builtins = builtins.filter_map(|file| Library::new(file.path()).ok()).collect();
            let ([mut major, mut minor], mut count) = ([0; 2], 0);
            call!(library, "nvrtcVersion", &mut major => *mut c_int, &mut minor => *mut c_int)?;
            call!(library, "nvrtcGetNumSupportedArchs", &mut count => *mut c_int)?;
            let mut architectures = vec![0; count.try_into().ok()?];
            call!(library, "nvrtcGetSupportedArchs", architectures.as_mut_ptr() => *mut c_int)?;
            Some(Self { library, _builtins, version: [major, minor], architectures })
        }
    }

    /// A cubin, since a driver refuses the PTX of a newer NVRTC. PTX serves a newer GPU.
    pub(crate) fn program(&self, source: String, architecture: i32) -> Result<Program> {
        let [major, minor] = self.version;
        let nearest = self.architectures.iter().filter(|&&known| known <= architecture).max();
        let &nearest = nearest.ok_or_else(|| {
            device_error(format!(
                "NVRTC {major}.{minor} does not support sm_{architecture}; set TENSORCMP_NVRTC to an older one"
            ))
        })?;
        let is_cubin = nearest / 10 == architecture / 10;
        let target =
            format!("--gpu-architecture={}_{nearest}", if is_cubin { "sm" } else { "compute" });
        let options = EXACT_ARITHMETIC.map(String::from).into_iter().chain([target]).collect();
        Ok(Program { version: self.version, source, files: FILES, options, is_cubin })
    }

    pub(crate) fn compile(&self, program: &Program) -> Result<Vec<u8>> {
        let source = Strings::of([&program.source[..]]);
        let names = Strings::of(program.files.iter().map(|&(name, _)| name));
        let files = Strings::of(program.files.iter().map(|&(_, text)| text));
        let options = Strings::of(program.options.iter().map(String::as_str));
        let mut handle = ptr::null_mut();
        // SAFETY: the signatures are those of `nvrtc.h`, and each list has the length given.
        let (image, log) =
            unsafe {
                let image = call!(self.library, "nvrtcCreateProgram",
                &mut handle => *mut Handle,
                source.pointers[0] => *const c_char,
                c"tensorcmp.cu".as_ptr() => *const c_char,
                files.count() => c_int,
                files.pointers.as_ptr() => Texts,
                names.pointers.as_ptr() => Texts
            )
            .and_then(|()| call!(self.library, "nvrtcCompileProgram",
                handle => Handle, options.count() => c_int, options.pointers.as_ptr() => Texts
            ))
            .and_then(|()| self.take(handle, if program.is_cubin { "CUBIN" } else { "PTX" }));
                let log = self.take(handle, "ProgramLog").unwrap_or_default();
                call!(self.library, "nvrtcDestroyProgram", &mut handle => *mut Handle);
                (image, log)
            };
        image.ok_or_else(|| {
            let ([major, minor], log) =
                (self.version, CStr::from_bytes_until_nul(&log).unwrap_or_default());
            let log = log.to_string_lossy();
            let cause =
                log.lines().find(|line| line.contains("error")).unwrap_or("it gave no reason");
            device_error(format!(
                "NVRTC {major}.{minor} could not compile a kernel ({cause}); reinstall it, \
                 or set TENSORCMP_NVRTC to another. Tensors copied to the host need no NVRTC"
            ))
        })
    }

    /// One of a program's products.
    ///
    /// # Safety
    ///
    /// `handle` must be a live program, or null.
    unsafe fn take(&self, handle: Handle, product: &str) -> Option<Vec<u8>> {
        let mut len = 0;
        // SAFETY: every product has this pair of functions, and the second fills `len` bytes.
        unsafe {
            call!(self.library, &format!("nvrtcGet{product}Size"), handle => Handle, &mut len => *mut usize)?;
            let mut bytes = vec![0; len];
            call!(self.library, &format!("nvrtcGet{product}"), handle => Handle, bytes.as_mut_ptr() => *mut u8)?;
            Some(bytes)
        }
    }
}

/// An array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Strings {
    fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let own = |text| CString::new(text).expect("our source has no zero bytes");
        let owners: Vec<_> = texts.into_iter().map(own).collect();
        Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners }
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}
