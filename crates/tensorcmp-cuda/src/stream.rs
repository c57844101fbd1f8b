//! The public way in.
#![expect(unsafe_code)]

use std::{ffi::c_void, fmt};

use tensorcmp::{
    AsTensor, Comparison, DType, IntoCriterion, Result, ViewBuilder,
    unstable::{builder_on_device, with_element_job},
};

use crate::{
    driver::RawStream,
    gpu::Gpu,
    known_answers::find_fault,
    queue::Queue,
    runtime::{Cuda, Hip},
};

/// A CUDA or HIP stream that belongs to the caller. Comparisons run on it, after the work already there.
///
/// The caller's current context is the same after every call as before it.
pub struct Stream(pub(crate) Queue);

impl Stream {
    /// Borrows a `cudaStream_t` or `CUstream` of the device with this ordinal. Null is the default
    /// stream. It is an error if there is no driver, or no such device.
    ///
    /// # Safety
    ///
    /// The stream must belong to the device's primary context, as those of the CUDA run-time API
    /// do, and outlive the result.
    pub unsafe fn borrow(device: usize, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        let stream = unsafe { RawStream::new(stream) };
        Ok(Self(Queue::new(Gpu::get(Cuda::get()?, device)?, stream)))
    }

    /// Borrows a `hipStream_t` of the AMD GPU with this ordinal. Null is the default stream.
    ///
    /// The first call for a device compiles some kernels, tries them on known answers and waits for
    /// the stream. If that fails, it warns on standard error, and from then on the CPU does this
    /// device's comparisons.
    ///
    /// # Safety
    ///
    /// The stream must belong to the device, and outlive the result.
    pub unsafe fn borrow_hip(device: usize, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self::on_hip(device, unsafe { RawStream::new(stream) }, |warning| {
            eprintln!("tensorcmp: warning: {warning}");
        })
    }

    pub(crate) fn on_hip(
        device: usize,
        stream: RawStream,
        warn: impl FnOnce(&str),
    ) -> Result<Self> {
        let queue = Queue::new(Gpu::get(Hip::get()?, device)?, stream);
        if queue.gpu.fault.get().is_none() {
            // A graph that is being captured is no fault of the device.
            queue.enter_to_wait()?;
        }
        let fault = queue.gpu.fault.get_or_init(|| {
            let warning = |fault| format!("{} is compared on the CPU: {fault}", queue.gpu.name);
            find_fault(&queue).map(warning).inspect(|warning| warn(warning))
        });
        Ok(Self(Queue { runs_kernels: fault.is_none(), ..queue }))
    }

    /// Starts to describe a tensor at a device address. It is row-major unless given strides or a
    /// layout, and needs no alignment.
    ///
    /// If the other side of a comparison is not on this device, the CPU compares them, and fetches
    /// this one a piece at a time.
    ///
    /// # Safety
    ///
    /// In the view that is finally built, every element must lie in one allocation with `address`,
    /// and stay there for as long as the view, or any work enqueued with it.
    pub unsafe fn tensor<'a, 's>(
        &'a self,
        address: u64,
        dtype: DType,
        shape: &'s [usize],
    ) -> ViewBuilder<'a, 's> {
        // SAFETY: the caller's promise.
        unsafe { builder_on_device(&self.0, address, dtype, shape) }
    }

    /// Enqueues a comparison that leaves 1 at `answer` if the tensors agree, and otherwise 0, as
    /// Paddle's `allclose` kernel does. It does not wait for the device. An error leaves 0, if the
    /// device still takes work.
    ///
    /// The criterion must judge each element from its own parameters: not `auto`, a whole-tensor
    /// rule, or one with the caller's own check. The first call of each kind compiles and loads a
    /// kernel, so make it before capturing a graph.
    ///
    /// # Safety
    ///
    /// `answer` must be a byte of this device's memory that stays allocated until the work is done.
    pub unsafe fn enqueue_allclose(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        criterion: impl IntoCriterion,
        answer: u64,
    ) -> Result<()> {
        let enqueue = || {
            let (actual, expected) = (actual.as_tensor()?, expected.as_tensor()?);
            let criterion = criterion.into_criterion()?;
            with_element_job(&actual, &expected, &criterion, |job| match job {
                Some(job) if self.0.runs_kernels => self.0.enqueue_verdict(job, answer),
                Some(_) => {
                    let on_host = Comparison::new().criterion(criterion.clone())?;
                    self.0.enqueue_answer(answer, on_host.allclose(&actual, &expected)?)
                }
                None => self.0.enqueue_answer(answer, true),
            })
        };
        enqueue().inspect_err(|_| self.0.clear_answer(answer))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.0.gpu.name)
    }
}
