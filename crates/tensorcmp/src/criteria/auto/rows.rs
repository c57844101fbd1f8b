//! The test of each row's RMS error.

use crate::{
    CriterionReport, Fields,
    backend::{Direction, Lines, Reduction},
    criteria::{TwoDigitStep, parts::*},
    lines::{Judged, LineTotals},
    report::{Brief, Count},
    scan::Pair,
};

/// With more columns than this, none is looked for.
const MOST_COLUMNS: usize = 1 << 16;

pub(super) struct RowRule {
    pub reduction: Reduction,
    /// The criterion's own.
    pub rtol: f64,
    pub scale: f64,
    /// Whether a row gets half of `rtol`, and not a quarter.
    pub is_halved: bool,
}

impl LineRule for RowRule {
    fn reduction(&self) -> &Reduction {
        &self.reduction
    }

    fn holds(&self, totals: &LineTotals, evidence: &Evidence) -> bool {
        self.reduction.judged(totals, evidence.compared).failed == 0
    }

    fn conclude(
        &self,
        totals: &LineTotals,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) -> Conclusion {
        let Judged { failed, first_failed, excess, margin } =
            self.reduction.judged(totals, evidence.compared);
        let (rows, pair) = (&self.reduction.lines, evidence.pair);
        if !report.passed && self.is_halved {
            report.formula = Some(report.formula().replace("rtol/4", "rtol/2").into());
        }
        let first = first_failed.map(|row| rows.row(row));
        report.figures.set("rows", rows.count);
        report.figures.set("failed_rows", failed);
        report.figures.set("first_failed_row", first.as_ref().map(|row| pair.unravel(row.start)));
        if failed == 0 {
            return Conclusion::needing_no_change(margin);
        }
        let times = Brief(excess.into(), 2);
        report.notes.push(match first {
            Some(row) => format!(
                "{} of {} rows fail, by up to {times} times; the first is {} elements from {:?}",
                Count(failed),
                Count(rows.count as u64),
                Count(row.len() as u64),
                pair.unravel(row.start)
            ),
            None => format!("the rows with few selected elements fail together, by {times} times"),
        });
        // With no mismatch to point at, this is the report's only pointer along the rows.
        if let Some((column, share)) =
            (evidence.rejected == 0).then(|| self.worst_column(pair)).flatten()
        {
            report.figures.set("worst_column", column);
            let percent = Brief((100.0 * share).into(), 2);
            report.notes.push(format!("column {column} has {percent}% of the squared error"));
        }
        let needed = TwoDigitStep::round_up(self.rtol * excess);
        Conclusion { margin, relaxed: needed.map(|rtol| Fields::default().with("rtol", rtol)) }
    }
}

impl RowRule {
    /// The column that has most of the squared error, with its share.
    fn worst_column(&self, pair: &Pair) -> Option<(usize, f64)> {
        let columns = Lines::new(Direction::Columns, pair).count;
        ((8..=MOST_COLUMNS).contains(&columns) && columns < pair.len()).then_some(())?;
        let all = Reduction::keeping(Direction::Columns, pair, self.scale).of_each_line(pair);
        let norms = all.iter().map(|column| (column.number, column.error * column.compared.sqrt()));
        let total = norms.clone().map(|(_, norm)| norm).fold(0.0, f64::hypot);
        norms.map(|(number, norm)| (number, (norm / total).powi(2))).find(|(_, share)| *share > 0.6)
    }
}
