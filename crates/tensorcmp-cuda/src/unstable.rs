//! What Python, C and the tests need beyond the public interface. Any release may change it.

use crate::Stream;
pub use crate::nvrtc::look_for_nvrtc_in;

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
