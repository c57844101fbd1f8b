//! The sums of many runs at once, a run to a lane.

use super::tally::{
    FAR, HALF, Judge, LOST, NEAREST, Outliers, RUN, RunSums, Steps, Tally, Totals, Worst,
};
use crate::{
    criteria::unfinished::pieces,
    scan::{Block, Working},
    simd::*,
};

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
            let sides = [a, e, steps[0], steps[1]]
                .map(|side| &side[4 * whole.start..4 * whole.end])
                .map(|side| side.as_chunks().0);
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
    sides: [&'a [[u8; 4 * RUN]]; 4],
    /// The number of the first in the tensor.
    first: usize,
    lookahead: Lookahead,
}

impl Runs<'_> {
    /// Gives the runs that it has added. It leaves those that f32 cannot be trusted with.
    #[inline(always)]
    fn add<S: Convert>(
        &self,
        simd: S,
        tally: &mut Tally,
        is_whole: impl Fn(usize) -> bool,
    ) -> BitSet {
        let (count, lanes, mut ahead) = (self.sides[0].len(), S::f32s::LEN, self.lookahead);
        let [actual, expected, steps, other_steps] = self.sides;
        let sides = [actual, &expected[..count], &steps[..count], &other_steps[..count]];
        let loader = Loader::new(simd, self.judge.steps);
        let all = inlined!(|x: f32| S::f32s::splat(simd, x));
        let (limit, zero) = (self.judge.limits.strict, all(0.0));
        let nearest = self.judge.limits.unrelated;
        let least_steps = self.judge.least_steps() as f32;
        let (mut done, mut totals) = (BitSet::default(), [zero; 6]);
        let (mut cleared, mut overshoots, mut strays, mut worst) = (0, 0, false, (0.0, 0));
        let mut sums = [[zero; MOST_LANES]; 5];
        let mut outliers = [(Outliers::default(), 0.0); MOST_LANES];
        for first in (0..count).step_by(lanes) {
            // A bit for each lane.
            let (mut wanted, mut straying, mut losing) = (0_u64, 0_u64, 0_u64);
            for lane in 0..lanes {
                let mut own = [zero; 5];
                ahead.fetch_and_skip(RUN);
                if first + lane < count && is_whole(first + lane) {
                    let of = inlined!(|side: usize| &sides[side][first + lane]);
                    let (run, has_strays) = ([of(0), of(1), of(2), of(3)], &mut false);
                    own = loader.sums(run, has_strays);
                    wanted |= 1 << lane;
                    if *has_strays {
                        outliers[lane] = loader.outliers(run);
                        straying |= 1 << lane;
                        losing |= u64::from(outliers[lane].0.lost > 0) << lane;
                    }
                }
                for k in 0..5 {
                    sums[k][lane] = own[k];
                }
            }
            let mut across = [zero; 5];
            for k in 0..5 {
                across[k] =
                    simd.reduce_each(&mut sums[k], inlined!(|x: S::f32s, y: S::f32s| x + y));
            }
            let [d, dd, de, ee, steps] = across;
            // These are false for a NaN, and so for any run with a value that is not finite.
            let in_range = steps.simd_gt(SMALLEST_SUM).to_bitmask()
                & (steps + dd + ee).simd_lt(1.0 / SMALLEST_SUM).to_bitmask();
            let (weight, ratio) = (all(RUN as f32) / steps.max(dd * least_steps), dd / steps);
            let (trusted, within) = (in_range & wanted, (0.99 * nearest * nearest) as f32);
            let grown = straying & de.simd_gt(ee * (0.99 * HALF) as f32).to_bitmask();
            let clear = trusted & !losing & !grown & ratio.simd_lt(within).to_bitmask();
            let is_clear = S::mask32s::from_bitmask(simd, clear);
            let terms = [weight.sqrt() * d, weight * dd, weight * de, weight * ee, dd, ee];
            for k in 0..6 {
                totals[k] += terms[k].or_zero(is_clear);
            }
            let ratio = ratio.or_zero(is_clear);
            if ratio.simd_gt(worst.0).any_true() {
                let largest = ratio.reduce_max();
                let lane = ratio.simd_eq(largest).to_bitmask().trailing_zeros();
                worst = (largest, first + lane as usize);
            }
            cleared += clear.count_ones();
            strays |= straying & clear != 0;
            overshoots += ones(straying & clear).map(|k| outliers[k].0.overshoots).sum::<u32>();
            done.words[first / GROUP] |= trusted << (first % GROUP);
            for lane in ones(trusted & !clear) {
                let [d, dd, de, ee, steps] = across.map(|x| f64::from(x[lane]));
                let strays = straying >> lane & 1 == 1;
                let (outliers, largest_loss) = if strays { outliers[lane] } else { <_>::default() };
                let (count, unit, is_broken) = (RUN as f64, 1.0, false);
                let sums = RunSums {
                    count,
                    unit,
                    d,
                    dd,
                    de,
                    ee,
                    steps,
                    strays,
                    outliers,
                    largest_loss,
                    is_broken,
                };
                self.judge.add_run(tally, self.first + first + lane, sums);
            }
        }
        let mut sums = [0.0; 6];
        for k in 0..6 {
            sums[k] = totals[k].widened_sum().reduce_sum();
        }
        let ([d, dd, de, ee, errors, values], runs) = (sums, f64::from(cleared));
        let (count, plain, largest) =
            (runs * RUN as f64, [errors, values], f64::from(worst.0).sqrt());
        let (overshoots, lost) = (overshoots.into(), 0);
        let own = Totals { count, d, dd, de, ee, plain, runs, overshoots, lost, largest, strays };
        tally.totals.merge(own);
        let mut own = Worst::default();
        own.add(self.first + worst.1, largest, limit);
        tally.strict.merge(own);
        tally.lenient.merge(own);
        done
    }
}

/// It reads a run in vectors, and has the numbers of [`Steps`] in all lanes.
struct Loader<S: Simd> {
    simd: S,
    without_scale: S::f32s,
    epsilon: S::f32s,
    least: S::f32s,
}

impl<S: Simd> Loader<S> {
    #[inline(always)]
    fn new(simd: S, Steps { without_scale, epsilon, least, .. }: Steps) -> Self {
        let all = inlined!(|x: f64| S::f32s::splat(simd, x as f32));
        Self { simd, without_scale: all(without_scale), epsilon: all(epsilon), least: all(least) }
    }

    /// One vector each of a run's actual, expected and steps.
    #[inline(always)]
    fn load(&self, run: Run, vector: usize) -> [S::f32s; 3] {
        let load = inlined!(|side: usize| -> S::f32s {
            S::u8s::from_slice(self.simd, &run[side][vector * S::u8s::LEN..][..S::u8s::LEN])
                .bitcast()
        });
        let (e, stored) = (load(1), load(2).max(load(3)));
        let step = stored.simd_gt(0.0).select(stored, self.without_scale);
        [load(0), e, step.max(e.abs() * self.epsilon).max(self.least)]
    }

    /// In the order of [`RunSums`], and each still to be summed over its lanes.
    #[inline(always)]
    fn sums(&self, run: Run, strays: &mut bool) -> [S::f32s; 5] {
        let zero = S::f32s::splat(self.simd, 0.0);
        let ([mut sum, mut dd, mut de, mut ee, mut steps], mut excess) = ([zero; 5], zero);
        for vector in 0..RUN / S::f32s::LEN {
            let [a, e, step] = self.load(run, vector);
            let d = a - e;
            (sum, dd, de) = (sum + d, d.mul_add(d, dd), d.mul_add(e, de));
            (ee, steps) = (e.mul_add(e, ee), step.mul_add(step, steps));
            excess = excess.max(step.mul_add(-NEAREST as f32, d.abs()));
        }
        *strays = excess.simd_gt(zero).any_true();
        [sum, dd, de, ee, steps]
    }

    /// With the largest loss.
    #[inline(always)]
    fn outliers(&self, run: Run) -> (Outliers, f64) {
        let (mut overshoots, mut far, mut lost) = (0, 0, 0);
        let mut largest = S::f32s::splat(self.simd, 0.0);
        for vector in 0..RUN / S::f32s::LEN {
            let [a, e, step] = self.load(run, vector);
            let (error, far_off, shift) = ((a - e).abs(), step * FAR as f32, vector * S::f32s::LEN);
            let is_lost = error.simd_gt(far_off.max(a.abs().max(e.abs()) * LOST as f32));
            let strays = error.simd_gt(step * NEAREST as f32).to_bitmask();
            overshoots |= (strays & ((a - e) * e).simd_gt(0.0).to_bitmask()) << shift;
            far |= error.simd_gt(far_off).to_bitmask() << shift;
            lost |= is_lost.to_bitmask() << shift;
            largest = largest.max(error.or_zero(is_lost));
        }
        let [overshoots, far, lost] = [overshoots & !lost, far, lost].map(u64::count_ones);
        let largest = if lost > 0 { largest.reduce_max() } else { 0.0 };
        (Outliers { overshoots, far, lost }, largest.into())
    }
}

/// The bytes of one run, in the order of [`Runs::sides`].
type Run<'a> = [&'a [u8; 4 * RUN]; 4];

/// The places of the bits that are set.
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
