//! An array as its owner describes it.

use std::ops::Range;

use tensorcmp::{DType, unstable::DlGpu};

pub(crate) struct Strided {
    pub first: *const u8,
    /// Set if `first` is an address there.
    pub gpu: Option<DlGpu>,
    /// The stream on which the elements are ready.
    pub stream: usize,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// Otherwise the strides count elements.
    pub in_bytes: bool,
    pub packed: bool,
    pub lanes: usize,
    pub big_endian: bool,
    pub negated: bool,
    pub conjugated: bool,
}

impl Strided {
    pub(crate) fn new(
        first: *const u8,
        dtype: DType,
        shape: Vec<usize>,
        strides: Vec<isize>,
    ) -> Self {
        Self {
            first,
            gpu: None,
            stream: 0,
            dtype,
            shape,
            strides,
            in_bytes: true,
            packed: false,
            lanes: 1,
            big_endian: false,
            negated: false,
            conjugated: false,
        }
    }

    /// The addresses that the elements fill, if they are row-major and stored as they are. The
    /// strides must count elements, and the view must have been built.
    pub(crate) fn run(&self) -> Option<Range<usize>> {
        let mut len = 1;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides).rev() {
            (extent <= 1 || stride == len as isize).then_some(())?;
            len *= extent;
        }
        let is_plain = self.dtype.bits() >= 8 && !(self.negated || self.conjugated);
        is_plain.then(|| self.first.addr()..self.first.addr() + len * self.dtype.size())
    }
}
