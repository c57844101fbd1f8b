//! What the pictures of a failing tensor are drawn from. Its size does not grow with the tensor's.

mod cell_grid;
mod elements;

pub(crate) use cell_grid::CellGrid;
pub(crate) use elements::{Elements, Grade, Numbers};
use serde::{Deserialize, Serialize, Serializer};

/// The most tensors of one report that have a picture.
pub(crate) const MOST_PICTURES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Picture {
    pub grid: CellGrid,
    /// The worst element of each cell: a mismatch if there is one, and then the largest error.
    pub cells: Elements,
    /// Elements from all over the tensor. Empty if each has a cell to itself.
    pub sample: Elements,
    pub ulps: Ulps,
    /// How many elements were looked at, unless that was all of them.
    pub sampled: Option<usize>,
}

/// Bin 0 holds a distance of none, and bin `k` those from 2^(k − 1) to just under 2^k.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Ulps {
    #[serde(with = "crate::wire::long_array")]
    pub bins: [u64; BINS],
    /// A NaN or an infinity on one side only, or a distance too great for the bins.
    pub beyond: u64,
}

const BINS: usize = 65;

impl Default for Ulps {
    fn default() -> Self {
        Self { bins: [0; _], beyond: 0 }
    }
}

/// For the page, the bins up to the last that holds anything, and `beyond`.
impl Serialize for Ulps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let used = self.bins.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let used = if serializer.is_human_readable() { used } else { BINS };
        (&self.bins[..used], self.beyond).serialize(serializer)
    }
}
