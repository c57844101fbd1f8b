//! Borrowed bytes that may have gaps.
//!
//! The bytes between the elements of a strided array can belong to someone else, who may be
//! writing them. A `&[u8]` over the whole span would be undefined behaviour, so we keep a pointer
//! and only ever borrow elements.
#![expect(unsafe_code)]

use std::marker::PhantomData;

use crate::backend::Watcher;

/// Where the caller vouches for the bounds, we claim this many bytes on both sides of its pointer.
const REACH: usize = 1 << 58;

#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    start: *const u8,
    len: usize,
    pub(super) watcher: Option<&'a dyn Watcher>,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: this is a shared borrow of plain bytes, as `&[u8]` is.
unsafe impl Send for Memory<'_> {}
// SAFETY: as above.
unsafe impl Sync for Memory<'_> {}

impl<'a> From<&'a [u8]> for Memory<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), watcher: None, borrow: PhantomData }
    }
}

impl<'a> Memory<'a> {
    /// A watcher takes all that is borrowed to be in memory, so more is read element by element.
    pub(crate) const MOST_BORROWED: usize = 1 << 20;

    /// For checking a shape alone. It must be replaced before the view is read.
    pub(super) const UNBOUNDED_NOWHERE: Self =
        Self { start: std::ptr::null(), len: 2 * REACH, watcher: None, borrow: PhantomData };

    /// # Safety
    ///
    /// All that is read through it must be readable, and stay unchanged, for `'a`.
    pub(super) unsafe fn around(data: *const u8) -> Self {
        Self { start: data.wrapping_sub(REACH), ..Self::UNBOUNDED_NOWHERE }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    pub(super) fn is_bounded(self) -> bool {
        self.len < REACH
    }

    /// The `len` bytes from which positions count, if there are that many.
    pub(super) fn first(self, len: usize) -> Self {
        let origin = self.origin() as usize / 8;
        Self { start: self.address(origin), len: len.min(self.len - origin), ..self }
    }

    /// The bit offset from which positions count.
    pub(super) fn origin(self) -> isize {
        if self.is_bounded() { 0 } else { 8 * REACH as isize }
    }

    /// Bytes that the view's layout gives to elements.
    #[inline]
    pub(crate) fn read(self, offset: usize, len: usize) -> &'a [u8] {
        assert!(offset <= self.len && len <= self.len - offset, "read outside a tensor");
        // SAFETY: the range was just checked, and elements are readable for `'a`.
        let bytes = unsafe { std::slice::from_raw_parts(self.address(offset), len) };
        if let Some(watcher) = self.watcher {
            watcher.reading(bytes);
        }
        bytes
    }

    pub(crate) fn is_watched(self) -> bool {
        self.watcher.is_some()
    }

    /// As [`Self::read`], for one of many stretches that lie far apart.
    pub(crate) fn copy_apart(self, offset: usize, out: &mut [u8]) {
        let bytes = Self { watcher: None, ..self }.read(offset, out.len());
        if !self.watcher.is_some_and(|watcher| watcher.copy(bytes, out)) {
            out.copy_from_slice(self.read(offset, out.len()));
        }
    }

    /// Copies elements that lie `stride` bytes apart, and reads nothing between them.
    #[inline]
    pub(crate) fn copy_strided<const SIZE: usize>(
        self,
        first: usize,
        stride: isize,
        out: &mut [[u8; SIZE]],
    ) {
        let offset = |k: usize| first.wrapping_add_signed(k as isize * stride);
        let span = stride.checked_mul(out.len().saturating_sub(1) as isize);
        let last = span.and_then(|span| first.checked_add_signed(span));
        let last = last.expect("read outside a tensor");
        if self.watcher.is_some() && first.abs_diff(last) > Self::MOST_BORROWED || out.is_empty() {
            return out
                .iter_mut()
                .enumerate()
                .for_each(|(k, element)| element.copy_from_slice(self.read(offset(k), SIZE)));
        }
        // Only mapped files are watched, and their bytes may all be borrowed.
        let start = if self.watcher.is_some() { first.min(last) } else { first.max(last) };
        self.read(start, first.max(last) - start + SIZE);
        for (k, element) in out.iter_mut().enumerate() {
            // SAFETY: this is an element, and no further on than the one that was just checked.
            *element = unsafe { self.address(offset(k)).cast::<[u8; SIZE]>().read() };
        }
    }

    /// Any address, to prefetch.
    #[inline]
    pub(crate) fn address(self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }
}
