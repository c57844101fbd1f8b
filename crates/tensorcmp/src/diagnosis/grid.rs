//! Which elements to sample: a few indices of each axis, in every combination.
//!
//! Unlike scattered elements, a grid shows what the elements of one row or channel have in common.

use crate::scan::{scramble, spread};

/// Along the last axis, neighbours are taken in runs of this many.
const RUN: usize = 4;

/// For each dimension, what its chosen indices add to a flat index.
pub(super) struct Grid(pub Vec<Vec<usize>>);

impl Grid {
    /// About `budget` elements of a row-major array, and the lines through the `anchors`.
    pub(super) fn over(
        shape: &[usize],
        strides: &[usize],
        budget: usize,
        anchors: &[usize],
    ) -> Self {
        let counts = share_out(shape, budget);
        let offsets = |axis: usize| {
            let (extent, stride, count) = (shape[axis], strides[axis], counts[axis]);
            let mut chosen = match axis + 1 == shape.len() && count >= 8 * RUN {
                true => spread_runs(extent, count),
                false => spread(extent, count, axis),
            };
            // Faults gather at the ends. The anchors take the place of others, to keep the budget.
            let anchors = anchors.iter().map(|flat| flat / stride % extent);
            let mut wanted = Vec::new();
            for index in anchors.chain([extent - 1, 0]) {
                if !wanted.contains(&index) && wanted.len() < count.div_ceil(2) {
                    wanted.push(index);
                }
            }
            chosen.retain(|index| !wanted.contains(index));
            while chosen.len() + wanted.len() > count.max(wanted.len()) && count < extent {
                chosen.swap_remove(scramble(chosen.len()) as usize % chosen.len());
            }
            chosen.extend(wanted);
            chosen.sort_unstable();
            chosen.into_iter().map(|index| index * stride).collect()
        };
        Self((0..shape.len()).map(offsets).collect())
    }

    pub(super) fn dims(&self) -> Vec<usize> {
        self.0.iter().map(Vec::len).collect()
    }

    /// The flat indices, last dimension fastest.
    pub(super) fn indices(&self) -> Vec<usize> {
        self.0.iter().fold(vec![0], |outer, offsets| {
            let mut indices = Vec::with_capacity(outer.len() * offsets.len());
            outer.iter().for_each(|base| indices.extend(offsets.iter().map(|step| base + step)));
            indices
        })
    }
}

/// How many indices each axis gets, so that their product is within `budget`.
pub(super) fn share_out(extents: &[usize], budget: usize) -> Vec<usize> {
    let mut shortest_first: Vec<_> = (0..extents.len()).collect();
    shortest_first.sort_by_key(|&axis| extents[axis]);
    let (mut counts, mut left) = (extents.to_vec(), budget);
    for (done, &axis) in shortest_first.iter().enumerate() {
        let even = (left as f64).powf(1.0 / (extents.len() - done) as f64) + 1e-6;
        counts[axis] = extents[axis].min(even as usize).max(1);
        left /= counts[axis];
    }
    counts
}

fn spread_runs(extent: usize, count: usize) -> Vec<usize> {
    if count >= extent {
        return (0..extent).collect();
    }
    let starts = spread(extent / RUN, count / RUN, usize::from(u8::MAX));
    starts.into_iter().flat_map(|run| run * RUN..(run + 1) * RUN).collect()
}
