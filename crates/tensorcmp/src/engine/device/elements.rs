//! Finding single elements, in the tiles that a scan has singled out.

use std::ops::{ControlFlow, Range};

use super::OnDevice;
use crate::{
    Result,
    backend::{Job, Ranked, ScanKind, Scanned},
    engine::{summary::FIRST_KEPT, worst::TopK},
    scan::Entry,
};

/// The most elements whose verdicts or values are fetched together.
const PIECE_LEN: usize = 1 << 18;

impl OnDevice<'_> {
    /// Tells `reject` of each element that a rule rejects, once the host has had its say.
    pub(in crate::engine) fn each_rejected(&self, mut reject: impl FnMut(usize)) -> Result<()> {
        let forms = &self.forms(|_| true);
        let (job, rechecks) =
            (&self.resident.job(forms), forms.iter().any(|form| form.needs_host_recheck));
        for piece in pieces(job.range.clone()) {
            let mut rejected = self.rejected_in(job, piece)?;
            if rechecks {
                let (pair, entries) = (self.resident.pair, self.resident.pair.gather(&rejected));
                rejected =
                    self.rules.iter().flat_map(|rule| rule.rejected(&entries, pair)).collect();
            }
            rejected.into_iter().for_each(&mut reject);
        }
        Ok(())
    }

    /// Whether the one rule rejects any element, whatever it allows.
    pub(in crate::engine) fn rejects_any(&self) -> Result<bool> {
        let (forms, pair) = (&self.forms(|_| true), self.resident.pair);
        let job = &self.resident.job(forms);
        if !forms[0].needs_host_recheck {
            return Ok(self.scan(job, ScanKind::Verdict)?.total.rejected > 0.0);
        }
        let mut stands = false;
        self.visit_rejected(job, &self.scan(job, ScanKind::Count)?, |entry| {
            stands = !self.rules[0].rejected(&[*entry], pair).is_empty();
            if stands { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(stands)
    }

    /// Fetches the elements that the device rejected, and no others, in rising order.
    pub(super) fn visit_rejected(
        &self,
        job: &Job,
        scanned: &Scanned,
        mut visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<()> {
        let pair = self.resident.pair;
        for piece in scanned.rejecting_tiles().flat_map(pieces) {
            let entries = pair.gather(&self.rejected_in(job, piece)?);
            // The caller's check must not be asked about what could not be read.
            pair.check_reads()?;
            if entries.iter().try_for_each(&mut visit).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn rejected_in(&self, job: &Job, range: Range<usize>) -> Result<Vec<usize>> {
        self.resident.pair.hardware.go_on()?;
        let mut close = Vec::new();
        self.resident
            .device
            .element_verdicts(&Job { range: range.clone(), ..job.clone() }, &mut close)?;
        Ok(range.zip(close).filter(|(_, close)| !close).map(|(index, _)| index).collect())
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

    /// The few worst elements lie in the few worst tiles. `severities` has each tile's, or `None`
    /// for one that is out of the question.
    pub(super) fn worst_in(
        &self,
        job: &Job,
        scanned: &Scanned,
        severities: impl Iterator<Item = Option<f64>>,
    ) -> Result<Vec<usize>> {
        let tiles =
            severities.enumerate().filter_map(|(n, severity)| Some((severity?, scanned.tile(n))));
        let mut tiles: Vec<_> = tiles.collect();
        tiles.sort_by(|x, y| y.0.total_cmp(&x.0));
        let mut top = TopK::default();
        for (severity, tile) in tiles {
            if !top.has_place_for(severity, tile.start) {
                break;
            }
            for ranked in self.rank(job, tile, true)? {
                top.offer(ranked.severity, ranked.index as usize);
            }
        }
        Ok(top.indices())
    }

    fn rank(&self, job: &Job, range: Range<usize>, by_severity: bool) -> Result<Vec<Ranked>> {
        self.resident.device.rank(&Job { range, ..job.clone() }, by_severity)
    }
}

fn pieces(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(PIECE_LEN).map(move |start| start..range.end.min(start + PIECE_LEN))
}
