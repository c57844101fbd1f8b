//! The verdict of all the tests, and its words.

use super::{
    bounds::{Bounds, Test},
    trusted::{self, LineErrors, quantile},
};
use crate::{
    DType, Fields, Role, Warning,
    backend::Reduction,
    criteria::{
        TwoDigitStep,
        parts::*,
        precision::{coarser, is_wide},
        sampled::{Bias, ErrorSample},
    },
    lines::LineRms,
    report::{Brief, Count},
    scan::Pair,
};

pub(super) struct Judge {
    pub bounds: Bounds,
    pub terms: Terms,
}

/// What is known before the baseline is measured.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub equal_nan: bool,
    /// Those whose rounding is allowed for.
    pub dtypes: [DType; 2],
    /// The baseline's type, if that is finer than both of those.
    pub finer: Option<DType>,
}

/// Every test. Those of lines are in the lines' order.
struct Tests {
    whole: Test,
    median: Option<Test>,
    common_factor: Option<Test>,
    rows: Vec<Test>,
    elements: Vec<Test>,
    columns: Vec<Test>,
}

impl Tests {
    fn all(&self) -> impl Iterator<Item = &Test> {
        [&self.whole]
            .into_iter()
            .chain(&self.median)
            .chain(&self.common_factor)
            .chain(&self.rows)
            .chain(&self.elements)
            .chain(&self.columns)
    }
}

impl Judge {
    /// `rows` are actual's.
    pub(super) fn rule_on(&self, rows: &[LineRms], evidence: &Evidence, depth: Depth) -> Ruling {
        let (pair, mut ruling) = (evidence.pair, Ruling::default());
        let tests = self.tests(rows, pair);
        let has_strays = !evidence.measures.non_finite().all_match(self.terms.equal_nan);
        ruling.fails = has_strays || tests.all().any(Test::fails);
        if !ruling.fails && depth != Depth::Verdict {
            ruling.warnings = self.doubts(pair, &tests.whole).unwrap_or_default();
        }
        if depth != Depth::Report {
            return ruling;
        }
        self.describe(&tests, pair, &mut ruling);
        ruling.conclusion = if has_strays {
            ruling.notes.push("a NaN or an infinity has no match".into());
            Conclusion { margin: f64::INFINITY, relaxed: None }
        } else {
            let needed = tests.all().filter(|test| test.fails()).map(|test| test.error / test.unit);
            let factor = TwoDigitStep::round_up(needed.fold(0.0, f64::max));
            let factor = factor.filter(|&factor| factor > self.bounds.allowed.factor);
            Conclusion {
                margin: tests.all().map(|test| share(test.error, test.bound)).fold(0.0, f64::max),
                relaxed: factor.map(|factor| Fields::default().with("factor", factor)),
            }
        };
        ruling
    }

    fn tests(&self, rows: &[LineRms], pair: &Pair) -> Tests {
        let Bounds { trusted, reduction, .. } = &self.bounds;
        let with_lost =
            |mut tests: Vec<Test>, reduction: &Reduction, lines: &[LineRms], of: &LineErrors| {
                for (line, lost) in self.bounds.lost(reduction, lines, of, pair) {
                    tests[line] = Test { unit: lost.unit.min(tests[line].unit), ..lost };
                }
                tests
            };
        let whole = self.bounds.whole(rows);
        let columns = trusted::columns(pair).map(|lines| {
            let reduction = &reduction.along(lines);
            let all = &reduction.of_each_column(pair);
            with_lost(self.bounds.columns(all, whole).collect(), reduction, all, &trusted.columns)
        });
        let of_rows = rows.iter().map(|row| self.bounds.row(row)).collect();
        Tests {
            whole,
            median: self.bounds.median(pair),
            common_factor: self.common_factor(pair),
            rows: with_lost(of_rows, reduction, rows, &trusted.rows),
            elements: rows.iter().map(|row| self.bounds.element(row)).collect(),
            columns: columns.unwrap_or_default(),
        }
    }

    /// Luck is a matter of single rows, so it does not excuse a factor that they all share.
    fn common_factor(&self, pair: &Pair) -> Option<Test> {
        let Bounds { trusted, reduction, allowed } = &self.bounds;
        let read = || ErrorSample::read(pair, self.terms.dtypes, trusted.profile, reduction);
        let biases = (allowed.luck > 1.0).then(read)??.notable_biases(trusted.rows.usual);
        let slope = biases.into_iter().find(|bias| bias.is_widespread && !bias.is_offset)?;
        Some(self.bounds.common_factor(slope.share.abs()))
    }

    /// Only a bias that the baseline lacks is any. In a model, a few unlucky rows can make one.
    fn doubts(&self, pair: &Pair, whole: &Test) -> Option<Vec<Warning>> {
        let Bounds { trusted, reduction, allowed } = &self.bounds;
        let read =
            |pair: &Pair| ErrorSample::read(pair, self.terms.dtypes, trusted.profile, reduction);
        let sample = (allowed.luck == 1.0).then(|| read(pair))??;
        let roundoff = if is_wide(coarser(self.terms.dtypes)) {
            allowed.rtol / 8.0
        } else {
            sample.roundoff()
        };
        let stands_out = |bias: &Bias| whole.relative(whole.trusted) < Some(8.0 * bias.share.abs());
        let bias = sample.notable_biases(roundoff).into_iter().find(stands_out).filter(|own| {
            let others =
                read(&pair.led_by(Role::Baseline)).map(|other| other.biases()).unwrap_or_default();
            others.iter().all(|other| own.share.abs() > allowed.factor * other.share.abs())
        });
        Some(
            sample.doubts(bias, whole.relative(whole.bound).unwrap_or(0.0).min(allowed.rtol / 2.0)),
        )
    }

    fn describe(&self, tests: &Tests, pair: &Pair, ruling: &mut Ruling) {
        let (Tests { whole, median, common_factor, rows, elements, columns }, lines) =
            (tests, &self.bounds.reduction.lines);
        let start = |row: usize| pair.unravel(lines.row(row).start);
        let of_median = median
            .filter(|_| self.bounds.allowed.luck > 1.0)
            .and_then(|own| own.relative(own.bound));
        let figures = &mut ruling.figures;
        figures.set("rel_l2", whole.relative(whole.error));
        figures.set("baseline_rel_l2", whole.relative(whole.trusted));
        figures.set("ratio", whole.ratio());
        figures.set("median_ratio", median.map(|own| own.ratio()));
        figures.set("rows", rows.len());
        figures.set("failed_rows", failures(rows).count());
        figures.set("worst_failed_row", worst(rows).map(|(row, _)| start(row)));
        figures.set("max_row_ratio", rows.iter().map(Test::ratio).fold(0.0, f64::max));
        figures.set("failed_columns", failures(columns).count());
        figures.set("rows_with_failed_elements", failures(elements).count());
        figures.set(
            "detectable_rel_l2",
            whole.relative(whole.bound).map(|own| own.min(of_median.unwrap_or(own))),
        );
        figures.set(
            "detectable_row_rel_l2",
            quantile(rows.iter().filter_map(|row| row.relative(row.bound)), 0.5),
        );

        let mut tell = |headline: String, note: String, focus: Vec<usize>| {
            if ruling.headline.is_none() {
                (ruling.headline, ruling.focus) = (Some(headline), focus);
            }
            ruling.notes.push(note);
        };
        let of_all = |tests: &[Test], noun: &str| {
            format!(
                "{} of {} {noun}",
                Count(failures(tests).count() as u64),
                Count(tests.len() as u64)
            )
        };
        let overall = [
            (Some(*whole), "the whole"),
            (*median, "the median element"),
            (*common_factor, "a factor that the rows share"),
        ];
        let overall =
            overall.into_iter().find_map(|(test, noun)| Some((test.filter(Test::fails)?, noun)));
        if let Some((test, noun)) = overall {
            tell(times(&test), format!("{noun} has {}", times(&test)), Vec::new());
        }
        if let Some((row, test)) = worst(rows) {
            let note = format!(
                "{} fail; that at {:?} has {}",
                of_all(rows, "rows"),
                start(row),
                times(test)
            );
            tell(of_all(rows, "rows"), note, lines.indices_to_show(row));
        }
        let is_unsaid = overall.is_none() && worst(rows).is_none();
        if let Some((row, test)) = worst(elements).filter(|_| is_unsaid) {
            let headline = format!("single elements in {}", of_all(elements, "rows"));
            let note =
                format!("{headline} fail; one in the row at {:?} has {}", start(row), times(test));
            tell(headline, note, lines.indices_to_show(row));
        }
        if let Some(((column, test), lines)) =
            worst(columns).zip(trusted::columns(pair)).filter(|_| is_unsaid)
        {
            let note =
                format!("{} fail; column {column} has {}", of_all(columns, "columns"), times(test));
            tell(of_all(columns, "columns"), note, lines.indices_to_show(column));
        }
        ruling.notes.extend(self.unfit(pair).filter(|_| ruling.fails));
    }

    /// Why the baseline excuses little or nothing.
    fn unfit(&self, pair: &Pair) -> Option<String> {
        if self.bounds.trusted.weight == 0.0 {
            let error = Brief(self.bounds.trusted.rows.relative().into(), 2);
            return Some(format!("the baseline's own rel_l2 is {error}, so it excuses nothing"));
        }
        if self.bounds.trusted.rows.relative().is_nan() && self.bounds.trusted.profile.scale > 0.0 {
            return Some(
                "the baseline is not finite where expected is, so it excuses nothing".into(),
            );
        }
        let (own, actual) = (self.terms.finer?, pair.dtypes()[0]);
        Some(format!(
            "the baseline is {own}, which is finer than {actual}; give a run at actual's precision"
        ))
    }
}

fn failures(tests: &[Test]) -> impl Iterator<Item = (usize, &Test)> {
    tests.iter().enumerate().filter(|(_, test)| test.fails())
}

/// The first of the failures that are furthest over their bounds.
fn worst(tests: &[Test]) -> Option<(usize, &Test)> {
    failures(tests).min_by(|(_, x), (_, y)| (y.error / y.bound).total_cmp(&(x.error / x.bound)))
}

fn times(test: &Test) -> String {
    match test.ratio().is_finite() {
        true => format!("{} times the baseline's error", Brief(test.ratio().into(), 3)),
        false => "an error where the baseline has none".into(),
    }
}
