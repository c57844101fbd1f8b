//! A vector of runs, a run to a lane: their sums, and their outliers.

use super::tally::{FAR, Hints, LOST, NEAREST, Steps};
use crate::{
    backend::{Across, Batch, RUN, SHARING_A_STEP},
    simd::*,
};

/// A way to sum runs, which takes their stored steps to be more than the types' own.
const COARSE: u8 = 0;
/// It also counts their overshoots.
const COUNTING: u8 = 1;
/// It raises each step to the types' own.
const FINE: u8 = 2;

/// Over the elements of each run, with `d = a − e`.
#[derive(Clone, Copy)]
pub(super) struct Sums<S: Simd> {
    /// Those of `d`, `d²`, `d e`, `e²`, `e` and `|d|`.
    pub plain: [S::f32s; 6],
    pub squared_steps: S::f32s,
    /// Of `|d|`, and with `RATIOS` of `|d / e|`.
    pub largest: [S::f32s; 2],
    /// With `RATIOS`, the most steps of f32 between the sides.
    pub apart: S::u32s,
    /// The counts of [`Outliers`](super::tally::Outliers), and the largest loss.
    pub outliers: [S::f32s; 4],
    /// Whether those have been counted in full.
    has_outliers: bool,
    /// It is negative if an element is not the nearest value.
    slack: S::f32s,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        let (plain, largest, apart) = ([zero; 6], [zero; 2], zero.to_bits());
        Self {
            plain,
            squared_steps: zero,
            largest,
            apart,
            outliers: [zero; 4],
            has_outliers: false,
            slack: zero,
        }
    }

    /// Only what the metrics need.
    #[inline(always)]
    pub(super) fn merge(&mut self, other: &Self) {
        for k in 0..6 {
            self.plain[k] += other.plain[k];
        }
        self.largest =
            [self.largest[0].max(other.largest[0]), self.largest[1].max(other.largest[1])];
        self.apart = self.apart.max(other.apart);
    }

    #[inline(always)]
    pub(super) fn straying(&self) -> u64 {
        self.slack.simd_lt(0.0).to_bitmask()
    }
}

/// The numbers of [`Steps`] that a step is raised to.
#[derive(Clone, Copy)]
pub(super) struct Floors {
    epsilon: f32,
    least: f32,
    without_scale: f32,
}

impl Floors {
    pub(super) fn of(&Steps { epsilon, least, without_scale, .. }: &Steps) -> Self {
        Self {
            epsilon: epsilon as _,
            least: least as _,
            without_scale: without_scale.max(least) as _,
        }
    }
}

/// Some lanes of both sides' batches.
pub(super) struct Runs<'a, S: Simd> {
    simd: S,
    lane: usize,
    sides: [&'a [Across; RUN]; 2],
    /// Unless each half of a run has one.
    steps: Option<&'a [Across; RUN]>,
    /// For each half. It is positive, and no less than the types' smallest step.
    least: [S::f32s; 2],
    epsilon: f32,
    /// See [`Batch::reach`].
    reach: f32,
}

impl<'a, S: Simd> Runs<'a, S> {
    /// It may overwrite the batches' steps in these lanes.
    #[inline(always)]
    pub(super) fn new(simd: S, batches: &'a mut [Batch; 2], lane: usize, of: Floors) -> Self {
        let [x, y] = batches;
        let reach = if x.reach < y.reach { x.reach } else { y.reach };
        let smallest = S::f32s::splat(simd, of.least);
        let without_scale = S::f32s::splat(simd, of.without_scale);
        let raised = inlined!(|stored: S::f32s| stored
            .simd_gt(0.0)
            .select(stored.max(smallest), without_scale));
        let stored = inlined!(|half: usize| x.least[half]
            .get(simd, lane)
            .max(y.least[half].get(simd, lane)));
        let stored = [stored(0), stored(1)];
        let mut least = [raised(stored[0]), raised(stored[1])];
        let mut steps = match (x.are_even, y.are_even) {
            (true, true) => None,
            (true, false) => Some(&mut y.steps),
            (false, true) => Some(&mut x.steps),
            (false, false) => {
                for k in 0..RUN {
                    let larger = x.steps[k].get(simd, lane).raised_to(y.steps[k].get(simd, lane));
                    x.steps[k].set(simd, lane, larger);
                }
                Some(&mut x.steps)
            }
        };
        // Only the elements themselves can then tell which of them have no step.
        if let Some(steps) = &mut steps
            && !(stored[0].simd_gt(0.0) & stored[1].simd_gt(0.0)).all_true()
        {
            for k in 0..RUN {
                let own = stored[k / SHARING_A_STEP].raised_to(steps[k].get(simd, lane));
                steps[k].set(simd, lane, raised(own));
            }
            least = [smallest; 2];
        }
        let (sides, steps) = ([&x.values, &y.values], steps.map(|steps| &*steps));
        Self { simd, lane, sides, steps, least, epsilon: of.epsilon, reach }
    }

    /// It takes the quickest way that earlier runs suggest, and another if that will not do.
    #[inline(always)]
    pub(super) fn sums<const RATIOS: bool>(
        &self,
        hints: &mut Hints,
        ahead: &mut Lookahead,
    ) -> Sums<S> {
        let counts = hints.straying > 0 && !hints.fine_steps;
        let mut own = Sums::new(self.simd);
        if !hints.fine_steps {
            own = match (self.steps, counts) {
                (Some(_), false) => self.sum::<false, COARSE, RATIOS>(ahead),
                (Some(_), true) => self.sum::<false, COUNTING, RATIOS>(ahead),
                (None, false) => self.sum::<true, COARSE, RATIOS>(ahead),
                (None, true) => self.sum::<true, COUNTING, RATIOS>(ahead),
            };
            hints.fine_steps = self.may_have_fine_steps(&own);
        }
        if hints.fine_steps {
            own = match self.steps {
                Some(_) => self.sum::<false, FINE, RATIOS>(ahead),
                None => self.sum::<true, FINE, RATIOS>(ahead),
            };
        }
        let strays = own.straying() != 0;
        hints.straying = if strays { Hints::MEMORY } else { hints.straying.saturating_sub(1) };
        if strays && !own.has_outliers {
            own.outliers = match self.steps {
                Some(_) => self.outliers::<false>(),
                None => self.outliers::<true>(),
            };
        }
        own
    }

    /// Whether the types' own step may exceed a stored one.
    #[inline(always)]
    fn may_have_fine_steps(&self, sums: &Sums<S>) -> bool {
        let least = self.least[0].min(self.least[1]);
        let may = match self.steps {
            // In steps, expected is at most actual and the error together.
            Some(_) => (sums.slack * -self.epsilon)
                .simd_gt(least * (1.0 - (self.reach + 1.0) * self.epsilon)),
            // No value's square is more than its run's sum.
            None => (sums.plain[3] * self.epsilon.powi(2)).simd_gt(least * least),
        };
        may.any_true()
    }

    /// `EVEN` says that there are no `steps`. It takes the two halves together, with a sum for each
    /// where a product's is slow to come.
    #[inline(always)]
    fn sum<const EVEN: bool, const WAY: u8, const RATIOS: bool>(
        &self,
        ahead: &mut Lookahead,
    ) -> Sums<S> {
        let (mut own, zero) = (Sums::new(self.simd), S::f32s::splat(self.simd, 0.0));
        let [mut dd, mut de, mut ee, mut steps, mut largest] = [[zero; 2]; 5];
        let [mut sum, mut values, mut errors] = [zero; 3];
        let [mut overshoots, mut far] = [S::i32s::splat(self.simd, 0); 2];
        let is_constant = EVEN && WAY != FINE;
        for k in rolled(SHARING_A_STEP) {
            ahead.fetch_and_skip(2 * S::f32s::LEN);
            for half in 0..2 {
                let [a, e, step] = self.load::<EVEN>(half, k, WAY == FINE);
                let d = a - e;
                (sum, values, errors) = (sum + d, values + e, errors + d.abs());
                dd[half] = d.mul_add(d, dd[half]);
                de[half] = d.mul_add(e, de[half]);
                ee[half] = e.mul_add(e, ee[half]);
                largest[half] = largest[half].max(d.abs());
                if !is_constant {
                    steps[half] = step.mul_add(step, steps[half]);
                    own.slack = own.slack.min(slack::<S>(d, step, NEAREST));
                }
                if WAY == COUNTING {
                    overshoots += overshoot::<S>(d, e, step);
                }
                if WAY == COUNTING && !is_constant {
                    far |= slack::<S>(d, step, FAR).bitcast::<S::i32s>();
                }
                if RATIOS {
                    own.largest[1] = own.largest[1].raised_to(d.abs() / e.abs());
                    own.apart = own.apart.max(steps_between_singles::<S>(a, e));
                }
            }
        }
        for half in (0..2).filter(|_| is_constant) {
            let step = self.least[half];
            steps[half] = step * step * SHARING_A_STEP as f32;
            own.slack = own.slack.min(slack::<S>(largest[half], step, NEAREST));
            far |= slack::<S>(largest[half], step, FAR).bitcast::<S::i32s>();
        }
        own.plain = [sum, dd[0] + dd[1], de[0] + de[1], ee[0] + ee[1], values, errors];
        (own.squared_steps, own.largest[0]) = (steps[0] + steps[1], largest[0].max(largest[1]));
        own.outliers[0] = (-overshoots).to_float();
        own.has_outliers = WAY == COUNTING && !far.simd_lt(0).any_true();
        own
    }

    /// Actual, expected and the step, of the `k`-th element of a half.
    #[inline(always)]
    fn load<const EVEN: bool>(&self, half: usize, k: usize, is_fine: bool) -> [S::f32s; 3] {
        let of = inlined!(
            |all: &[Across; RUN]| all[half * SHARING_A_STEP + k].get(self.simd, self.lane)
        );
        let (e, mut step) = (of(self.sides[1]), self.least[half]);
        if let (false, Some(steps)) = (EVEN, self.steps) {
            step = step.raised_to(of(steps));
        }
        [of(self.sides[0]), e, if is_fine { step.max(e.abs() * self.epsilon) } else { step }]
    }

    /// See [`Sums::outliers`].
    #[inline(always)]
    fn outliers<const EVEN: bool>(&self) -> [S::f32s; 4] {
        let [mut overshoots, mut far, mut lost] = [S::i32s::splat(self.simd, 0); 3];
        let mut largest = S::f32s::splat(self.simd, 0.0);
        for k in rolled(SHARING_A_STEP) {
            for half in 0..2 {
                let [a, e, step] = self.load::<EVEN>(half, k, true);
                let beyond = inlined!(|bound, share| slack::<S>(a - e, bound, share)
                    .bitcast::<S::i32s>()
                    >> 31);
                let is_far = beyond(step, FAR);
                let is_lost = is_far & beyond(a.abs().max(e.abs()), LOST);
                overshoots -= overshoot::<S>(a - e, e, step) & !is_lost;
                (far, lost) = (far - is_far, lost - is_lost);
                let loss: S::f32s = ((a - e).abs().bitcast::<S::i32s>() & is_lost).bitcast();
                largest = largest.max(loss);
            }
        }
        [overshoots.to_float(), far.to_float(), lost.to_float(), largest]
    }
}

/// What an error leaves of a share of a bound. Its sign is quicker to make and to join than a mask is.
#[inline(always)]
fn slack<S: Simd>(error: S::f32s, bound: S::f32s, share: f64) -> S::f32s {
    bound.mul_add(share as f32, -error.abs())
}

/// −1 where actual is not the nearest value and lies beyond expected, and else 0.
#[inline(always)]
fn overshoot<S: Simd>(d: S::f32s, e: S::f32s, step: S::f32s) -> S::i32s {
    let inward: S::i32s = (-d).mul_add(e, 0.0).bitcast();
    (slack::<S>(d, step, NEAREST).bitcast::<S::i32s>() & inward) >> 31
}
