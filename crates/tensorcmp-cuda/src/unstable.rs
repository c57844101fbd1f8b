//! What the Python package and the tests need beyond the public interface. Any release may change it.

use crate::Stream;
pub use crate::nvrtc::look_for_nvrtc_in;

/// Sets the size from which a tensor gets a kernel built for its types and rule.
pub fn specialising_from(mut stream: Stream, len: usize) -> Stream {
    stream.0.specialises_from = len;
    stream
}
