//! The passes that sum rows and columns.

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, LinePart, Lines, Reduction, ScanKind, Strips, TallyKind},
};

use crate::{
    arguments::StripOptions,
    groups::{Groups, has_dense_sides},
    kernel::Kernel,
    queue::Queue,
    scan::Outputs,
    scratch::{pieces, records, room_for},
    tiling::MAX_TILES,
};

const MOST_LISTED: usize = room_for::<LinePart>();

/// Of more rows than this, the sampled ones are so small a share that the scan, which is better
/// tuned, gains more than their second reading costs.
const MOST_ROWS_IN_STRIPS: usize = 512;

type Visit<'a> = &'a mut dyn FnMut(&[LinePart]);

impl Queue {
    pub(crate) fn sum_rows(&self, job: &Job, lines: Lines, visit: Visit) -> Result<()> {
        let current = self.enter_to_wait()?;
        for rows in pieces(0..lines.count, MOST_LISTED - MAX_TILES) {
            let range = lines.row(rows.start).start..lines.row(rows.end - 1).end;
            let job = &Job { range, tally: TallyKind::Rows, ..job.clone() };
            let scan = self.prepare_scan(&current, job, ScanKind::Count)?;
            let places = rows.len() + scan.launch.tiling.tiles;
            self.gpu.with_scratch(&current, |scratch| {
                let list = self.empty_list(&current, places * size_of::<LinePart>(), scratch)?;
                self.enqueue_scan(&current, &scan, Outputs { list, ..Outputs::default() })?;
                self.visit_list(&current, places, scratch, |parts: &[LinePart]| {
                    parts.split(|part| part.sums.len == 0.0).for_each(&mut *visit);
                })
            })?;
        }
        Ok(())
    }

    pub(crate) fn sum_columns(&self, job: &Job, lines: Lines, visit: Visit) -> Result<()> {
        let (current, options) = (self.enter_to_wait()?, StripOptions::new(job));
        let has_limit = job.reduction.is_some_and(|reduction| reduction.limit.is_some());
        let (kernel, more) = match self.suits_strips(job, lines) {
            true => (Kernel::Strips, &[bytes_of(&options), bytes_of(&0_u64)][..]),
            false => (Kernel::Columns, &[][..]),
        };
        for range in pieces(0..lines.count, MOST_LISTED) {
            let job = &Job { range, rules: &[], tally: TallyKind::None, ..job.clone() };
            let launch = self.prepare(&current, kernel, job, true)?;
            self.gpu.with_scratch(&current, |scratch| {
                self.run_listing(&current, &launch, more, scratch)?;
                if !has_limit {
                    return self.visit_list(&current, job.range.len(), scratch, &mut *visit);
                }
                let doubted =
                    self.take_list(&current, scratch, |column: &LinePart| column.start)?;
                visit(&doubted.expect("there is room for every column"));
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(crate) fn clear_by_strips(&self, job: &Job, columns: Reduction) -> Result<Option<Strips>> {
        let lines = columns.lines;
        let has_few_rows = job.reduction.is_some_and(|rows| {
            rows.lines.row_len == lines.row_len && rows.lines.count <= MOST_ROWS_IN_STRIPS
        });
        if !(job.tally == TallyKind::Rows && has_few_rows && self.suits_strips(job, lines)) {
            return Ok(None);
        }
        let (current, options) = (self.enter_to_wait()?, StripOptions::new(job));
        let job = &Job { range: 0..lines.count, reduction: Some(columns), ..job.clone() };
        let launch = self.prepare(&current, Kernel::Strips, job, true)?;
        self.gpu.with_scratch(&current, |scratch| {
            let counts = scratch.address;
            self.run_listing(&current, &launch, &[bytes_of(&options), bytes_of(&counts)], scratch)?;
            let count: f64 = records::<f64>(scratch.bytes(), launch.tiling.tiles).iter().sum();
            let columns = self.take_list(&current, scratch, |column: &LinePart| column.start)?;
            Ok(Some(Strips { cleared: count.is_finite().then_some(count as u64), columns }))
        })
    }

    fn suits_strips(&self, job: &Job, columns: Lines) -> bool {
        columns.tensor_len >= self.specialises_from
            && job.change.is_none()
            && has_dense_sides(job)
            && Groups::for_scan(job, false).is_some()
    }
}
