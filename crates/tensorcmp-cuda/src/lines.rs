//! The list of lines that a kernel leaves in device memory, and the passes that only fill it.

use std::ops::Range;

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, LinePart, Lines, ScanKind, TallyKind},
};

use crate::{
    arguments::ScanOptions,
    driver::{Current, Scratch},
    kernel::Kernel,
    queue::{Launch, NULL, Queue},
    scratch::{COUNT, LIST, LISTS_ANY, MOST_LISTED, pieces, records},
    tiling::{MAX_TILES, Tiling},
};

type Visit<'a> = &'a mut dyn FnMut(&[LinePart]);

impl Queue {
    /// Enqueues a kernel whose last parameters are `LIST_PARAMETERS`, and empties the list before it.
    /// `places` is how many it may leave unwritten, which only a job with no limit does.
    pub(crate) fn enqueue_listing(
        &self,
        current: &Current,
        launch: &Launch,
        more: &[&[u8]],
        places: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        scratch.bytes()[LISTS_ANY] = 0;
        let emptied = (LIST - COUNT) as usize + places * size_of::<LinePart>();
        current.fill(self.stream, scratch.device + COUNT, 0, emptied)?;
        let list =
            [scratch.device + LIST, scratch.device + COUNT, scratch.address + LISTS_ANY as u64];
        self.enqueue(current, launch, &[more, &list.each_ref().map(bytes_of)].concat())
    }

    /// What a finished kernel with a limit has listed, in order. `None` if there was no room for it all.
    pub(crate) fn take_doubted(
        &self,
        current: &Current,
        scratch: &mut Scratch,
    ) -> Result<Option<Vec<LinePart>>> {
        let mut parts = Vec::new();
        if scratch.bytes()[LISTS_ANY] != 0 {
            let count =
                self.download::<u64>(current, scratch.device + COUNT, 1, scratch)?[0] as usize;
            if count > MOST_LISTED {
                return Ok(None);
            }
            self.visit_list(current, count, scratch, &mut |more| parts.extend(more))?;
            parts.sort_unstable_by_key(|part: &LinePart| part.start);
        }
        Ok(Some(parts))
    }

    fn visit_list(
        &self,
        current: &Current,
        count: usize,
        scratch: &mut Scratch,
        visit: Visit,
    ) -> Result<()> {
        for places in pieces(0..count, Scratch::LEN / size_of::<LinePart>()) {
            let address = scratch.device + LIST + (places.start * size_of::<LinePart>()) as u64;
            let parts = self.download::<LinePart>(current, address, places.len(), scratch)?;
            parts.split(|part| part.sums.len == 0.0).for_each(&mut *visit);
        }
        Ok(())
    }

    fn download<'s, T: bytemuck::Pod>(
        &self,
        current: &Current,
        address: u64,
        count: usize,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [T]> {
        current.download(self.stream, address, 0..count * size_of::<T>(), scratch)?;
        current.finish(self.stream)?;
        Ok(records(scratch.bytes(), count))
    }

    pub(crate) fn sum_rows(&self, job: &Job, lines: Lines, visit: Visit) -> Result<()> {
        let current = self.enter_to_wait()?;
        for rows in pieces(0..lines.count, MOST_LISTED - MAX_TILES) {
            let range = lines.row(rows.start).start..lines.row(rows.end - 1).end;
            let job = &Job { range, tally: TallyKind::Rows, ..job.clone() };
            let launch = self.prepare(&current, Kernel::Scan { measures: false }, job, true)?;
            let options = ScanOptions::new(job, ScanKind::Count);
            let (more, places) =
                ([bytes_of(&options), NULL, NULL, NULL], rows.len() + launch.tiling.tiles);
            self.gpu.with_scratch(&current, |scratch| {
                self.enqueue_listing(&current, &launch, &more, places, scratch)?;
                self.visit_list(&current, places, scratch, visit)
            })?;
        }
        Ok(())
    }

    pub(crate) fn sum_columns(&self, job: &Job, lines: Lines, visit: Visit) -> Result<()> {
        let current = self.enter_to_wait()?;
        let has_limit = job.reduction.is_some_and(|reduction| reduction.limit.is_some());
        for Range { start, end } in pieces(0..lines.count, MOST_LISTED) {
            let variant = self.variant(Kernel::Columns, job, false);
            let launch =
                self.prepare_as(&current, variant, Tiling::of_columns(end - start), job)?;
            let numbers = [start as u64, end as u64];
            self.gpu.with_scratch(&current, |scratch| {
                self.enqueue_listing(&current, &launch, &[bytes_of(&numbers)], 0, scratch)?;
                if !has_limit {
                    return self.visit_list(&current, end - start, scratch, visit);
                }
                current.finish(self.stream)?;
                visit(
                    &self.take_doubted(&current, scratch)?.expect("there is room for every column"),
                );
                Ok(())
            })?;
        }
        Ok(())
    }
}
