//! How the elements are cut into tiles.
//!
//! A tile is usually a range of logical indices. When a side is transposed, such a range would use
//! a sliver of every cache line it touches, so the tile is a rectangle instead.

use super::{reader::Reader, tile::Tile};
use crate::backend::Partition;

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

impl Tiling {
    pub(super) fn new(len: usize, sides: &[Reader; 2]) -> Self {
        let transposed = sides.iter().find_map(Reader::transposed_row_len);
        let Some(row_len) = transposed.filter(|_| len >= MIN_TRANSPOSED_LEN) else {
            return Self { rows: 1, row_len: len, height: 1, width: Partition::TILE_LEN };
        };
        let in_panels = sides.iter().filter(|s| s.transposed_row_len() == Some(row_len));
        let widest = in_panels.map(Reader::element_size).max().unwrap_or(1);
        let width = row_len.min(RECTANGLE_WIDTH);
        let column_bytes = sides[0].column_bytes().max(sides[1].column_bytes());
        let height = column_bytes / widest * (RECTANGLE_WIDTH / width);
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
