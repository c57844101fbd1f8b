//! The vector kernels for columns, and for the rows of a block that a survey does not suit.

use std::ops::Range;

use crate::{
    backend::{LineSums, Reduction},
    dtype::pow2,
    scan::{Block, Working, sweep},
    simd::*,
};

fn in_range(parts: &[LineSums]) -> bool {
    parts.iter().all(|part| (part.error + part.size).is_finite())
}

/// The most by which the error of a finite pair in `places` exceeds this share of `|e|`.
pub(super) fn peak(
    block: &mut Block,
    working: Option<Working>,
    places: Range<usize>,
    share: f64,
) -> f64 {
    let plainly = |block: &Block| {
        let pairs =
            places.clone().map(|k| block.values(k)).filter(|(a, e)| a.is_finite() && e.is_finite());
        pairs.map(|(a, e)| a.distance(e).real() - share * e.magnitude()).fold(0.0, f64::max)
    };
    let swept = working.map(
        |working| sweep!(block, working, pairs => peak_of_lanes(pairs, places.clone(), share)),
    );
    swept.filter(|peak| peak.is_finite()).unwrap_or_else(|| plainly(block))
}

#[inline(always)]
fn peak_of_lanes<S: Simd, V: Lanes<S>>(
    pairs: Pairs<S, V>,
    places: Range<usize>,
    share: f64,
) -> f64 {
    let (simd, share) = (pairs.simd, V::all(pairs.simd, share));
    let mut peak = V::all(simd, 0.0);
    for first in (places.start / V::LEN * V::LEN..places.end).step_by(V::LEN) {
        let (a, e) = pairs.load(first);
        let mut counts = a.finite() & e.finite();
        if first < places.start || first + V::LEN > places.end {
            counts &= V::first_lanes(simd, places.end - first)
                & !V::first_lanes(simd, places.start.saturating_sub(first));
        }
        peak = peak.raised_to(((a - e).abs() - e.abs() * share).or_zero(counts));
    }
    peak.largest()
}

impl Reduction {
    /// Above this gain, the squares of errors that matter would underflow without it.
    pub(super) fn can_do_without_gain(&self, working: Working) -> bool {
        self.gain <= pow2(working.format().bias / 2 - 53)
    }

    /// Returns whether the sums are good. Complex numbers are never fills.
    pub(super) fn sweep_complex(&self, block: &mut Block, parts: &mut [LineSums]) -> bool {
        let mut imaginary = parts.to_vec();
        for (k, sums) in [&mut *parts, &mut imaginary].into_iter().enumerate() {
            block.with_part(
                k,
                |block| sweep!(block, f64, pairs => self.sum_lanes::<_, _, false>(pairs, sums)),
            );
        }
        for (part, other) in parts.iter_mut().zip(imaginary) {
            (part.error, part.size) = (part.error + other.error, part.size + other.size);
        }
        self.can_do_without_gain(Working::Double) && in_range(parts)
    }

    /// Fills in the sums of a block's parts, whatever its values are.
    pub(super) fn sweep(&self, block: &mut Block, working: Working, parts: &mut [LineSums]) {
        for working in [working, Working::Double] {
            sweep!(block, working, pairs => self.sum_lanes::<_, _, true>(pairs, parts));
            if in_range(parts) {
                return;
            }
        }
    }

    /// Adds the elements from `first` on, each to sums of its own, and says how many made whole vectors.
    #[inline(always)]
    pub(super) fn add_across<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V, impl Encoding<S, V>>,
        first: usize,
        [errors, sizes]: [&mut [f64]; 2],
    ) -> usize {
        let (Self { fills, floor, gain, .. }, simd, half) = (*self, pairs.simd, S::f64s::LEN);
        let (low, high) = (V::all(simd, fills.low), V::all(simd, fills.high));
        let add = inlined!(|sums: &mut [f64], term: S::f64s| {
            let (sums, term) = (&mut sums[..half], term * gain);
            term.mul_add(term, S::f64s::from_slice(simd, sums)).store_slice(sums);
        });
        let wide = inlined!(|x: V| match V::IS_SINGLE {
            true => x.bitcast::<S::f32s>().widen().into(),
            false => [x.bitcast::<S::f64s>(); 2],
        });
        let vectors = errors.chunks_exact_mut(V::LEN).zip(sizes.chunks_exact_mut(V::LEN));
        let len = vectors.len() * V::LEN;
        for (k, (errors, sizes)) in vectors.enumerate() {
            let (a, e) = pairs.load(first + k * V::LEN);
            let is_plain = (a.finite() & e.simd_gt(low) & e.simd_lt(high)).all_true();
            let (a, e) = (wide(a), wide(e));
            for part in 0..V::LEN / half {
                let (a, e) = (a[part], e[part]);
                let (mut error, mut size) = (a - e, e);
                if !is_plain {
                    let (finite, live) =
                        (a.finite() & e.finite(), e.simd_gt(fills.low) & e.simd_lt(fills.high));
                    (error, size) = (
                        live.select(error, error / e * floor).or_zero(finite),
                        e.or_zero(finite & live),
                    );
                }
                add(&mut errors[part * half..], error);
                add(&mut sizes[part * half..], size);
            }
        }
        len
    }

    /// Unless `CAREFUL`, it takes every pair as it is.
    #[inline(always)]
    fn sum_lanes<S: Simd, V: Lanes<S>, const CAREFUL: bool>(
        &self,
        pairs: Pairs<S, V>,
        parts: &mut [LineSums],
    ) {
        let simd = pairs.simd;
        let gain = V::all(simd, self.gain);
        let (low, high) = (V::all(simd, self.fills.low), V::all(simd, self.fills.high));
        let floor = V::all(simd, self.floor * self.gain);
        let gain_left = if CAREFUL { 1.0 } else { self.gain };
        let (mut at, zero) = (0, V::all(simd, 0.0));

        for part in parts {
            let end = at + part.len as usize;
            // Two pairs of error and size take turns, so that neither waits on itself.
            let mut sums = [zero; 4];
            let mut add = inlined!(|a: V, e: V| {
                let (mut error, mut size) = (a - e, e);
                if CAREFUL {
                    let (finite, live) =
                        (a.finite() & e.finite(), e.simd_gt(low) & e.simd_lt(high));
                    error = live.select(error * gain, error / e * floor).or_zero(finite);
                    size = (e * gain).or_zero(finite & live);
                }

                sums =
                    [sums[2], sums[3], error.mul_add(error, sums[0]), size.mul_add(size, sums[1])];
            });
            let whole_steps = part.len as usize / STEP * STEP;
            pairs.for_each_in(
                at..at + whole_steps,
                #[inline(always)]
                |_, a, e| add(a, e),
            );
            at += whole_steps;
            while at < end {
                // The last vector may not start at `at`, as it must not leave the block.
                let first = at.min(pairs.padded_len() - V::LEN);
                let present = V::first_lanes(simd, end - first) & !V::first_lanes(simd, at - first);
                let (a, e) = pairs.load(first);
                add(a.or_zero(present), e.or_zero(present));
                at = end.min(first + V::LEN);
            }
            part.error = (sums[0] + sums[2]).reduce_sum().into() * gain_left * gain_left;
            part.size = (sums[1] + sums[3]).reduce_sum().into() * gain_left * gain_left;
        }
    }
}
