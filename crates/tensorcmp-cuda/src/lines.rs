//! Running the `lines` kernel, and adding up what its tiles send back.

use std::{collections::BTreeMap, ops::Range};

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, LinePart, LineSummary, LineSums, Lines},
};

use crate::{
    arguments::Bands,
    driver::Scratch,
    queue::{MAX_THREADS, Queue},
    scratch::{SECOND_HALF, pieces, records},
    variant::Kernel,
};

/// The sums that one launch can send back, beside the summaries of its tiles.
const MOST_ROWS: usize = SECOND_HALF / size_of::<LineSums>();

/// The same where there are no summaries.
const MOST_COLUMNS: usize = Scratch::LEN / size_of::<LineSums>();

/// The neighbouring columns that a tile takes, unless they are short or few.
const STRIP_WIDTH: usize = 32;

/// A band gives each of its threads at least this many elements.
const LEAST_TERMS: usize = 16;

impl Queue {
    /// The summary of each tile. Whole rows are judged if `kept` is empty, and otherwise go there.
    pub(crate) fn run_rows(&self, job: &Job, kept: &mut [LineSums]) -> Result<Vec<LineSummary>> {
        let current = self.enter_to_wait()?;
        let launch = self.prepare(&current, Kernel::Lines, job, true)?;
        let keeps = !kept.is_empty();
        let enqueue = |scratch: &mut Scratch| {
            let kept = if keeps { scratch.address + SECOND_HALF as u64 } else { 0 };
            let bands = Bands::default();
            let more = [bytes_of(&bands), bytes_of(&kept), bytes_of(&scratch.address)];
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
        launch.threads = MAX_THREADS;
        let (mut sums, rows) = (Vec::new(), lines.tensor_len / lines.row_len);
        for columns in pieces(0..lines.count, MOST_COLUMNS) {
            let (first, count, bands) = (columns.start, columns.len(), bands(columns, rows));
            let band_count = rows.div_ceil(bands.band_rows as usize);
            launch.tiles = band_count * count.div_ceil(bands.strip_width as usize);
            let enqueue = |scratch: &mut Scratch| {
                let more = [bytes_of(&bands), bytes_of(&scratch.address), bytes_of(&0_u64)];
                self.enqueue(&current, &launch, &more)
            };
            sums.resize(first + count, LineSums::default());
            self.round_trip(&current, enqueue, |bytes| {
                for band in records(bytes, band_count * count).chunks(count) {
                    sums[first..].iter_mut().zip(band).for_each(|(sum, part)| sum.merge(part));
                }
            })?;
        }
        Ok(sums)
    }
}

/// As many bands as there is room and work for. They depend only on the shape, as the sums must.
fn bands(columns: Range<usize>, rows: usize) -> Bands {
    let threads_per_column = rows.div_ceil(LEAST_TERMS).next_power_of_two();
    let widest = (MAX_THREADS / threads_per_column).max(STRIP_WIDTH);
    let strip_width = columns.len().next_power_of_two().min(widest);
    let least_rows = LEAST_TERMS * MAX_THREADS / strip_width;
    Bands {
        columns: [columns.start as u64, columns.end as u64],
        strip_width: strip_width as u64,
        band_rows: rows.div_ceil(MOST_COLUMNS / columns.len()).max(least_rows) as u64,
    }
}
