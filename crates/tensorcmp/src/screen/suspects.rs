//! Putting a block through a screen.

use super::{Screen, kernel};
use crate::{
    scan::{Block, Piece, Survey},
    simd::{BitSet, GROUP},
};

/// A survey does not lift its errors. Beside a tolerance of this size, what underflows is of no account.
const LEAST_UNLIFTED: f64 = 1e-30;

impl Screen {
    /// Every element of each group that has one outside the bound; `None` if there is no such group.
    pub(crate) fn suspects(self, block: &mut Block) -> Option<BitSet> {
        if self.is_known_to_hold(block) {
            return None;
        }
        let groups = block.survey().and_then(|survey| self.failing_in(survey)).or_else(|| {
            block.exact_lanes().map(|working| kernel::failing_groups(self, block, working))
        });
        let groups = groups.unwrap_or(u64::MAX);
        if groups == 0 {
            block.known_within = Some([self.rtol, self.atol]);
        }
        (groups != 0).then(|| BitSet::of_groups(groups, block.len()))
    }

    /// The `rtol` of a survey that can stand in for this screen.
    pub(crate) fn rtol_to_survey(self) -> f64 {
        if self.rtol < LEAST_UNLIFTED { 0.0 } else { self.rtol }
    }

    /// The groups that a survey does not clear, unless the screen's own kernel could do much better.
    fn failing_in(self, survey: &Survey) -> Option<u64> {
        let rtol = survey.plan.rtol;
        let is_normal = |x: f64| x >= LEAST_UNLIFTED || x == 0.0 && survey.is_coarse;
        (rtol <= self.rtol && (rtol == 0.0 || is_normal(rtol)) && is_normal(self.atol))
            .then_some(())?;
        if survey.largest_excess <= self.atol {
            return Some(0);
        }
        let failing = survey.pieces().filter(|piece| piece.excess > self.atol);
        let groups = failing.fold(0, |groups, Piece { places, .. }| {
            let below = |group: usize| !u64::MAX.unbounded_shl(group as u32);
            groups | below(places.end.div_ceil(GROUP)) & !below(places.start / GROUP)
        });
        (rtol == self.rtol || groups.count_ones() <= 16).then_some(groups)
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
