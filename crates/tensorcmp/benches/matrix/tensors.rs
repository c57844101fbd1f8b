//! Matrices in each layout. Element `[i, j]` is number `i + j` of a pattern, so that any layout is
//! a few long copies.

use tensorcmp::{DType, TensorView};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    Dense,
    /// There is a gap after each row.
    Pitched,
    /// Every other element.
    Strided,
    Transposed,
    /// Eight rows side by side, as the channels of oneDNN's `nChw8c`.
    Blocked,
    /// Several elements to a byte.
    Packed,
}

const GAP: usize = 8;

impl Layout {
    pub(crate) fn all_for(dtype: DType) -> impl Iterator<Item = Self> {
        let packed = (dtype.bits() < 8).then_some(Self::Packed);
        [Self::Dense, Self::Pitched, Self::Strided, Self::Transposed, Self::Blocked]
            .into_iter()
            .chain(packed)
    }
}

pub(crate) struct Square {
    dtype: DType,
    side: usize,
    layout: Layout,
    pub bytes: Vec<u8>,
}

impl Square {
    /// `pattern` has the codes of at least `2 side + GAP` elements.
    pub(crate) fn new(pattern: &[u8], dtype: DType, side: usize, layout: Layout) -> Self {
        let size = dtype.size();
        let runs = |pattern: &[u8], starts: &mut dyn Iterator<Item = usize>, len: usize| {
            let mut bytes = Vec::with_capacity(starts.size_hint().0 * len * size);
            starts.for_each(|start| bytes.extend(&pattern[start * size..][..len * size]));
            bytes
        };
        let bytes = match layout {
            Layout::Dense | Layout::Transposed => runs(pattern, &mut (0..side), side),
            Layout::Pitched => runs(pattern, &mut (0..side), side + GAP),
            Layout::Strided => {
                let doubled = runs(pattern, &mut (0..4 * side).map(|k| k / 2), 1);
                runs(&doubled, &mut (0..side).map(|row| 2 * row), 2 * side)
            }
            Layout::Blocked => {
                let windows = runs(pattern, &mut (0..2 * side), 8);
                runs(&windows, &mut (0..side).step_by(8).map(|row| 8 * row), 8 * side)
            }
            Layout::Packed => {
                let pack = |eight: &[u8]| {
                    let word =
                        eight.iter().rfold(0, |word, &code| word << dtype.bits() | u64::from(code));
                    word.to_le_bytes().into_iter().take(dtype.bits())
                };
                (0..side).flat_map(|row| pattern[row..][..side].chunks(8).flat_map(pack)).collect()
            }
        };
        Self { dtype, side, layout, bytes }
    }

    pub(crate) fn view(&self) -> TensorView<'_> {
        let (shape, side) = ([self.side; 2], self.side as isize);
        let builder = TensorView::builder(&self.bytes, self.dtype, &shape);
        let view = match self.layout {
            Layout::Dense => builder.build(),
            Layout::Pitched => builder.strides(0, &[side + GAP as isize, 1]).build(),
            Layout::Strided => builder.strides(0, &[2 * side, 2]).build(),
            Layout::Transposed => builder.layout("ba").build(),
            Layout::Blocked => builder.layout("Ab8a").build(),
            Layout::Packed => builder.packed(true).build(),
        };
        view.unwrap()
    }
}
