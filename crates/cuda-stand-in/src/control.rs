//! Loads the shared library and calls its controls. The copy of this crate that is linked into a test is not the
//! one that cudarc talks to, so every control goes through the loaded one.
#![allow(unsafe_code)]

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::sync::{LazyLock, Once};

use libloading::Library;

use crate::Counters;

/// The loaded driver. Each method concerns the calling thread alone.
pub struct StandIn(Library);

/// The shared library. Cargo puts it beside the test binary when this crate is a dependency.
pub fn library_path() -> PathBuf {
    let test_binary = std::env::current_exe().expect("the test binary has a path");
    test_binary.with_file_name(format!("{DLL_PREFIX}cuda_stand_in{DLL_SUFFIX}"))
}

/// Makes the stand-in this process's CUDA driver. Call it before cudarc first looks for one.
///
/// # Panics
///
/// If the shared library is not at [`library_path`].
pub fn install() -> &'static StandIn {
    static LOADED: LazyLock<StandIn> = LazyLock::new(|| {
        let path = library_path();
        // SAFETY: the library is this crate, which runs no code when it is loaded.
        StandIn(
            unsafe { Library::new(&path) }
                .unwrap_or_else(|error| panic!("{}: {error:?}", path.display())),
        )
    });
    &LOADED
}

/// As [`install`], and tensorcmp keeps its kernels in `folder` unless it has been told of another.
///
/// A test must come here before it does anything that reads the environment outside Rust.
pub fn install_with_cache(folder: &str) -> &'static StandIn {
    static CACHE: Once = Once::new();
    CACHE.call_once(|| {
        if std::env::var_os("TENSORCMP_CACHE_DIR").is_none() {
            // SAFETY: other tests wait here, and Rust's own reads take a lock.
            unsafe { std::env::set_var("TENSORCMP_CACHE_DIR", folder) };
        }
    });
    install()
}

impl StandIn {
    /// Takes the message of the last fault or refused call, and lets calls succeed again.
    pub fn take_fault(&self) -> Option<String> {
        let mut buffer = [0; 4096];
        let take =
            self.function::<unsafe extern "C" fn(*mut u8, usize) -> usize>("stand_in_take_fault");
        // SAFETY: the buffer has the stated capacity.
        let length = unsafe { take(buffer.as_mut_ptr(), buffer.len()) };
        (length > 0).then(|| String::from_utf8_lossy(&buffer[..length]).into_owned())
    }

    /// Fails any device allocation that would take [`Counters::live_bytes`] over the limit.
    pub fn set_memory_limit(&self, bytes: Option<u64>) {
        self.function::<extern "C" fn(u64)>("stand_in_set_memory_limit")(bytes.unwrap_or(u64::MAX));
    }

    /// Sets what both devices report.
    pub fn set_compute_capability(&self, major: i32, minor: i32) {
        self.function::<extern "C" fn(i32, i32)>("stand_in_set_compute_capability")(major, minor);
    }

    /// Runs only the last blocks of each later launch, to reach large indices quickly.
    pub fn run_last_blocks(&self, count: Option<u32>) {
        self.function::<extern "C" fn(u32)>("stand_in_run_last_blocks")(count.unwrap_or(u32::MAX));
    }

    /// What this thread has done so far.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.function::<extern "C" fn(&mut Counters)>("stand_in_counters")(&mut counters);
        counters
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: each caller above gives the signature in `api/controls.rs`, and the library is never unloaded.
        *unsafe { self.0.get::<F>(name) }.expect("the library exports its controls")
    }
}
