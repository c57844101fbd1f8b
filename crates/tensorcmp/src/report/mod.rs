//! The result of a comparison, as plain data. Its field names are those of the JSON.

mod criterion;
mod fields;
mod html;
mod junit;
mod map;
mod metrics;
mod number;
pub(crate) mod picture;
mod summary;
mod table;
mod tensor;
mod text;
mod whole;
mod wire;

pub use criterion::{CriterionReport, Finding, Warning};
pub(crate) use criterion::{Traits, plain_text};
pub use fields::{Field, Fields};
pub use metrics::{Metrics, NonFinite};
pub(crate) use number::{Brief, Count, Shown};
pub(crate) use table::Table;
pub use tensor::{Divergence, TensorReport, Verdict, WorstElement};
pub(crate) use text::specs;
pub use whole::{NotCompared, Pattern, Report, Side, Suggestion, Summary};
pub(crate) use whole::{SCHEMA, UNCOMMON};
pub(crate) use wire::SentReport;
