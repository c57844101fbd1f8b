//! Fitting results into scratch memory, and reading them from it.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};

use crate::driver::Scratch;

/// Where a second list starts.
pub(crate) const SECOND_HALF: usize = Scratch::LEN / 2;

pub(crate) fn records<T: Pod>(bytes: &[u8], count: usize) -> &[T] {
    cast_slice(&bytes[..count * size_of::<T>()])
}

pub(crate) fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}
