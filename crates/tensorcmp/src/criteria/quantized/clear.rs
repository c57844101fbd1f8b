//! The totals of the runs that plainly pass, in vectors. The others go to the plain definition.

use super::{
    kernel::Sums,
    tally::{Judge, Outliers, RunSums, Tally, Totals},
};
use crate::{
    backend::{Across, RUN},
    simd::*,
};

/// Sums of squares are trusted in f32 only between this and its inverse.
const SMALLEST_SUM: f32 = 1e-30;

/// Of one block, in each lane.
pub(super) struct ClearRuns<S: Simd> {
    /// Those of `d`, `d²`, `d e` and `e²` in steps, of `d²` and `e²` as they are, and the overshoots.
    totals: [S::f32s; 7],
    count: u32,
    strays: bool,
    /// The largest ratio of squared error to squared steps, and the first run that has it.
    worst: (S::f32s, S::u32s),
    /// [`Judge::bounds_of_clear_runs`], and [`Judge::least_steps`].
    bounds: [f32; 3],
}

impl<S: Simd> ClearRuns<S> {
    #[inline(always)]
    pub(super) fn new(simd: S, judge: &Judge) -> Self {
        let (zero, [within, most_growth]) =
            (S::f32s::splat(simd, 0.0), judge.bounds_of_clear_runs());
        let bounds = [within as f32, most_growth as f32, judge.least_steps() as f32];
        Self { totals: [zero; 7], count: 0, strays: false, worst: (zero, zero.to_bits()), bounds }
    }

    /// Adds those of the `wanted` runs that are clear, and gives two masks of the others: those that
    /// need a closer look at their sums, and those that f32 cannot be trusted with. `first` is the
    /// first run's number in the block.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        sums @ Sums { outliers, .. }: &Sums<S>,
        first: usize,
        wanted: u64,
    ) -> [u64; 2] {
        let ([d, dd, de, ee, ..], steps) = (sums.plain, sums.squared_steps);
        let (simd, [within, most_growth, least_steps]) = (d.token(), self.bounds);
        // These are false for a NaN, and so for any run with a value that is not finite.
        let in_range = steps.simd_gt(SMALLEST_SUM) & (steps + dd + ee).simd_lt(1.0 / SMALLEST_SUM);
        let has_squares = (dd + ee).simd_gt(SMALLEST_SUM) | sums.largest[0].simd_eq(0.0);
        let trusted = (in_range & has_squares).to_bitmask() & wanted;
        let grown = sums.straying() & de.simd_gt(ee * most_growth).to_bitmask();
        let (ratio, losing) = (dd / steps, outliers[2].simd_gt(0.0).to_bitmask());
        let clear = trusted & !losing & !grown & dd.simd_lt(steps * within).to_bitmask();
        let is_clear = S::mask32s::from_bitmask(simd, clear);
        let weight = S::f32s::splat(simd, RUN as f32) / steps.max(dd * least_steps);
        let terms = [weight.sqrt() * d, weight * dd, weight * de, weight * ee, dd, ee, outliers[0]];
        for (total, term) in self.totals.iter_mut().zip(terms) {
            *total += term.or_zero(is_clear);
        }
        let is_worse = is_clear & ratio.simd_gt(self.worst.0);
        let numbers = S::u32s::from_fn(simd, |lane| lane as u32) + first as u32;
        self.worst = (is_worse.select(ratio, self.worst.0), is_worse.select(numbers, self.worst.1));
        self.count += clear.count_ones();
        self.strays |= sums.straying() & clear != 0;
        [trusted & !clear, wanted & !trusted]
    }

    /// With the number in the block of the run whose error is the largest.
    #[inline(always)]
    pub(super) fn finish(&self) -> (Totals, usize) {
        let sum = inlined!(|k: usize| self.totals[k].widened_sum().reduce_sum());
        let (ratios, numbers) = self.worst;
        let (largest, none) = (ratios.reduce_max(), S::u32s::splat(ratios.token(), u32::MAX));
        let totals = Totals {
            count: f64::from(self.count) * RUN as f64,
            d: sum(0),
            dd: sum(1),
            de: sum(2),
            ee: sum(3),
            plain: [sum(4), sum(5)],
            runs: self.count.into(),
            overshoots: sum(6) as u64,
            lost: 0,
            largest: f64::from(largest).sqrt(),
            strays: self.strays,
        };
        (totals, ratios.simd_eq(largest).select(numbers, none).reduce_min() as usize)
    }
}

/// The sums and outliers of a vector of runs, out of their registers.
pub(super) struct Unclear {
    numbers: [Across; 9],
    straying: u64,
}

impl Unclear {
    #[inline(always)]
    pub(super) fn new<S: Simd>(simd: S, sums: &Sums<S>) -> Self {
        let mut numbers = [Across::default(); 9];
        for k in 0..4 {
            numbers[k].set(simd, 0, sums.plain[k]);
            numbers[5 + k].set(simd, 0, sums.outliers[k]);
        }
        numbers[4].set(simd, 0, sums.squared_steps);
        Self { numbers, straying: sums.straying() }
    }

    /// `first` is the number in the tensor of the run in lane 0. It gives the lanes that it leaves,
    /// where one side is so small beside the other that f32 has lost it.
    #[inline(never)]
    pub(super) fn add_to(&self, judge: &Judge, tally: &mut Tally, first: usize, lanes: u64) -> u64 {
        let mut left = 0;
        for lane in ones(lanes) {
            let [d, dd, de, ee, steps, overshoots, far, lost, largest_loss] =
                self.numbers.each_ref().map(|all| f64::from(all.of_run(lane)));
            let has_lost_actual = ee + 2.0 * de + dd < 1e-3 * ee && ee + de != 0.0;
            if has_lost_actual || ee < SMALLEST_SUM.into() && de != 0.0 {
                left |= 1 << lane;
                continue;
            }
            let outliers = Outliers { overshoots: overshoots as _, far: far as _, lost: lost as _ };
            let (count, unit, strays, is_broken) =
                (RUN as f64, 1.0, self.straying >> lane & 1 == 1, false);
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
            judge.add_run(tally, first + lane, sums);
        }
        left
    }
}
