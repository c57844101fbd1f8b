//! The passes that sum rows and columns.

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, LinePart, Lines, ScanKind, TallyKind},
};

use crate::{
    arguments::StripOptions,
    kernel::Kernel,
    queue::Queue,
    scan::Outputs,
    scratch::{pieces, room_for},
    tiling::MAX_TILES,
};

const MOST_LISTED: usize = room_for::<LinePart>();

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
        let (current, options) = (self.enter_to_wait()?, StripOptions::new(job, ScanKind::Count));
        let has_limit = job.reduction.is_some_and(|reduction| reduction.limit.is_some());
        let none = bytes_of(&0_u64);
        let (kernel, more) = match self.suits_strips(job, lines) {
            true => {
                (Kernel::Strips { measures: false }, &[bytes_of(&options), none, none, none][..])
            }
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
}
