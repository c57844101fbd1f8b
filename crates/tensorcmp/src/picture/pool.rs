//! The worst element of each cell.
//!
//! Elements are ranked by 32-bit keys.

use std::cmp::Reverse;

use crate::{Value, measure::severity, report::picture::CellGrid, scan::Working, simd::*};

/// Cells narrower than this are too short a run for a vector loop, so their rows are stacked first.
const WIDE_CELL: usize = 32;

/// Short rows are stacked several abreast, to make up this length.
const MIN_STACK_LEN: usize = 256;

/// The leading bits of the error, with the sign bit set for a mismatch.
pub(super) fn key(actual: Value, expected: Value, is_rejected: bool, working: Working) -> u32 {
    let error = severity(actual, expected, working);
    let size = match working {
        Working::Single => (error as f32).to_bits(),
        Working::Double => shortened(error.to_bits()),
    };
    size | u32::from(is_rejected) << 31
}

/// The key of an f64. Errors within a millionth of each other may tie, but none becomes zero.
#[inline(always)]
pub(super) fn shortened(bits: u64) -> u32 {
    (bits >> 32) as u32 | u32::from(bits as u32 != 0)
}

/// The greater is the worse. Ties go to the lowest index.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell(u32, Reverse<usize>);

impl Cell {
    /// `None` if the cell has neither an error nor a mismatch.
    pub(super) fn index(self) -> Option<usize> {
        (self.0 != 0).then_some(self.1.0)
    }

    /// The keys are those of the indices from `origin` on.
    #[inline(always)]
    fn offer<S: Simd>(&mut self, simd: S, keys: &[u32], origin: usize) {
        let key = largest(simd, keys);
        if key > 0 && Self(key, Reverse(origin)) > *self {
            *self = Self(key, Reverse(origin + place_of(simd, keys, key))).max(*self);
        }
    }
}

#[inline(always)]
fn largest<S: Simd>(simd: S, keys: &[u32]) -> u32 {
    let Some(last) = keys.len().checked_sub(S::u32s::LEN) else {
        return keys.iter().copied().fold(0, u32::max);
    };
    // The last vector may overlap the one before it, which does a maximum no harm.
    let mut largest = S::u32s::from_slice(simd, &keys[last..]);
    for keys in keys.chunks_exact(S::u32s::LEN) {
        largest = largest.max(S::u32s::from_slice(simd, keys));
    }
    largest.reduce_max()
}

/// Where `key` first is.
#[inline(always)]
fn place_of<S: Simd>(simd: S, keys: &[u32], key: u32) -> usize {
    let mut start = 0;
    for keys in keys.chunks_exact(S::u32s::LEN) {
        match S::u32s::from_slice(simd, keys).simd_eq(key).to_bitmask() {
            0 => start += keys.len(),
            lanes => return start + lanes.trailing_zeros() as usize,
        }
    }
    start + keys[start..].iter().take_while(|&&other| other != key).count()
}

#[derive(Clone)]
pub(super) struct Pool<'a> {
    grid: &'a CellGrid,
    /// Each row of cells, empty until it is touched.
    bands: Vec<Vec<Cell>>,
    stack: Stack,
}

/// The largest key at each place of a few whole rows, over part of one band.
#[derive(Clone, Default)]
struct Stack {
    band: usize,
    origin: usize,
    keys: Vec<u32>,
    offsets: Vec<u32>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(grid: &'a CellGrid) -> Self {
        Self { grid, bands: vec![Vec::new(); grid.height], stack: Stack::default() }
    }

    /// Adds the keys of consecutive elements. Calls come in rising order of `start`.
    #[inline(always)]
    pub(super) fn add<S: Simd>(&mut self, simd: S, mut start: usize, mut keys: &[u32]) {
        let is_stacked = self.grid.cell_width < WIDE_CELL && self.grid.cell_height > 1;
        while !keys.is_empty() {
            let taken =
                if is_stacked { self.stack(start, keys) } else { self.pour(simd, start, keys) };
            (start, keys) = (start + taken, &keys[taken..]);
        }
    }

    /// Offers keys straight to their cells, up to the end of the row, and says how many.
    #[inline(always)]
    fn pour<S: Simd>(&mut self, simd: S, start: usize, keys: &[u32]) -> usize {
        let CellGrid { columns, cell_height, cell_width, width, .. } = *self.grid;
        let (band, column) = (&mut self.bands[start / columns / cell_height], start % columns);
        band.resize(width, Cell::default());
        let (len, mut done) = (keys.len().min(columns - column), 0);
        for cell in &mut band[column / cell_width..] {
            let end = len.min(((column + done) | (cell_width - 1)) + 1 - column);
            cell.offer(simd, &keys[done..end], start + done);
            done = end;
            if done == len {
                break;
            }
        }
        len
    }

    /// Lays keys over the stack, up to its end or the band's, and says how many.
    #[inline(always)]
    fn stack(&mut self, start: usize, keys: &[u32]) -> usize {
        let CellGrid { columns, cell_height, .. } = *self.grid;
        let band_len = columns * cell_height;
        let (band, in_band) = (start / band_len, start % band_len);
        let Stack { band: held, origin, keys: stacked, .. } = &self.stack;
        if stacked.is_empty() || band != *held || start - origin > i32::MAX as usize {
            self.unstack();
            let len = columns * MIN_STACK_LEN.div_ceil(columns).min(cell_height);
            self.stack.keys.resize(len, 0);
            self.stack.offsets.resize(len, 0);
            (self.stack.band, self.stack.origin) = (band, start);
        }
        let stack = &mut self.stack;
        let place = in_band % stack.keys.len();
        let len = keys.len().min(stack.keys.len() - place).min(band_len - in_band);
        let first = (start - stack.origin) as u32;
        let (best, offsets) = (&mut stack.keys[place..][..len], &mut stack.offsets[place..][..len]);
        for (k, &key) in keys[..len].iter().enumerate() {
            // With an `if`, the compiler would choose a masked store, which is slow.
            let is_worse = u32::from(key > best[k]).wrapping_neg();
            offsets[k] ^= (offsets[k] ^ first.wrapping_add(k as u32)) & is_worse;
            best[k] = best[k].max(key);
        }
        len
    }

    fn unstack(&mut self) {
        let CellGrid { columns, cell_width, width, .. } = *self.grid;
        let Stack { band, origin, keys, offsets } = &mut self.stack;
        for (keys, offsets) in keys.chunks(columns).zip(offsets.chunks(columns)) {
            self.bands[*band].resize(width, Cell::default());
            let runs = keys.chunks(cell_width).zip(offsets.chunks(cell_width));
            for (cell, (keys, offsets)) in self.bands[*band].iter_mut().zip(runs) {
                let stacked = |(&key, &at)| Cell(key, Reverse(*origin + at as usize));
                *cell = keys.iter().zip(offsets).map(stacked).fold(*cell, Cell::max);
            }
        }
        keys.clear();
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        other.unstack();
        for (own, other) in self.bands.iter_mut().zip(other.bands) {
            own.resize(own.len().max(other.len()), Cell::default());
            own.iter_mut().zip(other).for_each(|(own, other)| *own = other.max(*own));
        }
    }

    /// Every cell, row by row.
    pub(super) fn finish(mut self) -> Vec<Cell> {
        self.unstack();
        self.bands.iter_mut().for_each(|band| band.resize(self.grid.width, Cell::default()));
        self.bands.into_iter().flatten().take(self.grid.cell_count()).collect()
    }
}

/// Only the cells that hold something travel, as a key and an index each.
impl Pool<'_> {
    pub(super) fn filled_cells(&self) -> Vec<(u32, usize)> {
        let cells = self.clone().finish().into_iter();
        cells.filter_map(|cell| Some((cell.0, cell.index()?))).collect()
    }

    /// `None` for an index outside the grid.
    pub(super) fn restore(&mut self, key: u32, index: usize) -> Option<()> {
        let (grid, cell) = (self.grid, self.grid.cell_of(index));
        let band = self.bands.get_mut(cell / grid.width)?;
        band.resize(grid.width, Cell::default());
        band[cell % grid.width] = Cell(key, Reverse(index));
        Some(())
    }
}
