//! A worker's half of a pass.

use serde::{Deserialize, Serialize};

use super::Pass;
use crate::{backend::Partition, scan::Pair, wire::encode};

/// One partition of one request. The pair has the whole shape, but only the partition's elements.
pub(crate) struct Task<'a> {
    pub pair: &'a Pair<'a>,
    pub partition: &'a Partition,
}

/// What comes back, one or a few for each partition.
#[derive(Serialize, Deserialize)]
pub(super) struct Partial {
    /// The index of the first element, and how many there are.
    pub first: usize,
    pub len: usize,
    pub is_subtree: bool,
    pub summary: Vec<u8>,
}

impl Task<'_> {
    /// The partition's summaries under the rebuilt pass.
    pub(crate) fn run<P: Pass>(&self, pass: &P) -> Vec<u8> {
        let partial = |partition: &Partition, is_subtree| Partial {
            first: partition.first(self.pair.shape()),
            len: partition.len(),
            is_subtree,
            summary: pass.pack(self.pair.scan_partition(pass, partition)),
        };
        encode(&match self.partition.subtrees(self.pair.len()).filter(|_| P::ROUNDS) {
            Some(subtrees) => subtrees.iter().map(|subtree| partial(subtree, true)).collect(),
            None => vec![partial(self.partition, false)],
        })
    }
}
