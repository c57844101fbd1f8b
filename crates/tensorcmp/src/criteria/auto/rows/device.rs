//! The rows of tensors that are on a device.

use std::collections::HashSet;

use super::{Judged, RowTally, Rows, Sums, UNCERTAINTY};
use crate::{
    Result,
    backend::{Device, DeviceRule, Job, RowPart, RowSummary, TallyKind},
    criteria::rule::Gathered,
    scan::Pair,
};

impl Rows {
    /// Appends the kernels' `RowRule` to the rule for elements.
    pub(crate) fn on_device(&self, elements: DeviceRule) -> DeviceRule {
        let Self { rtol, floor, tiny, mask_ceiling, gain, .. } = *self;
        let form = elements.integers([self.row_len as u64, self.count as u64]);
        form.reals([rtol, floor, tiny, mask_ceiling, gain, UNCERTAINTY])
            .tallying(TallyKind::RowDoubt)
    }

    /// The scan tested small pieces of rows. Only if one left doubt are the rows summed whole.
    pub(crate) fn tally_from_device(&self, gathered: &Gathered) -> Result<RowTally> {
        let (mut tally, [doubt, ..]) = (RowTally::default(), gathered.total.maxima);
        if doubt > 0.0 {
            self.add_tiles(
                &mut tally,
                &gathered.device.rows(&gathered.job, &mut [])?,
                gathered.pair,
            );
        }
        Ok(tally)
    }

    /// Every row's sums come to the host. Only the operands of `job` matter.
    pub(crate) fn keep_on_device(
        &self,
        device: &dyn Device,
        job: Job,
        pair: &Pair,
    ) -> Result<RowTally> {
        let (mut tally, rules) = (RowTally::default(), &[self.on_device(DeviceRule::idle())]);
        for first in (0..self.count).step_by(Job::MAX_KEPT_ROWS) {
            let mut kept = vec![[0.0; 2]; Job::MAX_KEPT_ROWS.min(self.count - first)];
            let range = self.range(first).start..self.range(first + kept.len() - 1).end;
            let tiles = device.rows(&Job { range, rules, ..job.clone() }, &mut kept)?;
            self.add_tiles(&mut tally, &tiles, pair);
            let split: HashSet<_> = parts(&tiles).map(|part| part.row as usize).collect();
            for (row, [error, size]) in (first..).zip(kept).filter(|(row, _)| !split.contains(row))
            {
                self.add_part(
                    &mut tally,
                    row,
                    Sums { len: self.range(row).len(), error, size },
                    pair,
                );
            }
        }
        Ok(tally)
    }

    fn add_tiles(&self, tally: &mut RowTally, tiles: &[RowSummary], pair: &Pair) {
        for &RowSummary { failed, first_failed, excess, .. } in tiles {
            let first_failed = (failed > 0.0).then(|| self.count - first_failed as usize);
            tally.judged.merge(&Judged { failed: failed as u64, first_failed, excess });
        }
        for RowPart { row, len, error, size } in parts(tiles) {
            self.add_part(tally, row as usize, Sums { len: len as usize, error, size }, pair);
        }
    }
}

/// Of the rows that lie in more than one tile.
fn parts(tiles: &[RowSummary]) -> impl Iterator<Item = RowPart> {
    tiles.iter().flat_map(|tile| tile.parts).filter(|part| part.len > 0.0)
}
