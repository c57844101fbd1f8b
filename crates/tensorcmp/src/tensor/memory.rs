//! Borrowed bytes that may have gaps.
//!
//! The bytes between the elements of a strided array can belong to someone else, who may be
//! writing them. A `&[u8]` over the whole span would be undefined behaviour, so we keep a pointer
//! and only ever borrow elements.
#![expect(unsafe_code)]

use std::marker::PhantomData;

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

impl<'a> Memory<'a> {
    /// # Safety
    /// The span must lie in one allocation. The elements of the view that it is given to must be
    /// initialised, and stay unchanged for `'a`.
    #[cfg(feature = "ndarray")]
    pub(super) unsafe fn with_gaps(start: *const u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// Bytes that the view's layout gives to elements.
    #[inline]
    pub(crate) fn read(self, offset: usize, len: usize) -> &'a [u8] {
        assert!(offset <= self.len && len <= self.len - offset, "read outside a tensor");
        // SAFETY: the range was just checked, and elements are readable for `'a`.
        unsafe { std::slice::from_raw_parts(self.start.add(offset), len) }
    }

    /// An address to prefetch, not to read.
    #[inline]
    pub(crate) fn address(self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }
}
