//! The errors of each run of elements, in steps: the plain definition, and what is kept of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::doubts::Doubts;
use crate::{
    backend::RUN,
    criteria::{
        parts::share,
        unfinished::{Partial, Unfinished},
    },
    scan::Block,
    tensor::Method,
};

/// Half a step, and a little for a tie that the quantiser's own arithmetic has moved.
pub(super) const NEAREST: f64 = 0.5625;

/// An element that is off by more steps than this is far off. No way of rounding gives that. Errors
/// of just five quarters are common, and the last digit keeps f32 and f64 agreed on them.
pub(super) const FAR: f64 = 1.2501;

/// One that is far off is lost, if its error is also this share of its larger value. Clipping
/// leaves more of it.
pub(super) const LOST: f64 = 0.7;

/// How far the slope of actual on expected may be from 1.
pub(super) const HALF: f64 = 0.5;

/// A share of a run's squared error. With real models' inputs, GPTQ leaves at most about half of it
/// in one offset or one factor.
const MOSTLY: f64 = 0.75;

/// Such a share that is too small to fail a run, but large enough for a warning.
const LARGELY: f64 = 0.55;

/// Of a run's elements.
const MANY: u32 = RUN as u32 / 4;

/// What an element's step is, beyond what its scale says, and where the steps come from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Steps {
    /// The types' own step, relative to expected.
    pub epsilon: f64,
    /// Their smallest step.
    pub least: f64,
    /// For a block that holds only zeros.
    pub without_scale: f64,
    /// Of actual and of expected, as the tally has them.
    pub methods: [Method; 2],
    /// The most `rel_l2` that both sides leave if their scales fit their blocks.
    pub fitted_rel_l2: Option<f64>,
    pub are_both_quantized: bool,
    /// They are, and alike.
    pub is_one_format: bool,
    /// Only expected is quantised. Throughout the tally, the sides have then changed places.
    pub is_reversed: bool,
}

impl Steps {
    pub(super) fn method(self) -> Method {
        self.methods[0].max(self.methods[1])
    }

    pub(crate) fn at(self, stored: f64, expected: f64) -> f64 {
        let own = if stored > 0.0 { stored } else { self.without_scale };
        own.max(self.epsilon * expected.abs()).max(self.least)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// For a run, in steps.
    pub strict: f64,
    /// For one whose values still follow expected's, if the quantiser does not simply round.
    pub lenient: f64,
    /// For one whose values do not, if it does. A scale that is too large widens its own step.
    pub unrelated: f64,
    /// For one that is shifted. It lies between the errors of truncation and of a whole step.
    pub shifted: f64,
    /// For one that is plainly a multiple of expected's, whose steps say little.
    pub magnified: f64,
    pub equal_nan: bool,
}

impl Limits {
    pub(super) fn new(given: Option<f64>, method: Method, equal_nan: bool) -> Self {
        let lenient = if method == Method::Weighted { 1000.0 } else { 10.0 };
        Self {
            strict: given.unwrap_or(1.0),
            lenient: given.unwrap_or(lenient),
            unrelated: given.unwrap_or(0.65),
            shifted: given.unwrap_or(0.8),
            magnified: given.unwrap_or(0.125),
            equal_nan,
        }
    }
}

/// Over the selected elements of a run, with `d = a − e`. Each is in units of `unit`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct RunSums {
    pub count: f64,
    /// It keeps the squares of very large or small values in range.
    pub unit: f64,
    pub d: f64,
    pub dd: f64,
    pub de: f64,
    pub ee: f64,
    pub steps: f64,
    /// An element is not the nearest value.
    pub strays: bool,
    pub outliers: Outliers,
    /// The largest error of an element that is lost.
    pub largest_loss: f64,
    /// A NaN or an infinity has no match.
    pub is_broken: bool,
}

/// Counts of the elements of a run that are not the nearest value.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Outliers {
    /// They are too large, which clipping cannot cause, but are not lost.
    pub overshoots: u32,
    pub far: u32,
    pub lost: u32,
}

impl Outliers {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            overshoots: self.overshoots + other.overshoots,
            far: self.far + other.far,
            lost: self.lost + other.lost,
        }
    }
}

impl RunSums {
    /// Whether its values are one large factor times expected's, and many are not the nearest.
    fn is_magnified(&self) -> bool {
        let Self { dd, de, ee, outliers, .. } = *self;
        outliers.overshoots >= 4 && de >= HALF * ee && de * de > MOSTLY * dd * ee
    }

    /// Whether its values vary, but this share of its squared error is one offset, as from a wrong
    /// zero point. Values that are all alike are rounded alike, and rightly so.
    fn is_shifted(&self, share: f64) -> bool {
        let Self { count, d, dd, de, ee, steps, .. } = *self;
        // With such an error, `de / d` is expected's mean.
        let varies = || 0.9999 * ee - count * (de / d).powi(2) > steps / 4.0;
        count >= (RUN / 2) as f64 && d * d > share * count * dd && varies()
    }

    /// Whether its error is large, and mostly one factor. One value that dwarfs the others makes
    /// any error of its own look like a factor, but seldom like a large one.
    fn is_scaled(&self) -> bool {
        let Self { dd, de, ee, steps, outliers, .. } = *self;
        let is_large = dd > 4.0 * steps || 4.0 * de.abs() > ee;
        outliers.far >= MANY && is_large && de * de > MOSTLY * dd * ee
    }

    /// Whether many of its values are far off, and its cosine with expected is under a half.
    fn is_faint(&self) -> bool {
        self.outliers.far >= MANY && !self.has_cosine_over(0.5)
    }

    /// Actual's squares.
    fn aa(&self) -> f64 {
        (self.ee + 2.0 * self.de + self.dd).max(0.0)
    }

    fn has_cosine_over(&self, least: f64) -> bool {
        self.ee + self.de > least * (self.aa() * self.ee).sqrt()
    }
}

impl Partial for RunSums {
    fn join(self, other: Self) -> Self {
        let unit = self.unit.max(other.unit);
        let [x, y] = [self.unit, other.unit].map(|own| share(own, unit));
        let squares = |of: fn(&Self) -> f64| x * x * of(&self) + y * y * of(&other);
        Self {
            count: self.count + other.count,
            unit,
            d: x * self.d + y * other.d,
            dd: squares(|own| own.dd),
            de: squares(|own| own.de),
            ee: squares(|own| own.ee),
            steps: squares(|own| own.steps),
            strays: self.strays || other.strays,
            outliers: self.outliers.plus(other.outliers),
            largest_loss: (x * self.largest_loss).max(y * other.largest_loss),
            is_broken: self.is_broken || other.is_broken,
        }
    }
}

/// The runs that are beyond a limit, and the one that comes nearest to it or is farthest beyond.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Worst {
    pub failed: u64,
    /// The share of its limit that it uses.
    pub share: f64,
    pub steps: f64,
    pub run: usize,
}

impl Worst {
    pub(super) fn merge(&mut self, other: Self) {
        let failed = self.failed + other.failed;
        if other.share > self.share || other.share == self.share && other.run < self.run {
            *self = other;
        }
        self.failed = failed;
    }

    pub(super) fn add(&mut self, run: usize, steps: f64, limit: f64) {
        self.merge(Self { failed: (steps > limit).into(), share: share(steps, limit), steps, run });
    }
}

/// Over all elements, each in units of its run's RMS step.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub count: f64,
    pub d: f64,
    pub dd: f64,
    pub de: f64,
    pub ee: f64,
    /// The squares of the errors and of expected as they are.
    pub plain: [f64; 2],
    pub runs: f64,
    /// The elements of these two kinds, in the runs whose RMS error is within its limit.
    pub overshoots: u64,
    pub lost: u64,
    /// The largest RMS error of a run.
    pub largest: f64,
    pub strays: bool,
}

impl Totals {
    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.d += other.d;
        self.dd += other.dd;
        self.de += other.de;
        self.ee += other.ee;
        self.plain = [0, 1].map(|k| self.plain[k] + other.plain[k]);
        self.runs += other.runs;
        self.overshoots += other.overshoots;
        self.lost += other.lost;
        self.largest = self.largest.max(other.largest);
        self.strays |= other.strays;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub totals: Totals,
    pub strict: Worst,
    /// Without the runs in doubt, which are in `doubted`.
    pub lenient: Worst,
    pub doubted: Worst,
    pub doubts: Doubts,
    /// The runs that pass as noise, although much of their error is one offset.
    pub shifted: Worst,
    pub unfinished: Unfinished<RunSums>,
    #[serde(skip)]
    pub hints: Hints,
}

/// What the kernel has learnt of the runs so far. They change its speed alone.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    /// The types' own step may exceed a stored one.
    pub fine_steps: bool,
    /// For so many more vectors of runs, it expects elements that are not the nearest value.
    pub straying: u8,
}

impl Hints {
    pub(super) const MEMORY: u8 = 8;
}

#[derive(Clone, Copy)]
pub(super) struct Judge {
    pub steps: Steps,
    pub limits: Limits,
    /// Of the tensor.
    pub len: usize,
}

impl Judge {
    /// The sums of some places in a block, one element at a time.
    pub(super) fn sums(&self, block: &Block, places: Range<usize>) -> RunSums {
        let steps = [0, 1].map(|side| block.steps(side));
        let stored = |k: usize| {
            let step = |own: &[u8]| f32::from_le_bytes(own.as_chunks().0[k]).into();
            steps.into_iter().flatten().map(step).fold(0.0, f64::max)
        };
        let element = |k: usize| {
            let (a, e) = block.values(k);
            let (a, e) = if self.steps.is_reversed { (e, a) } else { (a, e) };
            let step = self.steps.at(stored(k), e.real());
            if !(a.is_finite() && e.is_finite() && step.is_finite()) {
                let is_same = a.equals(e) || self.limits.equal_nan && a.is_nan() && e.is_nan();
                return RunSums { is_broken: !is_same, ..RunSums::default() };
            }
            let (d, e) = (a.minus(e).clamp(f64::MIN, f64::MAX), e.real());
            let (unit, strays) = (d.abs().max(e.abs()).max(step), d.abs() > NEAREST * step);
            let is_far = d.abs() > FAR * step;
            let is_lost = is_far && d.abs() > LOST * e.abs().max(a.real().abs());
            let [d, e, step] = [d, e, step].map(|x| share(x, unit));
            let (dd, de, ee, steps) = (d * d, d * e, e * e, step * step);
            let overshoots = u32::from(strays && de > 0.0 && !is_lost);
            let outliers = Outliers { overshoots, far: is_far.into(), lost: is_lost.into() };
            let (largest_loss, is_broken) = (if is_lost { d.abs() } else { 0.0 }, false);
            RunSums {
                count: 1.0,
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
            }
        };
        let selected = places.filter(|&k| block.is_selected(k));
        selected.map(element).fold(RunSums::default(), RunSums::join)
    }

    /// Adds `seen` elements of a run.
    pub(super) fn add_part(&self, tally: &mut Tally, run: usize, seen: usize, sums: RunSums) {
        let len = RUN.min(self.len - run * RUN);
        if let Some(whole) = tally.unfinished.add(run, seen, len, sums) {
            self.add_run(tally, run, whole);
        }
    }

    /// Whether a run that is far off is so only as a sound quantiser may leave it.
    fn follows(&self, sums: &RunSums) -> bool {
        /// That of two unrelated runs is under this 39 times in 40.
        const LEAST_COSINE: f64 = 0.35;
        /// A fitted scale clips, so the values that it gives are never this many times too large.
        const MOST_GROWTH: f64 = 1.75;
        let (RunSums { count, de, ee, outliers, .. }, aa) = (*sums, sums.aa());
        let [actual_clips, expected_clips] = self.steps.methods.map(|x| x == Method::Weighted);
        if actual_clips || expected_clips {
            let is_within = |x: f64, y: f64| x.sqrt() < MOST_GROWTH * y.sqrt();
            return sums.has_cosine_over(LEAST_COSINE)
                && (actual_clips || is_within(ee, aa))
                && (expected_clips || is_within(aa, ee));
        }
        // Compensation adds noise to the whole run, or much to a few of its elements.
        !sums.is_scaled()
            && (de.abs() < HALF * ee || aa > ee && 3.0 * f64::from(outliers.far) < count)
    }

    /// The share of its squared error that a run's squared steps are taken to be at least. Where
    /// sound runs are far off, this keeps a few of them from deciding the figures of the whole.
    pub(super) fn least_steps(&self) -> f64 {
        f64::from(self.steps.method() == Method::Weighted)
    }

    /// A run surely needs no more than its totals if it has lost no element, its squared error is
    /// below the first of these shares of its squared steps, and it either has no strays or its
    /// slope exceeds 1 by no more than the second. They leave room for the rounding of a kernel.
    pub(super) fn bounds_of_clear_runs(&self) -> [f64; 2] {
        [0.99 * self.limits.unrelated.powi(2), 0.99 * HALF]
    }

    /// `worst` is the one of them whose error is `totals.largest`.
    pub(super) fn add_clear_runs(&self, tally: &mut Tally, totals: Totals, worst: usize) {
        tally.totals.merge(totals);
        tally.strict.add(worst, totals.largest, self.limits.strict);
        tally.lenient.add(worst, totals.largest, self.limits.strict);
    }

    pub(super) fn add_run(&self, tally: &mut Tally, run: usize, sums: RunSums) {
        let RunSums { count, unit, d, dd, de, ee, strays, largest_loss, .. } = sums;
        let steps = if sums.is_broken { f64::INFINITY } else { share(dd, sums.steps).sqrt() };
        let loss = share(count * largest_loss * largest_loss, sums.steps).sqrt() / FAR;
        let Limits { strict, lenient, unrelated, shifted, magnified, .. } = self.limits;
        let is_shifted =
            steps > shifted && self.steps.method() != Method::Weighted && sums.is_shifted(MOSTLY);
        let follows = steps > strict && !is_shifted && self.follows(&sums);
        let limit = match () {
            () if sums.is_magnified() => magnified,
            () if steps > unrelated && de.abs() >= HALF * ee => unrelated,
            () if is_shifted => shifted,
            () => strict,
        };
        tally.strict.add(run, steps.max(loss), limit);
        let may_be_noise = self.steps.method() == Method::MayCompensate
            && (steps > strict && steps <= lenient)
            && 2.0 * de + dd > -HALF * ee
            && !(is_shifted || sums.is_scaled());
        if may_be_noise && !follows {
            tally.doubted.add(run, steps, strict);
            tally.doubts.add_doubted(run, steps);
        } else {
            let usual = if is_shifted { shifted } else { strict };
            tally.lenient.add(run, steps, if follows { lenient } else { usual });
        }
        if follows && (may_be_noise || self.steps.method() == Method::Unknown) {
            tally.doubts.add_noisy(run);
            if sums.is_faint() {
                tally.doubts.add_faint(run, steps);
            }
            if sums.is_shifted(LARGELY) {
                tally.shifted.add(run, steps, strict);
            }
        }
        let weight =
            if sums.steps > 0.0 { count / sums.steps.max(self.least_steps() * dd) } else { 0.0 };
        // Faulty runs must not make the tensor look compensated, and so excuse themselves.
        let is_sound = steps <= limit;
        let outliers = if is_sound { sums.outliers } else { Outliers::default() };
        tally.totals.merge(Totals {
            count,
            d: weight.sqrt() * d,
            dd: weight * dd,
            de: weight * de,
            ee: weight * ee,
            plain: [dd, ee].map(|sum| sum * unit * unit),
            runs: f64::from(count > 0.0),
            overshoots: outliers.overshoots.into(),
            lost: outliers.lost.into(),
            largest: steps,
            strays,
        });
    }

    pub(super) fn merge(&self, tally: &mut Tally, other: Tally) {
        tally.totals.merge(other.totals);
        tally.strict.merge(other.strict);
        tally.lenient.merge(other.lenient);
        tally.doubted.merge(other.doubted);
        tally.doubts.merge(other.doubts);
        tally.shifted.merge(other.shifted);
        for (run, seen, sums) in other.unfinished.into_parts() {
            self.add_part(tally, run, seen, sums);
        }
    }
}
