//! What the pictures of a failing tensor are drawn from. Its size does not grow with the tensor's.

mod elements;
mod frame;

pub(crate) use elements::{Elements, Grade, Numbers};
pub(crate) use frame::Frame;
use serde::{Serialize, Serializer};

use super::TensorReport;
use crate::wire::wire;

/// The most tensors of one report that have a picture.
pub(crate) const MOST_PICTURES: usize = 1000;

pub(crate) fn is_wanted(tensor: &TensorReport) -> bool {
    tensor.criteria.iter().any(|criterion| !criterion.passed)
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Picture {
    pub frame: Frame,
    /// The worst element of each cell: a mismatch if there is one, and then the largest error.
    pub cells: Elements,
    /// Elements from all over the tensor. Empty if each has a cell to itself.
    pub sample: Elements,
    pub ulps: Ulps,
    /// How many elements were looked at, unless that was all of them.
    pub sampled: Option<usize>,
}

wire! { Picture { frame, cells, sample, ulps, sampled } }

/// Bin 0 holds a distance of none, and bin `k` those from 2^(k − 1) to just under 2^k.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ulps {
    pub bins: [u64; BINS],
    /// A NaN or an infinity on one side only, or a distance too great for the bins.
    pub beyond: u64,
}

wire! { Ulps { bins, beyond } }

const BINS: usize = 65;

impl Default for Ulps {
    fn default() -> Self {
        Self { bins: [0; _], beyond: 0 }
    }
}

/// The bins up to the last that holds anything, and `beyond`.
impl Serialize for Ulps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let used = self.bins.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        (&self.bins[..used], self.beyond).serialize(serializer)
    }
}
