//! What a reduction along rows has gathered so far.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::backend::{LinePart, LineSums};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RowTotals {
    /// Without this, a row that plainly passes adds nothing to the margin.
    pub(super) finds_margin: bool,
    /// Rows of which only a part has been seen.
    pub(super) open: BTreeMap<usize, LineSums>,
    /// The largest share of its limit that a row uses, of those that are within it.
    pub margin: f64,
    /// The rows in which too few elements are selected to judge each by itself.
    pub(super) pooled: LineSums,
    /// The rows that may be over the limit or, with no limit, all rows.
    pub(super) kept: Vec<LineRms>,
    /// Those that are over it, and for which there was no room.
    pub(super) dropped: Dropped,
    /// Rows that are within it only because they are small: their error is half their size.
    pub(super) small: Vec<LineRms>,
    /// Set at the first block that is not ordinary, as such blocks come in long stretches.
    #[serde(skip)]
    pub(super) is_unusual: bool,
    /// The current block's part of each of its rows, kept for its allocation.
    #[serde(skip)]
    pub(super) parts: Vec<LineSums>,
    /// Those of an extra against expected, if they are summed in the same reading.
    #[serde(skip)]
    pub of_extra: Option<Box<Self>>,
    /// The columns in doubt, if a device has summed them with the rows.
    #[serde(skip)]
    pub columns: Option<Vec<LinePart>>,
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
    pub peak: f64,
}

/// Rows that fail with no closer look.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Dropped {
    pub count: u64,
    /// The one that is furthest over its limit, with the share of it that it uses.
    pub worst: Option<(f64, LineRms)>,
}

impl Dropped {
    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.worst = self.worst.into_iter().chain(other.worst).max_by(|x, y| x.0.total_cmp(&y.0));
    }
}

impl RowTotals {
    /// The most rows of each kind that get a closer look. They are the first ones.
    pub(super) const MOST_DOUBTED: usize = 1 << 16;

    pub(crate) fn new(finds_margin: bool) -> Self {
        Self { finds_margin, ..Self::default() }
    }

    /// A row within this share of its limit changes nothing.
    pub(super) fn share_to_clear(&self) -> f64 {
        if self.finds_margin { self.margin } else { 1.0 }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.dropped.count > 0
    }
}
