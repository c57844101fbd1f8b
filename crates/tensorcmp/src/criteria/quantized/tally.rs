//! The errors of each run of elements, in steps: the plain definition, and what is kept of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    criteria::{
        parts::share,
        unfinished::{Partial, Unfinished},
    },
    scan::Block,
};

/// The elements that are judged together. It is the usual block of a scale, and short enough to
/// show a small fault under a scale that a whole channel shares.
pub(crate) const RUN: usize = 32;

/// Half a step, and a little for a tie that the quantiser's own arithmetic has moved.
pub(super) const NEAREST: f64 = 0.5625;

/// What an element's step is, beyond what its scale says.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Steps {
    /// The types' own step, relative to expected.
    pub epsilon: f64,
    /// Their smallest step.
    pub least: f64,
    /// For a block that holds only zeros.
    pub without_scale: f64,
}

impl Steps {
    pub(crate) fn at(self, stored: f64, expected: f64) -> f64 {
        let own = if stored > 0.0 { stored } else { self.without_scale };
        own.max(self.epsilon * expected.abs()).max(self.least)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// For a run, in steps.
    pub strict: f64,
    /// For one whose values still follow expected's, if errors are compensated.
    pub lenient: f64,
    pub equal_nan: bool,
}

impl Limits {
    pub(super) fn new(given: Option<f64>, equal_nan: bool) -> Self {
        Self { strict: given.unwrap_or(1.0), lenient: given.unwrap_or(5.0), equal_nan }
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
    /// One of those is too large, which clipping cannot cause.
    pub overshoots: bool,
    /// A NaN or an infinity has no match.
    pub is_broken: bool,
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
            overshoots: self.overshoots || other.overshoots,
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
    /// Those within the strict limit that overshoot.
    pub overshooting: f64,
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
        self.overshooting += other.overshooting;
        self.strays |= other.strays;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub totals: Totals,
    pub strict: Worst,
    pub lenient: Worst,
    pub unfinished: Unfinished<RunSums>,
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
        let stored = |k: usize| {
            let step = |bytes: &[u8]| f64::from(f32::from_le_bytes(bytes.as_chunks().0[k]));
            block.steps().into_iter().flatten().map(step).fold(0.0, f64::max)
        };
        let element = |k: usize| {
            let (a, e) = block.values(k);
            let step = self.steps.at(stored(k), e.real());
            if !(a.is_finite() && e.is_finite() && step.is_finite()) {
                let is_same = a.equals(e) || self.limits.equal_nan && a.is_nan() && e.is_nan();
                return RunSums { is_broken: !is_same, ..RunSums::default() };
            }
            let (d, e) = (a.minus(e).clamp(f64::MIN, f64::MAX), e.real());
            let (unit, strays) = (d.abs().max(e.abs()).max(step), d.abs() > NEAREST * step);
            let overshoots = strays && (d < 0.0) == (e < 0.0);
            let [d, e, step] = [d, e, step].map(|x| share(x, unit));
            let (dd, de, ee, steps) = (d * d, d * e, e * e, step * step);
            RunSums { count: 1.0, unit, d, dd, de, ee, steps, strays, overshoots, is_broken: false }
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

    pub(super) fn add_run(&self, tally: &mut Tally, run: usize, sums: RunSums) {
        /// Compensation adds noise to a run. Any other fault takes over half of the values away,
        /// or adds as much.
        const MOST_SLOPE: f64 = 0.5;
        let RunSums { count, unit, d, dd, de, ee, strays, .. } = sums;
        let steps = if sums.is_broken { f64::INFINITY } else { share(dd, sums.steps).sqrt() };
        let Limits { strict, lenient, .. } = self.limits;
        let follows = steps > strict && de.abs() < MOST_SLOPE * ee;
        tally.strict.add(run, steps, strict);
        tally.lenient.add(run, steps, if follows { lenient } else { strict });
        let weight = if sums.steps > 0.0 { count / sums.steps } else { 0.0 };
        tally.totals.merge(Totals {
            count,
            d: weight.sqrt() * d,
            dd: weight * dd,
            de: weight * de,
            ee: weight * ee,
            plain: [dd, ee].map(|sum| sum * unit * unit),
            runs: f64::from(count > 0.0),
            overshooting: f64::from(sums.overshoots && steps <= strict),
            strays,
        });
    }

    pub(super) fn merge(&self, tally: &mut Tally, other: Tally) {
        tally.totals.merge(other.totals);
        tally.strict.merge(other.strict);
        tally.lenient.merge(other.lenient);
        for (run, seen, sums) in other.unfinished.into_parts() {
            self.add_part(tally, run, seen, sums);
        }
    }
}
