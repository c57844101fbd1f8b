//! What Python, C and the tests need beyond the public interface. Any release may change it.

use std::{ffi::c_void, ptr};

use tensorcmp::{Result, unstable::DlGpu};

pub use crate::runtime::look_for_nvrtc_in;
use crate::{
    Stream,
    driver::{RawStream, owner_of},
    runtime::Cuda,
};

/// # Safety
///
/// As for [`Stream::borrow`].
#[expect(unsafe_code)]
pub unsafe fn borrow_on(gpu: DlGpu, stream: *mut c_void) -> Result<Stream> {
    // SAFETY: the caller's promise.
    unsafe {
        match gpu {
            DlGpu::Cuda(ordinal) => Stream::borrow(ordinal, stream),
            DlGpu::Rocm(ordinal) => Stream::borrow_hip(ordinal, stream),
            DlGpu::Managed { address } => {
                Stream::borrow(owner_of(Cuda::get()?, address).unwrap_or(0) as usize, stream)
            }
        }
    }
}

/// Why an AMD GPU cannot do its own comparisons, if it cannot. This prints nothing.
pub fn rocm_fault(ordinal: usize) -> Option<String> {
    // SAFETY: the default stream lives for good.
    #[expect(unsafe_code)]
    let stream = unsafe { RawStream::new(ptr::null_mut()) };
    match Stream::on_hip(ordinal, stream, |_| ()) {
        Ok(stream) => stream.0.gpu.fault.get()?.clone(),
        Err(error) => Some(format!("rocm:{ordinal} is compared on the CPU: {error}")),
    }
}

/// Sets the size from which a tensor gets a kernel built for its types and rule.
pub fn specialising_from(mut stream: Stream, len: usize) -> Stream {
    stream.0.specialises_from = len;
    stream
}

/// Has even the smallest tensors compared on the device.
pub fn never_copying(mut stream: Stream) -> Stream {
    stream.0.most_copied = 0;
    stream
}

/// Leaves 0 as the answer of a comparison that could not be enqueued.
///
/// # Safety
///
/// As for [`Stream::enqueue_allclose`].
#[expect(unsafe_code)]
pub unsafe fn clear_answer(stream: &Stream, answer: u64) {
    stream.0.clear_answer(answer);
}
