//! A tensor as a matrix, cut into the cells of a map.

use serde::{Deserialize, Serialize};

/// Rows run along the last axis. A tensor of one row is wrapped, like text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CellGrid {
    pub len: usize,
    pub is_wrapped: bool,
    pub rows: usize,
    pub columns: usize,
    /// In elements. Both are powers of two, so that a kernel's tiles keep their edges.
    pub cell_height: usize,
    pub cell_width: usize,
    /// In cells.
    pub height: usize,
    pub width: usize,
}

/// More cells than this would each be too thin to point at.
const MAX_HEIGHT: usize = 128;
const MAX_WIDTH: usize = 256;

impl CellGrid {
    /// For a shape that has elements, with up to `most_cells`.
    pub(crate) fn new(shape: &[usize], most_cells: usize) -> Self {
        let len: usize = shape.iter().product();
        let row_len = shape.iter().copied().rfind(|&extent| extent > 1).unwrap_or(1);
        let is_wrapped = row_len == len;
        let (columns, [cell_height, cell_width]) = if is_wrapped {
            let cell_width = len.div_ceil(most_cells).next_power_of_two();
            let width = (2 * len.div_ceil(cell_width)).isqrt().next_power_of_two().max(64);
            (len.min(width * cell_width), [1, cell_width])
        } else {
            (row_len, cell_size(len / row_len, row_len, most_cells))
        };
        let rows = len.div_ceil(columns);
        let (height, width) = (rows.div_ceil(cell_height), columns.div_ceil(cell_width));
        Self { len, is_wrapped, rows, columns, cell_height, cell_width, height, width }
    }

    /// A wrapped tensor's last row of cells may be short.
    pub(crate) fn cell_count(&self) -> usize {
        self.cell_of(self.len - 1) + 1
    }

    pub(crate) fn cell_of(&self, index: usize) -> usize {
        let (row, column) = (index / self.columns, index % self.columns);
        row / self.cell_height * self.width + column / self.cell_width
    }

    /// A cell's first index, and its rows and columns.
    fn bounds(&self, cell: usize) -> [usize; 3] {
        let row = cell / self.width * self.cell_height;
        let column = cell % self.width * self.cell_width;
        let first = row * self.columns + column;
        let columns = self.cell_width.min(self.columns - column).min(self.len - first);
        [first, self.cell_height.min(self.rows - row), columns]
    }

    pub(crate) fn cell_len(&self, cell: usize) -> usize {
        let [_, rows, columns] = self.bounds(cell);
        rows * columns
    }

    /// The index of the element at a row-major place in a cell.
    pub(crate) fn index(&self, cell: usize, place: usize) -> usize {
        let [first, _, columns] = self.bounds(cell);
        first + place / columns * self.columns + place % columns
    }
}

/// Doubles the cells' height or width until they are few enough, for a map wider than it is tall.
fn cell_size(rows: usize, columns: usize, most_cells: usize) -> [usize; 2] {
    let fitting = |extent: usize, most: usize| extent.div_ceil(most).next_power_of_two();
    let mut size = [fitting(rows, MAX_HEIGHT), fitting(columns, MAX_WIDTH)];
    loop {
        let (height, width) = (rows.div_ceil(size[0]), columns.div_ceil(size[1]));
        if height * width <= most_cells {
            return size;
        }
        size[usize::from(2 * width > 3 * height)] *= 2;
    }
}
