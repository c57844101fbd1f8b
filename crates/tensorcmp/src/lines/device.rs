//! The lines of tensors that are on a device.

use super::RowTotals;
use crate::{
    Result,
    backend::{Job, LinePart, LineSums, Reduction, Scanned},
    dispatch::Resident,
    scan::{Pair, Working},
};

impl Reduction {
    /// Whether squares that matter would underflow in f32 without the gain.
    pub fn needs_gain_in_singles(&self) -> bool {
        !self.can_do_without_gain(Working::Single)
    }

    /// Adds the rows that a scan has held to their limit. `pair`'s operands are those that are resident.
    pub(crate) fn add_scanned(
        &self,
        totals: &mut RowTotals,
        scanned: &Scanned,
        resident: &Resident,
        pair: &Pair,
    ) -> Result<()> {
        let Some(parts) = &scanned.rows else {
            return self.add_on_device(totals, resident, pair);
        };
        let [len, compared, error, size, ..] = scanned.total.sums;
        totals.pooled.merge(&LineSums { len, compared, error, size, peak: 0.0 });
        totals.margin = totals.margin.max(scanned.total.maxima[0]);
        self.add_parts(totals, parts, pair);
        Ok(())
    }

    /// Adds every row, in a reading of its own.
    pub(crate) fn add_on_device(
        &self,
        totals: &mut RowTotals,
        resident: &Resident,
        pair: &Pair,
    ) -> Result<()> {
        let reduction = Some(Self { limit: None, ..*self });
        let job = &Job { reduction, change: pair.rounding(), ..resident.job(&[]) };
        resident.device.sum_lines(job, &mut |parts| self.add_parts(totals, parts, pair))
    }

    fn add_parts(&self, totals: &mut RowTotals, parts: &[LinePart], pair: &Pair) {
        for part in parts {
            self.add_part(totals, self.lines.row_of(part.start as usize), part.sums, pair);
        }
    }

    /// The columns that may be beyond the limit, or all if there is none.
    pub(super) fn columns_on_device(&self, resident: &Resident) -> Result<Vec<LinePart>> {
        let (job, mut columns) = (&Job { reduction: Some(*self), ..resident.job(&[]) }, Vec::new());
        resident.device.sum_lines(job, &mut |parts| columns.extend(parts))?;
        Ok(columns)
    }
}
