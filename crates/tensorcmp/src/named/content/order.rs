//! The transposes and reshapes that are tried between two shapes.
//!
//! A reshape may only merge neighbouring axes or part one. Any other, such as `[a, b]` to `[b, a]`,
//! is a usual bug and no convention.

use crate::rules::Step;

const MOST_TRANSPOSED_AXES: usize = 6;

/// `axes` transposes the finer of two shapes, after which some of its axes merge into the other's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    axes: Vec<usize>,
    starts_finer: bool,
}

impl Order {
    /// The plainest come first.
    pub(super) fn all(from: &[usize], to: &[usize]) -> Vec<Self> {
        let mut found = Vec::<(Vec<usize>, Self)>::new();
        for starts_finer in [from.len() >= to.len(), from.len() < to.len()] {
            let (finer, coarser) = if starts_finer { (from, to) } else { (to, from) };
            for axes in moves(finer.len()).into_iter().filter(|axes| merges(finer, axes, coarser)) {
                let effect = Vec::from_iter(axes.iter().copied().filter(|&axis| finer[axis] != 1));
                if found.iter().all(|(known, _)| *known != effect) {
                    found.push((effect, Self { axes, starts_finer }));
                }
            }
            if !found.is_empty() {
                break;
            }
        }
        found.into_iter().map(|(_, order)| order).collect()
    }

    pub(super) fn inverse(&self) -> Self {
        Self { axes: self.axes.clone(), starts_finer: !self.starts_finer }
    }

    pub(super) fn transposes(&self) -> bool {
        !self.axes.is_sorted()
    }

    /// `None` if it does not lead from the one shape to the other.
    pub(super) fn steps(&self, from: &[usize], to: &[usize]) -> Option<Vec<Step>> {
        let (finer, coarser) = if self.starts_finer { (from, to) } else { (to, from) };
        (finer.len() == self.axes.len() && merges(finer, &self.axes, coarser)).then_some(())?;
        let moved = Vec::from_iter(self.axes.iter().map(|&axis| finer[axis]));
        let reshape = |shape: &[usize]| {
            (moved != coarser).then(|| Step::Reshape(shape.iter().map(|&n| n as i64).collect()))
        };
        let transpose = |axes: Vec<usize>| {
            self.transposes().then(|| Step::Transpose(Some(axes).filter(|axes| axes.len() > 2)))
        };
        let mut back = Vec::from_iter(0..self.axes.len());
        back.sort_by_key(|&k| self.axes[k]);
        let steps = match self.starts_finer {
            true => [transpose(self.axes.clone()), reshape(to)],
            false => [reshape(&moved), transpose(back)],
        };
        Some(steps.into_iter().flatten().collect())
    }
}

/// The orders that cut the axes into at most three runs. That takes a convolution from HWIO to OIHW,
/// but never exchanges its height and width as well.
fn moves(rank: usize) -> Vec<Vec<usize>> {
    let mut all = vec![Vec::from_iter(0..rank)];
    for first in (1..rank).filter(|_| rank <= MOST_TRANSPOSED_AXES) {
        all.push((first..rank).chain(0..first).collect());
        for second in first + 1..rank {
            let runs = [0..first, first..second, second..rank];
            for order in [[0, 2, 1], [1, 0, 2], [2, 1, 0]] {
                all.push(order.into_iter().flat_map(|k: usize| runs[k].clone()).collect());
            }
        }
    }
    all
}

/// Whether each extent of `coarser` is that of the next few `axes` of `finer`, still in their order.
fn merges(finer: &[usize], axes: &[usize], coarser: &[usize]) -> bool {
    let mut axes = axes.iter().filter(|&&axis| finer[axis] != 1);
    let mut takes = |&extent: &usize| {
        let (mut product, mut last) = (1, None);
        while product < extent {
            let Some(&axis) = axes.next().filter(|&&axis| Some(axis) > last) else { return false };
            (product, last) = (product * finer[axis], Some(axis));
        }
        product == extent
    };
    coarser.iter().all(&mut takes) && axes.next().is_none()
}
