//! The lines of tensors that are on a device.

use super::{Judged, LineTotals};
use crate::{
    Result,
    backend::{Direction, Job, LineSummary, Reduction},
    dispatch::Resident,
    scan::Pair,
};

impl Reduction {
    /// Adds every element of `pair`, whose operands are those that are resident.
    pub(crate) fn add_on_device(
        &self,
        totals: &mut LineTotals,
        resident: &Resident,
        pair: &Pair,
    ) -> Result<()> {
        let job = &Job { reduction: Some(*self), change: pair.rounding(), ..resident.job(&[]) };
        if self.limit.is_none() {
            for (line, sums) in resident.device.sum_lines(job)?.into_iter().enumerate() {
                match self.lines.direction {
                    Direction::Rows => self.add_part(totals, line, sums, pair),
                    Direction::Columns => self.merge_columns(totals, line, &[sums]),
                }
            }
            return Ok(());
        }
        for LineSummary { failed, first_failed, excess, margin, pooled, parts } in
            resident.device.judge_lines(job)?
        {
            let first_failed = (failed > 0.0).then(|| self.lines.count - first_failed as usize);
            totals.judged.merge(&Judged { failed: failed as u64, first_failed, excess, margin });
            totals.pooled.merge(&pooled);
            let parts = parts.into_iter().filter(|part| part.sums.len > 0.0);
            parts.for_each(|part| self.add_part(totals, part.line as usize, part.sums, pair));
        }
        Ok(())
    }
}
