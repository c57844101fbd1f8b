//! The tally from a device, which totals the runs that plainly pass and sends the sums of the others.

use std::ops::{ControlFlow, Range};

use super::tally::{FAR, Judge, LOST, NEAREST, Outliers, RunSums, Tally, Totals};
use crate::{
    Result, Role,
    backend::{ClearRuns, DoubtedRun, Operand, RUN, RunRule, TileOfRuns},
    criteria::{
        parts::{Depth, Gathered},
        unfinished::pieces,
    },
    scan::{Block, Fold, Pair},
};

impl Judge {
    pub(super) fn tally_from_device(&self, gathered: &Gathered) -> Result<Tally> {
        let Gathered { device, job, pair, .. } = gathered;
        let (has_steps, mut tally) = (Role::STEPS.map(|x| pair.extra(x).is_some()), self.start());
        // Kernels take steps from a side's own scales, but a trial may have put zeros in its place.
        let mut sides = [&job.operands.actual, &job.operands.expected].into_iter().zip(has_steps);
        if sides.any(|(side, has_steps)| has_steps && !matches!(side, Operand::Scaled(_))) {
            return Ok(self.read(pair, job.range.clone()));
        }
        device.sum_runs(job, self.run_rule(has_steps), &mut |tile| {
            match tile {
                TileOfRuns::Summed(clear, doubted) => {
                    self.add_clear(&mut tally, clear);
                    for run in doubted {
                        self.add_run(&mut tally, run.number as usize, run.into());
                    }
                }
                TileOfRuns::Unread(range) => self.merge(&mut tally, self.read(pair, range)),
            }
            pair.hardware.go_on()
        })?;
        Ok(tally)
    }

    fn run_rule(&self, has_steps: [bool; 2]) -> RunRule {
        let [clear_below, grown_from] = self.bounds_of_clear_runs();
        RunRule {
            run_len: RUN as u64,
            has_steps: has_steps.map(u32::from),
            equal_nan: self.limits.equal_nan.into(),
            is_reversed: self.steps.is_reversed.into(),
            epsilon: self.steps.epsilon,
            least: self.steps.least,
            without_scale: self.steps.without_scale,
            nearest: NEAREST,
            far: FAR,
            lost: LOST,
            clear_below,
            grown_from,
            least_steps: self.least_steps(),
        }
    }

    fn add_clear(&self, tally: &mut Tally, clear: &ClearRuns) {
        let ClearRuns { count, runs, d, dd, de, ee, plain, .. } = *clear;
        let (overshoots, lost, strays) = (clear.overshoots as u64, 0, clear.strays > 0.0);
        let largest = clear.worst_ratio.sqrt();
        let own = Totals { count, d, dd, de, ee, plain, runs, overshoots, lost, largest, strays };
        self.add_clear_runs(tally, own, clear.worst_run as usize);
    }

    /// On the CPU, which fetches these whole runs a piece at a time.
    fn read(&self, pair: &Pair, range: Range<usize>) -> Tally {
        let at = |places: Range<usize>| range.start + places.start..range.start + places.end;
        let ranges = pieces(range.start, range.len(), 1 << 18).map(|(_, places)| at(places));
        pair.scan_ranges(self, ranges.take_while(|_| pair.hardware.go_on().is_ok()))
    }
}

impl Fold for Judge {
    type Summary = Tally;

    fn start(&self) -> Tally {
        Tally::default()
    }

    fn add(&self, tally: &mut Tally, block: &mut Block) -> ControlFlow<()> {
        self.add_block(tally, block, Depth::Verdict);
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut Tally, other: Tally) {
        Self::merge(self, tally, other);
    }
}

impl From<&DoubtedRun> for RunSums {
    fn from(run: &DoubtedRun) -> Self {
        Self {
            count: run.count,
            unit: 1.0,
            d: run.d,
            dd: run.dd,
            de: run.de,
            ee: run.ee,
            steps: run.steps,
            strays: run.strays != 0,
            outliers: Outliers { overshoots: run.overshoots, far: run.far, lost: run.lost },
            largest_loss: run.largest_loss,
            is_broken: run.is_broken != 0,
        }
    }
}
