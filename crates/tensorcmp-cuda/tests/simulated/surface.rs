//! Every item that has been released, checked by compiling. Add to it; never change or remove one.

use std::{ffi::c_void, fmt::Debug};

use tensorcmp::{AsTensor, DType, IntoCriterion, Result, ViewBuilder};
use tensorcmp_cuda::Stream;

const _: unsafe fn(usize, *mut c_void) -> Result<Stream> = Stream::borrow;
const _: unsafe fn(usize, *mut c_void) -> Result<Stream> = Stream::borrow_hip;
const _: for<'a, 's> unsafe fn(&'a Stream, u64, DType, &'s [usize]) -> ViewBuilder<'a, 's> =
    Stream::tensor;

fn _enqueue<A: AsTensor, E: AsTensor, C: IntoCriterion>() {
    let _: unsafe fn(&Stream, A, E, C, u64) -> Result<()> = Stream::enqueue_allclose;
}

fn _traits(stream: Stream) -> impl Debug + Send + Sync {
    stream
}
