//! Borrowed bytes that may have gaps.
//!
//! The bytes between the elements of a strided array can belong to someone else, who may be
//! writing them. A `&[u8]` over the whole span would be undefined behaviour, so we keep a pointer
//! and only ever borrow elements.
#![expect(unsafe_code)]

use std::marker::PhantomData;

use crate::{DType, TensorView, ViewBuilder};

#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    start: *const u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: this is a shared borrow of plain bytes, as `&[u8]` is.
unsafe impl Send for Memory<'_> {}
// SAFETY: as above.
unsafe impl Sync for Memory<'_> {}

impl<'a> From<&'a [u8]> for Memory<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), borrow: PhantomData }
    }
}

impl<'a> TensorView<'a> {
    /// Starts to describe a strided array that another library owns. `first` is its first logical
    /// element, and the strides are in bytes.
    ///
    /// # Safety
    ///
    /// In the view that is finally built, every element must lie in one allocation with `first`,
    /// be initialised, and stay unchanged for `'a`. Bytes between elements are never read.
    pub unsafe fn builder_from_raw_parts<'s>(
        first: *const u8,
        dtype: DType,
        shape: &'s [usize],
        byte_strides: &'s [isize],
    ) -> ViewBuilder<'a, 's> {
        // The caller vouches for the bounds, so claim all the memory that there could be.
        const REACH: usize = 1 << 58;
        let memory =
            Memory { start: first.wrapping_sub(REACH), len: 2 * REACH, borrow: PhantomData };
        ViewBuilder::new(memory, dtype, shape).byte_strides(REACH, byte_strides)
    }
}

impl<'a> Memory<'a> {
    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// Bytes that the view's layout gives to elements.
    #[inline]
    pub(crate) fn read(self, offset: usize, len: usize) -> &'a [u8] {
        assert!(offset <= self.len && len <= self.len - offset, "read outside a tensor");
        // SAFETY: the range was just checked, and elements are readable for `'a`.
        unsafe { std::slice::from_raw_parts(self.address(offset), len) }
    }

    /// Any address, to prefetch.
    #[inline]
    pub(crate) fn address(self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }
}
