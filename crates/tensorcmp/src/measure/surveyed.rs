//! A block's sums at their cheapest: the squares come from its survey, and actual's from expected's.

use super::sums::{Summed, Sums, Units, has_normal_squares};
use crate::{
    dtype::pow2,
    scan::{Block, SurveyPlan, TERMS_PER_LANE, Working, sweep_unordered},
    simd::*,
};

/// There are no origins here. So this is `None` unless expected's spread is not much smaller than
/// its mean, and the error is smaller than that spread.
pub(super) fn sums(block: &mut Block, working: Working, plan: SurveyPlan) -> Option<Summed> {
    let survey = block.take_survey(working, plan)?;
    let ([dd, ee], largest_expected) = (survey.squares, survey.largest_expected);
    // This is a sweep of its own, as 16 registers cannot hold the sums of both.
    let ([e, d, de, abs_d], largest) = sweep_unordered!(block, working, pairs => rest(pairs));
    let deviation = ee - e * e / block.compared() as f64;
    let has_digits = 8.0 * deviation >= ee && 4.0 * dd <= deviation;
    let is_in_range =
        (ee > pow2(-30) || largest_expected == 0.0) && has_normal_squares(largest[0], working);
    let sums =
        Sums { x: e + d, y: e, xx: ee + 2.0 * de + dd, yy: ee, xy: ee + de, d: abs_d, dd, largest };
    (has_digits && is_in_range).then(|| Units::PLAIN.summed(&sums, block.compared()))
}

/// With d for `a − e`: the sums of e, d, `d e` and `|d|`, and the largest `|d|` and `|d / e|`.
#[inline(always)]
fn rest<S: Simd, V: Lanes<S>>(
    pairs: Unordered<S, V, impl Encoding<S, V>, impl Encoding<S, V>>,
) -> ([f64; 4], [f64; 2]) {
    let (zero, unit) = (V::all(pairs.simd, 0.0), pairs.unit());
    let (len, batch_len) = (pairs.groups() * GROUP, TERMS_PER_LANE * V::LEN);
    let (mut totals, [mut error, mut ratio]) = ([S::f64s::splat(pairs.simd, 0.0); 4], [zero; 2]);
    for start in (0..len).step_by(batch_len) {
        let mut sums = [zero; 4];
        pairs.for_each_in(
            start..len.min(start + batch_len),
            #[inline(always)]
            |a, e| {
                let d = a - e;
                sums = [sums[0] + e, sums[1] + d, d.mul_add(e, sums[2]), sums[3] + d.abs()];
                (error, ratio) = (error.max(d.abs()), ratio.raised_to((d / e).abs()));
            },
        );
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total += sum.widened_sum();
        }
    }
    let total = inlined!(|k: usize| totals[k].reduce_sum() * unit);
    ([total(0), total(1), total(2) * unit, total(3)], [error.largest() * unit, ratio.largest()])
}
