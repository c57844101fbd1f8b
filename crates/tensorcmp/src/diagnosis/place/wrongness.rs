//! What makes an element wrong, for one element and for a block.

use super::super::{input::DiagnosisInput, sample::Point};
use crate::{
    dispatch::Wrongness,
    scan::{Block, Working, sweep},
    simd::*,
};

impl Wrongness {
    pub(super) fn holds(self, input: &DiagnosisInput, point: &Point) -> bool {
        self.holds_for(input, point.a, point.e)
    }

    pub(super) fn holds_for(self, input: &DiagnosisInput, a: f64, e: f64) -> bool {
        let Self::Beyond { rtol, atol, fill } = self else {
            return !(a.is_finite() && e.is_finite() || a == e || a.is_nan() && e.is_nan());
        };
        (a - e).abs() > rtol * a.abs().max(e.abs()).min(f64::MAX) + atol
            && !(input.is_mask(a) && input.is_mask(e))
            && fill.is_none_or(|fill| a == fill)
    }

    /// The elements for which it holds, as far as the block's working type can tell.
    pub(super) fn flag(self, input: &DiagnosisInput, block: &mut Block) -> BitSet {
        let working = Working::holding(block.dtypes());
        let mut wrong = sweep!(block, working, pairs => self.flag_lanes(input.fills.low, pairs));
        block.selected().inspect(|selected| wrong.intersect(selected));
        wrong
    }

    #[inline(always)]
    fn flag_lanes<S: Simd, V: Lanes<S>>(self, ceiling: f64, pairs: Pairs<S, V>) -> BitSet {
        let Self::Beyond { rtol, atol, fill } = self else {
            return pairs
                .reject_unless(inlined!(|a: V, e: V| a.finite() & e.finite() | a.same_as(e)));
        };
        let all = inlined!(|x: f64| V::all(pairs.simd, x));
        let (rtol, atol, ceiling) = (all(rtol), all(atol), all(ceiling));
        let (largest, value) = (all(V::Element::FORMAT.max()), all(fill.unwrap_or(0.0)));
        let any_value = V::Mask::splat(pairs.simd, fill.is_none());
        // A NaN fails the first test, so what `max` makes of it does not matter.
        pairs.reject_unless(inlined!(|a: V, e: V| {
            let is_beyond = (a - e).abs().simd_gt(a.abs().max(e.abs()).min(largest) * rtol + atol);
            !(is_beyond & a.max(e).simd_gt(ceiling) & (any_value | a.simd_eq(value)))
        }))
    }
}
