//! The sweeps that sum each run of a block, and then the little more that the metrics need.

use std::ops::Range;

use super::tally::{FAR, LOST, NEAREST, Outliers, RUN, Steps};
use crate::{
    backend::SHARING_A_STEP,
    scan::{ForMetrics, StoredSteps},
    simd::*,
};

pub(super) const MOST_RUNS: usize = BLOCK / RUN;

/// What the sweep finds in each run. Beyond the last, it is left over from earlier blocks.
pub(super) struct Swept {
    /// Those of `d`, `d²`, `d e`, `e²` and the squared step.
    pub sums: [[f32; MOST_RUNS]; 5],
    /// A bit for each run in which an element is not the nearest value.
    pub straying: u128,
    /// For each of those, its outliers and its largest loss.
    pub outliers: [(Outliers, f32); MOST_RUNS],
}

impl Default for Swept {
    fn default() -> Self {
        Self { sums: [[0.0; _]; _], straying: 0, outliers: [<_>::default(); _] }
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
    /// `encoding` is expected's.
    #[inline(always)]
    pub(super) fn sweep<S: Convert, E: Encoding<S, S::f32s>>(
        &self,
        simd: S,
        encoding: E,
        swept: &mut Swept,
    ) {
        match self.stored.are_shared {
            true => self.sum(Loader::<S, E, true>::new(simd, encoding, self), swept),
            false => self.sum(Loader::<S, E, false>::new(simd, encoding, self), swept),
        }
    }

    #[inline(always)]
    fn sum<S: Convert, E: Encoding<S, S::f32s>, const SHARED: bool>(
        &self,
        loader: Loader<S, E, SHARED>,
        swept: &mut Swept,
    ) {
        let (simd, lanes, mut ahead) = (loader.simd, S::f32s::LEN, self.lookahead);
        let (count, zero) = (self.actual.len() / 4 / RUN, S::f32s::splat(simd, 0.0));
        let mut sums = [[zero; MOST_LANES]; 5];
        swept.straying = 0;
        // Adding up the lanes of many runs together costs a third of what it does one by one.
        for first in (0..count).step_by(lanes) {
            let mut straying = 0_u64;
            for (lane, run) in loader.runs(self, first..count.min(first + lanes)).enumerate() {
                ahead.fetch_and_skip(RUN);
                let (own, strays) = loader.sums(run);
                straying |= u64::from(strays) << lane;
                for k in 0..5 {
                    sums[k][lane % MOST_LANES] = own[k];
                }
            }
            let mut across = inlined!(|k: usize| {
                let all = simd.reduce_each(&mut { sums[k] }, inlined!(|x: S::f32s, y| x + y));
                all.store_slice(&mut swept.sums[k][first..][..lanes]);
            });
            _ = (across(0), across(1), across(2), across(3), across(4));
            swept.straying |= u128::from(straying) << first;
            for number in ones(straying).map(|lane| first + lane) {
                for run in loader.runs(self, number..number + 1) {
                    swept.outliers[number] = loader.outliers(run);
                }
            }
        }
    }

    /// With the most steps of f32 between the sides. `swept` has the other sums. In one sweep with
    /// those, these would find no registers.
    #[inline(always)]
    pub(super) fn for_metrics<S: Convert, E: Encoding<S, S::f32s>>(
        &self,
        simd: S,
        encoding: E,
        swept: &Swept,
    ) -> (ForMetrics, u32) {
        let (lanes, zero, mut ahead) = (S::f32s::LEN, S::f32s::splat(simd, 0.0), self.lookahead);
        let (mut sums, mut largest) = ([S::f64s::splat(simd, 0.0); 6], [zero; 3]);
        let (mut steps, batch_len) = (zero.to_bits(), lanes * RUN);
        let batches =
            self.actual.chunks(4 * batch_len).zip(self.expected.chunks(E::SIZE * batch_len));
        for (batch, (actual, expected)) in batches.enumerate() {
            let mut recent = [zero; 2];
            for (actual, expected) in
                actual.chunks_exact(4 * STEP).zip(expected.chunks_exact(E::SIZE * STEP))
            {
                ahead.fetch_and_skip(STEP);
                for first in (0..STEP).step_by(lanes) {
                    let a: S::f32s = Decoded.load(simd, &actual[4 * first..]);
                    let e = encoding.load(simd, &expected[E::SIZE * first..]);
                    let (error, size) = ((a - e).abs(), e.abs());
                    recent = [recent[0] + e, recent[1] + error];
                    largest = [
                        largest[0].max(size),
                        largest[1].max(error),
                        largest[2].raised_to(error / size),
                    ];
                    steps = steps.max(steps_between::<S>(a.to_bits(), e.to_bits()));
                }
            }
            let are_runs = S::f32s::first_lanes(simd, actual.len() / 4 / RUN);
            for (sum, of_runs) in sums.iter_mut().zip(&swept.sums[..4]) {
                let own = S::f32s::from_slice(simd, &of_runs[batch * lanes..][..lanes]);
                *sum += own.or_zero(are_runs).widened_sum();
            }
            (sums[4], sums[5]) =
                (sums[4] + recent[0].widened_sum(), sums[5] + recent[1].widened_sum());
        }
        let sum = inlined!(|k: usize| sums[k].reduce_sum());
        let metrics = ForMetrics {
            squares: [sum(1), sum(3)],
            largest_expected: largest[0].largest(),
            sums: [sum(4), sum(0), sum(2), sum(5)],
            largest: [largest[1].largest(), largest[2].largest()],
        };
        (metrics, steps.reduce_max())
    }
}

/// Of codes of f32. Across zero the steps of both add up, and their sum has one sign too many.
#[inline(always)]
fn steps_between<S: Simd>(from: S::u32s, to: S::u32s) -> S::u32s {
    let alike: S::u32s = (from - to).cast_signed().abs().bitcast();
    (from ^ to).cast_signed().simd_lt(0).select((from + to) ^ (1 << 31), alike)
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

    /// Those of [`Swept`], each still to be summed over its lanes, and whether the run strays.
    #[inline(always)]
    fn sums(&self, run: Run) -> ([S::f32s; 5], bool) {
        let beyond = inlined!(|d: S::f32s, step: S::f32s| step.mul_add(-NEAREST as f32, d.abs()));
        let [a, e, step] = self.load(run, 0);
        let d = a - e;
        let (mut sum, mut dd, mut de, mut ee) = (d, d * d, d * e, e * e);
        let (mut steps, mut excess) = (step * step, beyond(d, step));
        for vector in 1..RUN / S::f32s::LEN {
            let [a, e, step] = self.load(run, vector);
            let d = a - e;
            (sum, dd, de, ee) = (sum + d, d.mul_add(d, dd), d.mul_add(e, de), e.mul_add(e, ee));
            (steps, excess) = (step.mul_add(step, steps), excess.max(beyond(d, step)));
        }
        ([sum, dd, de, ee, steps], excess.simd_gt(0.0).any_true())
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
