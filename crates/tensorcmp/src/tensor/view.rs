//! What a view is made of.

use std::{
    fmt,
    sync::{Arc, OnceLock, atomic::AtomicUsize},
};

use smallvec::SmallVec;

use super::{Layout, memory::Memory};
use crate::{
    DType, Error,
    backend::{Device, Source},
};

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
    pub(crate) storage: Option<Arc<Storage<'a>>>,
    pub(crate) layout: Layout,
    pub(super) element_bits: u8,
    pub(crate) big_endian: bool,
    /// Whether the real part, and the imaginary part, is stored with the wrong sign.
    pub(crate) negated: [bool; 2],
    /// The narrower type that its values were in, if the caller had to widen them.
    pub(crate) precision: Option<DType>,
    pub(super) dtype: DType,
    pub(super) shape: SmallVec<[usize; 2]>,
    pub(super) len: usize,
}

/// Where a view's elements come from, if they have to be fetched.
pub(crate) struct Storage<'a> {
    pub(super) kind: StorageKind<'a>,
    /// The first fetch that failed.
    pub(super) failure: OnceLock<Error>,
    pub(super) quantization: Option<Quantization<'a>>,
}

/// What a quantised tensor has besides its values.
#[derive(Clone)]
pub(crate) struct Quantization<'a> {
    /// Such as `Q4_0`.
    pub format: Arc<str>,
    /// No sound quantisation to the format loses more than this over a whole tensor.
    pub max_rel_l2: f64,
    /// Nor more than this, if each scale fits its block's largest value. It is known for short blocks.
    pub fitted_rel_l2: Option<f64>,
    pub method: Method,
    pub(super) steps: StorageKind<'a>,
}

/// What a tensor's source says about how its codes were chosen.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Method {
    /// Nothing, so only its errors can show that it does more than round.
    Unknown,
    /// Its format is one that GPTQ writes.
    MayCompensate,
    /// A block's scale is fitted to its important elements, and the others may be clipped.
    Weighted,
}

/// On a device, the layout's offsets count from the address `start`. For the others, they count
/// bits of the storage's own elements, end to end.
#[derive(Clone)]
pub(super) enum StorageKind<'a> {
    Device { device: &'a dyn Device, start: u64 },
    Scaled(Arc<Scaled<'a>>),
    Steps(StepsOf<'a>),
    Tiled(Arc<Tiled<'a>>),
    Summed(Arc<Summed<'a>>),
    Folded(Arc<Folded<'a>>),
    Source(Arc<dyn Source>),
}

/// Quantised values: each is `(code − zero point) · scale`, rounded to f32.
#[derive(Clone)]
pub(crate) struct Scaled<'a> {
    /// They have the tensor's shape.
    pub codes: TensorView<'a>,
    /// One for each block, in row-major order unless there is a `swizzle`.
    pub scales: TensorView<'a>,
    /// One for each block, in row-major order.
    pub zero_points: Option<TensorView<'a>>,
    /// The extent of each axis, and a block's along it. Blocks at the edges may be partial.
    /// Neighbouring axes are joined where that changes nothing.
    pub axes: Vec<[usize; 2]>,
    /// The rows and columns of each matrix of scales, if those are in the 128x4 order.
    pub swizzle: Option<[usize; 2]>,
    /// The block of each column within its row, if the columns of a block are not neighbours.
    pub groups: Option<Arc<[u32]>>,
    /// The same the other way round, once it is wanted.
    pub columns_by_group: OnceLock<Vec<usize>>,
    pub levels: Option<Arc<Levels>>,
    /// It is added to every zero point.
    pub zero: f32,
    /// A block's scale is `(stored + scale_offset) · global_scale`.
    pub scale_offset: f32,
    pub global_scale: f64,
    /// Those that hold only zeros, in rising order. They are looked for when one is suspected.
    pub empty_blocks: OnceLock<Vec<usize>>,
}

/// What each code stands for, if it is an index into a table.
pub(crate) struct Levels {
    pub values: [f32; 256],
    /// The distance from each to the farther of its two neighbours.
    pub steps: [f32; 256],
    pub largest: f32,
    /// No code is this large.
    pub len: usize,
}

/// The steps of quantised values.
#[derive(Clone)]
pub(crate) struct StepsOf<'a>(pub Arc<Scaled<'a>>);

/// A tensor that is joined from boxes. Those that are never read may be missing.
pub(super) struct Tiled<'a> {
    pub pieces: Vec<Piece<'a>>,
    pub shape: Vec<usize>,
    /// The piece that was read last. The next to be wanted is usually that or the one after.
    pub latest: AtomicUsize,
}

/// The sum of real tensors of one shape and a constant, rounded once to `dtype`.
pub(crate) struct Summed<'a> {
    pub terms: Vec<TensorView<'a>>,
    pub constant: f64,
    pub dtype: DType,
}

/// A matrix times a factor for each row and each column, and clipped to what the groups of its
/// AWQ counterpart can hold.
pub(crate) struct Folded<'a> {
    pub weight: TensorView<'a>,
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
    /// The counterpart's, with one for each group in row-major order.
    pub scales: TensorView<'a>,
    pub zero_points: TensorView<'a>,
}

/// A box of a larger tensor.
pub struct Piece<'a> {
    /// The coordinates of its first element.
    pub origin: Vec<usize>,
    /// Its elements.
    pub tensor: TensorView<'a>,
}

impl TensorView<'_> {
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

    /// The bits that one element takes in memory.
    #[inline]
    pub(crate) fn element_bits(&self) -> usize {
        self.element_bits.into()
    }

    /// For c64 that was made from a type with 16-bit parts, which we lack.
    pub(crate) fn widened_from_halves(self) -> Self {
        Self { precision: Some(DType::F16), ..self }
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

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorView({} {:?})", self.dtype, self.shape)
    }
}
