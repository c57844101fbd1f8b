//! Tensors as checked views of borrowed bytes.

mod arrange;
mod builder;
mod convert;
mod copy;
pub(crate) mod dlpack;
mod elsewhere;
mod layout;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod tag;

use std::{fmt, ops::Range, sync::Arc};

pub use builder::ViewBuilder;
pub use convert::{AsTensor, Element};
pub(crate) use copy::{copy_codes, copy_runs, for_size};
use elsewhere::Elsewhere;
pub use layout::Axis;
pub(crate) use layout::{Layout, Run, Transposed};
use memory::Memory;
pub use memory::builder_on_device;

use crate::{DType, Result, Value};

/// A tensor in someone else's memory: an element type, a shape, a layout and the bytes.
///
/// Once built, every element is known to lie inside the bytes. They need no alignment.
///
/// ```
/// use tensorcmp::{DType, TensorView, Value};
///
/// let matrix = TensorView::from_slice(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
/// assert_eq!(matrix.get(&[1, 0]), Some(Value::Real(4.0)));
///
/// // Four 4-bit floats in two bytes, stored column by column.
/// let packed = TensorView::builder(&[0x21, 0x43], DType::F4E2M1, &[2, 2])
///     .packed(true)
///     .layout("ba")
///     .build()?;
/// assert_eq!(packed.get(&[0, 1]), Some(Value::Real(1.5)));
/// # Ok::<(), tensorcmp::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorView<'a> {
    pub(crate) memory: Memory<'a>,
    /// Set if the elements are not in `memory`.
    pub(crate) elsewhere: Option<Arc<Elsewhere<'a>>>,
    pub(crate) layout: Layout,
    /// The bits that one element takes in `bytes`.
    pub(crate) element_bits: usize,
    pub(crate) big_endian: bool,
    /// Whether the real part, and the imaginary part, is stored with the wrong sign.
    pub(crate) negated: [bool; 2],
    dtype: DType,
    shape: Vec<usize>,
    len: usize,
}

impl<'a> TensorView<'a> {
    /// A row-major view of a slice, which must have just the elements of `shape`.
    pub fn from_slice<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::builder(bytemuck::cast_slice(data), T::DTYPE, shape).build()
    }

    /// Starts to describe raw bytes. Unless told otherwise, they are row-major and little-endian,
    /// and sub-byte elements have a byte each.
    pub fn builder<'s>(bytes: &'a [u8], dtype: DType, shape: &'s [usize]) -> ViewBuilder<'a, 's> {
        ViewBuilder::new(bytes.into(), dtype, shape)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each dimension. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements, without padding.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The element at `index`, if there is one and it can be read.
    pub fn get(&self, index: &[usize]) -> Option<Value> {
        let pairs = || index.iter().zip(&self.shape);
        (index.len() == self.shape.len() && pairs().all(|(i, extent)| i < extent))
            .then(|| self.value(pairs().fold(0, |flat, (i, extent)| flat * extent + i)))
            .filter(|_| self.check_reads().is_ok())
    }

    /// The bit patterns of the elements in row-major order, a piece at a time. They are
    /// little-endian, and a sub-byte element has a byte to itself.
    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.pieces(0..self.len).map(|codes| self.check_reads().map(|()| codes))
    }

    /// The elements in a range of row-major indices, fetched a piece at a time.
    pub(crate) fn values(&self, range: Range<usize>) -> impl Iterator<Item = Value> {
        self.pieces(range).flat_map(move |codes| {
            let size = self.dtype.size();
            (0..codes.len() / size).map(move |k| self.decode(&codes[k * size..][..size]))
        })
    }

    fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = Vec<u8>> {
        const PIECE_LEN: usize = 1 << 16;
        range.clone().step_by(PIECE_LEN).map(move |start| {
            let piece = start..range.end.min(start + PIECE_LEN);
            let mut codes = vec![0; piece.len() * self.dtype.size()];
            copy_codes(self, piece, &mut codes);
            codes
        })
    }

    #[inline]
    pub(crate) fn decode(&self, code: &[u8]) -> Value {
        self.dtype.decode(little_endian_code(code))
    }

    /// The code of every element, if they are all in one place and that is not a cluster.
    pub(crate) fn only_code(&self) -> Option<u128> {
        let stays_put =
            |axis: &Axis| axis.extent == 1 || axis.stride == 0 && axis.blocks.is_empty();
        let first = || self.pieces(0..self.len.min(1)).next().map(|code| little_endian_code(&code));
        (self.scattered().is_none() && self.layout.axes_inside_out().all(stays_put)).then(first)?
    }

    /// Whether the stored bits need [`Self::normalise`].
    #[inline]
    pub(crate) fn is_disguised(&self) -> bool {
        self.big_endian || self.negated != [false; 2]
    }

    /// The element at a row-major index. For more than a few, use [`Self::gather`].
    #[inline]
    pub(crate) fn value(&self, flat: usize) -> Value {
        if self.elsewhere.is_some() {
            return self.gather(&[flat])[0];
        }
        let offset = self.layout.run_at(flat).offset as usize;
        if self.element_bits < 8 {
            return self.dtype.decode(self.packed_code(offset).into());
        }
        let stored = self.memory.read(offset / 8, self.dtype.size());
        if !self.is_disguised() {
            return self.decode(stored);
        }
        let mut code = [0; 16];
        code[..stored.len()].copy_from_slice(stored);
        self.normalise(&mut code[..stored.len()]);
        self.dtype.decode(u128::from_le_bytes(code))
    }

    /// The packed element at a bit offset, in the low bits of a byte.
    #[inline]
    pub(crate) fn packed_code(&self, offset: usize) -> u8 {
        let bytes = self.memory.read(offset / 8, (offset % 8 + self.element_bits).div_ceil(8));
        let window = little_endian_code(bytes) as u16;
        (window >> (offset % 8)) as u8 & ((1 << self.element_bits) - 1)
    }

    /// Whether both views read the same elements from the same place.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let start = |view: &Self| {
            let first = view.layout.run_at(0).offset as usize;
            let (store, start) = match &view.elsewhere {
                None => (0, view.memory.address(0).addr() as u64),
                Some(elsewhere) => elsewhere.identity(),
            };
            (
                store,
                start.wrapping_add(first as u64 / 8),
                first % 8,
                view.dtype,
                view.big_endian,
                view.negated,
            )
        };
        start(self) == start(other)
            && self.layout.axes_inside_out().eq(other.layout.axes_inside_out())
    }

    /// The coordinates of a row-major index.
    pub(crate) fn unravel(&self, flat: usize) -> Vec<usize> {
        unravel(&self.shape, flat)
    }
}

pub(crate) fn unravel(shape: &[usize], mut flat: usize) -> Vec<usize> {
    let mut index = shape.to_vec();
    for coordinate in index.iter_mut().rev() {
        (*coordinate, flat) = (flat % *coordinate, flat / *coordinate);
    }
    index
}

/// The bit pattern in the bytes of one element.
#[inline]
pub(crate) fn little_endian_code(bytes: &[u8]) -> u128 {
    match bytes.len() {
        1 => bytes[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(bytes).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
        8 => bytemuck::pod_read_unaligned::<u64>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorView({} {:?})", self.dtype, self.shape)
    }
}
