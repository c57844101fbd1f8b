//! What makes an element wrong, for one element and for a block.

use super::super::{sample::Point, subject::Subject};
use crate::{
    scan::{Block, Precision, sweep},
    simd::*,
};

#[derive(Clone, Copy)]
pub(crate) enum Test {
    /// Its error is beyond `rtol · max(|a|, |e|) + atol`; and actual is `fill`, if that is given.
    Beyond { rtol: f64, atol: f64, fill: Option<f64> },
    /// It has a NaN or an infinity that the other side does not share.
    NonFinite,
}

impl Test {
    pub(crate) fn holds(self, subject: &Subject, point: &Point) -> bool {
        self.holds_for(subject, point.a, point.e)
    }

    pub(super) fn holds_for(self, subject: &Subject, a: f64, e: f64) -> bool {
        let Self::Beyond { rtol, atol, fill } = self else {
            return !(a.is_finite() && e.is_finite() || a == e || a.is_nan() && e.is_nan());
        };
        (a - e).abs() > rtol * a.abs().max(e.abs()).min(f64::MAX) + atol
            && !(subject.is_mask(a) && subject.is_mask(e))
            && fill.is_none_or(|fill| a == fill)
    }

    /// The elements for which it holds, as far as the block's working type can tell.
    pub(super) fn flag(self, subject: &Subject, block: &mut Block) -> Mask {
        let precision = Precision::holding(block.pair().dtypes());
        sweep!(block, precision, pairs => self.flag_lanes(subject.mask_ceiling, pairs))
    }

    #[inline(always)]
    fn flag_lanes<S: Simd, V: Lanes<S>>(self, ceiling: f64, pairs: Pairs<S, V>) -> Mask {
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
