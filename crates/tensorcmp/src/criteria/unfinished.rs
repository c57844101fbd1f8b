//! Rows or runs of which a scan has seen only a part.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

/// What is known of some elements of one row or run.
pub(super) trait Partial {
    fn join(self, other: Self) -> Self;
}

/// By number, each with the count of its elements so far.
#[derive(Serialize, Deserialize)]
pub(super) struct Unfinished<T>(BTreeMap<usize, (usize, T)>);

impl<T> Default for Unfinished<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Partial> Unfinished<T> {
    /// Adds `seen` elements of one that has `len`, and gives the whole once it has them all.
    pub(super) fn add(&mut self, number: usize, seen: usize, len: usize, part: T) -> Option<T> {
        let (seen, part) = match self.0.remove(&number) {
            Some((before, known)) => (before + seen, known.join(part)),
            None => (seen, part),
        };
        if seen == len {
            return Some(part);
        }
        self.0.insert(number, (seen, part));
        None
    }

    /// Each one's number, count and summary.
    pub(super) fn into_parts(self) -> impl Iterator<Item = (usize, usize, T)> {
        self.0.into_iter().map(|(number, (seen, part))| (number, seen, part))
    }
}

/// Cuts a block of `len` elements from index `start` wherever an index is a multiple of `unit`. It
/// gives each unit's number with its places in the block.
pub(super) fn pieces(
    start: usize,
    len: usize,
    unit: usize,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    (start / unit..(start + len).div_ceil(unit)).map(move |number| {
        (number, (number * unit).saturating_sub(start)..len.min((number + 1) * unit - start))
    })
}
