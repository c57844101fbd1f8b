//! A scan in parts, for a cluster's workers.

use std::ops::Range;

use super::{
    Fold, Pair,
    buffer::Workspace,
    tile::Tile,
    walk::{Scan, halves},
};
use crate::backend::Partition;

impl Partition {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::Box(axes) => axes.iter().map(Range::len).product(),
        }
    }

    pub(crate) fn first(&self, shape: &[usize]) -> usize {
        self.ranges(shape).next().map_or(0, |range| range.start)
    }

    pub(crate) fn fits(&self, shape: &[usize]) -> bool {
        let is_inside = match self {
            Self::Span(span) => {
                let len = shape.iter().product();
                let is_seam =
                    |at: usize| at == len || at < len && at.is_multiple_of(Partition::TILE_LEN);
                is_seam(span.start) && is_seam(span.end)
            }
            Self::Box(axes) => {
                axes.len() == shape.len() && axes.iter().zip(shape).all(|(axis, &n)| axis.end <= n)
            }
        };
        is_inside && self.len() > 0
    }

    /// Its row-major indices, in rising order.
    pub(crate) fn ranges(&self, shape: &[usize]) -> impl Iterator<Item = Range<usize>> + use<> {
        self.rectangles(shape).into_iter().flat_map(|Tile { rows, columns, row_len }| {
            rows.map(move |row| row * row_len + columns.start..row * row_len + columns.end)
        })
    }

    /// In a matrix whose rows take in the last axis that the partition cuts, and those after it.
    fn rectangles(&self, shape: &[usize]) -> Vec<Tile> {
        let len = shape.iter().product();
        let one_row = |columns| vec![Tile { rows: 0..1, columns, row_len: len }];
        let axes = match self {
            Self::Span(span) => return one_row(span.clone()),
            Self::Box(axes) => axes,
        };
        let Some(cut) = (0..shape.len()).rfind(|&k| axes[k].len() < shape[k]) else {
            return one_row(0..len);
        };
        let inner: usize = shape[cut + 1..].iter().product();
        let columns = axes[cut].start * inner..axes[cut].end * inner;
        let mut bands = Vec::from_iter(std::iter::once(0..1));
        for (axis, extent) in axes[..cut].iter().zip(shape) {
            let outer = bands.into_iter().flatten();
            bands = outer.map(|row| row * extent + axis.start..row * extent + axis.end).collect();
        }
        let rectangle = |rows| Tile { rows, columns: columns.clone(), row_len: shape[cut] * inner };
        bands.into_iter().map(rectangle).collect()
    }

    /// A span of a tensor of `len` elements, as the largest subtrees of the tree of tiles.
    pub(crate) fn subtrees(&self, len: usize) -> Option<Vec<Self>> {
        let Self::Span(span) = self else { return None };
        let (mut subtrees, mut pending) = (Vec::new(), Vec::from([tiles_of(&(0..len))]));
        let own = tiles_of(span);
        while let Some(tiles) = pending.pop() {
            if own.start <= tiles.start && tiles.end <= own.end {
                subtrees.push(Self::Span(elements_of(&tiles, len)));
            } else if own.start < tiles.end && tiles.start < own.end {
                pending.extend(halves(tiles));
            }
        }
        Some(subtrees)
    }
}

fn tiles_of(span: &Range<usize>) -> Range<usize> {
    span.start / Partition::TILE_LEN..span.end.div_ceil(Partition::TILE_LEN)
}

fn elements_of(tiles: &Range<usize>, len: usize) -> Range<usize> {
    tiles.start * Partition::TILE_LEN..len.min(tiles.end * Partition::TILE_LEN)
}

impl Pair<'_> {
    /// It stays on this thread, since a cluster has a task for each of its own.
    pub(crate) fn scan_partition<F: Fold>(&self, fold: &F, partition: &Partition) -> F::Summary {
        let scan = Scan::new(self, fold, true);
        if let Partition::Span(span) = partition {
            return scan.tiles(tiles_of(span), false);
        }
        let mut summary = fold.start();
        for rectangle in partition.rectangles(self.shape()) {
            fold.merge(&mut summary, Workspace::with(|space| scan.tile(&rectangle, space)));
        }
        summary
    }
}

/// Finishes a scan of `len` elements. `take` is asked in rising order for the summary of a range,
/// and if it has none, for those of the two halves.
pub(crate) fn merge_subtrees<F: Fold>(
    fold: &F,
    len: usize,
    take: &mut impl FnMut(Range<usize>) -> Option<F::Summary>,
) -> Option<F::Summary> {
    merge_tiles(fold, tiles_of(&(0..len)), &mut |tiles| take(elements_of(tiles, len)))
}

fn merge_tiles<F: Fold>(
    fold: &F,
    tiles: Range<usize>,
    take: &mut impl FnMut(&Range<usize>) -> Option<F::Summary>,
) -> Option<F::Summary> {
    take(&tiles).or_else(|| {
        let [first, second] = (tiles.len() > 1).then(|| halves(tiles))?;
        let mut summary = merge_tiles(fold, first, take)?;
        fold.merge(&mut summary, merge_tiles(fold, second, take)?);
        Some(summary)
    })
}
