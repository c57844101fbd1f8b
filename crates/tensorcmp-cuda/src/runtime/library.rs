//! Opening a vendor's shared library, which is never closed: none is made to be.
#![expect(unsafe_code)]

use std::{
    env,
    path::{Path, PathBuf},
};

use libloading::Library;

/// The path in an environment variable, if it has one.
pub(super) fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(super) fn open(path: &Path) -> Option<&'static Library> {
    // SAFETY: these are the vendors' libraries, or what the user says are.
    Some(Box::leak(Box::new(unsafe { Library::new(path) }.ok()?)))
}

/// The one that the process has already, or else the first that opens. A second copy of a run-time
/// would know nothing of the memory and streams of the first.
pub(super) fn open_runtime(mut paths: Vec<PathBuf>) -> Option<&'static Library> {
    paths.sort_by_cached_key(|path| !is_loaded(path));
    paths.iter().find_map(|path| open(path))
}

#[cfg(target_os = "linux")]
fn is_loaded(path: &Path) -> bool {
    use libloading::os::unix::{Library, RTLD_LAZY};
    // SAFETY: with this flag, nothing is loaded or run.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// Elsewhere a run-time has just one name.
#[cfg(not(target_os = "linux"))]
fn is_loaded(_: &Path) -> bool {
    false
}
