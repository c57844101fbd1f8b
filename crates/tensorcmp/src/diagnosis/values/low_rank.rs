//! `low_rank`: the error is a sum of a few outer products, as the terms of a reduction are.

use super::{
    super::{
        cause::{Cause, figure, percent},
        grid::{Grid, share_out},
        sample::{Fit, Sample},
        subject::Subject,
    },
    matrix::Matrix,
};
use crate::tensor::spread;

const MATRIX_LEN: usize = 80 * 80;
const MIN_SIDE: usize = 6;

/// Each product costs far more to find when some values are unknown.
const MOST_WITH_GAPS: usize = 5;

/// A first product that explains less than this is no sign of a low rank.
const LEAST_FIRST_SHARE: f64 = 0.05;

/// `anchor` is a wrong element. Ranks above `most` are not looked for.
pub(crate) fn find(subject: &Subject, anchor: usize, most: usize) -> Option<Cause> {
    let axes: Vec<_> = subject.axes().collect();
    let [.., rows, columns] = axes[..] else { return None };
    let unfolded = |axis: usize| {
        let (extent, stride) = (subject.shape[axis], subject.strides[axis]);
        let counts = share_out(&[subject.len / extent, extent], MATRIX_LEN);
        let others = spread(subject.len / extent, counts[0], 1).into_iter();
        let others = others.map(|k| k / stride * stride * extent + k % stride).collect();
        let own = spread(extent, counts[1], 2).into_iter().map(|k| k * stride).collect();
        let view = if axes.len() > 2 {
            format!("with axis {axis} against the rest, ")
        } else {
            String::new()
        };
        (Grid(vec![others, own]), view, vec![axis])
    };
    let last_two = |flat: usize| {
        let counts = share_out(&[subject.shape[rows], subject.shape[columns]], MATRIX_LEN);
        let base = flat - flat % (subject.strides[rows] * subject.shape[rows]);
        let offsets = |axis: usize, count: usize, base: usize| {
            spread(subject.shape[axis], count, axis)
                .into_iter()
                .map(|k| base + k * subject.strides[axis])
                .collect()
        };
        let grid = Grid(vec![offsets(rows, counts[0], base), offsets(columns, counts[1], 0)]);
        (grid, "in a matrix of the last two axes, ".to_string(), vec![rows, columns])
    };
    let mut views = vec![unfolded(columns)];
    if axes.len() > 2 {
        views.push(last_two(anchor));
        views.extend(axes[..axes.len() - 1].iter().rev().take(3).map(|&axis| unfolded(axis)));
    }
    let mut best: Option<(usize, Cause)> = None;
    for (grid, view, axes) in
        views.into_iter().filter(|(grid, ..)| grid.0.iter().all(|side| side.len() >= MIN_SIDE))
    {
        let most = best.as_ref().map_or(most, |(rank, _)| rank - 1);
        if most == 0 {
            break;
        }
        let Some((rank, fit)) = rank_of(&Sample::read(subject, &grid), most) else { continue };
        let share = 1.0 - fit.share_left().powi(2);
        let terms = if rank == 1 {
            "one term of a sum is".into()
        } else {
            format!("about {rank} terms of a sum are")
        };
        let text = format!(
            "{view}{} of the error has rank {rank}, as when {terms} dropped, \
             counted twice or wrong",
            percent(share)
        );
        let cause = Cause::new("low_rank", text, fit).with("rank", rank).with("axes", axes);
        best = Some((rank, cause.with("share", figure(share, 4))));
    }
    best.map(|(_, cause)| cause)
}

/// The least rank that accounts for the error of a two-dimensional sample.
fn rank_of(sample: &Sample, most: usize) -> Option<(usize, Fit)> {
    let mut error = Matrix::of(sample, |point| point.a - point.e);
    // An error in a few rows has a low rank too, but that is not what is wrong with it.
    let involved = error.lines_involved();
    let most = most.min(error.sides[0].min(error.sides[1]) / 3).min(involved.saturating_sub(1) / 2);
    let most = if error.has_gaps { most.min(MOST_WITH_GAPS) } else { most };
    let whole = error.level();
    let (mut kept, mut level) = (None, whole);
    while error.rank() < most && level > 1e-7 * whole {
        error.take_product();
        let before = std::mem::replace(&mut level, error.level());
        if error.rank() == 1 && 1.0 - (level / whole).powi(2) < LEAST_FIRST_SHARE {
            return None;
        }
        if error.rank() == 1 || level < 0.7 * before {
            kept = Some(error.clone());
        } else if level > 0.98 * before {
            // Past the rank there is only noise, which no product takes much from.
            break;
        }
    }
    let kept = kept?;
    let fit = sample.fit(|k, point| kept.left_at(k).map(|left| point.a - left));
    let (rank, fit) = (kept.rank(), fit.spending(kept.parameters()));
    // Any gross fault in a tensor that has a low rank itself has a low rank too.
    let is_trivial = || {
        let mut expected = Matrix::of(sample, |point| point.e);
        let whole = expected.level();
        (0..rank).for_each(|_| expected.take_product());
        expected.level() < whole * (3.0 * fit.share_left()).max(0.01)
    };
    let is_sharp = rank <= 2 || fit.left <= sample.grain().rounding || fit.share_left() < 0.05;
    (fit.explains(sample.grain()) && is_sharp && !(fit.before > 0.2 && is_trivial()))
        .then_some((rank, fit))
}
