//! What the sweep over the runs gathers for the metrics.

use crate::{scan::ForMetrics, simd::*};

/// Without `RATIOS`, it leaves out the relative error and the steps of f32, and gives infinity
/// as its bound on that error.
pub(super) struct Metrics<S: Simd, const RATIOS: bool> {
    /// Those of `d`, `d²`, `d e`, `e²`, `e` and `|d|`.
    sums: [S::f64s; 6],
    /// The last two of those, over the runs that have not been added yet.
    recent: [S::f32s; 2],
    largest: [S::f32s; 2],
    steps: S::u32s,
}

impl<S: Simd, const RATIOS: bool> Metrics<S, RATIOS> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let (zero, sums) = (S::f32s::splat(simd, 0.0), [S::f64s::splat(simd, 0.0); 6]);
        Self { sums, recent: [zero; 2], largest: [zero; 2], steps: zero.to_bits() }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, a: S::f32s, e: S::f32s) {
        let error = (a - e).abs();
        self.recent = [self.recent[0] + e, self.recent[1] + error];
        self.largest[0] = self.largest[0].max(error);
        if RATIOS {
            self.largest[1] = self.largest[1].raised_to(error / e.abs());
            self.steps = self.steps.max(steps_between_singles::<S>(a, e));
        }
    }

    /// Takes the first four sums of `count` runs, a run to a lane.
    #[inline(always)]
    pub(super) fn add_runs(&mut self, sums: [S::f32s; 4], count: usize) {
        let simd = sums[0].token();
        for (total, own) in self.sums.iter_mut().zip(sums) {
            *total += own.or_zero(S::f32s::first_lanes(simd, count)).widened_sum();
        }
        for k in 0..2 {
            self.sums[4 + k] += self.recent[k].widened_sum();
        }
        self.recent = [S::f32s::splat(simd, 0.0); 2];
    }

    #[inline(always)]
    pub(super) fn finish(self, expects_zeros: bool) -> (ForMetrics, Option<u32>) {
        let sum = inlined!(|k: usize| self.sums[k].reduce_sum());
        let metrics = ForMetrics {
            squares: [sum(1), sum(3)],
            expects_zeros,
            sums: [sum(4), sum(0), sum(2), sum(5)],
            largest: [
                self.largest[0].largest(),
                if RATIOS { self.largest[1].largest() } else { f64::INFINITY },
            ],
        };
        (metrics, RATIOS.then_some(self.steps.reduce_max()))
    }
}
