//! Launching `strips.cu`, which sums the columns in the same reading as the elements and the rows.

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{
        Job, Judgement, Lattice, LinePart, Lines, Measured, Reduction, ScanKind, Scanned, Strips,
        TallyKind,
    },
};

use crate::{
    arguments::StripOptions,
    driver::Scratch,
    groups::{Groups, has_dense_sides},
    kernel::Kernel,
    queue::Queue,
    scratch::{LISTS_ANY, PARTS, SECOND_HALF, records},
    tiling::Tiling,
    variant::Variant,
};

/// Of more rows than this, the sampled ones are so small a share that the scan, which is better
/// tuned, gains more than their second reading costs.
const MOST_ROWS: usize = 512;

/// Scratch has room for the summaries of this many, and for their parts of rows.
const MOST_MEASURED_TILES: usize = 2048;

/// Where the host's scratch has the whole rows.
const ROWS: usize = SECOND_HALF - MOST_ROWS * size_of::<LinePart>();

const _: () = {
    let parts = MOST_MEASURED_TILES * Lattice::USUAL_COUNT * size_of::<[f64; 3]>();
    assert!(PARTS as usize + parts <= Scratch::DEVICE_LEN);
    assert!(MOST_MEASURED_TILES * size_of::<Judgement>() <= ROWS);
    assert!(SECOND_HALF + MOST_MEASURED_TILES * size_of::<Measured>() <= LISTS_ANY);
};

impl Queue {
    pub(crate) fn clear_by_strips(
        &self,
        job: &Job,
        columns: Reduction,
    ) -> Result<Option<Strips<Option<u64>>>> {
        let Some(own) = &self.job_in_strips(job, columns) else { return Ok(None) };
        let (current, options) = (self.enter_to_wait()?, StripOptions::new(job, ScanKind::Count));
        let launch = self.prepare(&current, Kernel::Strips { measures: false }, own, true)?;
        self.gpu.with_scratch(&current, |scratch| {
            let outputs = [scratch.address, 0, 0];
            let more = [&[bytes_of(&options)], &outputs.each_ref().map(bytes_of)[..]].concat();
            self.run_listing(&current, &launch, &more, scratch)?;
            let count: f64 = records::<f64>(scratch.bytes(), launch.tiling.tiles).iter().sum();
            let columns = self.take_list(&current, scratch, |column: &LinePart| column.start)?;
            Ok(Some(Strips { found: count.is_finite().then_some(count as u64), columns }))
        })
    }

    pub(crate) fn report_by_strips(
        &self,
        job: &Job,
        columns: Reduction,
        kind: ScanKind,
    ) -> Result<Option<Strips<Scanned>>> {
        let allows_singles = matches!(kind, ScanKind::Report { allows_singles: true, .. });
        let Some(own) = &self.job_in_strips(job, columns).filter(|_| allows_singles) else {
            return Ok(None);
        };
        let (kernel, rows) = (Kernel::Strips { measures: true }, columns.lines.sampled());
        let tiles =
            Tiling::new(own, kernel, Variant::specialised(kernel, own, true).piece_len()).tiles;
        if tiles > MOST_MEASURED_TILES {
            return Ok(None);
        }
        let (current, options) = (self.enter_to_wait()?, StripOptions::new(job, kind));
        let launch = self.prepare(&current, kernel, own, true)?;
        let strip_count = (tiles / rows.len.div_ceil(rows.count)) as u64;
        let joining = &Job { range: 0..rows.len, ..job.clone() };
        let joining = self.prepare(&current, Kernel::JoinRows, joining, false)?;
        self.gpu.with_scratch(&current, |scratch| {
            let (parts, host) = (scratch.device + PARTS, scratch.address);
            let list = self.empty_list(&current, 0, scratch)?;
            let outputs = [parts, host, host + SECOND_HALF as u64];
            let more =
                [bytes_of(&options)].into_iter().chain(outputs.iter().chain(&list).map(bytes_of));
            self.enqueue(&current, &launch, &Vec::from_iter(more))?;
            let more = [parts, strip_count, host + ROWS as u64];
            self.enqueue(&current, &joining, &more.each_ref().map(bytes_of))?;
            current.finish(self.stream)?;

            let bytes = scratch.bytes();
            let mut found = Scanned::new(job.range.clone(), job.range.len(), records(bytes, tiles));
            found.measures = records(&bytes[SECOND_HALF..], tiles).into();
            found.rows = Some(records(&bytes[ROWS..], rows.len).into());
            let columns = self.take_list(&current, scratch, |column: &LinePart| column.start)?;
            Ok(Some(Strips { found, columns }))
        })
    }

    /// The kernel's own job, if a scan's suits it.
    fn job_in_strips<'a>(&self, job: &Job<'a>, columns: Reduction) -> Option<Job<'a>> {
        let (rows, lines) = (job.reduction?.lines, columns.lines);
        let has_few_rows = rows.row_len == lines.row_len && rows.count <= MOST_ROWS;
        (job.tally == TallyKind::Rows && has_few_rows && self.suits_strips(job, lines))
            .then(|| Job { range: 0..lines.count, reduction: Some(columns), ..job.clone() })
    }

    pub(crate) fn suits_strips(&self, job: &Job, columns: Lines) -> bool {
        columns.tensor_len >= self.specialises_from
            && job.change.is_none()
            && has_dense_sides(job)
            && Groups::for_scan(job, false).is_some()
    }
}
