//! Environment variables that plant a fault in a whole process, or record its kernels.
//!
//! All but [`SKIP_WAITS`] and [`AMD_GPU`] need the program to load [`library_path`](crate::library_path) as its
//! NVRTC, and to find no kernel in a cache.

/// The path of the real NVRTC, unless it is installed system-wide.
pub const NVRTC: &str = "CUDA_STAND_IN_NVRTC";

/// Text to replace in the included files and the options of each compile. If it is in none of
/// them, the process aborts.
pub const REPLACE: &str = "CUDA_STAND_IN_REPLACE";

/// What takes the place of [`REPLACE`].
pub const WITH: &str = "CUDA_STAND_IN_WITH";

/// If it is set, the compiler calls itself NVRTC 12, and lists sm_60 as its oldest architecture.
pub const AS_NVRTC_12: &str = "CUDA_STAND_IN_AS_NVRTC_12";

/// If it is set, `cuStreamWaitEvent` does nothing.
pub const SKIP_WAITS: &str = "CUDA_STAND_IN_SKIP_WAITS";

/// A folder in which to record each compile and launch, as `recording.rs` describes.
pub const RECORD: &str = "CUDA_STAND_IN_RECORD";

/// The architecture that the shim for HIP reports, in place of `gfx942`.
pub const AMD_GPU: &str = "CUDA_STAND_IN_AMD_GPU";
