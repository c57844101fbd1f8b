//! The reduction along rows or columns: each line's RMS error, beside the RMS of expected.
//!
//! It sees small errors that are everywhere. [`Reduction`](crate::backend::Reduction) says what is
//! summed, and [`LineTotals`] gathers it from blocks in any order.

mod columns;
mod device;
mod kernel;
mod pass;
mod reduction;
mod rows;
mod totals;

pub(crate) use pass::LinePass;
pub(crate) use totals::{Judged, LineRms, LineTotals};
