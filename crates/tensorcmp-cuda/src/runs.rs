//! The pass that sums runs of elements, for `quantized`.

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{ClearRuns, DoubtedRun, Job, RunRule, TileOfRuns},
};

use crate::{
    kernel::Kernel,
    queue::Queue,
    scratch::{pieces, records, room_for},
    tiling::RUN_LEN,
};

type Visit<'a> = &'a mut dyn FnMut(TileOfRuns) -> Result<()>;

impl Queue {
    /// It is one launch, unless more runs are in doubt than the list holds.
    pub(crate) fn visit_runs(&self, job: &Job, rule: RunRule, visit: Visit) -> Result<()> {
        let run_len = rule.run_len as usize;
        assert!(run_len == RUN_LEN && job.range.start.is_multiple_of(RUN_LEN));
        let current = self.enter_to_wait()?;
        let launch = self.prepare(&current, Kernel::Runs, job, false)?;
        let (totals, doubted) = self.gpu.with_scratch(&current, |scratch| {
            let totals = scratch.address;
            self.run_listing(&current, &launch, &[bytes_of(&rule), bytes_of(&totals)], scratch)?;
            let totals = records::<ClearRuns>(scratch.bytes(), launch.tiling.tiles).to_vec();
            Ok((totals, self.take_list(&current, scratch, |run: &DoubtedRun| run.number)?))
        })?;
        let Some(mut doubted) = doubted.as_deref() else {
            return pieces(job.range.clone(), room_for::<DoubtedRun>() * run_len)
                .try_for_each(|range| self.visit_runs(&Job { range, ..job.clone() }, rule, visit));
        };
        for (tile, clear) in pieces(job.range.clone(), launch.tiling.tile_len).zip(&totals) {
            let count = doubted.partition_point(|run| run.number as usize * run_len < tile.end);
            let own;
            (own, doubted) = doubted.split_at(count);
            visit(match clear.needs_host > 0.0 {
                true => TileOfRuns::Unread(tile),
                false => TileOfRuns::Summed(clear, own),
            })?;
        }
        Ok(())
    }
}
