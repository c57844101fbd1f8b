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
    kernel::Kernel,
    tiling::Tiling,
    variant::Variant,
};

/// A pointer argument that the kernel is not to use.
pub(crate) const NULL: &[u8] = &[0; 8];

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
    addresses: [u64; TENSORS],
    job: JobArgument,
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
        let variant = self.variant(kernel, job, allows_groups);
        self.prepare_as(
            current,
            variant,
            Tiling::of_elements(job, kernel, variant.piece_len()),
            job,
        )
    }

    pub(crate) fn variant(&self, kernel: Kernel, job: &Job, allows_groups: bool) -> Variant {
        match kernel {
            Kernel::Rank | Kernel::Fetch => Variant::general(kernel),
            _ if job.range.len() < self.specialises_from => Variant::general(kernel),
            _ => Variant::specialised(kernel, job, allows_groups),
        }
    }

    pub(crate) fn prepare_as(
        &self,
        current: &Current,
        variant: Variant,
        tiling: Tiling,
        job: &Job,
    ) -> Result<Launch> {
        let mut addresses = [0; TENSORS];
        for (address, operand) in addresses.iter_mut().zip(tensors(job)) {
            if let Some(Operand::Resident(place)) = operand {
                self.await_producer(current, place)?;
                *address = place.address;
            }
        }
        Ok(Launch {
            job: JobArgument::new(job, tiling)?,
            function: self.gpu.kernel(current, variant)?,
            addresses,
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
        let addresses = launch.addresses.each_ref().map(bytes_of);
        let arguments = [&addresses[..], &[bytes_of(&launch.job)], more].concat();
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
