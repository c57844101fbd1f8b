//! Where a tensor lies in its file, and how it is stored.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{BuilderExt, ViewExt},
};

use crate::{
    error::invalid,
    ggml::{self, Dequantiser},
    limits,
    mapping::Mapping,
};

#[derive(Clone)]
pub(crate) struct Stored {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub backing: Backing,
    /// Inside its backing; the reader has checked that much.
    pub bytes: Range<usize>,
    pub order: Order,
    pub packed: bool,
    pub big_endian: bool,
}

#[derive(Clone)]
pub(crate) enum Backing {
    /// The file that the reader was given.
    Here,
    /// The input's spill.
    Spill,
    File(Arc<Mapping>),
}

#[derive(Clone)]
pub(crate) enum Order {
    RowMajor,
    ColumnMajor,
    Tag(String),
    Strided(Box<Strided>),
    Quantised(&'static ggml::Format),
}

/// As [`tensorcmp::ViewBuilder`] takes them.
#[derive(Clone)]
pub(crate) struct Strided {
    pub first: usize,
    pub strides: Vec<isize>,
    pub lanes: usize,
    pub negated: bool,
    pub conjugated: bool,
}

impl Stored {
    /// Row-major, packed and little-endian.
    pub(crate) fn new(
        dtype: DType,
        shape: Vec<usize>,
        backing: Backing,
        bytes: Range<usize>,
    ) -> Self {
        Self {
            dtype,
            shape,
            backing,
            bytes,
            order: Order::RowMajor,
            packed: true,
            big_endian: false,
        }
    }

    pub(crate) fn file(&self) -> Option<&Arc<Mapping>> {
        if let Backing::File(file) = &self.backing { Some(file) } else { None }
    }

    /// Follows its file to `backing`, where that starts at `shift`.
    pub(crate) fn move_to(&mut self, backing: &Backing, shift: usize) {
        (self.backing, self.bytes) =
            (backing.clone(), self.bytes.start + shift..self.bytes.end + shift);
    }

    /// Nearly every view is plain, and saying so takes less memory.
    pub(crate) fn strided(self, view: Strided) -> Self {
        let Strided { first, ref strides, lanes, negated, conjugated } = view;
        let continues = |len: usize, (&extent, &stride): (&usize, &isize)| {
            len.checked_mul(extent).filter(|_| stride as usize == len)
        };
        let is_plain = lanes == 1 && !negated && !conjugated && self.dtype.bits() >= 8;
        let len = self.shape.iter().zip(strides).rev().try_fold(1, continues);
        let (size, start) = (self.dtype.size(), self.bytes.start);
        match len.filter(|_| is_plain && strides.len() == self.shape.len()) {
            Some(len) if first.saturating_add(len) <= self.bytes.len() / size => {
                Self { bytes: start + first * size..start + (first + len) * size, ..self }
            }
            _ => Self { order: Order::Strided(Box::new(view)), ..self },
        }
    }

    pub(crate) fn may_repeat_bytes(&self) -> bool {
        matches!(self.order, Order::Strided(_))
    }

    /// `file` is its backing.
    pub(crate) fn view<'a>(&self, file: &'a Arc<Mapping>) -> Result<TensorView<'a>> {
        let Order::Quantised(format) = self.order else { return self.direct_view(file) };
        let source = Dequantiser { format, file: file.clone(), start: self.bytes.start };
        TensorView::from_source(Arc::new(source), self.dtype, &self.shape)
    }

    /// For a tensor that is not block-quantised.
    pub(crate) fn direct_view<'a>(&self, file: &'a Mapping) -> Result<TensorView<'a>> {
        limits::check(self.shape.len(), limits::RANK, "dimensions")?;
        let bytes = &file.bytes()[self.bytes.clone()];
        let builder = TensorView::builder(bytes, self.dtype, &self.shape).watched_by(file);
        let builder = builder.packed(self.packed).big_endian(self.big_endian);
        match &self.order {
            Order::RowMajor | Order::Quantised(_) => builder.build(),
            Order::Tag(tag) => builder.layout(tag).build(),
            Order::ColumnMajor => {
                // This checks the size, and that no product of extents overflows.
                builder.build()?;
                let next = |stride: &mut usize, extent| {
                    Some(std::mem::replace(stride, *stride * extent) as isize)
                };
                let strides: Vec<isize> = self.shape.iter().scan(1, next).collect();
                builder.strides(0, &strides).build()
            }
            Order::Strided(view) => {
                let builder = builder.negated(view.negated).conjugated(view.conjugated);
                builder.lanes(view.lanes).strides(view.first, &view.strides).build()
            }
        }
    }
}

/// The number of elements in a shape.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
    // This leaves room to multiply by the bits of an element.
    let count = count.filter(|&count| count < 1 << 56);
    count.ok_or_else(|| invalid(format!("shape {shape:?} overflows: too many elements")))
}
