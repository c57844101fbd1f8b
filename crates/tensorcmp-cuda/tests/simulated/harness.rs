//! A caller of the back end, with its own streams and buffers on the stand-in.
#![expect(unsafe_code)]

use std::{ffi::c_void, ptr};

use cuda_stand_in::StandIn;
use cudarc::driver::sys;
use tensorcmp::{
    AsTensor, Comparison, DType, Detail, Operands, Report, Result, TensorView, ViewBuilder,
};
use tensorcmp_cuda::Stream;

use crate::support::{Tensor, assert_same, normals};

pub(crate) fn stand_in() -> &'static StandIn {
    cuda_stand_in::install_with_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels"))
}

/// Makes driver calls of the caller's own, in a device's primary context.
fn in_context<T>(device: usize, work: impl FnOnce() -> T) -> T {
    let mut context = ptr::null_mut();
    // SAFETY: the stand-in checks every handle.
    unsafe {
        sys::cuInit(0).result().unwrap();
        sys::cuDevicePrimaryCtxRetain(&mut context, device as i32).result().unwrap();
        sys::cuCtxPushCurrent_v2(context).result().unwrap();
    }
    let result = work();
    // SAFETY: as above.
    unsafe { sys::cuCtxPopCurrent_v2(&mut context).result().unwrap() };
    result
}

pub(crate) fn has_current_context() -> bool {
    let mut context = ptr::null_mut();
    // SAFETY: it writes one handle.
    unsafe { sys::cuCtxGetCurrent(&mut context).result().unwrap() };
    !context.is_null()
}

/// A stream that is ordered with no other.
pub(crate) struct Caller {
    pub(crate) stream: Stream,
    raw: sys::CUstream,
    device: usize,
}

/// An allocation of just the size asked for, so that any stray access faults.
pub(crate) struct Buffer<'a> {
    caller: &'a Caller,
    pub(crate) address: u64,
}

impl Caller {
    pub(crate) fn new() -> Self {
        Self::on(0)
    }

    /// Its small tensors stay on the device, since they are here to test the kernels.
    pub(crate) fn on(device: usize) -> Self {
        let caller = Self::as_shipped(device);
        Self { stream: tensorcmp_cuda::unstable::never_copying(caller.stream), ..caller }
    }

    pub(crate) fn as_shipped(device: usize) -> Self {
        Self::borrowing(device, Stream::borrow)
    }

    /// The shim for HIP shares the driver's memory and streams.
    pub(crate) fn on_hip(device: usize) -> Self {
        let caller = Self::borrowing(device, Stream::borrow_hip);
        Self { stream: tensorcmp_cuda::unstable::never_copying(caller.stream), ..caller }
    }

    fn borrowing(device: usize, borrow: unsafe fn(usize, *mut c_void) -> Result<Stream>) -> Self {
        stand_in();
        let (mut raw, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
        // SAFETY: the stream is never destroyed.
        let stream = in_context(device, || unsafe {
            sys::cuStreamCreate(&mut raw, flags as u32).result().unwrap();
            borrow(device, raw.cast()).unwrap()
        });
        Self { stream, raw, device }
    }

    /// One that gets the kernels of a large tensor for a small one.
    pub(crate) fn specialising() -> Self {
        let caller = Self::new();
        Self { stream: tensorcmp_cuda::unstable::specialising_from(caller.stream, 0), ..caller }
    }

    pub(crate) fn allocate(&self, len: usize) -> Buffer<'_> {
        let mut address = 0;
        // SAFETY: it writes one address.
        in_context(self.device, || unsafe {
            sys::cuMemAlloc_v2(&mut address, len.max(1)).result().unwrap()
        });
        Buffer { caller: self, address }
    }

    pub(crate) fn upload(&self, bytes: &[u8]) -> Buffer<'_> {
        let buffer = self.allocate(bytes.len());
        buffer.write(0, bytes);
        buffer
    }
}

impl<'a> Buffer<'a> {
    /// The copy is only enqueued. The stand-in runs it when something waits for the stream.
    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) {
        let (address, stream) = (self.address + offset, self.caller.raw);
        // SAFETY: pageable memory is staged before the call returns.
        in_context(self.caller.device, || unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), stream)
                .result()
                .unwrap();
        });
    }

    pub(crate) fn first_byte(&self) -> u8 {
        let mut byte = 0_u8;
        // SAFETY: a copy to pageable memory is done when the call returns.
        in_context(self.caller.device, || unsafe {
            sys::cuMemcpyDtoHAsync_v2((&raw mut byte).cast(), self.address, 1, self.caller.raw)
                .result()
                .unwrap();
        });
        byte
    }

    pub(crate) fn builder<'s>(&self, dtype: DType, shape: &'s [usize]) -> ViewBuilder<'a, 's> {
        // SAFETY: the stand-in turns a wrong access into an error.
        unsafe { self.caller.stream.tensor(self.address, dtype, shape) }
    }

    pub(crate) fn view(&self, like: &Tensor) -> TensorView<'a> {
        self.builder(like.dtype, &like.shape).build().unwrap()
    }

    /// Paddle's form, with this buffer for the answer.
    pub(crate) fn receive_verdict(&self, sides: [&TensorView; 2], criterion: &str) -> Result<()> {
        // SAFETY: as in `builder`.
        unsafe { self.caller.stream.enqueue_allclose(sides[0], sides[1], criterion, self.address) }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the stream's work on it is done first.
        in_context(self.caller.device, || unsafe {
            let _ = sys::cuStreamSynchronize(self.caller.raw);
            let _ = sys::cuMemFree_v2(self.address);
        });
    }
}

/// The report is the CPU's, apart from where it ran.
#[track_caller]
pub(crate) fn assert_same_summary(report: &Report, reference: &Report, context: &str) {
    let [report, reference] = [report, reference].map(|report| {
        let mut report = report.clone();
        report.tensors[0].device = None;
        // One tensor on the host is two copies on the device.
        report.tensors[0].warnings.retain(|warning| warning.code != "same_buffer");
        report
    });
    assert_same(&report, &reference, context);
}

/// Runs all three passes on the device and on the CPU. `None` if the criterion refuses the types.
#[track_caller]
pub(crate) fn check_both(
    comparison: &Comparison,
    on_device: Operands<&TensorView>,
    on_host: Operands<&dyn AsTensor>,
    context: &str,
) -> Option<Report> {
    let comparison = comparison.clone().detail(Detail::Findings);
    let reference = match comparison.compare_operands(on_host) {
        Err(error) if error.code() == tensorcmp::ErrorCode::UnsupportedDtype => return None,
        result => result.unwrap(),
    };
    let context = format!("{context}, {on_device:?}");
    let on_device = on_device.map(|&view| view as &dyn AsTensor);
    if let Ok(close) = comparison.isclose_operands(on_host) {
        let ours = comparison.isclose_operands(on_device).unwrap();
        assert_eq!(ours.len(), close.len());
        let differing = ours.iter().zip(&close).position(|(x, y)| x != y);
        assert_eq!(differing, None, "{context}: an element's verdict");
    }
    assert_eq!(comparison.allclose_operands(on_device), Ok(reference.passed()), "{context}");
    let report = comparison.compare_operands(on_device).unwrap();
    assert_eq!(report.tensors[0].device, Some("cuda:0"), "{context}");
    assert_same_summary(&report, &reference, &context);
    Some(report)
}

#[track_caller]
pub(crate) fn check_views(
    comparison: &Comparison,
    [actual, expected]: [&TensorView; 2],
    on_host: [impl AsTensor; 2],
    context: &str,
) -> Option<Report> {
    let on_host = Operands::new(&on_host[0], &on_host[1]);
    check_both(comparison, Operands::of(actual, expected), on_host, context)
}

/// Lends `work` copies of the operands on the device.
pub(crate) fn with_uploaded<T>(
    caller: &Caller,
    operands: Operands<&Tensor>,
    work: impl FnOnce(Operands<&TensorView>) -> T,
) -> T {
    let buffers = operands.map(|&tensor| (caller.upload(&tensor.bytes), tensor));
    work(buffers.map(|(buffer, like)| buffer.view(like)).each_ref())
}

/// `criteria` has spaces between them.
#[track_caller]
pub(crate) fn check_operands(
    caller: &Caller,
    operands: Operands<&Tensor>,
    criteria: &str,
) -> Option<Report> {
    let comparison =
        criteria.split(' ').fold(Comparison::new(), |all, one| all.criterion(one).unwrap());
    let on_host = operands.map(|&tensor| tensor as &dyn AsTensor);
    with_uploaded(caller, operands, |views| check_both(&comparison, views, on_host, criteria))
}

#[track_caller]
pub(crate) fn check(
    caller: &Caller,
    actual: &Tensor,
    expected: &Tensor,
    criteria: &str,
) -> Option<Report> {
    check_operands(caller, Operands::of(actual, expected), criteria)
}

/// One for the general kernels, and one for those that are built for a job.
pub(crate) fn callers() -> [Caller; 2] {
    [Caller::new(), Caller::specialising()]
}

/// `expected`, off by about `error` of each value.
pub(crate) fn noisy(expected: &[f64], error: f64) -> Vec<f64> {
    expected
        .iter()
        .zip(normals(expected.len(), 99))
        .map(|(e, noise)| e * (1.0 + error * noise))
        .collect()
}

pub(crate) fn tensor(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_values(dtype, values.iter().copied())
}
