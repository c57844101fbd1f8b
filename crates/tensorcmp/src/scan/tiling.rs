//! How the elements are cut into tiles, the units of work for a thread.
//!
//! A tile is usually a range of logical indices. When a side is transposed, such a range would use
//! a sliver of every cache line it touches, so the tile is a rectangle instead.

use std::ops::Range;

use super::gather::Side;
use crate::simd::BLOCK;

/// The elements in a tile of consecutive indices.
pub(super) const LINEAR_TILE: usize = 1 << 18;

/// A rectangle takes this many consecutive bytes from each column of the transposed side.
pub(super) const COLUMN_BYTES: usize = 256;

const RECTANGLE_WIDTH: usize = 1024;

/// Transposing pays only for tensors that overflow the cache.
const MIN_TRANSPOSED_LEN: usize = 1 << 12;

/// The elements as a matrix, and the size of a tile in it.
pub(super) struct Tiling {
    rows: usize,
    row_len: usize,
    height: usize,
    width: usize,
}

pub(super) struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub row_len: usize,
}

impl Tiling {
    pub(super) fn new(len: usize, sides: &[Side; 2]) -> Self {
        let transposed = sides.iter().find_map(Side::transposed_row_len);
        let Some(row_len) = transposed.filter(|_| len >= MIN_TRANSPOSED_LEN) else {
            return Self { rows: 1, row_len: len, height: 1, width: LINEAR_TILE };
        };
        let in_panels = sides.iter().filter(|s| s.transposed_row_len() == Some(row_len));
        let widest = in_panels.map(Side::element_size).max().unwrap_or(1);
        let width = row_len.min(RECTANGLE_WIDTH);
        let height = COLUMN_BYTES / widest * (RECTANGLE_WIDTH / width);
        Self { rows: len / row_len, row_len, height, width }
    }

    fn across(&self) -> usize {
        self.row_len.div_ceil(self.width)
    }

    pub(super) fn count(&self) -> usize {
        self.rows.div_ceil(self.height) * self.across()
    }

    pub(super) fn tile(&self, number: usize) -> Tile {
        let (row, column) =
            (number / self.across() * self.height, number % self.across() * self.width);
        Tile {
            rows: row..self.rows.min(row + self.height),
            columns: column..self.row_len.min(column + self.width),
            row_len: self.row_len,
        }
    }
}

impl Tile {
    /// Whether each row goes on where the one before it ends.
    pub(super) fn is_contiguous(&self) -> bool {
        self.columns.len() == self.row_len
    }

    /// The logical indices of each block, in rising order.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let rows_per_span = if self.is_contiguous() { self.rows.len() } else { 1 };
        self.rows.clone().step_by(rows_per_span).flat_map(move |row| {
            let start = row * self.row_len + self.columns.start;
            let end = start + rows_per_span * self.columns.len();
            (start..end).step_by(BLOCK).map(move |start| start..end.min(start + BLOCK))
        })
    }
}
