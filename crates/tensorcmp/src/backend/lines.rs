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
    /// Each line is one place in each of the [sampled](Lines::sampled) rows. `row_len` divides the
    /// tensor's length.
    Columns,
}

/// Some places from all over a line: the first `count` multiples of `step`, modulo `len`.
///
/// The step is near the golden section and shares no factor with the length, so the places are
/// spread evenly and fall in step with no axis.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Lattice {
    pub len: usize,
    pub step: usize,
    pub count: usize,
}

impl Lattice {
    /// How many places stand for a line.
    pub const USUAL_COUNT: usize = 64;

    /// All places, if there are no more than `most`.
    pub fn new(len: usize, most: usize) -> Self {
        let gcd = |(mut x, mut y): (usize, usize)| {
            while y > 0 {
                (x, y) = (y, x % y);
            }
            x
        };
        let mut step = if len > most { (len as f64 * 0.618_033_988_749_895) as usize } else { 1 };
        while gcd((len, step)) > 1 {
            step += 1;
        }
        Self { len, step, count: len.min(most) }
    }

    /// In the order of the multiples.
    pub fn places(self) -> impl Iterator<Item = usize> + Clone {
        let Self { len, step, count } = self;
        let next =
            move |&at: &usize| Some(if at < len - step { at + step } else { at - (len - step) });
        std::iter::successors((len > 0).then_some(0), next).take(count)
    }

    pub(crate) fn sorted(self) -> Vec<usize> {
        let mut places: Vec<_> = self.places().collect();
        places.sort_unstable();
        places
    }
}

/// The values that stand in for data, as attention masks and padding do: those at or beyond these.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
#[expect(missing_docs)]
pub struct Fills {
    pub low: f64,
    pub high: f64,
}

impl Fills {
    /// No finite value is a fill.
    pub const NONE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    #[inline(always)]
    pub(crate) fn contain(self, x: f64) -> bool {
        (x <= self.low) | (x >= self.high)
    }
}

impl Default for Fills {
    fn default() -> Self {
        Self::NONE
    }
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

    /// The places that stand for each line: columns of a row, or rows of a column.
    pub fn sampled(&self) -> Lattice {
        let len = match self.direction {
            Direction::Rows => self.row_len.min(self.tensor_len),
            Direction::Columns => self.tensor_len / self.row_len,
        };
        Lattice::new(len, Lattice::USUAL_COUNT)
    }

    /// The indices of a row.
    pub fn row(&self, number: usize) -> Range<usize> {
        let is_last = number + 1 == self.count;
        number * self.row_len..if is_last { self.tensor_len } else { (number + 1) * self.row_len }
    }
}

/// The sums of each line's squared errors and squared values.
///
/// A pair that is not finite, or is excused, adds nothing. Where expected is a fill, it adds nothing
/// to the size, and its error is scaled down as if the fill were the size of `floor`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reduction {
    /// The lines.
    pub lines: Lines,
    /// A size that every line is granted on top of its own.
    pub floor: f64,
    /// Those of expected.
    pub fills: Fills,
    /// Sums are of values times this power of two, which keeps their squares in range.
    pub gain: f64,
    /// A pair whose error exceeds this is excused, since it already counts as a mismatch.
    pub excused_beyond: Option<Tolerance>,
    /// If set, each row also finds its peak, beyond this share of `|e|`.
    pub peak_beyond: Option<f64>,
    /// With a limit, which only rows can have, only the rows that may not be within it are kept.
    pub limit: Option<LineLimit>,
}

/// A line is beyond doubt if, over its selected elements, `rms(a − e)` is within both
/// `rtol · (rms(e) + floor) + tiny` and `rms(e) / 2 + negligible`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct LineLimit {
    pub rtol: f64,
    pub tiny: f64,
    pub negligible: f64,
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
    /// The most by which a finite pair's error exceeds its share of `|e|`. It has no gain.
    pub peak: f64,
}

impl LineSums {
    /// Takes in another part.
    pub fn merge(&mut self, other: &Self) {
        self.len += other.len;
        self.compared += other.compared;
        self.error += other.error;
        self.size += other.size;
        self.peak = self.peak.max(other.peak);
    }
}
