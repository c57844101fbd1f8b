//! The driver's error codes, and the explanation that may come with one.

use std::ffi::CStr;

macro_rules! codes {
    ($($variant:ident = $number:literal, $name:literal, $description:literal;)*) => {
        /// A `CUresult`.
        #[derive(Clone, Copy, Debug)]
        #[repr(u32)]
        pub(crate) enum Code {
            $($variant = $number,)*
        }

        /// The name and the description of a code.
        pub(crate) fn describe(code: u32) -> Option<(&'static CStr, &'static CStr)> {
            match code {
                $($number => Some(($name, $description)),)*
                _ => None,
            }
        }
    };
}

codes! {
    Success = 0, c"CUDA_SUCCESS", c"no error";
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE", c"invalid argument";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"the driver is not initialised";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE", c"no such device";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"no valid context";
    NoBinaryForGpu = 209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"no kernel image for this device";
    InvalidPtx = 218, c"CUDA_ERROR_INVALID_PTX", c"the PTX was refused";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE", c"invalid handle";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND", c"no such symbol";
    NotReady = 600, c"CUDA_ERROR_NOT_READY", c"work is pending";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"illegal memory access";
    MisalignedAddress = 716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"misaligned address";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"the kernel failed";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"not supported";
}

/// Why a call or a kernel failed.
#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) code: Code,
    /// Absent for an answer that a correct program may get, such as exhausted memory.
    pub(crate) message: Option<String>,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

impl Code {
    #[cold]
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: Some(message.into()) }
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        Self { code, message: None }
    }
}

impl Error {
    /// Says where it happened.
    pub(crate) fn at(self, place: &str) -> Self {
        self.code.because(format!("{place}: {}", self.message.unwrap_or_default()))
    }
}
