//! Making the [`Picture`] of a failing tensor.

mod bit_counts;
mod elements;
mod pass;
mod plan;
mod pool;
#[cfg(test)]
mod tests;
mod ulps;

pub(crate) use pass::PicturePass;
pub(crate) use plan::{FULL_DETAIL, PicturePlan, allot, rejecting};
