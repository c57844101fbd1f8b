//! Compares tensors in a GPU's memory, with CUDA or HIP, on the caller's stream. Only the answer moves.
//!
//! A [`Stream`] turns device pointers into ordinary [`TensorView`](tensorcmp::TensorView)s, which
//! every function of [`tensorcmp`] takes:
//!
//! ```no_run
//! use tensorcmp::DType;
//! use tensorcmp_cuda::Stream;
//!
//! # let (raw_stream, output, reference) = (std::ptr::null_mut(), 0, 0);
//! // SAFETY: the stream and both buffers outlive these views.
//! let stream = unsafe { Stream::borrow(0, raw_stream) }?;
//! let actual = unsafe { stream.tensor(output, DType::Bf16, &[4096, 768]) }.build()?;
//! let expected = unsafe { stream.tensor(reference, DType::F32, &[4096, 768]) }.build()?;
//!
//! let report = tensorcmp::compare(&actual, &expected, "auto")?;
//! assert_eq!(report.tensors[0].device, Some("cuda:0"));
//! # Ok::<(), tensorcmp::Error>(())
//! ```
//!
//! Building this crate needs no toolkit. The run-time and its compiler are loaded on first use, and
//! each kernel is compiled then and kept on disk.

mod arguments;
mod cache;
mod copies;
mod driver;
mod error;
mod gpu;
mod groups;
mod kernel;
mod known_answers;
mod lines;
mod list;
mod lock;
mod passes;
mod queue;
mod runs;
mod runtime;
mod scan;
mod scratch;
mod stream;
mod strips;
mod tensors;
mod tiling;
#[doc(hidden)]
pub mod unstable;
mod variant;

pub use stream::Stream;
