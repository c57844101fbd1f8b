//! Each thing that the engine asks of a device, as a kernel's arguments and results.

use std::ops::Range;

use bytemuck::{bytes_of, cast_slice};
use tensorcmp::{
    Error, ErrorCode, Operands, Result,
    unstable::{
        Device, Direction, Job, LinePart, Live, LiveQuery, Operand, Placement, Ranked, ScanKind,
        Scanned, TallyKind,
    },
};

use crate::{
    arguments::{ScanOptions, is_dense},
    driver::{Current, Scratch},
    kernel::Kernel,
    queue::{NULL, Queue},
    scratch::{AGREE, COUNT, SECOND_HALF, pieces, records},
    tiling::Tiling,
};

/// `KEPT` in `rank.cu`.
const RANKED_PER_TILE: usize = 10;

/// A verdict on fewer elements is over before its tiles could learn of each other's rejections.
const SHARES_REJECTIONS_FROM: usize = 1 << 24;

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
            let (address, len) = (tensor.address + (piece.start * size) as u64, codes.len());
            self.round_trip(
                &current,
                |scratch| current.download(self.stream, address, 0..len, scratch),
                |bytes| codes.copy_from_slice(&bytes[..len]),
            )?;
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
        let mut places: Vec<Range<usize>> = Vec::new();
        for tensor in tensors {
            let start = places.last().map_or(0, |last| last.end);
            let end = start + tensor.axes[0].extent * tensor.dtype.size();
            if !is_dense(tensor) || end > self.most_copied {
                return Ok(None);
            }
            places.push(start..end);
        }
        let current = self.enter_to_wait()?;
        let enqueue = |scratch: &mut Scratch| {
            tensors.iter().zip(&places).try_for_each(|(tensor, place)| {
                self.await_producer(&current, tensor)?;
                current.download(self.stream, tensor.address, place.clone(), scratch)
            })
        };
        self.round_trip(&current, enqueue, |bytes| {
            Some(places.iter().map(|place| bytes[place.clone()].into()).collect())
        })
    }

    fn scan(&self, job: &Job, kind: ScanKind) -> Result<Scanned> {
        let current = self.enter_to_wait()?;
        let measures = matches!(kind, ScanKind::Report { .. });
        let allows_groups = !matches!(kind, ScanKind::Report { allows_singles: false, .. });
        let launch = self.prepare(&current, Kernel::Scan { measures }, job, allows_groups)?;
        let (options, has_rows) = (ScanOptions::new(job, kind), job.tally == TallyKind::Rows);
        self.gpu.with_scratch(&current, |scratch| {
            let mut outputs = [scratch.address, scratch.address + SECOND_HALF as u64, 0];
            if matches!(kind, ScanKind::Verdict) && job.range.len() >= SHARES_REJECTIONS_FROM {
                outputs[2] = scratch.device + AGREE;
                current.fill(self.stream, outputs[2], 1, 1)?;
            }
            let more = [&[bytes_of(&options)][..], &outputs.each_ref().map(bytes_of)].concat();
            match has_rows {
                true => self.enqueue_listing(&current, &launch, &more, 0, scratch)?,
                false => self.enqueue(&current, &launch, &[&more[..], &[NULL; 3]].concat())?,
            }
            current.finish(self.stream)?;

            let (Tiling { tiles, tile_len, .. }, bytes) = (launch.tiling, scratch.bytes());
            let mut scanned = Scanned::new(job.range.clone(), tile_len, records(bytes, tiles));
            if measures {
                scanned.measures = records(&bytes[SECOND_HALF..], tiles).into();
            }
            if has_rows {
                scanned.rows = self.take_doubted(&current, scratch)?;
            }
            Ok(scanned)
        })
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

impl Queue {
    /// Leaves a job's verdict in the device byte `answer`, and waits for nothing.
    pub(crate) fn enqueue_verdict(&self, job: &Job, answer: u64) -> Result<()> {
        let current = self.gpu.context.enter()?;
        current.check_address(answer)?;
        let is_elsewhere = |operand: &Operand| matches!(operand, Operand::Resident(place) if place.device.name() != self.name());
        if job.operands.iter().any(is_elsewhere) {
            return Err(Error::new(
                ErrorCode::Usage,
                format!("the tensors are not on {}", self.name()),
            ));
        }
        let launch = self.prepare(&current, Kernel::Scan { measures: false }, job, true)?;
        let options = ScanOptions::new(job, ScanKind::Verdict);
        current.fill(self.stream, answer, 1, 1)?;
        self.enqueue(
            &current,
            &launch,
            &[bytes_of(&options), NULL, NULL, bytes_of(&answer), NULL, NULL, NULL],
        )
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
