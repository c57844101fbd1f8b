//! Where each element of a tensor lies in memory.

use std::ops::Range;

use thin_vec::ThinVec;

/// One logical dimension. All strides are in bits, so that packed types need no special case.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The number of elements along it, without padding.
    pub extent: usize,
    /// The stride between whole blocks, or between elements if there are no blocks.
    pub stride: isize,
    /// The size and stride of each level of blocking, innermost first.
    pub blocks: ThinVec<(usize, isize)>,
}

impl Axis {
    pub(crate) fn plain(extent: usize, stride: isize) -> Self {
        Self { extent, stride, blocks: ThinVec::new() }
    }

    pub(crate) fn offset(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for &(size, stride) in &self.blocks {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset + index as isize * self.stride
    }

    fn innermost_stride(&self) -> isize {
        self.blocks.first().map_or(self.stride, |&(_, stride)| stride)
    }

    /// How many elements from `index` on are evenly spaced.
    fn run_from(&self, index: usize) -> usize {
        let in_block = self.blocks.first().map_or(usize::MAX, |&(size, _)| size - index % size);
        in_block.min(self.extent - index)
    }
}

/// Evenly spaced elements that are consecutive in logical order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub offset: isize,
    pub len: usize,
    pub stride: isize,
}

/// A map from row-major logical indices to bit offsets. Its lists are nearly always empty, and a
/// checkpoint may have very many views, so they are thin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    origin: isize,
    /// The axes before the last, outermost first.
    outer: ThinVec<Axis>,
    last: Axis,
}

impl Layout {
    pub(crate) fn dense(origin: isize, len: usize, element_bits: usize) -> Self {
        Self { origin, outer: ThinVec::new(), last: Axis::plain(len, element_bits as isize) }
    }

    /// Joins neighbouring axes that continue each other, so that runs are as long as they can be.
    /// No axis may be empty.
    pub(crate) fn new(origin: isize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let (mut outer, mut last) = (ThinVec::new(), None::<Axis>);
        for axis in axes.into_iter().filter(|axis| axis.extent > 1) {
            let span = axis.stride.checked_mul(axis.extent as isize);
            match &mut last {
                Some(previous)
                    if previous.blocks.is_empty()
                        && axis.blocks.is_empty()
                        && span == Some(previous.stride) =>
                {
                    *previous = Axis::plain(previous.extent * axis.extent, axis.stride);
                }
                _ => outer.extend(last.replace(axis)),
            }
        }
        Self { origin, outer, last: last.unwrap_or(Axis::plain(1, 0)) }
    }

    pub(crate) fn axes_inside_out(&self) -> impl Iterator<Item = &Axis> {
        [&self.last].into_iter().chain(self.outer.iter().rev())
    }

    /// The run that starts at logical index `index` and goes as far as it can.
    #[inline]
    pub(crate) fn run_at(&self, index: usize) -> Run {
        let mut offset = self.origin;
        let mut column = index;
        if !self.outer.is_empty() {
            column = index % self.last.extent;
            let mut rest = index / self.last.extent;
            for axis in self.outer.iter().rev() {
                offset += axis.offset(rest % axis.extent);
                rest /= axis.extent;
            }
        }
        Run {
            offset: offset + self.last.offset(column),
            len: self.last.run_from(column),
            stride: self.last.innermost_stride(),
        }
    }

    /// The runs that make up a range of logical indices.
    pub(crate) fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            (!range.is_empty()).then(|| {
                let run = self.run_at(range.start);
                let len = run.len.min(range.len());
                range.start += len;
                Run { len, ..run }
            })
        })
    }

    /// If neighbours in memory are not neighbours in logical order, this layout as a matrix
    /// whose columns run along memory.
    pub(crate) fn as_transposed(&self) -> Option<Transposed> {
        let closeness = |axis: &Axis| axis.innermost_stride().unsigned_abs();
        let moving = self.outer.iter().enumerate().filter(|(_, axis)| closeness(axis) > 0);
        let (fastest, axis) = moving.min_by_key(|(_, axis)| closeness(axis))?;
        (closeness(axis) < closeness(&self.last)).then(|| {
            let (rows, columns) = self.outer.split_at(fastest + 1);
            let columns = || columns.iter().chain([&self.last]);
            Transposed {
                rows: Self::new(self.origin, rows.iter().cloned()),
                columns: Self::new(0, columns().cloned()),
                row_len: columns().map(|axis| axis.extent).product(),
            }
        })
    }
}

/// A layout in which the offset of an element is that of its row plus that of its column.
pub(crate) struct Transposed {
    pub rows: Layout,
    pub columns: Layout,
    pub row_len: usize,
}
