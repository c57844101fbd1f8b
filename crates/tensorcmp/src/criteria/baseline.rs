//! `baseline`: is actual's error any worse than a trusted run's?
//!
//! Both runs are reduced to the RMS error of each row, and judged from those.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    TwoDigitStep,
    auto::{check_precision, rounded_types, scale, subnormal_error},
    parameters::{check_tolerance, parameters},
    parts::*,
};
use crate::{
    CriterionReport, DType, Fields, Result, Role,
    backend::{Direction, Reduction},
    lines::{LineRms, LineTotals},
    report::{Brief, Count, Traits},
    scan::Pair,
};

/// One row's error is noisier than the whole tensor's, so it is allowed this many times `factor`.
const ROW_SLACK: f64 = 2.0;

/// A row is never excused by larger rows for more than this many times the usual relative error.
const MOST_BORROWED: f64 = 8.0;

/// Keeps the rounding of sums from failing a run that equals the baseline, at a factor of 1.
const UNCERTAINTY: f64 = 1e-5;

parameters! {
    /// `rms(a - e) <= factor rms(baseline - e)`, and within twice that in each row,
    /// unless `rms(a - e) <= floor rms(e)`
    "baseline" =>
    /// It judges the whole tensor, and needs a third one: a trusted run at actual's precision. See
    /// [`Comparison::compare_with_baseline`](crate::Comparison::compare_with_baseline).
    pub struct Baseline {
        /// How many times the baseline's error actual's may be.
        factor: f64 = 2.0,
        /// A relative error that always passes. By default, the rounding noise of the coarser type.
        floor: f64,
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// The precision that the computation claims. By default, the coarser of the two types.
        precision: DType,
        ; trusted: Option<Arc<Trusted>>
    }
}

/// What the baseline's errors are.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Trusted {
    scale: f64,
    /// A worker concludes nothing, and so is not sent them.
    #[serde(skip)]
    rows: Vec<LineRms>,
    /// The median of the rows' relative errors.
    usual: f64,
    /// The error that nine rows in ten stay within.
    high: f64,
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let rank = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// Sums in 32 bits or more gather a few roundings. Narrower types are rounded from a wider sum.
fn rounding_noise(dtype: DType) -> f64 {
    let epsilon = dtype.float_format().map_or(0.0, |format| format.epsilon());
    match dtype.part() {
        DType::F64 | DType::F32 => 4.0 * epsilon,
        DType::F16 | DType::Tf32 | DType::Bf16 => epsilon,
        _ => epsilon / 2.0,
    }
}

impl Trusted {
    fn measure(pair: &Pair) -> Self {
        let baseline = pair.extra(Role::Baseline).expect("the criterion needs that operand");
        let (scale, pair) =
            (scale::estimate(pair), pair.with_sides([baseline, pair.operands().expected]));
        let rows = Reduction::keeping(Direction::Rows, &pair, scale).of_each_line(&pair);
        let live = || rows.iter().filter(|row| row.size > 0.0);
        let usual = quantile(live().map(|row| row.error / row.size), 0.5).unwrap_or(0.0);
        let high = quantile(live().map(|row| row.error), 0.9).unwrap_or(0.0);
        Self { scale, rows, usual, high }
    }
}

struct BaselineRule {
    params: Baseline,
    trusted: Arc<Trusted>,
    reduction: Reduction,
    floor: f64,
    tiny: f64,
}

impl Bind for Baseline {
    const TAKES: &[Role] = &[Role::Baseline];
    const NEEDS: &[Role] = &[Role::Baseline];
    const MEASURES: bool = true;

    fn validate(&self) -> Result<()> {
        check_tolerance("factor", self.factor)?;
        check_tolerance("floor", self.floor.unwrap_or(0.0)).and(check_precision(self.precision))
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let trusted = self.trusted.get_or_insert_with(|| Arc::new(Trusted::measure(pair))).clone();
        let dtypes = rounded_types(pair, self.precision);
        let [x, y] = dtypes.map(rounding_noise);
        let floor = *self.floor.get_or_insert(if x.min(y) == 0.0 { 0.0 } else { x.max(y) });
        let tiny = if floor > 0.0 { subnormal_error(dtypes) } else { 0.0 };
        let reduction = Reduction::keeping(Direction::Rows, pair, trusted.scale);
        Parts {
            lines: Some(Box::new(BaselineRule {
                params: self.clone(),
                trusted,
                reduction,
                floor,
                tiny,
            })),
            scope: Scope::Metrics,
            traits: Traits {
                allows_for_build_up: true,
                precision: self.precision,
                ..Traits::default()
            },
            ..Parts::default()
        }
    }
}

/// One test, of the whole tensor or of a row. All are RMS values.
#[derive(Clone, Copy)]
struct Test {
    error: f64,
    size: f64,
    /// What `factor` multiplies.
    trusted: f64,
    /// The most that `error` may be.
    bound: f64,
}

impl Test {
    /// An error beyond the range of f64 passes under no bound.
    fn fails(&self) -> bool {
        self.error > self.bound || !self.error.is_finite()
    }

    fn ratio(&self) -> f64 {
        if self.error == 0.0 { 0.0 } else { self.error / self.trusted }
    }

    fn relative(&self, rms: f64) -> Option<f64> {
        (self.size > 0.0).then(|| rms / self.size)
    }
}

impl BaselineRule {
    fn test(&self, error: f64, size: f64, trusted: f64, slack: f64) -> Test {
        let noise = self.floor * (size + self.trusted.scale / 16.0) + self.tiny;
        let bound = (self.params.factor * trusted * (1.0 + UNCERTAINTY)).max(noise);
        Test { error, size, trusted: slack * trusted, bound: slack * bound }
    }

    fn whole(&self, rows: &[LineRms]) -> Test {
        let (error, size) = (self.rms(rows, |row| row.error), self.rms(rows, |row| row.size));
        self.test(error, size, self.rms(&self.trusted.rows, |row| row.error), 1.0)
    }

    /// Where a few channels make most of the error, the baseline gets some rows nearly right by
    /// luck. So a row may also have the error that the baseline has elsewhere.
    fn each_row(&self, rows: &[LineRms]) -> impl Iterator<Item = Test> {
        rows.iter().zip(&self.trusted.rows).map(|(own, trusted)| {
            let usual = self.trusted.usual * own.size;
            let elsewhere = self.trusted.high.min(MOST_BORROWED * usual).max(usual);
            // A few elements are too noisy to judge, and count only toward the whole.
            let error = if own.is_short { 0.0 } else { own.error };
            self.test(error, own.size, trusted.error.max(elsewhere), ROW_SLACK)
        })
    }

    /// Over all elements, at any magnitude.
    fn rms(&self, rows: &[LineRms], of: impl Fn(&LineRms) -> f64) -> f64 {
        let largest = rows.iter().map(&of).fold(0.0, f64::max);
        if largest == 0.0 || largest.is_infinite() {
            return largest;
        }
        let len = |row: &LineRms| row.compared;
        let squares: f64 = rows.iter().map(|row| (of(row) / largest).powi(2) * len(row)).sum();
        largest * (squares / rows.iter().map(len).sum::<f64>()).sqrt()
    }

    fn failures(&self, rows: &[LineRms]) -> impl Iterator<Item = Test> {
        self.each_row(rows).chain([self.whole(rows)]).filter(Test::fails)
    }

    fn non_finite_values_match(&self, evidence: &Evidence) -> bool {
        evidence.measures.non_finite().all_match(self.params.equal_nan)
    }

    fn describe_rows(&self, rows: &[LineRms], pair: &Pair, report: &mut CriterionReport) {
        let failed = || self.each_row(rows).enumerate().filter(|(_, test)| test.fails());
        let worst = failed().min_by(|(_, x), (_, y)| y.ratio().total_cmp(&x.ratio()));
        let index = worst.map(|(row, _)| pair.unravel(self.reduction.lines.row(row).start));
        let largest = self.each_row(rows).map(|test| ROW_SLACK * test.ratio()).fold(0.0, f64::max);
        report.figures.set("rows", rows.len());
        report.figures.set("failed_rows", failed().count());
        report.figures.set("worst_failed_row", index.clone());
        report.figures.set("max_row_ratio", largest);
        if let (Some((_, test)), Some(index)) = (worst, index) {
            let (failed, all) = (Count(failed().count() as u64), Count(rows.len() as u64));
            report.headline.get_or_insert_with(|| format!("{failed} of {all} rows"));
            let worse = times(ROW_SLACK * test.ratio());
            report
                .notes
                .push(format!("{failed} of {all} rows fail; that at {index:?} has {worse}"));
        }
    }
}

fn times(ratio: f64) -> String {
    match ratio.is_finite() {
        true => format!("{} times the baseline's error", Brief(ratio.into(), 3)),
        false => "an error where the baseline has none".into(),
    }
}

impl LineRule for BaselineRule {
    fn reduction(&self) -> &Reduction {
        &self.reduction
    }

    fn holds(&self, totals: &LineTotals, evidence: &Evidence) -> bool {
        self.non_finite_values_match(evidence)
            && self.failures(&self.reduction.kept(totals)).next().is_none()
    }

    fn conclude(
        &self,
        totals: &LineTotals,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) -> Conclusion {
        let rows = self.reduction.kept(totals);
        let whole = self.whole(&rows);
        report.figures.set("rel_l2", whole.relative(whole.error));
        report.figures.set("baseline_rel_l2", whole.relative(whole.trusted));
        report.figures.set("ratio", whole.ratio());
        if whole.fails() {
            report.headline = Some(times(whole.ratio()));
            report.notes.push(format!("the whole has {}", times(whole.ratio())));
        }
        self.describe_rows(&rows, evidence.pair, report);
        let bounds = self.each_row(&rows).filter_map(|test| test.relative(test.bound));
        report.figures.set("detectable_rel_l2", whole.relative(whole.bound));
        report.figures.set("detectable_row_rel_l2", quantile(bounds, 0.5));
        if !self.non_finite_values_match(evidence) {
            report.notes.push("a NaN or an infinity has no match".into());
            return Conclusion { margin: f64::INFINITY, relaxed: None };
        }
        let shares = self.each_row(&rows).chain([whole]).map(|test| share(test.error, test.bound));
        let needed = self.failures(&rows).map(|test| test.ratio()).fold(0.0, f64::max);
        let factor = TwoDigitStep::round_up(needed).filter(|&factor| factor > self.params.factor);
        Conclusion {
            margin: shares.fold(0.0, f64::max),
            relaxed: factor.map(|factor| Fields::default().with("factor", factor)),
        }
    }
}
