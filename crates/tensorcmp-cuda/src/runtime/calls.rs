//! The functions that CUDA's driver and HIP have alike, and the way that any are declared.
//!
//! `scripts/check-kernels amd` holds the names, types and constants here to ROCm's headers.
#![expect(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};

/// `CUresult` or `hipError_t`. Zero is success.
pub(crate) type Status = i32;

/// An opaque pointer, such as a stream or a kernel.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

/// Declares a struct of a library's functions. `load` takes the name in one column of each row.
macro_rules! functions {
    ($table:ident { $($field:ident = $($name:literal)|+: fn($($type:ty),*) -> $result:ty;)* }) => {
        pub(crate) struct $table {
            $(pub $field: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl $table {
            /// The error is the name of a function that is missing.
            ///
            /// # Safety
            ///
            /// The library must have these signatures.
            pub(super) unsafe fn load(
                library: &'static libloading::Library,
                column: usize,
            ) -> std::result::Result<Self, &'static str> {
                Ok(Self {
                    $($field: {
                        let name = [$($name),+][column];
                        // SAFETY: the caller's promise.
                        *unsafe { library.get(name) }.map_err(|_| name)?
                    },)*
                })
            }
        }
    };
}
pub(super) use functions;

functions!(Calls {
    init = "cuInit" | "hipInit": fn(u32) -> Status;
    load_module = "cuModuleLoadData" | "hipModuleLoadData": fn(*mut Handle, *const u8) -> Status;
    find_kernel = "cuModuleGetFunction" | "hipModuleGetFunction":
        fn(*mut Handle, Handle, *const c_char) -> Status;
    launch = "cuLaunchKernel" | "hipModuleLaunchKernel":
        fn(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *const u8, *mut c_void) -> Status;
    allocate = "cuMemAlloc_v2" | "hipMalloc": fn(*mut u64, usize) -> Status;
    free = "cuMemFree_v2" | "hipFree": fn(u64) -> Status;
    pin = "cuMemHostAlloc" | "hipHostMalloc": fn(*mut *mut u8, usize, u32) -> Status;
    map = "cuMemHostGetDevicePointer_v2" | "hipHostGetDevicePointer":
        fn(*mut u64, *mut u8, u32) -> Status;
    describe_address = "cuPointerGetAttribute" | "hipPointerGetAttribute":
        fn(*mut c_void, u32, u64) -> Status;
    fill = "cuMemsetD8Async" | "hipMemsetD8Async": fn(u64, u8, usize, Handle) -> Status;
    upload = "cuMemcpyHtoDAsync_v2" | "hipMemcpyHtoDAsync":
        fn(u64, *const u8, usize, Handle) -> Status;
    download = "cuMemcpyDtoHAsync_v2" | "hipMemcpyDtoHAsync":
        fn(*mut u8, u64, usize, Handle) -> Status;
    is_capturing = "cuStreamIsCapturing" | "hipStreamIsCapturing": fn(Handle, *mut u32) -> Status;
    finish = "cuStreamSynchronize" | "hipStreamSynchronize": fn(Handle) -> Status;
    await_event = "cuStreamWaitEvent" | "hipStreamWaitEvent": fn(Handle, Handle, u32) -> Status;
    create_event = "cuEventCreate" | "hipEventCreateWithFlags": fn(*mut Handle, u32) -> Status;
    record_event = "cuEventRecord" | "hipEventRecord": fn(Handle, Handle) -> Status;
    destroy_event = "cuEventDestroy_v2" | "hipEventDestroy": fn(Handle) -> Status;
});

// Both give these the same numbers.
impl Calls {
    /// `hipEventDisableTiming`
    pub(crate) const UNTIMED: u32 = 2;
    /// `hipStreamCaptureStatusNone`
    pub(crate) const NOT_CAPTURING: u32 = 0;
    /// `HIP_POINTER_ATTRIBUTE_MEMORY_TYPE`
    pub(crate) const MEMORY_TYPE: u32 = 2;
    /// `HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL`
    pub(crate) const DEVICE_ORDINAL: u32 = 9;
    /// `hipMemoryTypeHost`
    pub(crate) const HOST_MEMORY: i32 = 1;
    /// `hipErrorOutOfMemory`
    pub(super) const OUT_OF_MEMORY: Status = 2;
    /// `hipErrorNoDevice`
    pub(super) const NO_DEVICE: Status = 100;
    /// `hipErrorInvalidDevice`
    pub(super) const INVALID_DEVICE: Status = 101;
}

pub(super) const FREE_SOME: &str =
    "; a comparison needs a few megabytes, so free some and try again";

/// # Safety
///
/// `name` must be null or a C string.
pub(super) unsafe fn error_name(name: *const c_char) -> String {
    match name.is_null() {
        true => "an unknown error".into(),
        // SAFETY: the caller's promise.
        false => unsafe { CStr::from_ptr(name) }.to_string_lossy().into(),
    }
}
