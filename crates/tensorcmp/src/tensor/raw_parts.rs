//! Views of arrays that another library, or a device, owns.
#![expect(unsafe_code)]

use super::{TensorView, ViewBuilder, memory::Memory};
use crate::{DType, backend::Device};

impl<'a> TensorView<'a> {
    /// As [`TensorView::builder`], for an array that another library owns. Positions count from
    /// `data`, and negative strides may lead below it.
    ///
    /// # Safety
    ///
    /// In the view that is finally built, every element must lie in one allocation with `data`,
    /// be initialised, and stay unchanged for `'a`. Bytes between elements are never read.
    pub unsafe fn builder_from_raw_parts<'s>(
        data: *const u8,
        dtype: DType,
        shape: &'s [usize],
    ) -> ViewBuilder<'a, 's> {
        // SAFETY: the caller's promise.
        ViewBuilder::new(unsafe { Memory::around(data) }, dtype, shape)
    }
}

/// As [`TensorView::builder_from_raw_parts`], for an array in a device's memory.
///
/// # Safety
///
/// The same, in that device's address space.
pub unsafe fn builder_on_device<'a, 's>(
    device: &'a dyn Device,
    address: u64,
    dtype: DType,
    shape: &'s [usize],
) -> ViewBuilder<'a, 's> {
    let data = std::ptr::without_provenance(address as usize);
    // SAFETY: a view that is built for a device never reads through its pointer.
    unsafe { TensorView::builder_from_raw_parts(data, dtype, shape) }.on(device)
}
