//! Launching `scan.cu`, for a summary of each tile or for an answer that stays on the device.

use bytemuck::bytes_of;
use tensorcmp::{
    Error, ErrorCode, Result,
    unstable::{Job, LinePart, Operand, ScanKind, Scanned, TallyKind},
};

use crate::{
    arguments::ScanOptions,
    driver::Current,
    kernel::Kernel,
    queue::{Launch, Queue},
    scratch::{AGREE, SECOND_HALF, records},
    tiling::Tiling,
};

/// A verdict on fewer elements is over before its tiles could learn of each other's rejections.
const SHARES_REJECTIONS_FROM: usize = 1 << 24;

pub(crate) struct Scan {
    pub launch: Launch,
    options: ScanOptions,
}

/// The addresses that a scan writes to. It leaves out any that is 0.
#[derive(Default)]
pub(crate) struct Outputs {
    pub judgements: u64,
    pub measures: u64,
    pub agree: u64,
    pub list: [u64; 3],
}

impl Queue {
    pub(crate) fn prepare_scan(
        &self,
        current: &Current,
        job: &Job,
        kind: ScanKind,
    ) -> Result<Scan> {
        let kernel = Kernel::Scan { measures: matches!(kind, ScanKind::Report { .. }) };
        let allows_groups = !matches!(kind, ScanKind::Report { allows_singles: false, .. });
        let launch = self.prepare(current, kernel, job, allows_groups)?;
        Ok(Scan { launch, options: ScanOptions::new(job, kind) })
    }

    pub(crate) fn enqueue_scan(&self, current: &Current, scan: &Scan, to: Outputs) -> Result<()> {
        if to.agree != 0 {
            current.fill(self.stream, to.agree, 1, 1)?;
        }
        let outputs = [to.judgements, to.measures, to.agree];
        let outputs = outputs.iter().chain(&to.list).map(bytes_of);
        let more = Vec::from_iter([bytes_of(&scan.options)].into_iter().chain(outputs));
        self.enqueue(current, &scan.launch, &more)
    }

    pub(crate) fn scan_tiles(&self, job: &Job, kind: ScanKind) -> Result<Scanned> {
        let current = self.enter_to_wait()?;
        let (scan, has_rows) =
            (self.prepare_scan(&current, job, kind)?, job.tally == TallyKind::Rows);
        self.gpu.with_scratch(&current, |scratch| {
            let (judgements, measures) = (scratch.address, scratch.address + SECOND_HALF as u64);
            let mut outputs = Outputs { judgements, measures, ..Outputs::default() };
            if matches!(kind, ScanKind::Verdict) && job.range.len() >= SHARES_REJECTIONS_FROM {
                outputs.agree = scratch.device + AGREE;
            }
            if has_rows {
                outputs.list = self.empty_list(&current, 0, scratch)?;
            }
            self.enqueue_scan(&current, &scan, outputs)?;
            current.finish(self.stream)?;

            let (Tiling { tiles, tile_len, .. }, bytes) = (scan.launch.tiling, scratch.bytes());
            let mut scanned = Scanned::new(job.range.clone(), tile_len, records(bytes, tiles));
            if matches!(kind, ScanKind::Report { .. }) {
                scanned.measures = records(&bytes[SECOND_HALF..], tiles).into();
            }
            if has_rows {
                scanned.rows = self.take_list(&current, scratch, |row: &LinePart| row.start)?;
            }
            Ok(scanned)
        })
    }

    /// Leaves a job's verdict in the device byte `answer`, and waits for nothing.
    pub(crate) fn enqueue_verdict(&self, job: &Job, answer: u64) -> Result<()> {
        let (current, name) = (self.gpu.context.enter()?, &self.gpu.name);
        current.check_address(answer)?;
        if job.operands.iter().flat_map(Operand::places).any(|place| place.device.name() != name) {
            return Err(Error::new(ErrorCode::Usage, format!("the tensors are not on {name}")));
        }
        let scan = self.prepare_scan(&current, job, ScanKind::Verdict)?;
        self.enqueue_scan(&current, &scan, Outputs { agree: answer, ..Outputs::default() })
    }

    pub(crate) fn enqueue_answer(&self, answer: u64, agree: bool) -> Result<()> {
        let current = self.gpu.context.enter()?;
        current.check_address(answer)?;
        current.fill(self.stream, answer, agree.into(), 1)
    }

    /// An answer that nobody computed must not read as a pass. This does what it can, after an error.
    pub(crate) fn clear_answer(&self, answer: u64) {
        let _ = self.enqueue_answer(answer, false);
    }
}
