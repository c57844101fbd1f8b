//! One run in vectors: its sums, and its outliers.

use std::ops::Range;

use super::{
    metrics::Metrics,
    tally::{FAR, LOST, NEAREST, Outliers, RUN, Steps},
};
use crate::{backend::SHARING_A_STEP, scan::StoredSteps, simd::*};

/// Each element has a step of its own.
pub(super) const OF_EACH: u8 = 0;
/// Neighbours share one.
pub(super) const SHARED: u8 = 1;
/// They share one, which is taken to be more than the types' own step.
pub(super) const COARSE: u8 = 2;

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

/// The bytes of one run: of actual, of expected and of the steps.
type Run<'a> = [&'a [u8]; 3];

/// It reads a run in vectors, and has the numbers of [`Steps`] in all lanes.
#[derive(Clone, Copy)]
pub(super) struct Loader<S: Simd, E, const STEPS: u8> {
    pub simd: S,
    encoding: E,
    without_scale: S::f32s,
    epsilon: S::f32s,
    least: S::f32s,
}

impl<S: Simd, E: Encoding<S, S::f32s>, const STEPS: u8> Loader<S, E, STEPS> {
    #[inline(always)]
    pub(super) fn new(simd: S, encoding: E, Runs { steps, .. }: &Runs) -> Self {
        let all = inlined!(|x: f64| S::f32s::all(simd, x));
        let (without_scale, epsilon) =
            (all(steps.without_scale.max(steps.least)), all(steps.epsilon));
        Self { simd, encoding, without_scale, epsilon, least: all(steps.least) }
    }

    #[inline(always)]
    pub(super) fn runs<'a>(
        &self,
        runs: &Runs<'a>,
        numbers: Range<usize>,
    ) -> impl Iterator<Item = Run<'a>> {
        let each = inlined!(|bytes: &'a [u8], len: usize| {
            bytes[numbers.start * len..numbers.end * len].chunks_exact(len)
        });
        let steps_len = if STEPS == OF_EACH { RUN } else { RUN / SHARING_A_STEP };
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
        let step = if STEPS != OF_EACH {
            S::f32s::splat(simd, f32::from_le_bytes(steps.as_chunks().0[first / SHARING_A_STEP]))
        } else {
            let stored = singles(steps);
            stored.simd_gt(0.0).select(stored.max(self.least), self.without_scale)
        };
        [singles(actual), e, if STEPS == COARSE { step } else { step.max(e.abs() * self.epsilon) }]
    }

    /// Those of `d`, `d²`, `d e`, `e²` and the squared step, each still to be summed over its
    /// lanes, and the lanes that stray.
    #[inline(always)]
    pub(super) fn sums<const RATIOS: bool>(
        &self,
        run: Run,
        metrics: &mut Metrics<S, RATIOS>,
    ) -> ([S::f32s; 5], u16) {
        let beyond = inlined!(|d: S::f32s, step: S::f32s| step.mul_add(-NEAREST as f32, d.abs()));
        let mut load = inlined!(|vector: usize| {
            let [a, e, step] = self.load(run, vector);
            metrics.add(a, e);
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
    pub(super) fn outliers(&self, run: Run) -> (Outliers, f32) {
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
