//! The errors that actual may have, in the whole and in each part.

use std::sync::Arc;

use super::trusted::{LineErrors, Trusted, medians, overall};
use crate::{
    backend::{Lines, Reduction},
    criteria::precision::epsilon,
    lines::LineRms,
    scan::Pair,
};

/// One line's error is noisier than the whole tensor's, so it is allowed this many times `factor`.
const LINE_SLACK: f64 = 2.0;

/// The same for one element.
const ELEMENT_SLACK: f64 = 2.5;

/// Keeps the rounding of sums from failing a run that equals the baseline, at a factor of 1.
const UNCERTAINTY: f64 = 1e-5;

#[derive(Clone, Copy)]
pub(super) struct Allowances {
    pub factor: f64,
    pub luck: f64,
    pub floor: f64,
    pub tiny: f64,
    /// That of `auto`. An element that is within it always passes.
    pub rtol: f64,
}

pub(super) struct Bounds {
    pub trusted: Arc<Trusted>,
    pub reduction: Reduction,
    pub allowed: Allowances,
}

/// One error, beside the most that it may be.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub error: f64,
    pub size: f64,
    /// The baseline's error.
    pub trusted: f64,
    /// The bound is at least `factor` times this.
    pub unit: f64,
    pub bound: f64,
}

impl Test {
    /// An error beyond the range of f64 passes under no bound.
    pub(super) fn fails(&self) -> bool {
        self.error > self.bound || !self.error.is_finite()
    }

    pub(super) fn ratio(&self) -> f64 {
        if self.error == 0.0 { 0.0 } else { self.error / self.trusted }
    }

    pub(super) fn relative(&self, rms: f64) -> Option<f64> {
        (self.size > 0.0).then(|| rms / self.size)
    }

    fn with_slack(self, slack: f64) -> Self {
        Self { unit: slack * self.unit, bound: slack * self.bound, ..self }
    }
}

impl Bounds {
    /// `plain` is how actual's rows would be summed if the baseline had no error.
    pub(super) fn new(trusted: Arc<Trusted>, plain: Reduction, allowed: Allowances) -> Self {
        // An element inherits the relative error of its row.
        let inherited = (allowed.luck * trusted.weight * trusted.rows.usual).min(0.25);
        let reduction = Reduction { peak_beyond: Some(allowed.rtol.max(inherited)), ..plain };
        Self { trusted, reduction, allowed }
    }

    /// `residue` is the share of the accumulator's that is granted too.
    fn test(&self, error: f64, size: f64, trusted: f64, residue: f64) -> Test {
        let (Allowances { factor, floor, tiny, .. }, profile) =
            (self.allowed, &self.trusted.profile);
        let residue = if floor > 0.0 { residue * profile.residue } else { 0.0 };
        let noise = floor * (size + profile.scale / 16.0) + tiny + residue;
        let unit = if self.trusted.weight > 0.0 { self.trusted.weight * trusted } else { 0.0 };
        Test { error, size, trusted, unit, bound: (factor * unit * (1.0 + UNCERTAINTY)).max(noise) }
    }

    pub(super) fn whole(&self, rows: &[LineRms]) -> Test {
        let (error, size) = (overall(rows, |row| row.error), overall(rows, |row| row.size));
        let trusted = overall(&self.trusted.rows.each, |row| row.error);
        self.test(error, size, trusted, 0.0).with_slack(self.allowed.luck)
    }

    /// No huge element can dominate this one, and no unlucky row unless there are few.
    pub(super) fn median(&self, pair: &Pair) -> Option<Test> {
        let Trusted { sampled, median: trusted, rows, .. } = &*self.trusted;
        let [error, size] =
            (sampled.len() >= 64).then(|| medians(pair, sampled, &self.reduction))?;
        let live_rows = rows.each.iter().filter(|row| row.size > 0.0).count().max(1) as f64;
        let luck = 1.0 + (self.allowed.luck - 1.0) / (2.0 * live_rows.sqrt());
        let test = self
            .test(error, size, *trusted, 0.25)
            .with_slack(luck + 2.0 / (sampled.len() as f64).sqrt());
        // Against a rounded reference, errors come in whole steps.
        let step =
            if pair.dtypes()[1].is_integer() { 1.0 } else { epsilon(pair.dtypes()[1]) * size };
        Some(Test { bound: test.bound + step, ..test })
    }

    /// The error of a typical element, if actual is off by this share of each value.
    pub(super) fn common_factor(&self, share: f64) -> Test {
        let Trusted { profile, rows, .. } = &*self.trusted;
        let test =
            self.test(share * profile.scale, profile.scale, rows.usual * profile.scale, 0.25);
        // Rows that repeat share a few rounded factors.
        Test { bound: test.bound.max(self.allowed.rtol / 2.0 * profile.scale), ..test }
    }

    /// A few elements are too noisy to judge, and count only toward the whole.
    fn line(&self, line: &LineRms, of: &LineErrors) -> Test {
        self.test(if line.is_short { 0.0 } else { line.error }, line.size, of.error_for(line), 0.5)
    }

    /// A baseline that is wrong there does not excuse a row that is half wrong, and luck does not
    /// excuse an error that is half of expected's variation.
    pub(super) fn row(&self, row: &LineRms) -> Test {
        let (Trusted { rows, profile, variation, .. }, Allowances { factor, luck, .. }) =
            (&*self.trusted, self.allowed);
        let (own, gross) = (self.line(row, rows), row.size.max(profile.scale) / 4.0);
        let unit = (luck * own.unit).min(variation * gross).max(LINE_SLACK * own.unit).min(gross);
        let least = LINE_SLACK * self.test(0.0, row.size, 0.0, 0.5).bound;
        Test { unit, bound: (factor * unit * (1.0 + UNCERTAINTY)).max(least), ..own }
    }

    /// The worst element of a row. It may be as much worse than the baseline's as the whole row is.
    pub(super) fn element(&self, row: &LineRms) -> Test {
        let (Trusted { rows, profile, .. }, Allowances { luck, rtol, tiny, .. }) =
            (&*self.trusted, self.allowed);
        let trusted = rows.each[row.number].peak.max(rows.high_peak).max(rows.error_for(row));
        let slack = ELEMENT_SLACK * luck.min(2.0) * self.shortfall(self.line(row, rows));
        let test = self.test(row.peak, row.size, trusted, 0.5).with_slack(slack);
        Test { bound: test.bound.max(rtol * profile.scale + tiny), ..test }
    }

    /// An unlucky row reaches into every column, so they may be as much worse as the whole is.
    pub(super) fn columns<'a>(
        &'a self,
        columns: &'a [LineRms],
        whole: Test,
    ) -> impl Iterator<Item = Test> + Clone {
        let luck = self.allowed.luck;
        let slack = LINE_SLACK * luck.min(2.0) * self.shortfall(whole.with_slack(1.0 / luck));
        columns.iter().map(move |column| {
            let few = (Lines::MIN_LEN as f64 / column.compared.max(1.0)).sqrt().max(1.0);
            self.line(column, &self.trusted.columns).with_slack(slack * few)
        })
    }

    /// How many times the baseline's error a test finds, if that is more than once.
    fn shortfall(&self, test: Test) -> f64 {
        let times = self.allowed.factor * test.error / test.bound;
        if times.is_finite() { times.max(1.0) } else { 1.0 }
    }

    /// The small lines that the floor or other lines' errors would excuse, although they are zeroed,
    /// negated or scaled and the baseline's are not.
    pub(super) fn lost(
        &self,
        reduction: &Reduction,
        lines: &[LineRms],
        of: &LineErrors,
        pair: &Pair,
    ) -> Vec<(usize, Test)> {
        const MOST_TRIED: usize = 4096;
        let Allowances { factor, floor, tiny, rtol, .. } = self.allowed;
        let negligible = tiny + self.trusted.profile.negligible();
        let test = |line: &LineRms| {
            let trusted = of.each[line.number].error;
            let bound =
                (LINE_SLACK * factor * trusted).max(line.size * floor.max(0.5) + negligible);
            (
                line.number,
                Test {
                    error: line.error,
                    size: line.size,
                    trusted,
                    unit: LINE_SLACK * trusted,
                    bound,
                },
            )
        };
        let is_small = |line: &&LineRms| line.size > 0.0 && line.size < self.trusted.profile.scale;
        let failing = lines.iter().filter(is_small).map(test).filter(|(_, test)| test.fails());
        let (numbers, tests): (Vec<_>, Vec<_>) = failing.take(MOST_TRIED).unzip();
        let natures = reduction.natures(&numbers, rtol, pair);
        let all = numbers.into_iter().zip(tests).zip(natures);
        all.filter(|(_, nature)| nature.errors_follow_values).map(|(line, _)| line).collect()
    }
}
