//! The run-time beneath a GPU, which is CUDA's driver or HIP. Each is loaded on first use.
//!
//! HIP follows CUDA call for call, so most of both is one table. [`Runtime`] has the rest.

mod calls;
mod compiler;
mod cuda;
mod hip;
mod library;
mod nvrtc;

pub(crate) use calls::{Calls, Handle, Status};
pub(crate) use compiler::Compiler;
pub(crate) use cuda::Cuda;
pub(crate) use hip::Hip;
pub use nvrtc::look_for_nvrtc_in;
use tensorcmp::Result;

use crate::error::device_error;

pub(crate) trait Runtime: Send + Sync + std::panic::RefUnwindSafe {
    /// For messages.
    fn title(&self) -> &'static str;

    /// What a device's name starts with, as in `cuda:0`.
    fn platform(&self) -> &'static str;

    fn calls(&self) -> &Calls;

    /// The context of a device, which lasts for the life of the process.
    fn open(&self, ordinal: i32) -> Result<Handle>;

    /// Makes a context the thread's own, and returns what `leave` needs to undo that.
    fn enter(&self, context: Handle) -> Result<Handle>;

    fn leave(&self, entered: Handle);

    /// One that builds kernels for this device.
    fn compiler(&self, ordinal: i32) -> Result<Compiler>;

    /// The flags for host memory that kernels can write.
    fn mapping_flags(&self) -> u32;

    /// The name of a failure, and what to do about it. It leaves no trace for the caller's own
    /// checks to find.
    fn explain(&self, status: Status) -> String;

    fn check(&self, status: Status, attempt: &str) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(device_error(format!(
                "{} could not {attempt}: {}",
                self.title(),
                self.explain(status)
            ))),
        }
    }
}

/// The result of a call that writes it through a pointer.
pub(crate) fn output<T: Default>(
    runtime: &dyn Runtime,
    attempt: &str,
    call: impl FnOnce(*mut T) -> Status,
) -> Result<T> {
    let mut out = T::default();
    runtime.check(call(&raw mut out), attempt).map(|()| out)
}
