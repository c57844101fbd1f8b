//! Putting a job on a stream: which kernel, cut into which tiles, and after what other work.

use std::{any::Any, ops::Range};

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, Operand, Placement},
};

use crate::{
    arguments::job_argument,
    driver::{Current, Function, RawStream, Scratch},
    gpu::Gpu,
    kernel::Kernel,
    tensors::addresses,
    tiling::Tiling,
    variant::Variant,
};

/// Below this, the general kernels take about as long as a launch does.
const SPECIALISES_FROM: usize = 1 << 18;

/// Up to this many bytes, a copy to the host costs less than the samples of a rule that measures.
const MOST_COPIED: usize = 1 << 19;

pub(crate) struct Queue {
    pub gpu: &'static Gpu,
    pub stream: RawStream,
    pub specialises_from: usize,
    pub most_copied: usize,
    /// Otherwise the CPU compares, and reads by plain copies.
    pub runs_kernels: bool,
}

/// A kernel and its job, ready to be enqueued.
pub(crate) struct Launch {
    function: Function,
    addresses: Vec<u64>,
    job: Vec<u8>,
    pub tiling: Tiling,
}

impl Queue {
    pub(crate) fn new(gpu: &'static Gpu, stream: RawStream) -> Self {
        Self {
            gpu,
            stream,
            specialises_from: SPECIALISES_FROM,
            most_copied: MOST_COPIED,
            runs_kernels: true,
        }
    }

    /// `allows_groups` says that the kernel may take its fast path, if the job suits it.
    pub(crate) fn prepare(
        &self,
        current: &Current,
        kernel: Kernel,
        job: &Job,
        allows_groups: bool,
    ) -> Result<Launch> {
        let len = match job.reduction {
            Some(columns) if kernel.sums_columns() => columns.lines.tensor_len,
            _ => job.range.len(),
        };
        let variant = match matches!(kernel, Kernel::Rank | Kernel::Fetch | Kernel::JoinRows)
            || len < self.specialises_from
        {
            true => Variant::general(kernel, job),
            false => Variant::specialised(kernel, job, allows_groups),
        };
        let tiling = Tiling::new(job, kernel, variant.piece_len());
        for place in job.operands.iter().flat_map(Operand::places) {
            self.await_producer(current, place)?;
        }
        Ok(Launch {
            job: job_argument(job, tiling)?,
            function: self.gpu.kernel(current, variant)?,
            addresses: addresses(job),
            tiling,
        })
    }

    /// Makes it safe for this queue to read a tensor.
    pub(crate) fn await_producer(&self, current: &Current, place: &Placement) -> Result<()> {
        current.check_address(place.address)?;
        match (place.device as &dyn Any).downcast_ref::<Self>() {
            Some(producer) if producer.stream != self.stream => {
                current.wait_for(self.stream, producer.stream)
            }
            _ => Ok(()),
        }
    }

    /// `more` are the arguments that follow the job.
    pub(crate) fn enqueue(&self, current: &Current, launch: &Launch, more: &[&[u8]]) -> Result<()> {
        let addresses = launch.addresses.iter().map(bytes_of);
        let arguments =
            Vec::from_iter(addresses.chain([&launch.job[..]]).chain(more.iter().copied()));
        current.launch(
            self.stream,
            launch.function,
            [launch.tiling.tiles as u32, launch.tiling.threads as u32],
            &arguments,
        )
    }

    /// For work that ends by waiting for the stream.
    pub(crate) fn enter_to_wait(&self) -> Result<Current> {
        let current = self.gpu.context.enter()?;
        current.check_not_capturing(self.stream)?;
        Ok(current)
    }

    /// Copies some ranges of device memory into scratch, end to end, and waits for them.
    pub(crate) fn download<'s>(
        &self,
        current: &Current,
        sources: impl IntoIterator<Item = Range<u64>>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [u8]> {
        let mut len = 0;
        for Range { start, end } in sources {
            let places = len..len + (end - start) as usize;
            len = places.end;
            current.download(self.stream, start, places, scratch)?;
        }
        current.finish(self.stream)?;
        Ok(&scratch.bytes()[..len])
    }

    /// Lets `enqueue` queue work that writes to scratch, waits for it, and has `read` look.
    pub(crate) fn round_trip<T>(
        &self,
        current: &Current,
        enqueue: impl FnOnce(&mut Scratch) -> Result<()>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.gpu.with_scratch(current, |scratch| {
            enqueue(scratch)?;
            current.finish(self.stream)?;
            Ok(read(scratch.bytes()))
        })
    }
}
