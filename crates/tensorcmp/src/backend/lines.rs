//! The reduction along rows or columns, as the plain data that every back end is told.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::Tolerance;

/// Which way the lines run through a tensor that is seen as a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    /// Each line is `row_len` consecutive elements. The last takes in any that are left over.
    Rows,
    /// Each line is the elements whose indices leave one remainder when divided by `row_len`,
    /// which divides the tensor's length.
    Columns,
}

/// How a tensor's elements fall into lines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "see `Direction`")]
pub struct Lines {
    pub direction: Direction,
    pub row_len: usize,
    /// The number of lines.
    pub count: usize,
    pub tensor_len: usize,
}

impl Lines {
    /// The RMS of fewer elements is too noisy to judge. Shorter rows are joined with their
    /// neighbours, and the lines in which a mask selects fewer are pooled.
    pub const MIN_LEN: usize = 32;

    /// The indices of a row.
    pub fn row(&self, number: usize) -> Range<usize> {
        let is_last = number + 1 == self.count;
        number * self.row_len..if is_last { self.tensor_len } else { (number + 1) * self.row_len }
    }
}

/// The sums of each line's squared errors and squared values.
///
/// A pair that is not finite, or is excused, adds nothing. Where expected is an attention mask, it
/// adds nothing to the size, and its error is scaled down as if the mask were the size of `floor`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reduction {
    /// The lines.
    pub lines: Lines,
    /// A size that every line is granted on top of its own.
    pub floor: f64,
    /// Values at or below this are attention masks.
    pub mask_ceiling: f64,
    /// Sums are of values times this power of two, which keeps their squares in range.
    pub gain: f64,
    /// A pair whose error exceeds this is excused, since it already counts as a mismatch.
    pub excused_beyond: Option<Tolerance>,
    /// With a limit, which only rows can have, each line is judged as soon as it is whole. With
    /// none, every line's sums are kept.
    pub limit: Option<LineLimit>,
}

/// A line passes if `rms(a − e) <= rtol · (rms(e) + floor) + tiny`, over its selected elements.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct LineLimit {
    pub rtol: f64,
    pub tiny: f64,
}

impl LineLimit {
    /// Sums decide a line only if they clear its bound by this share, which is generous for their
    /// rounding. A closer line is summed again in order, so that all back ends agree on it.
    pub const UNCERTAINTY: f64 = 1e-4;
}

/// Over a line, or a part of one. Counts are doubles, as they are in the kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct LineSums {
    /// The elements that have been seen.
    pub len: f64,
    /// Those of them that are selected.
    pub compared: f64,
    /// Σ |a − e|²
    pub error: f64,
    /// Σ |e|²
    pub size: f64,
}

impl LineSums {
    /// Takes in another part.
    pub fn merge(&mut self, other: &Self) {
        self.len += other.len;
        self.compared += other.compared;
        self.error += other.error;
        self.size += other.size;
    }
}
