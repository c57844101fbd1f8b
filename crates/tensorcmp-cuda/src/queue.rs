//! Putting a job on a stream: which kernel, cut into which tiles, and after what other work.

use std::any::Any;

use bytemuck::bytes_of;
use tensorcmp::{
    Result,
    unstable::{Job, Operand, Placement},
};

use crate::{
    arguments::{JobArgument, TENSORS, tensors},
    driver::{Current, Function, RawStream, Scratch},
    gpu::Gpu,
    variant::{Kernel, Variant},
};

/// `MAX_THREADS` in the kernels.
pub(crate) const MAX_THREADS: usize = 256;

/// Enough to fill any GPU, and few enough for the host to merge at once. It is the same for every
/// GPU, so that sums round alike on all of them.
const MAX_TILES: usize = 1024;

/// Ranking looks at a sliver of the tensors, and each of its tiles sends back a list.
const MAX_RANKING_TILES: usize = 64;

/// Below this, the general kernels take about as long as a launch does.
const SPECIALISES_FROM: usize = 1 << 18;

pub(crate) struct Queue {
    pub gpu: &'static Gpu,
    pub stream: RawStream,
    pub specialises_from: usize,
}

/// A kernel and its job, ready to be enqueued.
pub(crate) struct Launch {
    function: Function,
    addresses: [u64; TENSORS],
    job: JobArgument,
    pub threads: usize,
    pub tile_len: usize,
    pub tiles: usize,
}

impl Queue {
    pub(crate) fn new(gpu: &'static Gpu, stream: RawStream) -> Self {
        Self { gpu, stream, specialises_from: SPECIALISES_FROM }
    }

    /// `allows_groups` says that the kernel may take its fast path, if the job suits it.
    pub(crate) fn prepare(
        &self,
        current: &Current,
        kernel: Kernel,
        job: &Job,
        allows_groups: bool,
    ) -> Result<Launch> {
        let len = job.range.len();
        let variant = match kernel {
            Kernel::Rank | Kernel::Fetch => Variant::general(kernel),
            _ if len < self.specialises_from => Variant::general(kernel),
            _ => Variant::specialised(kernel, job, allows_groups),
        };
        let most_tiles = if kernel == Kernel::Rank { MAX_RANKING_TILES } else { MAX_TILES };
        let tile_len = len
            .div_ceil(most_tiles)
            .next_multiple_of(MAX_THREADS * variant.group_len().unwrap_or(4));
        let mut addresses = [0; TENSORS];
        for (address, operand) in addresses.iter_mut().zip(tensors(job)) {
            if let Some(Operand::Resident(place)) = operand {
                self.await_producer(current, place)?;
                *address = place.address;
            }
        }
        Ok(Launch {
            job: JobArgument::new(job, tile_len)?,
            function: self.gpu.kernel(current, variant)?,
            addresses,
            threads: len
                .div_ceil(variant.group_len().unwrap_or(1))
                .next_power_of_two()
                .clamp(32, MAX_THREADS),
            tile_len,
            tiles: len.div_ceil(tile_len),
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
        let addresses = launch.addresses.each_ref().map(bytes_of);
        let arguments = [&addresses[..], &[bytes_of(&launch.job)], more].concat();
        current.launch(
            self.stream,
            launch.function,
            [launch.tiles as u32, launch.threads as u32],
            &arguments,
        )
    }

    /// For work that ends by waiting for the stream.
    pub(crate) fn enter_to_wait(&self) -> Result<Current> {
        let current = self.gpu.context.enter()?;
        current.check_not_capturing(self.stream)?;
        Ok(current)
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
