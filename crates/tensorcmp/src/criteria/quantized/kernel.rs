//! The sums of many runs at once, a run to a lane.

use super::tally::{Judge, NEAREST, RUN, RunSums, Tally, Totals, Worst};
use crate::{
    criteria::unfinished::pieces,
    scan::{Block, Working},
    simd::*,
};

/// The most lanes of f32 in a vector.
const MOST_LANES: usize = 16;

/// Sums of squares are trusted in f32 only between this and its inverse.
const SMALLEST_SUM: f32 = 1e-30;

impl Judge {
    pub(super) fn add(&self, tally: &mut Tally, block: &mut Block) {
        let (start, len) = (block.start(), block.len());
        let first = (start.next_multiple_of(RUN) - start).min(len);
        let (mut done, whole) = (BitSet::default(), first..first + (len - first) / RUN * RUN);
        if let ([Some(x), None] | [None, Some(x)] | [Some(x), Some(_)], true) =
            (block.steps(), block.has_lanes())
        {
            let (cpu, selected) = (block.cpu(), block.selected());
            let steps = [x, block.steps()[1].unwrap_or(x)];
            let ([a, e], lookahead) = block.lanes(Working::Single);
            let sides =
                [a, e, steps[0], steps[1]].map(|side| &side[4 * whole.start..4 * whole.end]);
            let is_whole = |run: usize| {
                let places = first + run * RUN..first + (run + 1) * RUN;
                selected.is_none_or(|selected| selected.count_in(places) == RUN)
            };
            let runs = Runs { judge: self, sides, first: (start + first) / RUN, lookahead };
            done = dispatch!(cpu, simd => runs.add(simd, tally, is_whole));
            if done.count() * RUN == len {
                return;
            }
        }
        for (run, places) in pieces(start, len, RUN) {
            if !(whole.contains(&places.start) && done.contains((places.start - first) / RUN)) {
                self.add_part(tally, run, places.len(), self.sums(block, places));
            }
        }
    }
}

/// Whole runs, as the bytes of f32: actual, expected, and the steps of two sides.
struct Runs<'a> {
    judge: &'a Judge,
    sides: [&'a [u8]; 4],
    /// The number of the first in the tensor.
    first: usize,
    lookahead: Lookahead,
}

impl Runs<'_> {
    /// Gives the runs that it has added. It leaves those that f32 cannot be trusted with.
    #[inline(always)]
    fn add<S: Simd>(&self, simd: S, tally: &mut Tally, is_whole: impl Fn(usize) -> bool) -> BitSet {
        let (count, lanes) = (self.sides[0].len() / (4 * RUN), S::f32s::LEN);
        let all = inlined!(|x: f32| S::f32s::splat(simd, x));
        let (limit, zero) = (self.judge.limits.strict, all(0.0));
        let (mut done, mut totals, mut strays) = (BitSet::default(), [zero; 7], zero);
        let (mut cleared, mut worst) = (0, (0.0, 0));
        for first in (0..count).step_by(lanes) {
            let (mut sums, mut wanted) = ([[zero; MOST_LANES]; 7], 0);
            for lane in (0..lanes.min(count - first)).filter(|lane| is_whole(first + lane)) {
                let own = self.sums(simd, first + lane);
                (0..7).for_each(|k| sums[k][lane] = own[k]);
                wanted |= 1 << lane;
            }
            let mut across = [zero; 7];
            for k in 0..7 {
                across[k] = sum_each::<S>(&mut sums[k]);
            }
            let [d, dd, de, ee, steps, stray, overshoot] = across;
            // These are false for a NaN, and so for any run with a value that is not finite.
            let in_range =
                steps.simd_gt(SMALLEST_SUM) & (steps + dd + ee).simd_lt(1.0 / SMALLEST_SUM);
            let (weight, ratio) = (all(RUN as f32) / steps, dd / steps);
            let is_clear = in_range & ratio.simd_lt((0.99 * limit * limit) as f32);
            let one = all(1.0).or_zero(overshoot.simd_gt(zero));
            let terms = [weight.sqrt() * d, weight * dd, weight * de, weight * ee, dd, ee, one];
            for k in 0..7 {
                totals[k] += terms[k].or_zero(is_clear);
            }
            strays += stray.or_zero(is_clear);
            let (ratio, clear) = (ratio.or_zero(is_clear), is_clear.to_bitmask());
            let largest = ratio.reduce_max();
            if largest > worst.0 {
                let lane = ratio.simd_eq(largest).to_bitmask().trailing_zeros();
                worst = (largest, first + lane as usize);
            }
            cleared += clear.count_ones();
            let trusted = in_range.to_bitmask() & wanted;
            done.words[first / GROUP] |= trusted << (first % GROUP);
            for lane in (0..lanes).filter(|lane| (trusted & !clear) >> lane & 1 == 1) {
                let [d, dd, de, ee, steps, stray, overshoot] = across.map(|x| f64::from(x[lane]));
                let (count, strays, overshoots) = (RUN as f64, stray > 0.0, overshoot > 0.0);
                let (unit, is_broken) = (1.0, false);
                let sums =
                    RunSums { count, unit, d, dd, de, ee, steps, strays, overshoots, is_broken };
                self.judge.add_run(tally, self.first + first + lane, sums);
            }
        }
        let mut sums = [0.0; 7];
        for k in 0..7 {
            sums[k] = totals[k].widened_sum().reduce_sum();
        }
        let ([d, dd, de, ee, errors, values, overshooting], runs) = (sums, f64::from(cleared));
        let (count, plain, strays) =
            (runs * RUN as f64, [errors, values], strays.reduce_max() > 0.0);
        tally.totals.merge(Totals { count, d, dd, de, ee, plain, runs, overshooting, strays });
        let mut own = Worst::default();
        own.add(self.first + worst.1, f64::from(worst.0).sqrt(), limit);
        tally.strict.merge(own);
        tally.lenient.merge(own);
        done
    }

    /// In the order of [`RunSums`], and each still to be summed over its lanes.
    #[inline(always)]
    fn sums<S: Simd>(&self, simd: S, run: usize) -> [S::f32s; 7] {
        let (zero, own) = (S::f32s::splat(simd, 0.0), self.judge.steps);
        let [epsilon, least, without_scale] =
            [own.epsilon as f32, own.least as f32, own.without_scale as f32];
        let mut sums = [zero; 7];
        (0..RUN / STEP).for_each(|step| self.lookahead.advance::<1>(run * RUN / STEP + step));
        for vector in 0..RUN / S::f32s::LEN {
            let load = inlined!(|side: usize| -> S::f32s {
                let bytes = &self.sides[side][4 * RUN * run..][..4 * RUN];
                S::u8s::from_slice(simd, &bytes[vector * S::u8s::LEN..][..S::u8s::LEN]).bitcast()
            });
            let (a, e, stored) = (load(0), load(1), load(2).max(load(3)));
            let step = stored.simd_gt(zero).select(stored, zero + without_scale);
            let (step, d) = (step.max(e.abs() * epsilon).max(least), a - e);
            let stray = d.abs().or_zero(d.abs().simd_gt(step * NEAREST as f32));
            let overshoot = stray.or_zero(!(d.simd_lt(zero) ^ e.simd_lt(zero)));
            let terms = [d, d * d, d * e, e * e, step * step, stray, overshoot];
            for k in 0..7 {
                sums[k] = if vector == 0 { terms[k] } else { sums[k] + terms[k] };
            }
        }
        sums
    }
}

/// Lane `k` of the result is the sum of all lanes of vector `k`.
#[inline(always)]
fn sum_each<S: Simd>(vectors: &mut [S::f32s; MOST_LANES]) -> S::f32s {
    let mut count = S::f32s::LEN;
    while count > 1 {
        count /= 2;
        for k in 0..count {
            let (even, odd) = vectors[2 * k].deinterleave(vectors[2 * k + 1]);
            vectors[k] = even + odd;
        }
    }
    vectors[0]
}
