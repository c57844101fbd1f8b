//! Where a tensor lies in its file, and how it is stored.

use std::{ops::Range, panic::RefUnwindSafe, sync::Arc};

use smallvec::SmallVec;
use tensorcmp::{
    DType, Result, TensorView,
    unstable::{BuilderExt, ViewExt},
};

use crate::{
    error::{invalid, unsupported},
    ggml, limits,
    mapping::Mapping,
};

pub(crate) type Shape = SmallVec<[usize; 2]>;

#[derive(Clone)]
pub(crate) struct Stored {
    pub dtype: DType,
    pub shape: Shape,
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
    Quantised {
        format: &'static ggml::Format,
        has_imatrix: bool,
    },
    /// It stands for several, such as codes and their scales. Its other fields are the first one's.
    Joined(Box<Joined>),
}

#[derive(Clone)]
pub(crate) struct Joined {
    parts: Vec<Option<Stored>>,
    scheme: Arc<dyn Scheme>,
}

/// How some stored tensors make up one.
pub(crate) trait Scheme: Send + Sync + RefUnwindSafe {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>>;
}

/// A stored tensor with its backing.
pub(crate) struct Part<'a, 's> {
    pub stored: &'s Stored,
    pub file: &'a Arc<Mapping>,
}

/// In the order in which they were joined.
pub(crate) struct Parts<'a, 's>(Vec<Option<Part<'a, 's>>>);

impl<'a, 's> Parts<'a, 's> {
    pub(crate) fn get(&self, place: usize) -> Option<&Part<'a, 's>> {
        self.0.get(place)?.as_ref()
    }

    /// The first few, without which they would not have been joined.
    pub(crate) fn needed<const COUNT: usize>(&self) -> [&Part<'a, 's>; COUNT] {
        std::array::from_fn(|place| self.get(place).expect("a needed part is there"))
    }
}

impl<'a> Part<'a, '_> {
    pub(crate) fn view(&self) -> Result<TensorView<'a>> {
        match self.stored.order {
            Order::Quantised { format, has_imatrix } => {
                format.view(self.file, self.stored.bytes.start, &self.stored.shape, has_imatrix)
            }
            Order::Joined(_) => Err(unsupported("a part of it is quantised in turn")),
            _ => self.stored.direct_view(self.file),
        }
    }

    /// Its place in the file, if the bytes there are its elements in order.
    pub(crate) fn plain_bytes(&self) -> Result<Range<usize>> {
        self.view()?;
        match self.stored.order {
            Order::RowMajor if !self.stored.big_endian => Ok(self.stored.bytes.clone()),
            _ => Err(unsupported("its packed parts must be contiguous and little-endian")),
        }
    }

    /// The same bytes as other elements.
    pub(crate) fn view_as(&self, dtype: DType, shape: &[usize]) -> Result<TensorView<'a>> {
        Stored::new(dtype, shape, Backing::Here, self.plain_bytes()?).direct_view(self.file)
    }

    /// Likewise, for a matrix whose rows each take `pitch` elements.
    pub(crate) fn padded_rows(
        &self,
        dtype: DType,
        shape: [usize; 2],
        pitch: usize,
    ) -> Result<TensorView<'a>> {
        self.view_as(dtype, &[shape[0], pitch])?;
        let builder = TensorView::builder(&self.file.bytes()[self.plain_bytes()?], dtype, &shape);
        builder.watched_by(&**self.file).packed(true).strides(0, &[pitch as isize, 1]).build()
    }
}

/// As [`tensorcmp::ViewBuilder`] takes them.
#[derive(Clone)]
pub(crate) struct Strided {
    pub first: usize,
    pub strides: Vec<isize>,
    pub lanes: usize,
    pub negated: bool,
    pub conjugated: bool,
    /// It is c64 that was complex32 in the file.
    pub is_widened: bool,
}

impl Stored {
    /// Row-major, packed and little-endian.
    pub(crate) fn new(
        dtype: DType,
        shape: impl Into<Shape>,
        backing: Backing,
        bytes: Range<usize>,
    ) -> Self {
        Self {
            dtype,
            shape: shape.into(),
            backing,
            bytes,
            order: Order::RowMajor,
            packed: true,
            big_endian: false,
        }
    }

    /// The first part must be there.
    pub(crate) fn joined(parts: Vec<Option<Self>>, scheme: Arc<dyn Scheme>) -> Self {
        let first = parts[0].clone().expect("the codes are needed");
        Self { order: Order::Joined(Box::new(Joined { parts, scheme })), ..first }
    }

    /// Itself, and any that it stands for.
    pub(crate) fn with_parts(&self) -> impl Iterator<Item = &Self> {
        let parts = if let Order::Joined(joined) = &self.order { &joined.parts[..] } else { &[] };
        [self].into_iter().chain(parts.iter().flatten())
    }

    pub(crate) fn is_here(&self) -> bool {
        matches!(self.backing, Backing::Here)
    }

    pub(crate) fn file(&self) -> Option<&Arc<Mapping>> {
        if let Backing::File(file) = &self.backing { Some(file) } else { None }
    }

    /// What lies in the reader's own file follows it to `backing`, where that starts at `shift`.
    pub(crate) fn move_to(&mut self, backing: &Backing, shift: usize) {
        if self.is_here() {
            (self.backing, self.bytes) =
                (backing.clone(), self.bytes.start + shift..self.bytes.end + shift);
        }
        if let Order::Joined(joined) = &mut self.order {
            joined.parts.iter_mut().flatten().for_each(|part| part.move_to(backing, shift));
        }
    }

    /// Nearly every view is plain, and saying so takes less memory.
    pub(crate) fn strided(self, view: Strided) -> Self {
        let Strided { first, ref strides, lanes, negated, conjugated, is_widened } = view;
        let continues = |len: usize, (&extent, &stride): (&usize, &isize)| {
            len.checked_mul(extent).filter(|_| stride as usize == len)
        };
        let is_plain =
            lanes == 1 && !(negated || conjugated || is_widened) && self.dtype.bits() >= 8;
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
        self.with_parts().any(|own| matches!(own.order, Order::Strided(_)))
    }

    pub(crate) fn view<'a>(
        &self,
        backing: impl Fn(&Self) -> &'a Arc<Mapping>,
    ) -> Result<TensorView<'a>> {
        let part = |stored| Part { stored, file: backing(stored) };
        match &self.order {
            Order::Joined(joined) => joined
                .scheme
                .view(&Parts(joined.parts.iter().map(|own| own.as_ref().map(part)).collect())),
            _ => part(self).view(),
        }
    }

    /// For a tensor that is not quantised.
    pub(crate) fn direct_view<'a>(&self, file: &'a Mapping) -> Result<TensorView<'a>> {
        limits::check(self.shape.len(), limits::RANK, "dimensions")?;
        let bytes = &file.bytes()[self.bytes.clone()];
        let builder = TensorView::builder(bytes, self.dtype, &self.shape).watched_by(file);
        let builder = builder.packed(self.packed).big_endian(self.big_endian);
        match &self.order {
            Order::RowMajor | Order::Quantised { .. } | Order::Joined(_) => builder.build(),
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
                let built = builder.lanes(view.lanes).strides(view.first, &view.strides).build()?;
                Ok(if view.is_widened { built.widened_from_halves() } else { built })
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
