//! The sweep that sums each run of a block, and gathers what the metrics need on the way.

use std::ops::Range;

use fearless_simd::u16x16;

use super::tally::{FAR, LOST, NEAREST, Outliers, RUN, Steps};
use crate::{
    backend::SHARING_A_STEP,
    scan::{ForMetrics, StoredSteps},
    simd::*,
};

pub(super) const MOST_RUNS: usize = BLOCK / RUN;

/// What the sweep finds in each run. Beyond the last, it is left over from earlier blocks.
#[repr(C, align(64))]
pub(super) struct Swept {
    /// Those of `d`, `d²`, `d e`, `e²` and the squared step.
    pub sums: [[f32; MOST_RUNS]; 5],
    /// The same for a batch of runs, each still in its lanes.
    in_lanes: [[[f32; MOST_LANES]; MOST_LANES]; 5],
    /// A bit for each run in which an element is not the nearest value.
    pub straying: u128,
    /// For each of those, its outliers and its largest loss.
    pub outliers: [(Outliers, f32); MOST_RUNS],
}

impl Default for Swept {
    fn default() -> Self {
        let (sums, in_lanes) = ([[0.0; _]; _], [[[0.0; _]; _]; _]);
        Self { sums, in_lanes, straying: 0, outliers: [<_>::default(); _] }
    }
}

/// Whole runs of a block.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    /// The bytes of f32.
    pub actual: &'a [u8],
    pub expected: &'a [u8],
    /// If they are shared, they have been raised to the least that [`Steps`] allows.
    pub stored: StoredSteps<'a>,
    pub steps: Steps,
    pub lookahead: Lookahead,
}

impl Runs<'_> {
    /// `encoding` is expected's. With `FOR_METRICS`, it also gives the most steps of f32 between the sides.
    #[inline(always)]
    pub(super) fn sweep<S: Convert, E: Encoding<S, S::f32s>, const FOR_METRICS: bool>(
        &self,
        simd: S,
        encoding: E,
        swept: &mut Swept,
    ) -> Option<(ForMetrics, u32)> {
        let mut metrics = FOR_METRICS.then_some(Metrics::new(simd));
        match self.stored.are_shared {
            true => self.sum(Loader::<S, E, true>::new(simd, encoding, self), swept, &mut metrics),
            false => {
                self.sum(Loader::<S, E, false>::new(simd, encoding, self), swept, &mut metrics)
            }
        }
        Some(metrics?.finish(self.expected.iter().all(|&byte| byte == 0)))
    }

    #[inline(always)]
    fn sum<S: Convert, E: Encoding<S, S::f32s>, const SHARED: bool>(
        &self,
        loader: Loader<S, E, SHARED>,
        swept: &mut Swept,
        metrics: &mut Option<Metrics<S>>,
    ) {
        let (simd, lanes, mut ahead) = (loader.simd, S::f32s::LEN, self.lookahead);
        let (count, zero) = (self.actual.len() / 4 / RUN, S::f32s::splat(simd, 0.0));
        let mut strays = [0_u16; MOST_LANES];
        swept.straying = 0;
        // Adding up the lanes of many runs together costs a third of what it does one by one.
        for first in (0..count).step_by(lanes) {
            let numbers = first..count.min(first + lanes);
            for (lane, run) in (0..MOST_LANES).zip(loader.runs(self, numbers.clone())) {
                for _ in 0..RUN * E::SIZE / CACHE_LINE {
                    ahead.fetch_and_skip(CACHE_LINE / E::SIZE);
                }
                let own;
                (own, strays[lane]) = loader.sums(run, metrics);
                for (sum, all) in own.into_iter().zip(&mut swept.in_lanes) {
                    sum.store_slice(&mut all[lane][..lanes]);
                }
            }
            let mut across = inlined!(|k: usize| {
                let mut vectors = [zero; MOST_LANES];
                for (vector, own) in vectors.iter_mut().zip(&swept.in_lanes[k]).take(lanes) {
                    *vector = S::f32s::from_slice(simd, &own[..lanes]);
                }
                let all = simd.reduce_each(&mut vectors, inlined!(|x: S::f32s, y| x + y));
                all.store_slice(&mut swept.sums[k][first..][..lanes]);
                all
            });
            let of_runs = [across(0), across(1), across(2), across(3)];
            across(4);
            if let Some(metrics) = metrics {
                metrics.add_runs(of_runs, numbers.len());
            }
            let are_none = u16x16::simd_from(simd, strays).simd_eq(0).to_bitmask();
            let straying = !are_none & ((1 << numbers.len()) - 1);
            swept.straying |= u128::from(straying) << first;
            for number in ones(straying).map(|lane| first + lane) {
                for run in loader.runs(self, number..number + 1) {
                    swept.outliers[number] = loader.outliers(run);
                }
            }
        }
    }
}

/// What becomes a [`ForMetrics`].
struct Metrics<S: Simd> {
    /// Those of `d`, `d²`, `d e`, `e²`, `e` and `|d|`.
    sums: [S::f64s; 6],
    /// The last two of those, over the runs that have not been added yet.
    recent: [S::f32s; 2],
    largest: [S::f32s; 2],
    steps: S::u32s,
}

impl<S: Simd> Metrics<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let (zero, sums) = (S::f32s::splat(simd, 0.0), [S::f64s::splat(simd, 0.0); 6]);
        Self { sums, recent: [zero; 2], largest: [zero; 2], steps: zero.to_bits() }
    }

    #[inline(always)]
    fn add(&mut self, a: S::f32s, e: S::f32s) {
        let (error, [largest_error, largest_ratio]) = ((a - e).abs(), self.largest);
        self.recent = [self.recent[0] + e, self.recent[1] + error];
        self.largest = [largest_error.max(error), largest_ratio.raised_to(error / e.abs())];
        self.steps = self.steps.max(steps_between_singles::<S>(a, e));
    }

    /// Takes the first four sums of `count` runs, a run to a lane.
    #[inline(always)]
    fn add_runs(&mut self, sums: [S::f32s; 4], count: usize) {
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
    fn finish(self, expects_zeros: bool) -> (ForMetrics, u32) {
        let sum = inlined!(|k: usize| self.sums[k].reduce_sum());
        let metrics = ForMetrics {
            squares: [sum(1), sum(3)],
            expects_zeros,
            sums: [sum(4), sum(0), sum(2), sum(5)],
            largest: [self.largest[0].largest(), self.largest[1].largest()],
        };
        (metrics, self.steps.reduce_max())
    }
}

/// The bytes of one run: of actual, of expected and of the steps.
type Run<'a> = [&'a [u8]; 3];

/// It reads a run in vectors, and has the numbers of [`Steps`] in all lanes.
#[derive(Clone, Copy)]
struct Loader<S: Simd, E, const SHARED: bool> {
    simd: S,
    encoding: E,
    without_scale: S::f32s,
    epsilon: S::f32s,
    least: S::f32s,
}

impl<S: Simd, E: Encoding<S, S::f32s>, const SHARED: bool> Loader<S, E, SHARED> {
    #[inline(always)]
    fn new(simd: S, encoding: E, Runs { steps, .. }: &Runs) -> Self {
        let all = inlined!(|x: f64| S::f32s::all(simd, x));
        let (without_scale, epsilon) = (all(steps.without_scale), all(steps.epsilon));
        Self { simd, encoding, without_scale, epsilon, least: all(steps.least) }
    }

    #[inline(always)]
    fn runs<'a>(&self, runs: &Runs<'a>, numbers: Range<usize>) -> impl Iterator<Item = Run<'a>> {
        let each = inlined!(|bytes: &'a [u8], len: usize| {
            bytes[numbers.start * len..numbers.end * len].chunks_exact(len)
        });
        let steps_len = if SHARED { RUN / SHARING_A_STEP } else { RUN };
        let steps = each(runs.stored.singles.as_flattened(), 4 * steps_len);
        let sides = each(runs.actual, 4 * RUN).zip(each(runs.expected, E::SIZE * RUN));
        sides.zip(steps).map(
            #[inline(always)]
            |((actual, expected), steps)| [actual, expected, steps],
        )
    }

    /// One vector each of a run's actual, expected and steps.
    #[inline(always)]
    fn load(&self, [actual, expected, steps]: Run, vector: usize) -> [S::f32s; 3] {
        let (simd, first) = (self.simd, vector * S::f32s::LEN);
        let singles =
            inlined!(|bytes: &[u8]| -> S::f32s { Decoded.load(simd, &bytes[4 * first..]) });
        let e = self.encoding.load(simd, &expected[E::SIZE * first..]);
        let step = if SHARED {
            S::f32s::splat(simd, f32::from_le_bytes(steps.as_chunks().0[first / SHARING_A_STEP]))
        } else {
            let stored = singles(steps);
            stored.simd_gt(0.0).select(stored, self.without_scale).max(self.least)
        };
        [singles(actual), e, step.max(e.abs() * self.epsilon)]
    }

    /// Those of [`Swept`], each still to be summed over its lanes, and the lanes that stray.
    #[inline(always)]
    fn sums(&self, run: Run, metrics: &mut Option<Metrics<S>>) -> ([S::f32s; 5], u16) {
        let beyond = inlined!(|d: S::f32s, step: S::f32s| step.mul_add(-NEAREST as f32, d.abs()));
        let mut load = inlined!(|vector: usize| {
            let [a, e, step] = self.load(run, vector);
            if let Some(metrics) = metrics {
                metrics.add(a, e);
            }
            [a - e, e, step]
        });
        let [d, e, step] = load(0);
        let (mut sum, mut dd, mut de, mut ee) = (d, d * d, d * e, e * e);
        let (mut steps, mut excess) = (step * step, beyond(d, step));
        for vector in 1..RUN / S::f32s::LEN {
            let [d, e, step] = load(vector);
            (sum, dd, de, ee) = (sum + d, d.mul_add(d, dd), d.mul_add(e, de), e.mul_add(e, ee));
            (steps, excess) = (step.mul_add(step, steps), excess.max(beyond(d, step)));
        }
        ([sum, dd, de, ee, steps], excess.simd_gt(0.0).to_bitmask() as u16)
    }

    /// With the largest loss.
    #[inline(always)]
    fn outliers(&self, run: Run) -> (Outliers, f32) {
        let (mut overshoots, mut far, mut lost) = (0, 0, 0);
        for vector in 0..RUN / S::f32s::LEN {
            let [a, e, step] = self.load(run, vector);
            let (error, shift) = ((a - e).abs(), vector * S::f32s::LEN);
            let strays = error.simd_gt(step * NEAREST as f32);
            overshoots |= (strays & ((a - e) * e).simd_gt(0.0)).to_bitmask() << shift;
            far |= error.simd_gt(step * FAR as f32).to_bitmask() << shift;
        }
        let mut largest = 0.0;
        for vector in (0..RUN / S::f32s::LEN).take_while(|_| far != 0) {
            let [a, e, step] = self.load(run, vector);
            let error = (a - e).abs();
            let is_lost =
                error.simd_gt((step * FAR as f32).max(a.abs().max(e.abs()) * LOST as f32));
            lost |= is_lost.to_bitmask() << (vector * S::f32s::LEN);
            largest = error.or_zero(is_lost).reduce_max().max(largest);
        }
        let [overshoots, far, lost] =
            [(overshoots & !lost).count_ones(), far.count_ones(), lost.count_ones()];
        (Outliers { overshoots, far, lost }, largest)
    }
}

/// The places of the bits that are set.
#[inline(always)]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
