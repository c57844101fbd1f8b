//! The quick test that nearly every element of a right answer passes.
//!
//! A rule states a plain bound inside which it accepts everything, whatever its quirks. One tuned
//! kernel checks that, and the rule's own arithmetic sees only the groups that are left.

mod bound;
pub(crate) mod complex;
mod kernel;
mod suspects;
mod tolerance;

pub(crate) use bound::Screen;
