//! What kernels hand back, and what they are told to sum about.
//!
//! Each `repr(C)` struct is the twin of one in the kernels, where its fields are explained. Counts
//! are doubles, so that one reduction serves every field.
#![expect(missing_docs)]

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Fills, LineSums};

macro_rules! records {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }
    )*};
}
pub(super) use records;

records! {
    Judgement {
        compared: f64,
        rejected: f64,
        rejected_non_finite: f64,
        worst: f64,
        margin: f64,
        sums: [f64; 6], maxima: [f64; 7],
    }
    Frame { scales: [f64; 3], origins: [[f64; 2]; 2], has_origins: u64 }
    Moments { origins: [f64; 2], x: f64, y: f64, xx: f64, yy: f64, xy: f64 }
    Measured {
        finite_pairs: f64,
        actual_nan: f64,
        actual_inf: f64,
        expected_nan: f64,
        expected_inf: f64,
        unmatched: f64,
        d: f64,
        dd: f64,
        parts: [Moments; 2],
        max_abs_error: [f64; 2],
        max_ulp: [f64; 2],
        max_rel_error: f64,
        sizes: [f64; 2],
        has_singles: f64,
    }
    LinePart { start: u64, sums: LineSums }
    Ranked { severity: f64, index: u64 }
    LiveQuery { fills: Fills, highest_key: u64, capacity: u64 }
    Live { index: u64, value: f64 }
    ScaleNumbers {
        global_scale: f64,
        zero: f32,
        scale_offset: f32,
        least: f32,
        slope: f32,
        top: f32,
        clipped_top: f32,
        floor: f32,
        kept: u32,
        block_len: u64,
    }
}

/// What one reading by strips of columns has found.
pub struct Strips<T> {
    /// About the elements and the rows.
    pub found: T,
    /// The columns that their limit leaves in doubt, in rising order. `None` if they were too many.
    pub columns: Option<Vec<LinePart>>,
}

/// One entry for each tile of a job's range, in order.
pub struct Scanned {
    range: Range<usize>,
    tile_len: usize,
    pub(crate) judgements: Vec<Judgement>,
    /// All tiles as one.
    pub(crate) total: Judgement,
    /// Empty unless the scan was for a report.
    pub measures: Vec<Measured>,
    /// The rows that a limit leaves in doubt, and the parts of those that span tiles, in rising
    /// order. `None` if they were too many.
    pub rows: Option<Vec<LinePart>>,
}

impl Scanned {
    pub fn new(range: Range<usize>, tile_len: usize, judgements: &[Judgement]) -> Self {
        let total = judgements.iter().fold(Judgement::default(), |total, tile| Judgement {
            compared: total.compared + tile.compared,
            rejected: total.rejected + tile.rejected,
            rejected_non_finite: total.rejected_non_finite + tile.rejected_non_finite,
            margin: total.margin.max(tile.margin),
            worst: total.worst.max(tile.worst),
            sums: std::array::from_fn(|k| total.sums[k] + tile.sums[k]),
            maxima: std::array::from_fn(|k| total.maxima[k].max(tile.maxima[k])),
        });
        let judgements = judgements.into();
        Self { range, tile_len, judgements, total, measures: Vec::new(), rows: None }
    }

    pub(crate) fn tile(&self, number: usize) -> Range<usize> {
        let start = self.range.start + number * self.tile_len;
        start..self.range.end.min(start + self.tile_len)
    }

    /// The ranges of the tiles that have a rejected element.
    pub(crate) fn rejecting_tiles(&self) -> impl Iterator<Item = Range<usize>> {
        let tiles = self.judgements.iter().enumerate();
        tiles.filter(|(_, tile)| tile.rejected > 0.0).map(|(number, _)| self.tile(number))
    }
}
