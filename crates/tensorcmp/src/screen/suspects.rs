//! Putting a block through a screen.

use super::{Screen, kernel};
use crate::{scan::Block, simd::BitSet};

impl Screen {
    /// Every element of each group that has one outside the bound; `None` if there is no such group.
    pub(crate) fn suspects(self, block: &mut Block) -> Option<BitSet> {
        if self.is_known_to_hold(block) {
            return None;
        }
        let working = block.exact_lanes();
        let groups =
            working.map_or(u64::MAX, |working| kernel::failing_groups(self, block, working));
        if groups == 0 {
            block.known_within = Some([self.rtol, self.atol]);
        }
        (groups != 0).then(|| BitSet::of_groups(groups, block.len()))
    }

    /// From what earlier sweeps have found, or from the bytes alone.
    fn is_known_to_hold(self, block: &Block) -> bool {
        let ([dtype, other], [actual, expected]) = (block.dtypes(), block.bytes());
        let steps = block.largest_steps.zip(dtype.float_format());
        block.known_within.is_some_and(|[rtol, atol]| rtol <= self.rtol && atol <= self.atol)
            || block.largest_errors.is_some_and(|[absolute, relative]| absolute <= self.atol || relative < self.rtol)
            || steps.is_some_and(|(steps, format)| steps <= 1 && self.admits_one_step(format))
            // Integers that are right are most often identical, and that needs no decoding.
            || dtype == other && dtype.is_integer() && actual == expected
    }
}
