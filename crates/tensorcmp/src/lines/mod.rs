//! The reduction along rows or columns: each line's RMS error, beside the RMS of expected.
//!
//! It sees small errors that are everywhere. [`Reduction`](crate::backend::Reduction) says what is
//! summed, and [`RowTotals`] gathers it from blocks in any order. Columns are summed over a sample
//! of the rows, in a short pass of their own.

mod clearance;
mod closer;
mod columns;
mod device;
mod kernel;
mod large;
mod pass;
mod reduction;
mod rows;
mod scales;
mod totals;

pub(crate) use closer::Nature;
pub(crate) use columns::ColumnPass;
pub(crate) use large::LargeLinePass;
pub(crate) use pass::RowPass;
pub(crate) use rows::Doubted;
pub(crate) use scales::LineScales;
pub(crate) use totals::{LineRms, RowTotals};
