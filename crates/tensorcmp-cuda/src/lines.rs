//! Running the `lines` kernel, and adding up what its tiles send back.

use std::collections::BTreeMap;

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, LinePart, LineSummary, LineSums, Lines},
};

use crate::{
    driver::Scratch,
    queue::Queue,
    scratch::{SECOND_HALF, pieces, records},
    variant::Kernel,
};

/// The sums that one launch can send back, beside the summaries of its tiles.
const MOST_ROWS: usize = SECOND_HALF / size_of::<LineSums>();

/// The same where there are no summaries.
const MOST_COLUMNS: usize = Scratch::LEN / size_of::<LineSums>();

/// Few, so that a narrow tensor's columns are still spread over the device.
const COLUMNS_PER_TILE: usize = 32;

impl Queue {
    /// The summary of each tile. Whole rows are judged if `kept` is empty, and otherwise go there.
    pub(crate) fn run_rows(&self, job: &Job, kept: &mut [LineSums]) -> Result<Vec<LineSummary>> {
        let current = self.enter_to_wait()?;
        let launch = self.prepare(&current, Kernel::Lines, job, true)?;
        let keeps = !kept.is_empty();
        let enqueue = |scratch: &mut Scratch| {
            let kept = if keeps { scratch.address + SECOND_HALF as u64 } else { 0 };
            let more = [bytes_of(&[0_u64; 2]), bytes_of(&kept), bytes_of(&scratch.address)];
            self.enqueue(&current, &launch, &more)
        };
        self.round_trip(&current, enqueue, |bytes| {
            kept.copy_from_slice(records(&bytes[SECOND_HALF..], kept.len()));
            records(bytes, launch.tiles).into()
        })
    }

    pub(crate) fn sum_rows(&self, job: &Job, lines: Lines) -> Result<Vec<LineSums>> {
        let mut sums = vec![LineSums::default(); lines.count];
        for rows in pieces(0..lines.count, MOST_ROWS) {
            let range = lines.row(rows.start).start..lines.row(rows.end - 1).end;
            let tiles = self.run_rows(&Job { range, ..job.clone() }, &mut sums[rows])?;
            let mut split = BTreeMap::<usize, LineSums>::new();
            let parts = tiles.iter().flat_map(|tile| tile.parts);
            for LinePart { line, sums } in parts.filter(|part| part.sums.len > 0.0) {
                split.entry(line as usize).or_default().merge(&sums);
            }
            split.into_iter().for_each(|(row, whole)| sums[row] = whole);
        }
        Ok(sums)
    }

    pub(crate) fn sum_columns(&self, job: &Job, lines: Lines) -> Result<Vec<LineSums>> {
        let current = self.enter_to_wait()?;
        let mut launch = self.prepare(&current, Kernel::Lines, job, false)?;
        launch.threads = COLUMNS_PER_TILE;
        let mut sums = Vec::with_capacity(lines.count);
        for columns in pieces(0..lines.count, MOST_COLUMNS) {
            launch.tiles = columns.len().div_ceil(COLUMNS_PER_TILE);
            let ends = [columns.start as u64, columns.end as u64];
            let enqueue = |scratch: &mut Scratch| {
                let more = [bytes_of(&ends), bytes_of(&scratch.address), bytes_of(&0_u64)];
                self.enqueue(&current, &launch, &more)
            };
            self.round_trip(&current, enqueue, |bytes| {
                sums.extend_from_slice(records(bytes, columns.len()))
            })?;
        }
        Ok(sums)
    }
}
