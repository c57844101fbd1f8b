//! The first look at a block: its largest values and errors, and its NaNs and infinities.

use crate::{NonFinite, simd::*};

#[derive(Default)]
pub(super) struct Extremes {
    /// The largest magnitudes of actual and expected.
    pub sizes: [f64; 2],
    /// The largest `|a − e|`.
    pub error: f64,
    /// The largest `|a − e| / |e|`.
    pub ratio: f64,
}

impl Extremes {
    /// Without `finite_only`, the result means something only if [`Self::all_finite`].
    #[inline(always)]
    pub(super) fn of<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, finite_only: bool) -> Self {
        let zero = V::all(pairs.simd, 0.0);
        let (mut actual, mut expected, mut error, mut ratio) = (zero, zero, zero, zero);
        pairs.for_each_finite(
            finite_only,
            #[inline(always)]
            |a, e| {
                let distance = (a - e).abs();
                actual = actual.max(a.abs());
                expected = expected.max(e.abs());
                error = error.raised_or_nan(distance);
                ratio = ratio.raised_to(distance / e.abs());
            },
        );
        let error = if error.is_nan().any_true() { f64::NAN } else { error.largest() };
        Self { sizes: [actual.largest(), expected.largest()], error, ratio: ratio.largest() }
    }

    /// A NaN or an infinity on either side leaves its mark on the difference.
    pub(super) fn all_finite(&self) -> bool {
        self.error.is_finite()
    }
}

/// Counts the values that are not finite, and the pairs that have one.
#[inline(always)]
pub(super) fn census<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>) -> (NonFinite, usize) {
    let mut counters = [Counter::<S, V>::new(pairs.simd); 6];
    pairs.for_each(
        #[inline(always)]
        |a, e| {
            let both_finite = a.finite() & e.finite();
            let matched = both_finite | a.same_as(e, true);
            counters[0].add(a.is_nan());
            counters[1].add(a.finite());
            counters[2].add(e.is_nan());
            counters[3].add(e.finite());
            counters[4].add(both_finite);
            counters[5].add(matched);
        },
    );
    let all = (pairs.groups() * GROUP) as u64;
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
