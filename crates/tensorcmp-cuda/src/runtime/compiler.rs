//! Compiling a kernel with NVRTC or hiprtc, whose functions differ only in their prefix.
#![expect(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int},
    fs,
    hash::Hash,
    path::Path,
};

use libloading::Library;
use tensorcmp::Result;

use super::{Handle, library::open};
use crate::error::device_error;

type Texts = *const *const c_char;

/// Each included file's name and text.
type Files = [(&'static str, &'static str)];

/// Calls a function, whose parameters have the given types. It is `None` on any failure.
macro_rules! call {
    ($rtc:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $rtc.library
            .get::<unsafe extern "C" fn($($type),*) -> c_int>(&format!("{}{}", $rtc.prefix, $name))
            .ok()
            .and_then(|function| (function($($argument),*) == 0).then_some(()))
    };
}

pub(super) struct RtcLibrary {
    library: &'static Library,
    prefix: &'static str,
}

impl RtcLibrary {
    pub(super) fn open(path: &Path, prefix: &'static str) -> Option<Self> {
        let (library, stem) = (open(path)?, format!("lib{prefix}-builtins.so."));
        let siblings = path.parent().and_then(|folder| fs::read_dir(folder).ok());
        // It opens these by name, which fails in pip's folders unless they are open already.
        for file in siblings.into_iter().flatten().flatten() {
            if file.file_name().to_string_lossy().starts_with(&stem) {
                open(&file.path());
            }
        }
        Some(Self { library, prefix })
    }

    /// NVRTC's version, and the architectures that it knows.
    pub(super) fn nvrtc_support(&self) -> Option<([c_int; 2], Vec<c_int>)> {
        let ([mut major, mut minor], mut count) = ([0; 2], 0);
        // SAFETY: the signatures are those of `nvrtc.h`, and the list has the length that it asked for.
        unsafe {
            call!(self, "Version", &mut major => *mut c_int, &mut minor => *mut c_int)?;
            call!(self, "GetNumSupportedArchs", &mut count => *mut c_int)?;
            let mut architectures = vec![0; count.try_into().ok()?];
            call!(self, "GetSupportedArchs", architectures.as_mut_ptr() => *mut c_int)?;
            Some(([major, minor], architectures))
        }
    }

    /// One of a program's products.
    ///
    /// # Safety
    ///
    /// `program` must be alive.
    unsafe fn take(&self, program: Handle, product: &str) -> Option<Vec<u8>> {
        let mut len = 0;
        // SAFETY: every product has this pair of functions, and the second fills `len` bytes.
        unsafe {
            call!(self, format!("Get{product}Size"), program => Handle, &mut len => *mut usize)?;
            let mut bytes = vec![0; len];
            call!(self, format!("Get{product}"), program => Handle, bytes.as_mut_ptr() => *mut u8)?;
            Some(bytes)
        }
    }
}

/// With the source, this decides what a compilation yields.
#[derive(Hash)]
pub(super) struct Target {
    /// The compiler's name and version.
    pub title: String,
    pub options: Vec<String>,
    /// What the compiler's functions call the image.
    pub product: &'static str,
}

/// A compiler that is set up for one device.
pub(crate) struct Compiler {
    rtc: RtcLibrary,
    /// The environment variable that names another.
    variable: &'static str,
    target: Target,
}

impl Compiler {
    pub(super) fn new(rtc: RtcLibrary, variable: &'static str, target: Target) -> Self {
        Self { rtc, variable, target }
    }

    pub(crate) fn key(&self) -> impl Hash {
        &self.target
    }

    pub(crate) fn compile(&self, source: &str, files: &Files) -> Result<Vec<u8>> {
        let Self { rtc, variable, target } = self;
        let failure = |cause: &str| {
            device_error(format!(
                "{} could not compile a kernel ({cause}); reinstall it, or set {variable} to \
                 another. Tensors copied to the host need no compiler",
                target.title
            ))
        };
        let source = Strings::of([source]);
        let names = Strings::of(files.iter().map(|&(name, _)| name));
        let files = Strings::of(files.iter().map(|&(_, text)| text));
        let options = Strings::of(target.options.iter().map(String::as_str));
        let mut program = Handle::default();
        // SAFETY: the signatures are those of `nvrtc.h` and `hiprtc.h`, and each list has the
        // length given.
        let (image, log) = unsafe {
            call!(rtc, "CreateProgram",
                &mut program => *mut Handle,
                source.pointers[0] => *const c_char,
                c"tensorcmp.cu".as_ptr() => *const c_char,
                files.count() => c_int,
                files.pointers.as_ptr() => Texts,
                names.pointers.as_ptr() => Texts
            )
            .ok_or_else(|| failure("it took no program"))?;
            let compiled = call!(rtc, "CompileProgram",
                program => Handle, options.count() => c_int, options.pointers.as_ptr() => Texts
            );
            let image = compiled.and_then(|()| rtc.take(program, target.product));
            let log = image.is_none().then(|| rtc.take(program, "ProgramLog")).flatten();
            call!(rtc, "DestroyProgram", &mut program => *mut Handle);
            (image, log.unwrap_or_default())
        };
        image.ok_or_else(|| {
            let log = String::from_utf8_lossy(&log);
            let cause = log.lines().find(|line| line.contains("error"));
            failure(cause.unwrap_or("it gave no reason"))
        })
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
