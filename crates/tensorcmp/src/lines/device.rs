//! The rows of tensors that are on a device.

use super::RowTotals;
use crate::{
    Result,
    backend::{Job, LineSummary, Reduction},
    dispatch::Resident,
    scan::Pair,
};

impl Reduction {
    /// Adds every element of `pair`, whose operands are those that are resident.
    pub(crate) fn add_on_device(
        &self,
        totals: &mut RowTotals,
        resident: &Resident,
        pair: &Pair,
    ) -> Result<()> {
        let job = &Job { reduction: Some(*self), change: pair.rounding(), ..resident.job(&[]) };
        let tiles = self.limit.map(|_| resident.device.judge_lines(job)).transpose()?;
        let Some(tiles) = tiles.filter(|tiles| tiles.iter().all(|tile| tile.doubts == 0.0)) else {
            for (row, sums) in resident.device.sum_lines(job)?.into_iter().enumerate() {
                self.add_part(totals, row, sums, pair);
            }
            return Ok(());
        };
        for LineSummary { margin, pooled, parts, .. } in tiles {
            totals.margin = totals.margin.max(margin);
            totals.pooled.merge(&pooled);
            let parts = parts.into_iter().filter(|part| part.sums.len > 0.0);
            parts.for_each(|part| self.add_part(totals, part.line as usize, part.sums, pair));
        }
        Ok(())
    }
}
