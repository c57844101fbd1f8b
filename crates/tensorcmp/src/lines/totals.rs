//! What a reduction has gathered so far.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::backend::LineSums;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LineTotals {
    /// Without this, a line that plainly passes adds nothing to the margin.
    pub(super) finds_margin: bool,
    /// Rows of which only a part has been seen.
    pub(super) open: BTreeMap<usize, LineSums>,
    /// The columns' sums, in pages by their first column, so that a tile holds only those that it touches.
    pub(super) columns: BTreeMap<usize, Vec<LineSums>>,
    pub(super) judged: Judged,
    /// The lines in which too few elements are selected to judge each by itself.
    pub(super) pooled: LineSums,
    /// The whole lines of a reduction that has no limit.
    pub(super) kept: Vec<LineRms>,
    /// Set at the first block that is not ordinary, as such blocks come in long stretches.
    #[serde(skip)]
    pub(super) is_unusual: bool,
    /// The current block's part of each of its rows, kept for its allocation.
    #[serde(skip)]
    pub(super) parts: Vec<LineSums>,
}

/// A line's RMS error, and the RMS of expected, over its selected elements.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LineRms {
    pub number: usize,
    pub compared: f64,
    /// Whether a mask has left it too few elements to be judged by itself.
    pub is_short: bool,
    pub error: f64,
    pub size: f64,
}

/// What came of holding lines to a limit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Judged {
    pub failed: u64,
    pub first_failed: Option<usize>,
    /// The factor by which `rtol` would have to grow for every line to pass.
    pub excess: f64,
    /// The largest share of its limit that a line uses.
    pub margin: f64,
}

impl Judged {
    pub(super) fn merge(&mut self, other: &Self) {
        self.failed += other.failed;
        self.first_failed = self.first_failed.into_iter().chain(other.first_failed).min();
        self.excess = self.excess.max(other.excess);
        self.margin = self.margin.max(other.margin);
    }
}

impl LineTotals {
    pub(crate) fn new(finds_margin: bool) -> Self {
        Self { finds_margin, ..Self::default() }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.judged.failed > 0
    }
}
