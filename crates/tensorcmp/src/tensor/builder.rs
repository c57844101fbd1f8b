//! The checks that turn a description of raw bytes into a view.

use super::{Layout, TensorView, layout::Axis, memory::Memory, tag, view::StorageKind};
use crate::{
    DType, Error, ErrorCode, Result,
    backend::{Device, Watcher},
};

/// Describes how raw bytes hold a tensor. See [`TensorView::builder`].
#[derive(Clone, Copy)]
#[must_use]
pub struct ViewBuilder<'a, 's> {
    memory: Memory<'a>,
    device: Option<&'a dyn Device>,
    dtype: DType,
    shape: &'s [usize],
    order: Arrangement<'s>,
    packed: bool,
    big_endian: bool,
    lanes: usize,
    negated: bool,
    conjugated: bool,
}

#[derive(Clone, Copy)]
enum Arrangement<'s> {
    RowMajor,
    Tag(&'s str),
    Strided { first: usize, strides: &'s [isize], in_bytes: bool },
}

impl<'a> TensorView<'a> {
    /// Starts to describe raw bytes. Unless told otherwise, they are row-major and little-endian,
    /// and sub-byte elements have a byte each.
    pub fn builder<'s>(bytes: &'a [u8], dtype: DType, shape: &'s [usize]) -> ViewBuilder<'a, 's> {
        ViewBuilder::new(bytes.into(), dtype, shape)
    }

    /// The element that `code` starts with, at every index.
    pub(crate) fn constant(code: &'a [u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::builder(&code[..dtype.size()], dtype, shape).strides(0, &vec![0; shape.len()]).build()
    }
}

impl<'a, 's> ViewBuilder<'a, 's> {
    pub(super) fn new(memory: Memory<'a>, dtype: DType, shape: &'s [usize]) -> Self {
        Self {
            memory,
            device: None,
            dtype,
            shape,
            order: Arrangement::RowMajor,
            packed: false,
            big_endian: false,
            lanes: 1,
            negated: false,
            conjugated: false,
        }
    }

    pub(super) fn on(self, device: &'a dyn Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Tells `watcher` of every read, and asks it whether the reads were sound.
    pub(crate) fn watched_by(mut self, watcher: &'a dyn Watcher) -> Self {
        self.memory.watcher = Some(watcher);
        self
    }

    /// For raw parts: there are just `len` bytes, and the description is checked against them.
    pub(crate) fn within(self, len: usize) -> Self {
        Self { memory: self.memory.first(len), ..self }
    }

    /// Sub-byte elements follow each other with no gap, lowest bits first.
    pub fn packed(self, packed: bool) -> Self {
        Self { packed, ..self }
    }

    /// Each number has its most significant byte first.
    pub fn big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    /// The tensor is the negative of what is stored. Only for floats of 16 bits or more.
    pub fn negated(self, negated: bool) -> Self {
        Self { negated, ..self }
    }

    /// The tensor is the complex conjugate of what is stored.
    pub fn conjugated(self, conjugated: bool) -> Self {
        Self { conjugated, ..self }
    }

    /// With strides: the last axis is stored in runs of `lanes` neighbouring elements, and its
    /// stride goes from one run to the next. torch's `float4_e2m1fn_x2` has two lanes.
    pub fn lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    /// A oneDNN layout tag, such as `nhwc` or `nChw16c`. The shape stays the logical one, and the
    /// bytes include the padding, which is never compared.
    pub fn layout(self, tag: &'s str) -> Self {
        Self { order: Arrangement::Tag(tag), ..self }
    }

    /// The position of the first logical element and the stride of each dimension, in elements.
    /// Strides may be negative or zero.
    pub fn strides(self, first: usize, strides: &'s [isize]) -> Self {
        Self { order: Arrangement::Strided { first, strides, in_bytes: false }, ..self }
    }

    /// As [`Self::strides`], in bytes.
    pub fn byte_strides(self, first: usize, strides: &'s [isize]) -> Self {
        Self { order: Arrangement::Strided { first, strides, in_bytes: true }, ..self }
    }

    /// Checks the description against the bytes. Without strides, it must account for all of them.
    pub fn build(self) -> Result<TensorView<'a>> {
        let Self { memory, dtype, shape, .. } = self;
        let element_bits = if self.packed { dtype.bits() } else { dtype.size() * 8 };
        let len = self.len()?;
        let mut layout = Layout::dense(memory.origin(), len, element_bits);
        match self.order {
            Arrangement::RowMajor => self.check_size(len * element_bits, "")?,
            Arrangement::Tag(tag) => {
                let (axes, bits) = tag::resolve(tag, shape, element_bits)
                    .map_err(|cause| invalid(format!("layout {tag:?}: {cause}")))?;
                self.check_size(bits, &format!(" in layout {tag}"))?;
                if len > 0 {
                    layout = Layout::new(memory.origin(), axes);
                }
            }
            Arrangement::Strided { strides, .. } if strides.len() != shape.len() => {
                return Err(invalid(format!("strides {strides:?} do not match shape {shape:?}")));
            }
            Arrangement::Strided { .. }
                if shape.last().unwrap_or(&1).checked_rem(self.lanes) != Some(0) =>
            {
                return Err(invalid(format!(
                    "shape {shape:?} does not end in whole runs of {} lanes",
                    self.lanes
                )));
            }
            Arrangement::Strided { .. } if len == 0 => {}
            Arrangement::Strided { first, strides, in_bytes } => {
                let unit = if in_bytes { 8 } else { element_bits as isize };
                layout = self.strided(first, strides, unit, element_bits).ok_or_else(|| {
                    let room = match memory.is_bounded() {
                        true => format!("the {} bytes given", memory.len()),
                        false => "any memory".into(),
                    };
                    invalid(format!(
                        "shape {shape:?} with strides {strides:?} from position {first} \
                         reaches outside {room}"
                    ))
                })?;
            }
        }
        if self.negated && (dtype.is_integer() || dtype.size() == 1) {
            return Err(invalid(format!("a view of {dtype} cannot be negated")));
        }
        let big_endian = self.big_endian && dtype.size() > 1;
        let negated = [self.negated, dtype.is_complex() && self.negated != self.conjugated];
        let view = TensorView {
            memory,
            storage: None,
            layout,
            element_bits: element_bits as u8,
            big_endian,
            negated,
            precision: None,
            dtype,
            shape: shape.into(),
            len,
        };
        let start = memory.address(0).addr() as u64;
        Ok(match self.device {
            Some(device) => view.kept_in(StorageKind::Device { device, start }),
            None => view,
        })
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
        if needed == given || !self.memory.is_bounded() && needed < given / 2 {
            return Ok(());
        }
        let Self { dtype, shape, .. } = self;
        Err(invalid(format!(
            "{dtype} {shape:?}{layout} takes {needed} bytes, but there are {given}"
        )))
    }

    /// `None` if any element would lie outside the bytes.
    fn strided(&self, first: usize, strides: &[isize], unit: isize, bits: usize) -> Option<Layout> {
        let origin =
            isize::try_from(first).ok()?.checked_mul(unit)?.checked_add(self.memory.origin())?;
        let run_bits = (self.lanes * bits) as isize;
        let (mut lowest, mut end) = (origin, origin.checked_add(run_bits)?);
        let mut axes = Vec::new();
        for (k, (&extent, stride)) in self.shape.iter().zip(strides).enumerate() {
            let lanes = if k + 1 == self.shape.len() { self.lanes } else { 1 };
            let steps = (extent / lanes - 1) as isize;
            let stride = if steps == 0 { run_bits } else { stride.checked_mul(unit)? };
            let bound = if stride < 0 { &mut lowest } else { &mut end };
            *bound = bound.checked_add(stride.checked_mul(steps)?)?;
            axes.push(match lanes {
                1 => Axis::plain(extent, stride),
                _ if stride == run_bits => Axis::plain(extent, bits as isize),
                _ => Axis { extent, stride, blocks: [(lanes, bits as isize)].into() },
            });
        }
        let inside = lowest >= 0 && (end as usize).div_ceil(8) <= self.memory.len();
        inside.then(|| Layout::new(origin, axes))
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}
