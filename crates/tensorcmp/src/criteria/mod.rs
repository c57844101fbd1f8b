//! The rules that say whether two tensors agree.
//!
//! Each has a typed form, which is a struct here with a setter per parameter, and a text form.
//! Both are accepted wherever a criterion is.
//!
//! ```
//! use tensorcmp::{Criterion, criteria::Xla};
//!
//! let typed = Criterion::from(Xla::new().tolerance(0.05));
//! let text: Criterion = "xla:tolerance=0.05".parse()?;
//! assert_eq!(typed.params(), text.params());
//! # Ok::<(), tensorcmp::Error>(())
//! ```
//!
//! In the formulas, `a` is an element of actual and `e` the matching element of expected.

mod allclose;
mod auto;
mod baseline;
mod criterion;
mod cutlass;
mod exact;
mod logits;
mod metric;
mod migraphx;
mod numpy;
mod onednn;
mod paddle;
mod parameters;
pub(crate) mod parts;
mod precision;
mod profile;
mod quantized;
mod rule;
mod sampled;
mod tables;
mod topk;
mod torch;
mod two_digits;
mod ulp;
mod unfinished;
mod xla;

pub use allclose::Allclose;
pub use auto::Auto;
pub use baseline::Baseline;
pub use criterion::{Criterion, IntoCriterion};
pub use cutlass::{Cutlass, relatively_equal};
pub use exact::Exact;
pub use logits::Logits;
pub(crate) use logits::LogitsPass;
pub use metric::Metric;
pub(crate) use migraphx::MaxDiffAfter;
pub use migraphx::Migraphx;
pub use numpy::Numpy;
#[doc(hidden)]
pub use onednn::Check;
pub use onednn::{Onednn, OnednnElement, compare_extreme_values};
pub use paddle::Paddle;
#[doc(hidden)]
pub use parameters::Parameter;
pub(crate) use precision::default_rtol;
pub use quantized::Quantized;
pub(crate) use quantized::Steps;
pub(crate) use rule::Rule;
pub use topk::Topk;
pub use torch::Torch;
pub(crate) use two_digits::TwoDigitStep;
pub use ulp::Ulp;
pub use xla::Xla;
