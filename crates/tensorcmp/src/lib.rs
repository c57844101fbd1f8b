//! Is this tensor right? tensorcmp compares the output under test, `actual`, with a reference,
//! `expected`, at the speed of memory, for every element type from 4-bit floats up.
//!
//! In a test, [`assert_close!`] is all you need:
//!
//! ```
//! let expected = [0.1_f64, 0.2, 0.3];
//! let actual = [0.1_f32, 0.2, 0.3];
//! tensorcmp::assert_close!(actual, expected);
//! ```
//!
//! [`compare`] returns a [`Report`], [`allclose`] only the answer, and [`isclose`] each element's
//! verdict. They take any of the [`criteria`], which include the exact verdicts of XLA, oneDNN,
//! CUTLASS, Paddle, MIGraphX, NumPy and torch. A [`TensorView`] describes data of any type, shape
//! and layout, in place:
//!
//! ```
//! use tensorcmp::{DType, TensorView, compare};
//!
//! let actual = TensorView::builder(&[0x38, 0x40, 0x44, 0x00], DType::F8E4M3Fn, &[2, 2]).build()?;
//! let expected = TensorView::from_slice(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 2])?;
//!
//! let report = compare(&actual, &expected, "onednn:threshold=0.125")?;
//! assert_eq!(report.tensors[0].worst[0].index, [1, 1]);
//! # Ok::<(), tensorcmp::Error>(())
//! ```
//!
//! The `ndarray` feature makes that crate's arrays comparable too.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("tensorcmp needs a 64-bit little-endian target");

mod assert;
mod backend;
mod case;
mod choice;
mod comparison;
pub mod criteria;
mod diagnosis;
mod dispatch;
mod dtype;
mod engine;
mod enqueue;
mod error;
mod extras;
mod goal;
mod hooks;
mod inspect;
mod lines;
mod live;
mod measure;
mod named;
mod operands;
mod options;
mod picture;
mod report;
mod rules;
mod run;
mod scaled;
mod scan;
mod screen;
mod simd;
mod sum;
mod tensor;
#[doc(hidden)]
pub mod unstable;
mod wire;
mod worker;

pub use comparison::{Comparable, Comparison, allclose, compare, isclose};
#[doc(inline)]
pub use criteria::{Criterion, IntoCriterion};
pub use dtype::{DType, Value};
pub use error::{Error, ErrorCode, Result};
pub use hooks::Progress;
pub use inspect::{Inspection, TensorInspection};
pub use named::NamedTensors;
pub use operands::{Operands, Role};
pub use options::Detail;
pub use report::{
    CriterionReport, Divergence, Field, Fields, Finding, Metrics, NonFinite, NotCompared, Pattern,
    Report, Side, Suggestion, Summary, TensorReport, Verdict, Warning, WorstElement,
};
pub use rules::Rules;
pub use scaled::QuantizedBuilder;
pub use simd::Tier;
pub use tensor::{AsTensor, Element, TensorView, ViewBuilder};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
