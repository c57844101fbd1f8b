//! Each thing that the engine asks of a device, as a kernel's arguments and results.

use std::{iter::once, ops::Range};

use bytemuck::{bytes_of, cast_slice};
use tensorcmp::{
    Operands, Result,
    unstable::{
        Device, Direction, Job, LinePart, Live, LiveQuery, Operand, Placement, Ranked, Reduction,
        RunRule, ScanKind, Scanned, Strips, TallyKind, TileOfRuns,
    },
};

use crate::{
    driver::{Current, Scratch},
    kernel::Kernel,
    queue::Queue,
    scratch::{COUNT, SECOND_HALF, pieces, records},
    tensors::is_dense,
};

/// `KEPT` in `rank.cu`.
const RANKED_PER_TILE: usize = 10;

impl Device for Queue {
    fn name(&self) -> &'static str {
        &self.gpu.name
    }

    fn runs_kernels(&self) -> bool {
        self.runs_kernels
    }

    fn read(&self, tensor: &Placement, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        let (current, size) = (self.enter_to_wait()?, tensor.dtype.size());
        for (piece, codes) in pieces(range, Scratch::LEN / size).zip(codes.chunks_mut(Scratch::LEN))
        {
            if !is_dense(tensor) {
                self.fetch(&current, tensor, piece, &[], codes)?;
                continue;
            }
            self.await_producer(&current, tensor)?;
            self.gpu.with_scratch(&current, |scratch| {
                let source = once(dense_bytes(tensor, piece));
                self.download(&current, source, scratch).map(|bytes| codes.copy_from_slice(bytes))
            })?;
        }
        Ok(())
    }

    fn gather(&self, tensor: &Placement, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        const PIECE_LEN: usize = SECOND_HALF / size_of::<u128>();
        let current = self.enter_to_wait()?;
        let mut pieces =
            indices.chunks(PIECE_LEN).zip(codes.chunks_mut(PIECE_LEN * tensor.dtype.size()));
        pieces.try_for_each(|(indices, codes)| {
            self.fetch(&current, tensor, 0..indices.len(), indices, codes)
        })
    }

    fn read_if_small(&self, tensors: &[Placement]) -> Result<Option<Vec<Vec<u8>>>> {
        let sources = tensors.iter().map(|tensor| dense_bytes(tensor, 0..tensor.axes[0].extent));
        let lens = sources.clone().map(|bytes| (bytes.end - bytes.start) as usize);
        if !tensors.iter().all(is_dense) || lens.clone().sum::<usize>() > self.most_copied {
            return Ok(None);
        }
        let current = self.enter_to_wait()?;
        tensors.iter().try_for_each(|tensor| self.await_producer(&current, tensor))?;
        self.gpu.with_scratch(&current, |scratch| {
            let mut bytes = self.download(&current, sources, scratch)?;
            Ok(lens.map(|len| bytes.split_off(..len).map(Vec::from)).collect())
        })
    }

    fn scan(&self, job: &Job, kind: ScanKind) -> Result<Scanned> {
        self.scan_tiles(job, kind)
    }

    fn scan_strips(&self, job: &Job, columns: Reduction) -> Result<Option<Strips<Option<u64>>>> {
        self.clear_by_strips(job, columns)
    }

    fn measure_strips(
        &self,
        job: &Job,
        columns: Reduction,
        kind: ScanKind,
    ) -> Result<Option<Strips<Scanned>>> {
        self.report_by_strips(job, columns, kind)
    }

    fn sum_runs(
        &self,
        job: &Job,
        rule: RunRule,
        visit: &mut dyn FnMut(TileOfRuns) -> Result<()>,
    ) -> Result<()> {
        self.visit_runs(job, rule, visit)
    }

    fn sum_lines(&self, job: &Job, visit: &mut dyn FnMut(&[LinePart])) -> Result<()> {
        let lines = job.reduction.expect("a job for lines has a reduction").lines;
        match lines.direction {
            Direction::Rows => self.sum_rows(job, lines, visit),
            Direction::Columns => self.sum_columns(job, lines, visit),
        }
    }

    fn rank(&self, job: &Job, by_severity: bool) -> Result<Vec<Ranked>> {
        self.run(Kernel::Rank, job, Some(by_severity.into()), |bytes, tiles| {
            let places = records::<Ranked>(bytes, tiles * RANKED_PER_TILE).iter();
            places.copied().filter(|place| place.severity >= 0.0).collect()
        })
    }

    fn element_verdicts(&self, job: &Job, close: &mut Vec<bool>) -> Result<()> {
        pieces(job.range.clone(), Scratch::LEN).try_for_each(|range| {
            let len = range.len();
            self.run(Kernel::ElementVerdicts, &Job { range, ..job.clone() }, None, |bytes, _| {
                close.extend(bytes[..len].iter().map(|&byte| byte == 1));
            })
        })
    }

    fn find_live(&self, job: &Job, query: LiveQuery) -> Result<(u64, Vec<Live>)> {
        assert!(query.capacity as usize * size_of::<Live>() <= SECOND_HALF);
        let current = self.enter_to_wait()?;
        let launch = self.prepare(&current, Kernel::FindLive, job, false)?;
        let enqueue = |scratch: &mut Scratch| {
            let (found, count) = (scratch.address, scratch.device + COUNT);
            current.fill(self.stream, count, 0, size_of::<u64>())?;
            self.enqueue(
                &current,
                &launch,
                &[bytes_of(&query), bytes_of(&found), bytes_of(&count)],
            )?;
            current.download(
                self.stream,
                count,
                SECOND_HALF..SECOND_HALF + size_of::<u64>(),
                scratch,
            )
        };
        self.round_trip(&current, enqueue, |bytes| {
            let count = records::<u64>(&bytes[SECOND_HALF..], 1)[0];
            (count, records(bytes, count.min(query.capacity) as usize).into())
        })
    }
}

/// The addresses of some elements of a dense tensor.
fn dense_bytes(tensor: &Placement, range: Range<usize>) -> Range<u64> {
    let address = |index: usize| tensor.address + (index * tensor.dtype.size()) as u64;
    address(range.start)..address(range.end)
}

impl Queue {
    /// Runs a kernel whose last argument is its output, in scratch. `option` is the one before
    /// that, if any. `read` gets the output and the number of tiles.
    fn run<T>(
        &self,
        kernel: Kernel,
        job: &Job,
        option: Option<u64>,
        read: impl FnOnce(&[u8], usize) -> T,
    ) -> Result<T> {
        let current = self.enter_to_wait()?;
        let launch = self.prepare(&current, kernel, job, false)?;
        let enqueue = |scratch: &mut Scratch| {
            let more: Vec<_> = option.iter().chain([&scratch.address]).map(bytes_of).collect();
            self.enqueue(&current, &launch, &more)
        };
        self.round_trip(&current, enqueue, |bytes| read(bytes, launch.tiling.tiles))
    }

    /// The codes of the elements at `indices` or, if there are none, of those in `range`.
    fn fetch(
        &self,
        current: &Current,
        tensor: &Placement,
        range: Range<usize>,
        indices: &[usize],
        codes: &mut [u8],
    ) -> Result<()> {
        if !self.runs_kernels {
            let indices = range.map(|k| if indices.is_empty() { k } else { indices[k] });
            return self.gather_by_copies(current, tensor, indices, codes);
        }
        let operands =
            &Operands::of(Operand::Constant(tensor.dtype, 0), Operand::Resident(tensor.clone()));
        let job = Job {
            operands,
            range,
            rules: &[],
            judges: false,
            tally: TallyKind::None,
            reduction: None,
            change: None,
        };
        let launch = self.prepare(current, Kernel::Fetch, &job, false)?;
        let enqueue = |scratch: &mut Scratch| {
            scratch.bytes()[SECOND_HALF..][..size_of_val(indices)]
                .copy_from_slice(cast_slice(indices));
            let indices = if indices.is_empty() { 0 } else { scratch.address + SECOND_HALF as u64 };
            self.enqueue(current, &launch, &[bytes_of(&indices), bytes_of(&scratch.address)])
        };
        self.round_trip(current, enqueue, |bytes| codes.copy_from_slice(&bytes[..codes.len()]))
    }
}
