//! NVRTC's functions, which pass everything on to the real NVRTC. On the way they can plant a
//! fault in the source or the options, and record what was compiled.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use libloading::Library;

use crate::{recording, variables};

pub(super) type Program = *mut c_void;
pub(super) type Texts = *const *const c_char;

thread_local! {
    /// Whether the fault is in the program that this thread is building.
    static IS_PLANTED: Cell<bool> = const { Cell::new(false) };
    /// That program's main source and its options.
    static RECIPE: RefCell<(String, String)> = RefCell::default();
}

/// A function of the real NVRTC.
///
/// # Safety
///
/// `F` must be its signature.
unsafe fn real<F: Copy>(name: &str) -> F {
    static REAL: LazyLock<Library> = LazyLock::new(|| {
        let path = PathBuf::from(env::var_os(variables::NVRTC).unwrap_or("libnvrtc.so.13".into()));
        // SAFETY: these are NVIDIA's libraries.
        let open = |path| unsafe { Library::new(path) }.expect("the real NVRTC loads");
        // NVRTC opens its builtins by name, so they must be open already.
        let folder = path.parent().and_then(|folder| fs::read_dir(folder).ok());
        for file in folder.into_iter().flatten().flatten() {
            if file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.") {
                std::mem::forget(open(file.path()));
            }
        }
        open(path)
    });
    // SAFETY: the caller's promise, and the library is never unloaded.
    *unsafe { REAL.get::<F>(name) }.expect("NVRTC has this function")
}

/// Calls the real function of this name.
macro_rules! pass_on {
    ($name:ident($($argument:expr => $type:ty),*)) => {
        real::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name))($($argument),*)
    };
}

macro_rules! unchanged {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        pub(super) unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: the signature is that of `nvrtc.h`, and the arguments are the caller's.
            unsafe { pass_on!($name($($parameter => $type),*)) }
        }
    )*};
}

unchanged! {
    nvrtcGetNumSupportedArchs(count: *mut c_int);
    nvrtcGetPTXSize(program: Program, size: *mut usize);
    nvrtcGetProgramLogSize(program: Program, size: *mut usize);
    nvrtcGetProgramLog(program: Program, log: *mut c_char);
    nvrtcDestroyProgram(program: *mut Program);
}

fn plays_nvrtc_12() -> bool {
    env::var_os(variables::AS_NVRTC_12).is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) -> c_int {
    // SAFETY: the signature is that of `nvrtc.h`, and the caller has room for both.
    unsafe {
        let status = pass_on!(nvrtcVersion(major => *mut c_int, minor => *mut c_int));
        if plays_nvrtc_12() {
            major.write(12);
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetSupportedArchs(architectures: *mut c_int) -> c_int {
    // SAFETY: the signature is that of `nvrtc.h`, and the list is never empty.
    unsafe {
        let status = pass_on!(nvrtcGetSupportedArchs(architectures => *mut c_int));
        if plays_nvrtc_12() {
            architectures.write(60);
        }
        status
    }
}

/// Copies of the texts, with the fault planted wherever it fits.
///
/// # Safety
///
/// `texts` must point at `count` C strings.
unsafe fn with_fault(texts: Texts, count: c_int) -> Vec<CString> {
    let edit = env::var(variables::REPLACE).ok().zip(env::var(variables::WITH).ok());
    // SAFETY: the caller's promise.
    let texts = (0..count as usize).map(|k| unsafe { CStr::from_ptr(*texts.add(k)) });
    let edited = |text: &CStr| match (&edit, text.to_string_lossy()) {
        (Some((old, new)), text) if text.contains(old) => {
            IS_PLANTED.set(true);
            CString::new(text.replace(old, new)).expect("a variable has no zero bytes")
        }
        _ => text.into(),
    };
    texts.map(edited).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn nvrtcCreateProgram(
    program: *mut Program,
    source: *const c_char,
    name: *const c_char,
    count: c_int,
    files: Texts,
    names: Texts,
) -> c_int {
    IS_PLANTED.set(false);
    // SAFETY: the arguments are the caller's, or copies of them.
    unsafe {
        RECIPE.set((CStr::from_ptr(source).to_string_lossy().into(), String::new()));
        let files = with_fault(files, count);
        pass_on!(nvrtcCreateProgram(
            program => *mut Program, source => *const c_char, name => *const c_char,
            count => c_int, pointers(&files).as_ptr() => Texts, names => Texts
        ))
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn nvrtcCompileProgram(
    program: Program,
    count: c_int,
    options: Texts,
) -> c_int {
    // SAFETY: the caller gives this many.
    let options = unsafe { with_fault(options, count) };
    if let Ok(old) = env::var(variables::REPLACE) {
        assert!(IS_PLANTED.get(), "there is no {old:?} to replace");
    }
    let words: Vec<_> = options.iter().map(|option| option.to_string_lossy()).collect();
    RECIPE.with_borrow_mut(|recipe| recipe.1 = words.join(" "));
    // SAFETY: the arguments are the caller's, or copies of them.
    unsafe {
        pass_on!(nvrtcCompileProgram(
            program => Program, count => c_int, pointers(&options).as_ptr() => Texts
        ))
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn nvrtcGetPTX(program: Program, ptx: *mut c_char) -> c_int {
    // SAFETY: the caller has room for the PTX, which ends with a zero.
    unsafe {
        let status = pass_on!(nvrtcGetPTX(program => Program, ptx => *mut c_char));
        if status == 0 {
            let ptx = CStr::from_ptr(ptx).to_string_lossy();
            RECIPE.with_borrow(|(source, options)| recording::compiled(&ptx, source, options));
        }
        status
    }
}
