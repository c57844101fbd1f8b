//! Which block an element is in, and where that block's scale lies.

use std::ops::Range;

use crate::tensor::Scaled;

/// Consecutive elements along the last of [`Scaled::axes`].
pub(super) struct Stretch {
    /// Their places along that axis.
    pub columns: Range<usize>,
    /// The numbers of the blocks that they lie in.
    pub blocks: Range<usize>,
    /// A block's extent along that axis.
    size: usize,
}

impl Stretch {
    /// Each block with its places in the stretch, if the columns of a block are neighbours.
    #[inline(always)]
    pub(super) fn pieces(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (size, len) = (self.size, self.columns.len());
        let (mut start, mut end) = (0, size - self.columns.start % size);
        self.blocks.clone().map(move |block| {
            let places = start..end.min(len);
            (start, end) = (end, end + size);
            (block, places)
        })
    }
}

/// The extent of each axis and of a block along it, with neighbours joined where that keeps the
/// blocks' numbers. Most schemes are left with one axis.
pub(super) fn joined_axes(shape: &[usize], block: &[usize]) -> Vec<[usize; 2]> {
    let mut axes = vec![[1, 1]];
    for (&extent, &size) in shape.iter().zip(block).rev() {
        let [inner, inner_size] = axes.last_mut().expect("there is one from the start");
        if inner_size >= inner {
            (*inner_size, *inner) = (size.min(extent).max(1) * *inner, extent * *inner);
            *inner_size = (*inner_size).max(1);
        } else if size == 1 && inner.is_multiple_of(*inner_size) {
            *inner *= extent;
        } else {
            axes.push([extent, size]);
        }
    }
    axes.reverse();
    axes
}

/// The place of a scale in the 128x4 order, for a matrix of scales with this many columns.
fn swizzled_place(row: usize, column: usize, columns: usize) -> usize {
    let tile = row / 128 * columns.div_ceil(4) + column / 4;
    tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + column % 4
}

/// The number of scales in the 128x4 order of such a matrix, with its padding.
pub(super) fn swizzled_len([rows, columns]: [usize; 2]) -> usize {
    rows.next_multiple_of(128).saturating_mul(columns.next_multiple_of(4))
}

/// Where the scale of a block lies, if each matrix of this shape is in the 128x4 order.
pub(super) fn swizzled(block: usize, matrix @ [rows, columns]: [usize; 2]) -> usize {
    let (before, own) = (block / (rows * columns), block % (rows * columns));
    before * swizzled_len(matrix) + swizzled_place(own / columns, own % columns, columns)
}

impl Scaled<'_> {
    pub(super) fn last_axis(&self) -> [usize; 2] {
        self.axes[self.axes.len() - 1]
    }

    pub(super) fn block_count(&self) -> usize {
        self.axes.iter().map(|[extent, size]| extent.div_ceil(*size)).product()
    }

    /// The number of the block that holds an element.
    pub(crate) fn block_of(&self, index: usize) -> usize {
        let [extent, size] = self.last_axis();
        let column = index % extent;
        let own = self.groups.as_ref().map_or(column / size, |groups| groups[column] as usize);
        self.first_block_of_row(index / extent) + own
    }

    fn first_block_of_row(&self, mut row: usize) -> usize {
        let [extent, size] = self.last_axis();
        let (mut number, mut stride) = (0, extent.div_ceil(size));
        for &[extent, size] in self.axes.iter().rev().skip(1) {
            number += row % extent / size * stride;
            (row, stride) = (row / extent, stride * extent.div_ceil(size));
        }
        number
    }

    /// Those of a range, each with its places in the range.
    pub(super) fn stretches(
        &self,
        mut range: Range<usize>,
    ) -> impl Iterator<Item = (Stretch, Range<usize>)> {
        let ([extent, size], origin) = (self.last_axis(), range.start);
        std::iter::from_fn(move || {
            let (start, _) = (range.start, range.clone().next()?);
            let columns = start % extent..extent.min(start % extent + range.len());
            range.start += columns.len();
            let own = match self.groups {
                Some(_) => 0..extent.div_ceil(size),
                None => columns.start / size..columns.end.div_ceil(size),
            };
            let first = self.first_block_of_row(start / extent);
            let blocks = first + own.start..first + own.end;
            Some((Stretch { columns, blocks, size }, start - origin..range.start - origin))
        })
    }

    /// All the columns, those of the first group first, if they have groups.
    pub(super) fn columns_by_group(&self) -> Option<&[usize]> {
        let groups = self.groups.as_ref()?;
        Some(self.columns_by_group.get_or_init(|| {
            let mut columns = Vec::from_iter(0..groups.len());
            columns.sort_unstable_by_key(|&column| groups[column]);
            columns
        }))
    }

    /// The `k`-th element of a block, unless that is beyond the tensor's edge. `order` lists the
    /// columns by their groups, if they have any.
    pub(super) fn member(&self, block: usize, k: usize, order: Option<&[usize]>) -> Option<usize> {
        let (mut block, mut k, mut index, mut stride) = (block, k, 0, 1);
        for (depth, &[extent, size]) in self.axes.iter().rev().enumerate() {
            let count = extent.div_ceil(size);
            let at = Some(block % count * size + k % size).filter(|&at| at < extent)?;
            index += stride * order.filter(|_| depth == 0).map_or(at, |order| order[at]);
            (block, k, stride) = (block / count, k / size, stride * extent);
        }
        Some(index)
    }
}
