//! The rules by which a slip in indexing moves elements.

use super::super::input::{DiagnosisInput, strides_of};

#[derive(Clone)]
pub(super) enum Move {
    /// Actual's index plus these steps is expected's. With no axis, it is the row-major index.
    Shift(Vec<(Option<usize>, isize)>),
    /// Actual's memory has expected with its axes in this order; or, if `undone`, the reverse.
    Axes {
        order: Vec<usize>,
        undone: bool,
    },
    /// Each square tile of the last two axes is transposed in place.
    Tiles(usize),
    /// The axis after this is `heads` pieces, and they and this axis have changed places.
    Heads {
        axis: usize,
        heads: usize,
        undone: bool,
    },
    /// Each `block` of an axis is dealt out to `hands` piles.
    Dealt {
        axis: usize,
        block: usize,
        hands: usize,
    },
    Halves {
        axis: usize,
        block: usize,
    },
    Reversed {
        axis: usize,
        block: usize,
    },
    /// Several whole axes are reversed.
    Flipped(Vec<usize>),
    /// The digits of the row-major index, most significant first, each with its radix and its stride in expected.
    Digits(Vec<(usize, usize)>),
    Xor(Xor),
}

/// In the row-major index, the `bits` from `base` up are flipped by those `shift` higher, as they
/// are in shared memory to spread its banks.
#[derive(Clone, Copy)]
pub(super) struct Xor {
    pub bits: u32,
    pub base: u32,
    pub shift: u32,
}

/// From an index of actual to the index of expected whose value it has.
pub(super) enum Map {
    /// The extent, stride and step of each shifted axis.
    Shift(Vec<(usize, usize, isize)>),
    /// The digits of the index, most significant first, each with its radix and its new stride.
    /// A negative stride counts from the far end.
    Digits(Vec<(usize, isize)>),
    Xor(Xor),
}

impl Map {
    /// `None` where a shift leads outside.
    pub(super) fn source(&self, flat: usize) -> Option<usize> {
        let stays_inside = |&(extent, stride, step): &(usize, usize, isize)| {
            (flat / stride % extent).checked_add_signed(step).is_some_and(|index| index < extent)
        };
        match self {
            Self::Shift(steps) if !steps.iter().all(stays_inside) => None,
            _ => Some(self.wrapped_source(flat)),
        }
    }

    pub(super) fn wrapped_source(&self, flat: usize) -> usize {
        match self {
            Self::Shift(steps) => steps.iter().fold(flat, |flat, &(extent, stride, step)| {
                let index = flat / stride % extent;
                let moved = (index as isize + step).rem_euclid(extent as isize) as usize;
                flat - index * stride + moved * stride
            }),
            Self::Xor(Xor { bits, base, shift }) => {
                flat ^ flat >> shift & ((1 << bits) - 1) << base
            }
            Self::Digits(digits) => {
                let (mut rest, mut source) = (flat, 0);
                for &(radix, stride) in digits.iter().rev() {
                    let digit = if stride < 0 { radix - 1 - rest % radix } else { rest % radix };
                    (rest, source) = (rest / radix, source + digit * stride.unsigned_abs());
                }
                source
            }
        }
    }
}

/// The divisors of `n` up to 512, apart from 1 and `n`.
fn divisors(n: usize) -> impl Iterator<Item = usize> + Clone {
    (2..n.min(513)).filter(move |k| n.is_multiple_of(*k))
}

/// Other orders of the axes: all of them for up to four, and otherwise the swaps of two and the
/// moves of one, as from channels first to channels last.
pub(super) fn axis_orders(rank: usize, axes: &[usize]) -> Vec<Vec<usize>> {
    let mut orders = vec![(0..rank).collect::<Vec<_>>()];
    let axes = &axes[axes.len().saturating_sub(8)..];
    let pairs: Vec<_> =
        (0..axes.len()).rev().flat_map(|j| (0..j).rev().map(move |i| (i, j))).collect();
    for _ in 0..if axes.len() <= 4 { 3 } else { 1 } {
        for (mut order, (i, j)) in
            orders.clone().iter().flat_map(|o| pairs.iter().map(|&p| (o.clone(), p)))
        {
            order.swap(axes[i], axes[j]);
            if !orders.contains(&order) {
                orders.push(order);
            }
        }
    }
    for &(i, j) in pairs.iter().filter(|&&(i, j)| axes.len() > 4 && j > i + 1) {
        for turn in [1, j - i] {
            let (mut order, mut moved) = (orders[0].clone(), axes[i..=j].to_vec());
            moved.rotate_left(turn);
            axes[i..=j].iter().zip(moved).for_each(|(&place, axis)| order[place] = axis);
            orders.push(order);
        }
    }
    orders.split_off(1)
}

impl Move {
    pub(super) fn shift(axis: Option<usize>, step: isize) -> Self {
        Self::Shift(vec![(axis, step)])
    }

    /// The moves that fit the shape. Of two that do the same, the plainer comes first.
    pub(super) fn all(input: &DiagnosisInput) -> Vec<Self> {
        let (shape, axes): (_, Vec<_>) = (&input.shape, input.true_axes().collect());
        let axes = &axes[axes.len().saturating_sub(8)..];
        let mut moves = Vec::new();
        for order in axis_orders(shape.len(), axes) {
            moves.extend([false, true].map(|undone| Self::Axes { order: order.clone(), undone }));
        }
        let steps = |extent: usize| {
            let sizes = (1..4).chain((2..40).map(|k| 1 << k)).filter(move |&step| step < extent);
            sizes.flat_map(|step| [step as isize, -(step as isize)])
        };
        for &axis in axes.iter().rev() {
            let extent = shape[axis];
            let blocks = || [extent].into_iter().chain(divisors(extent).take(24));
            let even = || blocks().filter(|block| block % 2 == 0);
            moves.extend(even().map(|block| Self::Halves { axis, block }));
            moves.extend(
                blocks().filter(|&block| block > 2).map(|block| Self::Reversed { axis, block }),
            );
            for block in even().filter(|&block| block > 2) {
                moves.extend([2, block / 2].map(|hands| Self::Dealt { axis, block, hands }));
            }
            for hands in divisors(extent).take(16).flat_map(|hands| [hands, extent / hands]) {
                moves.push(Self::Dealt { axis, block: extent, hands });
            }
            moves.extend(steps(extent).map(|step| Self::shift(Some(axis), step)));
        }
        let last = &axes[axes.len().saturating_sub(4)..];
        for chosen in (0..1_usize << last.len()).filter(|chosen| chosen.count_ones() > 1) {
            let flipped = (0..last.len()).filter(|k| chosen >> k & 1 == 1).map(|k| last[k]);
            moves.push(Self::Flipped(flipped.collect()));
        }
        for pair in axes.windows(2) {
            let diagonals = [-2, -1, 1, 2].into_iter().flat_map(|k| [[k, k], [k, -k]]);
            moves.extend(
                diagonals.map(|[i, j]| Self::Shift(vec![(Some(pair[0]), i), (Some(pair[1]), j)])),
            );
            for heads in divisors(shape[pair[1]]).take(16).filter(|_| pair[0] + 1 == pair[1]) {
                moves.extend([false, true].map(|undone| Self::Heads {
                    axis: pair[0],
                    heads,
                    undone,
                }));
            }
        }
        if let ([.., rows, columns], 1) = (&shape[..], input.parts) {
            let sides =
                (1..9).map(|k| 1 << k).filter(|side| rows % side == 0 && columns % side == 0);
            moves.extend(sides.map(Self::Tiles));
        }
        if axes.len() > 1 {
            moves.extend(steps(input.len).map(|step| Self::shift(None, step)));
        }
        let whole_bits = input.len.trailing_zeros();
        for (bits, base) in (1..=3).flat_map(|bits| (0..=4).map(move |base| (bits, base))) {
            let shifts = (bits..=10)
                .filter(|shift| bits + base <= whole_bits && input.len >> (base + shift) > 1);
            moves.extend(shifts.map(|shift| Self::Xor(Xor { bits, base, shift })));
        }
        moves
    }

    pub(super) fn map(&self, input: &DiagnosisInput) -> Map {
        let DiagnosisInput { shape, strides, len, .. } = input;
        // Digits within a stretch of `span` elements, counting runs of `unit` that stay whole.
        let within = |span: usize, unit: usize, digits: &[(usize, isize)]| {
            let scaled = digits.iter().map(|&(radix, stride)| (radix, stride * unit as isize));
            let all = [(len / span, span as isize)].into_iter().chain(scaled).chain([(unit, 1)]);
            Map::Digits(all.collect())
        };
        let swap = |first: usize, second: usize, unit: usize| {
            within(first * second * unit, unit, &[(first, 1), (second, first as isize)])
        };
        match *self {
            Self::Shift(ref steps) => {
                let line = |axis: Option<usize>| axis.map_or((*len, 1), |k| (shape[k], strides[k]));
                Map::Shift(
                    steps.iter().map(|&(axis, step)| (line(axis).0, line(axis).1, step)).collect(),
                )
            }
            Self::Axes { ref order, undone: false } => {
                Map::Digits(order.iter().map(|&k| (shape[k], strides[k] as isize)).collect())
            }
            Self::Axes { ref order, undone: true } => {
                let reordered = strides_of(&order.iter().map(|&k| shape[k]).collect::<Vec<_>>());
                let mut digits: Vec<_> = shape.iter().map(|&extent| (extent, 0)).collect();
                order.iter().zip(reordered).for_each(|(&k, stride)| digits[k].1 = stride as isize);
                Map::Digits(digits)
            }
            Self::Tiles(side) => {
                let row = shape[shape.len() - 1];
                within(
                    side * row,
                    1,
                    &[(side, 1), (row / side, side as isize), (side, row as isize)],
                )
            }
            Self::Heads { axis, heads, undone: false } => {
                swap(heads, shape[axis], strides[axis] / heads)
            }
            Self::Heads { axis, heads, undone: true } => {
                swap(shape[axis], heads, strides[axis] / heads)
            }
            Self::Dealt { axis, block, hands } => swap(hands, block / hands, strides[axis]),
            Self::Halves { axis, block } => {
                within(block * strides[axis], block / 2 * strides[axis], &[(2, -1)])
            }
            Self::Reversed { axis, block } => {
                within(block * strides[axis], strides[axis], &[(block, -1)])
            }
            Self::Digits(ref digits) => Map::Digits(
                digits.iter().map(|&(radix, stride)| (radix, stride as isize)).collect(),
            ),
            Self::Xor(xor) => Map::Xor(xor),
            Self::Flipped(ref axes) => {
                let sign = |axis| if axes.contains(&axis) { -1 } else { 1 };
                let digit = |axis: usize| (shape[axis], sign(axis) * strides[axis] as isize);
                Map::Digits((0..shape.len()).map(digit).collect())
            }
        }
    }
}
