//! Python's pickle, read as data. A call is recorded with its arguments, and never made.
//!
//! This module knows Python's own values and NumPy's. What a file means by them is its reader's affair.

mod budget;
mod bytes;
mod keys;
mod machine;
mod numbers;
mod numpy;
mod objects;

pub(crate) use budget::Budget;
pub(crate) use machine::read;
pub(crate) use objects::{Call, Id, Object, Pickle, malformed};
