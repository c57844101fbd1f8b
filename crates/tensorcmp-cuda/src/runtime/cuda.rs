//! NVIDIA's driver.
#![expect(unsafe_code)]

use std::{ffi::c_char, ptr, sync::OnceLock};

use tensorcmp::Result;

use super::{
    Calls, Compiler, Handle, Runtime, Status,
    calls::{FREE_SOME, error_name, functions},
    library::open_runtime,
    nvrtc, output,
};
use crate::error::device_error;

/// The name with no version comes last, since it can be that of the toolkit's stub.
const NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;
const DEVICE_MAP: u32 = 2;

const NOT_INITIALIZED: Status = 3;
const STUB_LIBRARY: Status = 34;
const INVALID_IMAGE: Status = 200;
const NO_BINARY_FOR_GPU: Status = 209;
const UNSUPPORTED_PTX: Status = 222;
const ILLEGAL_ADDRESS: Status = 700;
const MISALIGNED_ADDRESS: Status = 716;
const LAUNCH_FAILED: Status = 719;

functions!(OwnCalls {
    version = "cuDriverGetVersion": fn(*mut i32) -> Status;
    error_name = "cuGetErrorName": fn(Status, *mut *const c_char) -> Status;
    device = "cuDeviceGet": fn(*mut i32, i32) -> Status;
    attribute = "cuDeviceGetAttribute": fn(*mut i32, u32, i32) -> Status;
    retain = "cuDevicePrimaryCtxRetain": fn(*mut Handle, i32) -> Status;
    push = "cuCtxPushCurrent_v2": fn(Handle) -> Status;
    pop = "cuCtxPopCurrent_v2": fn(*mut Handle) -> Status;
});

pub(crate) struct Cuda {
    calls: Calls,
    own: OwnCalls,
}

impl Cuda {
    /// A failure is not remembered.
    pub(crate) fn get() -> Result<&'static dyn Runtime> {
        static STARTED: OnceLock<Cuda> = OnceLock::new();
        if let Some(cuda) = STARTED.get() {
            return Ok(cuda);
        }
        let absent = || {
            device_error(format!(
                "no CUDA driver was found ({}); install NVIDIA's driver, \
                 or give the container access to the GPU",
                NAMES[0]
            ))
        };
        let too_old = |name| device_error(format!("the CUDA driver has no {name}; update it"));
        let library = open_runtime(NAMES.iter().map(Into::into).collect()).ok_or_else(absent)?;
        // SAFETY: the signatures are those of `cuda.h`.
        unsafe {
            let calls = Calls::load(library, 0).map_err(too_old)?;
            let cuda = Self { calls, own: OwnCalls::load(library, 0).map_err(too_old)? };
            cuda.check((cuda.calls.init)(0), "start")?;
            Ok(STARTED.get_or_init(|| cuda))
        }
    }

    fn device(&self, ordinal: i32) -> Result<i32> {
        // SAFETY: it writes one int.
        output(self, &format!("open device {ordinal}"), |out| unsafe {
            (self.own.device)(out, ordinal)
        })
    }
}

impl Runtime for Cuda {
    fn title(&self) -> &'static str {
        "CUDA"
    }

    fn platform(&self) -> &'static str {
        "cuda"
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    fn open(&self, ordinal: i32) -> Result<Handle> {
        let device = self.device(ordinal)?;
        // SAFETY: it writes one handle.
        output(self, &format!("open device {ordinal}"), |out| unsafe {
            (self.own.retain)(out, device)
        })
    }

    fn enter(&self, context: Handle) -> Result<Handle> {
        // SAFETY: the context is never released.
        self.check(unsafe { (self.own.push)(context) }, "enter the device's context")?;
        Ok(context)
    }

    fn leave(&self, mut entered: Handle) {
        // SAFETY: this pops what `enter` pushed.
        unsafe { (self.own.pop)(&raw mut entered) };
    }

    fn compiler(&self, ordinal: i32) -> Result<Compiler> {
        let (device, attempt) = (self.device(ordinal)?, "describe the device");
        // SAFETY: each call writes one int.
        let (version, major, minor) = unsafe {
            let ask = |what| output(self, attempt, |out| (self.own.attribute)(out, what, device));
            let version = output(self, attempt, |out| (self.own.version)(out))?;
            (version, ask(CAPABILITY_MAJOR)?, ask(CAPABILITY_MINOR)?)
        };
        nvrtc::find(version / 1000, 10 * major + minor)
    }

    fn mapping_flags(&self) -> u32 {
        DEVICE_MAP
    }

    fn explain(&self, status: Status) -> String {
        let remedy = match status {
            Calls::OUT_OF_MEMORY => FREE_SOME,
            Calls::NO_DEVICE | Calls::INVALID_DEVICE => {
                "; check nvidia-smi and CUDA_VISIBLE_DEVICES"
            }
            STUB_LIBRARY => "; take the toolkit's stubs folder off the library path",
            NOT_INITIALIZED => "; CUDA cannot be used after a fork, so spawn the process",
            NO_BINARY_FOR_GPU | INVALID_IMAGE | UNSUPPORTED_PTX => {
                "; update the driver, or set TENSORCMP_NVRTC to an NVRTC of the driver's CUDA version"
            }
            ILLEGAL_ADDRESS | MISALIGNED_ADDRESS | LAUNCH_FAILED => {
                "; an earlier kernel may be the cause, which CUDA_LAUNCH_BLOCKING=1 will show"
            }
            _ => "",
        };
        let mut name = ptr::null();
        // SAFETY: the driver leaves `name` null, or points it at a static string.
        unsafe {
            (self.own.error_name)(status, &raw mut name);
            error_name(name) + remedy
        }
    }
}
