//! Fitting results into scratch memory, and reading them from it.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};

use crate::driver::Scratch;

/// In the host's part: where a second list starts, and the flag for a list that is not empty.
pub(crate) const SECOND_HALF: usize = Scratch::LEN / 2;
pub(crate) const LISTS_ANY: usize = Scratch::LEN - 1;

/// In the device's part: the byte by which a verdict's tiles agree, a counter, the list, and the
/// parts of rows.
pub(crate) const AGREE: u64 = 0;
pub(crate) const COUNT: u64 = 8;
pub(crate) const LIST: u64 = 16;
pub(crate) const PARTS: u64 = 4 << 20;

pub(crate) const LIST_LEN: usize = (PARTS - LIST) as usize;

/// The records that the list holds.
pub(crate) const fn room_for<T>() -> usize {
    LIST_LEN / size_of::<T>()
}

pub(crate) fn records<T: Pod>(bytes: &[u8], count: usize) -> &[T] {
    cast_slice(&bytes[..count * size_of::<T>()])
}

pub(crate) fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}
