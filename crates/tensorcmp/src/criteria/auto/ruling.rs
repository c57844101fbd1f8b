//! The tests of many elements together: rows, columns and bias.

use std::sync::Arc;

use super::lines::{Judged, LineTest};
use crate::{
    DType, Fields, Role, Warning,
    backend::{LineLimit, Lines, Reduction},
    criteria::{
        TwoDigitStep,
        parts::*,
        precision::{coarser, is_wide, usual_rtol},
        profile::Profile,
        sampled::{Bias, ErrorSample},
    },
    lines::{Doubted, LineRms, LineScales, RowTotals},
    report::{Brief, Count},
    scan::Pair,
};

/// A column is judged on a sample, whose RMS is noisier than a row's.
const COLUMN_SLACK: f64 = 1.5;

pub(super) struct SumsRule {
    pub reduction: Reduction,
    pub limit: LineLimit,
    /// The criterion's own.
    pub rtol: f64,
    /// Those whose rounding is allowed for.
    pub dtypes: [DType; 2],
    pub profile: Profile,
    pub scales: Option<Arc<LineScales>>,
    /// Whether a row gets half of `rtol`, and not a quarter.
    pub is_halved: bool,
    pub is_adaptive: bool,
}

impl LineRule for SumsRule {
    fn reduction(&self) -> &Reduction {
        &self.reduction
    }

    fn columns(&self, pair: &Pair) -> Option<Reduction> {
        let columns = self.unlimited_columns(pair).filter(|_| self.is_adaptive)?;
        Some(Reduction { limit: Some(self.column_limit()), ..columns })
    }

    fn judge(&self, totals: &RowTotals, evidence: &Evidence, depth: Depth) -> Ruling {
        let (mut ruling, pair) = (Ruling::default(), evidence.pair);
        let rows = self.judge_rows(totals, evidence);
        let is_report = depth == Depth::Report;
        if rows.failed > 0 && !is_report {
            return Ruling { fails: true, ..ruling };
        }
        let columns = self.unlimited_columns(pair);
        let limit = self.column_limit();
        let share = if is_report { rows.margin.min(1.0) } else { 1.0 };
        let judge = |columns: Reduction| {
            self.test(columns, limit, pair)
                .judge(columns.columns_beyond(&limit, share, totals, pair))
        };
        let of_columns = columns.filter(|_| self.is_adaptive).map(judge).unwrap_or_default();
        ruling.fails = rows.failed + of_columns.failed > 0;
        if is_report {
            self.describe_rows(&rows, evidence, &mut ruling);
            if let Some(columns) = columns.filter(|_| rows.failed > 0 && evidence.rejected == 0) {
                describe_worst_column(&columns.of_each_column(pair), &mut ruling);
            }
            let columns = columns.filter(|_| self.is_adaptive);
            columns.inspect(|own| describe_columns(&own.lines, &of_columns, &mut ruling));
        }
        let is_exact = is_report && evidence.measures.has_no_error();
        let bias = match self.is_adaptive && !is_exact && (is_report || !ruling.fails) {
            true => self.judge_sample(pair, depth, &mut ruling),
            false => 0.0,
        };
        if !ruling.fails && depth != Depth::Verdict {
            ruling.warnings.extend(self.doubt_cancellation(&rows, pair));
        }
        let excess = rows.excess.max(of_columns.excess).max(bias * (1.0 + LineLimit::UNCERTAINTY));
        let margin = rows.margin.max(of_columns.margin).max(bias);
        ruling.conclusion = match ruling.fails {
            true => {
                let needed = TwoDigitStep::round_up(self.rtol * excess);
                Conclusion {
                    margin,
                    relaxed: needed.map(|rtol| Fields::default().with("rtol", rtol)),
                }
            }
            false => Conclusion::needing_no_change(margin),
        };
        ruling
    }

    fn formula(&self, usual: &str) -> String {
        let (first, second) = usual.split_once(";\n").unwrap_or((usual, ""));
        let first = if self.is_halved { first.replace("rtol/4", "rtol/2") } else { first.into() };
        match second.strip_prefix("if adaptive, ").filter(|_| self.is_adaptive) {
            Some(second) => format!("{first};\n{second}"),
            None => first,
        }
    }
}

impl SumsRule {
    fn unlimited_columns(&self, pair: &Pair) -> Option<Reduction> {
        Some(self.reduction.along(Lines::columns(pair, Lines::MIN_LEN, Lines::MOST_COLUMNS)?))
    }

    fn column_limit(&self) -> LineLimit {
        LineLimit { rtol: COLUMN_SLACK * self.limit.rtol, ..self.limit }
    }

    fn test<'a>(
        &'a self,
        reduction: Reduction,
        limit: LineLimit,
        pair: &'a Pair<'a>,
    ) -> LineTest<'a> {
        LineTest {
            reduction,
            limit,
            scale: self.profile.scale,
            is_adaptive: self.is_adaptive,
            scales: self.scales.as_deref(),
            pair,
        }
    }

    fn judge_rows(&self, totals: &RowTotals, evidence: &Evidence) -> Judged {
        let Doubted { over, small, dropped, pooled } =
            self.reduction.doubted(totals, evidence.compared);
        let mut judged = self
            .test(self.reduction, self.limit, evidence.pair)
            .judge(over.into_iter().chain(small));
        let first_failed = judged.first_failed;
        let worst = dropped.worst.map(|(_, row)| row);
        for row in pooled.into_iter().chain(worst) {
            let bound = self.reduction.bound(&self.limit, row.size);
            judged.add(row, bound, bound, &self.limit);
        }
        judged.failed += dropped.count.saturating_sub(1);
        Judged {
            first_failed: first_failed.or(worst),
            margin: judged.margin.max(totals.margin),
            ..judged
        }
    }

    /// The share of its limit that the bias uses.
    fn judge_sample(&self, pair: &Pair, depth: Depth, ruling: &mut Ruling) -> f64 {
        // Long sums in f32 have a bias of their own, so there it can only be a warning.
        let can_fail = !is_wide(coarser(self.dtypes));
        let read = || ErrorSample::read(pair, self.dtypes, self.profile, &self.reduction);
        let Some(sample) = (can_fail || depth != Depth::Verdict).then(read).flatten() else {
            return 0.0;
        };
        let roundoff = match can_fail {
            true => sample.roundoff() * (self.rtol / usual_rtol(self.dtypes)).max(1.0),
            false => self.rtol / 8.0,
        };
        let notable = sample.notable_biases(roundoff).into_iter();
        let notable = notable.filter(|bias| !(bias.is_factor && bias.is_offset));
        let largest = notable.max_by(|x, y| x.share.abs().total_cmp(&y.share.abs()));
        // No factor is ever kept in 8 bits, so there even one row's bias is no rounding.
        let failing = largest.filter(|bias| {
            can_fail && !bias.is_truncation && (bias.is_widespread || self.is_halved)
        });
        // In 16 bits one often is, as dropout's is, and may then be off by a whole rounding.
        let limit =
            |bias: &Bias| if bias.is_factor && !self.is_halved { roundoff } else { roundoff / 3.0 };
        let used = failing.map_or(0.0, |bias| bias.share.abs() / limit(&bias));
        if let Some(bias) = failing.filter(|_| used > 1.0) {
            ruling.figures.set("bias", bias.share);
            if !ruling.fails {
                ruling.headline = Some("the errors have a bias".into());
                ruling
                    .notes
                    .push(format!("{bias}, a bias of {} times the limit", Brief(used.into(), 2)));
            }
            ruling.fails = true;
        } else if depth != Depth::Verdict && !ruling.fails {
            ruling.warnings = sample.doubts(largest, self.limit.rtol);
        }
        used
    }

    /// Rows that cancel look the same as padding that holds junk, but are seldom so many.
    fn doubt_cancellation(&self, rows: &Judged, pair: &Pair) -> Option<Warning> {
        let lines = &self.reduction.lines;
        let which = match rows.first_unrelated {
            _ if rows.drowned >= 2 && 8 * rows.drowned > lines.count as u64 => {
                format!("{} of {} rows have", Count(rows.drowned), Count(lines.count as u64))
            }
            row => format!("the row at {:?} has", pair.unravel(lines.row(row?.number).start)),
        };
        let message = format!(
            "{which} more error than value, which passes only because small rows may be sums that cancelled; \
             a baseline can tell"
        );
        Some(Warning { code: "wide_tolerance", message })
    }

    fn describe_rows(&self, judged: &Judged, evidence: &Evidence, ruling: &mut Ruling) {
        let (rows, pair) = (&self.reduction.lines, evidence.pair);
        let first = judged.first_failed.map(|row| rows.row(row.number));
        ruling.figures.set("rows", rows.count);
        ruling.figures.set("failed_rows", judged.failed);
        ruling.figures.set("first_failed_row", first.as_ref().map(|row| pair.unravel(row.start)));
        if judged.failed == 0 {
            return;
        }
        let times = Brief(judged.margin.into(), 2);
        let (Some(first), Some(row)) = (first, judged.first_failed) else {
            return ruling.notes.push(format!(
                "the rows with few selected elements fail together, by {times} times"
            ));
        };
        let (failed, all) = (Count(judged.failed), Count(rows.count as u64));
        let masked = if pair.extra(Role::Where).is_some() { ", selected or not," } else { "" };
        ruling.headline = Some(format!("{failed} of {all} rows"));
        ruling.notes.push(format!(
            "{failed} of {all} rows{masked} fail, by up to {times} times; the first is {} elements from {:?}",
            Count(first.len() as u64),
            pair.unravel(first.start)
        ));
        ruling.notes.extend((evidence.rejected == 0).then(|| sizes_of("row", &row)));
        ruling.focus = rows.indices_to_show(row.number);
    }
}

fn sizes_of(noun: &str, line: &LineRms) -> String {
    let [error, size] = [line.error, line.size].map(|rms| Brief(rms.into(), 2));
    format!("in that {noun}, rms(a - e) is {error} and rms(e) is {size}")
}

fn describe_columns(columns: &Lines, judged: &Judged, ruling: &mut Ruling) {
    ruling.figures.set("failed_columns", judged.failed);
    let Some(first) = judged.first_failed else { return };
    ruling.figures.set("first_failed_column", first.number);
    // Beside rows that fail, this would be the same news again.
    if ruling.notes.is_empty() {
        let (failed, all) = (Count(judged.failed), Count(columns.count as u64));
        let times = Brief(judged.margin.into(), 2);
        ruling.headline = Some(format!("{failed} of {all} columns"));
        ruling.notes.push(format!(
            "{failed} of {all} columns fail, by up to {times} times; the first is column {}",
            first.number
        ));
        ruling.notes.push(sizes_of("column", &first));
        ruling.focus = columns.indices_to_show(first.number);
    }
}

/// With no mismatch to point at, this is the report's only pointer along the rows.
fn describe_worst_column(all: &[LineRms], ruling: &mut Ruling) {
    let norms = all.iter().map(|column| (column.number, column.error * column.compared.sqrt()));
    let total = norms.clone().map(|(_, norm)| norm).fold(0.0, f64::hypot);
    let mut shares = norms.map(|(number, norm)| (number, (norm / total).powi(2)));
    if let Some((column, share)) = shares.find(|&(_, share)| share > 0.6 && all.len() >= 8) {
        ruling.figures.set("worst_column", column);
        let percent = Brief((100.0 * share).into(), 2);
        ruling.notes.push(format!(
            "in a sample of the rows, column {column} has {percent}% of the squared error"
        ));
    }
}
