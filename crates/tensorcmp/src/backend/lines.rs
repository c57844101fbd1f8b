//! Rows and columns, as the plain data that every back end is told.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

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
