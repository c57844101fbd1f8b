//! A rectangle of elements, which is the unit of work for a thread.

use std::ops::Range;

/// A rectangle takes this many consecutive bytes from each column of the transposed side.
pub(super) const COLUMN_BYTES: usize = 256;

pub(super) struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub row_len: usize,
}

impl Tile {
    /// Whether each row goes on where the one before it ends.
    pub(super) fn is_contiguous(&self) -> bool {
        self.columns.len() == self.row_len
    }

    /// From its first logical index to its last.
    pub(super) fn span(&self) -> Range<usize> {
        let [first, last] = [self.rows.start, self.rows.end - 1].map(|row| row * self.row_len);
        first + self.columns.start..last + self.columns.end
    }

    /// The logical indices of each block, in rising order.
    pub(super) fn blocks(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let rows_per_span = if self.is_contiguous() { self.rows.len() } else { 1 };
        self.rows.clone().step_by(rows_per_span).flat_map(move |row| {
            let start = row * self.row_len + self.columns.start;
            let end = start + rows_per_span * self.columns.len();
            (start..end).step_by(len).map(move |start| start..end.min(start + len))
        })
    }
}
