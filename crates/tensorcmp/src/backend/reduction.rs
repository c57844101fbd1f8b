//! What is summed along lines, and the limit that the sums are held to.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Fills, Lines, Tolerance};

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
    /// With a limit, only the lines that may not be within it are kept.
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
