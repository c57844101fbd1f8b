//! The checks that turn a description of raw bytes into a view.

use super::{Layout, TensorView, layout::Axis, memory::Memory, tag};
use crate::{DType, Error, ErrorCode, Result};

/// Describes how raw bytes hold a tensor. See [`TensorView::builder`].
#[derive(Clone, Copy)]
#[must_use]
pub struct ViewBuilder<'a, 's> {
    memory: Memory<'a>,
    dtype: DType,
    shape: &'s [usize],
    order: Order<'s>,
    packed: bool,
    big_endian: bool,
}

#[derive(Clone, Copy)]
enum Order<'s> {
    RowMajor,
    Tag(&'s str),
    Strided { first: usize, strides: &'s [isize], in_bytes: bool },
}

impl<'a, 's> ViewBuilder<'a, 's> {
    pub(super) fn new(memory: Memory<'a>, dtype: DType, shape: &'s [usize]) -> Self {
        Self { memory, dtype, shape, order: Order::RowMajor, packed: false, big_endian: false }
    }

    /// Sub-byte elements follow each other with no gap, lowest bits first.
    pub fn packed(self, packed: bool) -> Self {
        Self { packed, ..self }
    }

    /// Each number has its most significant byte first.
    pub fn big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    /// A oneDNN layout tag, such as `nhwc` or `nChw16c`. The shape stays the logical one, and the
    /// bytes include the padding, which is never compared.
    pub fn layout(self, tag: &'s str) -> Self {
        Self { order: Order::Tag(tag), ..self }
    }

    /// The position of the first logical element and the stride of each dimension, in elements.
    /// Strides may be negative or zero.
    pub fn strides(self, first: usize, strides: &'s [isize]) -> Self {
        Self { order: Order::Strided { first, strides, in_bytes: false }, ..self }
    }

    /// As [`Self::strides`], in bytes.
    pub fn byte_strides(self, first: usize, strides: &'s [isize]) -> Self {
        Self { order: Order::Strided { first, strides, in_bytes: true }, ..self }
    }

    /// Checks the description against the bytes. Without strides, it must account for all of them.
    pub fn build(self) -> Result<TensorView<'a>> {
        let Self { memory, dtype, shape, .. } = self;
        let element_bits = if self.packed { dtype.bits() } else { dtype.size() * 8 };
        let len = self.len()?;
        let mut layout = Layout::dense(len, element_bits);
        match self.order {
            Order::RowMajor => self.check_size(len * element_bits, "")?,
            Order::Tag(tag) => {
                let (axes, bits) = tag::resolve(tag, shape, element_bits)
                    .map_err(|cause| invalid(format!("layout {tag:?}: {cause}")))?;
                self.check_size(bits, &format!(" in layout {tag}"))?;
                if len > 0 {
                    layout = Layout::new(0, axes);
                }
            }
            Order::Strided { strides, .. } if strides.len() != shape.len() => {
                return Err(invalid(format!("strides {strides:?} do not match shape {shape:?}")));
            }
            Order::Strided { .. } if len == 0 => {}
            Order::Strided { first, strides, in_bytes } => {
                let unit = if in_bytes { 8 } else { element_bits as isize };
                layout = self.strided(first, strides, unit, element_bits).ok_or_else(|| {
                    invalid(format!(
                        "shape {shape:?} with strides {strides:?} from position {first} \
                         reaches outside the {} bytes given",
                        memory.len()
                    ))
                })?;
            }
        }
        let big_endian = self.big_endian && dtype.size() > 1;
        Ok(TensorView { memory, layout, element_bits, big_endian, dtype, shape: shape.into(), len })
    }

    fn len(&self) -> Result<usize> {
        /// Keeps every offset in bits within an `isize`.
        const MAX_LEN: usize = 1 << 55;
        let mut extents = self.shape.iter().filter(|&&extent| extent > 0);
        match extents.try_fold(1_usize, |len, &extent| len.checked_mul(extent)) {
            Some(..=MAX_LEN) if self.shape.contains(&0) => Ok(0),
            Some(len @ ..=MAX_LEN) => Ok(len),
            _ => Err(invalid(format!("shape {:?} overflows: too many elements", self.shape))),
        }
    }

    fn check_size(&self, bits: usize, layout: &str) -> Result<()> {
        let (needed, given) = (bits.div_ceil(8), self.memory.len());
        if needed == given {
            return Ok(());
        }
        let Self { dtype, shape, .. } = self;
        Err(invalid(format!(
            "{dtype} {shape:?}{layout} takes {needed} bytes, but there are {given}"
        )))
    }

    /// `None` if any element would lie outside the bytes.
    fn strided(&self, first: usize, strides: &[isize], unit: isize, bits: usize) -> Option<Layout> {
        let origin = isize::try_from(first).ok()?.checked_mul(unit)?;
        let (mut lowest, mut end) = (origin, origin.checked_add(bits as isize)?);
        let mut axes = Vec::new();
        for (&extent, stride) in self.shape.iter().zip(strides).filter(|(extent, _)| **extent > 1) {
            let stride = stride.checked_mul(unit)?;
            let bound = if stride < 0 { &mut lowest } else { &mut end };
            *bound = bound.checked_add(stride.checked_mul(extent as isize - 1)?)?;
            axes.push(Axis::plain(extent, stride));
        }
        let inside = lowest >= 0 && (end as usize).div_ceil(8) <= self.memory.len();
        inside.then(|| Layout::new(origin, axes))
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}
