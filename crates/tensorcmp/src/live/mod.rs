//! Fair samples of the elements that count, however rare those are.
//!
//! A value is *live* if it is finite, not zero and no fill.

mod fills;
mod find;
mod sample;

pub(crate) use find::FindLive;
pub(crate) use sample::Typical;
