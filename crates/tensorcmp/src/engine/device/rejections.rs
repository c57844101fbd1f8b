//! Finding single elements, in the tiles that a scan has singled out.

use std::ops::{ControlFlow, Range};

use super::OnDevice;
use crate::{
    Result, Value,
    backend::{Goal, Job, Ranked, Scanned},
    criteria::rule::AnyRule,
    engine::{conclusion::FIRST_KEPT, worst::Podium},
};

/// The most elements whose verdicts or values are fetched together.
pub(super) const PIECE_LEN: usize = 1 << 18;

/// The indices of the false verdicts in a piece that begins at `start`.
pub(super) fn indices(close: &[bool], start: usize) -> Vec<usize> {
    (start..).zip(close).filter(|(_, close)| !**close).map(|(index, _)| index).collect()
}

impl OnDevice<'_> {
    /// Whether a job's one rule rejects anything, once the host has had its say.
    pub(super) fn rejects_any(
        &self,
        rule: &dyn AnyRule,
        job: &Job,
        scanned: &Scanned,
    ) -> Result<bool> {
        if !job.rules[0].asks_caller {
            return Ok(scanned.rejecting_tiles().next().is_some());
        }
        let ask = |index, a, e| match rule.accepts(index, a, e) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        Ok(self.visit_rejected(job, scanned, ask)?.is_break())
    }

    /// A rejected element. A scan that stopped early does not say in which tile there is one.
    pub(super) fn witness(&self, job: &Job) -> Result<Option<usize>> {
        let Some(tile) = self.scan(job, Goal::Count)?.rejecting_tiles().next() else {
            return Ok(None);
        };
        Ok(self.rank(job, tile, false)?.first().map(|ranked| ranked.index as usize))
    }

    /// The first rule's rejections, or none if there are more than `most`.
    pub(in crate::engine) fn rejections(&self, most: usize) -> Result<Vec<usize>> {
        let (job, mut indices) = (self.own_job(0), Vec::new());
        let scanned = self.scan(&job, Goal::Count)?;
        if scanned.total().rejected <= most as f64 {
            let _ = self.visit_rejected(&job, &scanned, |index, _, _| {
                indices.push(index);
                ControlFlow::Continue(())
            })?;
        }
        Ok(indices)
    }

    /// Fetches the elements that the device rejected, and no others, in rising order.
    pub(super) fn visit_rejected(
        &self,
        job: &Job,
        scanned: &Scanned,
        mut visit: impl FnMut(usize, Value, Value) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut close = Vec::new();
        for tile in scanned.rejecting_tiles() {
            for start in tile.clone().step_by(PIECE_LEN) {
                self.pair.hardware.go_on()?;
                close.clear();
                let range = start..tile.end.min(start + PIECE_LEN);
                self.resident.device.mask(&Job { range, ..job.clone() }, &mut close)?;
                let rejected = indices(&close, start);
                let mut elements = self.pair.if_read(self.pair.gather(&rejected))?;
                if elements.try_for_each(|(index, a, e)| visit(index, a, e)).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    pub(super) fn first_rejected(&self, job: &Job, scanned: &Scanned) -> Result<Vec<usize>> {
        let mut first = Vec::new();
        for tile in scanned.rejecting_tiles() {
            first.extend(self.rank(job, tile, false)?.iter().map(|ranked| ranked.index as usize));
            if first.len() >= FIRST_KEPT {
                break;
            }
        }
        first.sort_unstable();
        first.truncate(FIRST_KEPT);
        Ok(first)
    }

    /// The few worst elements lie in the few worst of `tiles`, which come with their severities.
    pub(super) fn worst_in(
        &self,
        job: &Job,
        tiles: impl Iterator<Item = (f64, Range<usize>)>,
    ) -> Result<Vec<usize>> {
        let mut tiles: Vec<_> = tiles.collect();
        tiles.sort_by(|x, y| y.0.total_cmp(&x.0));
        let mut podium = Podium::default();
        for (severity, tile) in tiles {
            if !podium.has_place_for(severity, tile.start) {
                break;
            }
            for ranked in self.rank(job, tile, true)? {
                podium.offer(ranked.severity, ranked.index as usize);
            }
        }
        Ok(podium.indices())
    }

    fn rank(&self, job: &Job, range: Range<usize>, by_severity: bool) -> Result<Vec<Ranked>> {
        self.resident.device.rank(&Job { range, ..job.clone() }, by_severity)
    }
}
