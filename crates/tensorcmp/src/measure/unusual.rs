//! A closer look at a block that is not ordinary: its NaNs and infinities, and its magnitudes.

use crate::{NonFinite, simd::*};

/// The largest `|a|`, `|e|` and `|a − e|` of the finite pairs; `has_gaps` if there are others.
#[inline(always)]
pub(super) fn sizes<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, has_gaps: bool) -> [f64; 3] {
    let [mut actual, mut expected, mut error] = [V::all(pairs.simd, 0.0); 3];
    pairs.for_each_finite(
        has_gaps,
        #[inline(always)]
        |a, e| {
            (actual, expected) = (actual.max(a.abs()), expected.max(e.abs()));
            error = error.max((a - e).abs());
        },
    );
    [actual.largest(), expected.largest(), error.largest()]
}

/// Counts the values that are not finite, and the pairs that have one.
#[inline(always)]
pub(super) fn count_non_finite<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>) -> (NonFinite, usize) {
    let mut counters = [Counter::<S, V>::new(pairs.simd); 6];
    pairs.for_each(
        #[inline(always)]
        |a, e| {
            let both_finite = a.finite() & e.finite();
            counters[0].add(a.is_nan());
            counters[1].add(a.finite());
            counters[2].add(e.is_nan());
            counters[3].add(e.finite());
            counters[4].add(both_finite);
            counters[5].add(both_finite | a.same_as(e));
        },
    );
    let all = pairs.padded_len() as u64;
    let (actual_nan, expected_nan) = (counters[0].total(), counters[2].total());
    let non_finite = NonFinite {
        actual_nan,
        actual_inf: all - counters[1].total() - actual_nan,
        expected_nan,
        expected_inf: all - counters[3].total() - expected_nan,
        unmatched: all - counters[5].total(),
    };
    (non_finite, (all - counters[4].total()) as usize)
}

/// Whether expected has a zero where actual has another finite number.
#[inline(always)]
pub(super) fn misses_a_zero<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>) -> bool {
    let (zero, mut missed) = (V::all(pairs.simd, 0.0), V::Mask::splat(pairs.simd, false));
    pairs.for_each(
        #[inline(always)]
        |a, e| missed |= e.simd_eq(zero) & !a.simd_eq(zero) & a.finite(),
    );
    missed.any_true()
}
