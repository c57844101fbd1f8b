//! `low_rank`: the error is a sum of a few outer products, as the terms of a reduction are.

use super::{
    super::{
        cause::{Cause, figure, percent},
        grid::{Grid, share_out},
        input::DiagnosisInput,
        sample::{Fit, Point, Sample},
    },
    basis::Rows,
    matrix::Matrix,
};
use crate::scan::spread;

/// The elements that are read for a rough rank, and then for a low one.
const GLANCE_LEN: usize = 40 * 40;
const MATRIX_LEN: usize = 80 * 80;
const MIN_SIDE: usize = 6;

/// A rough rank above this is that of noise.
const NOISE_RANK: f64 = 500.0;

/// The ranks of a whole tile of a reduction, which take a larger matrix to see.
const LEAST_TILE: usize = 8;
const LARGEST_TILE: usize = 128;

/// A rank shows only in a matrix whose sides are longer by this much.
const SPARE_LINES: usize = 16;

/// Each product costs far more to find when some values are unknown.
const MOST_WITH_GAPS: usize = 5;

/// A first product that explains less than this is no sign of a low rank.
const LEAST_FIRST_SHARE: f64 = 0.05;

/// A way to see the tensor as a matrix.
#[derive(Clone, Copy)]
enum View {
    /// All other axes against this one.
    Unfolded(usize),
    /// Two axes that no other follows, at the indices of the rest that an element has.
    LastTwo { axes: [usize; 2], through: usize },
}

impl View {
    fn sides(self, input: &DiagnosisInput) -> [usize; 2] {
        match self {
            Self::Unfolded(axis) => [input.len / input.shape[axis], input.shape[axis]],
            Self::LastTwo { axes, .. } => axes.map(|axis| input.shape[axis]),
        }
    }

    /// About `len` elements.
    fn read<'a>(self, input: &'a DiagnosisInput, len: usize) -> Sample<'a> {
        let sides = self.sides(input);
        let counts = share_out(&sides, len);
        let offsets = |side: usize, offset: &dyn Fn(usize) -> usize| {
            spread(sides[side], counts[side], side + 1).into_iter().map(offset).collect()
        };
        let (rows, stride) = match self {
            Self::Unfolded(axis) => {
                let stride = input.strides[axis];
                (offsets(0, &|k| k / stride * stride * sides[1] + k % stride), stride)
            }
            Self::LastTwo { axes: [rows, columns], through } => {
                let base = through - through % (input.strides[rows] * sides[0]);
                (offsets(0, &|k| base + k * input.strides[rows]), input.strides[columns])
            }
        };
        Sample::read(input, &Grid(vec![rows, offsets(1, &|k| k * stride)]))
    }
}

/// `anchor` is a wrong element. Ranks above `most` are not looked for.
pub(crate) fn find(input: &DiagnosisInput, anchor: usize, most: usize) -> Option<Cause> {
    let axes: Vec<_> = input.axes().collect();
    let [.., rows, columns] = axes[..] else { return None };
    let mut views = vec![View::Unfolded(columns)];
    if axes.len() > 2 {
        views.push(View::LastTwo { axes: [rows, columns], through: anchor });
        views.extend(axes.iter().rev().skip(1).take(3).map(|&axis| View::Unfolded(axis)));
    }
    views.retain(|view| view.sides(input).iter().all(|&side| side >= MIN_SIDE));
    let mut best: Option<(usize, Cause)> = None;
    let mut tile_tries = 2;
    for view in views {
        let most = best.as_ref().map_or(most, |(rank, _)| rank - 1);
        if most == 0 {
            break;
        }
        let glance = view.read(input, GLANCE_LEN);
        let errors = |row: &[Point]| row.iter().map(|point| point.error).collect();
        let rough = rough_rank(glance.points.chunks(glance.dims[1]).map(errors).collect());
        // Only a rank that is well below the best so far is worth the search.
        if rough > NOISE_RANK.min(24.0 + most as f64 / 2.0) {
            continue;
        }
        let sample = view.read(input, MATRIX_LEN);
        let as_tile = || {
            let room = view.sides(input).into_iter().min()?.checked_sub(SPARE_LINES)?;
            let ranks = LEAST_TILE as f64
                ..(1.6 * room.min(LARGEST_TILE + SPARE_LINES) as f64).min(0.75 * most as f64);
            let rough = (tile_tries > 0 && !ranks.is_empty()).then(|| rough_tail(&sample))??;
            ranks.contains(&rough).then(|| tile_tries -= 1)?;
            let side = (3 * rough as usize + SPARE_LINES).min(LARGEST_TILE) + 3 * SPARE_LINES;
            tile_rank_of(&view.read(input, side * side), most)
        };
        let as_few = (rough < 40.0).then(|| rank_of(&sample, most)).flatten();
        let Some((rank, fit)) = as_few.or_else(as_tile) else { continue };
        let (view, axes) = match view {
            View::Unfolded(axis) if axes.len() == 2 => (String::new(), vec![axis]),
            View::Unfolded(axis) => (format!("with axis {axis} against the rest, "), vec![axis]),
            View::LastTwo { axes, .. } => {
                ("in a matrix of the last two axes, ".into(), axes.into())
            }
        };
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

/// About the rank of a matrix, given its rows; for noise, hundreds or more.
///
/// The four corners of a rectangle have a mean product of 1 / rank, in units of the RMS. Errors
/// that are independent of each other add nothing to it.
fn rough_rank(mut lines: Vec<Vec<f64>>) -> f64 {
    let (height, width) = (lines.len(), lines.first().map_or(0, Vec::len));
    if height > width {
        lines = (0..width).map(|k| lines.iter().map(|row| row[k]).collect()).collect();
    }
    let mut corners = 0.0;
    for (k, x) in lines.iter().enumerate() {
        for y in &lines[..k] {
            let products = x.iter().zip(y).map(|(x, y)| x * y);
            let (sum, squares) =
                products.fold((0.0, 0.0), |(sum, squares), p| (sum + p, squares + p * p));
            corners += 2.0 * (sum * sum - squares);
        }
    }
    let energy: f64 = lines.iter().flatten().map(|x| x * x).sum();
    let rectangles = (1.0 - 1.0 / height as f64) * (1.0 - 1.0 / width as f64);
    if corners > 0.0 { energy * energy * rectangles / corners } else { f64::INFINITY }
}

/// The rough rank of the error without its largest products, which inputs with a mean give.
fn rough_tail(sample: &Sample) -> Option<f64> {
    let mut error = Some(Matrix::of(sample, |p| p.a - p.e)).filter(|error| !error.has_gaps)?;
    (0..2).for_each(|_| error.take_product());
    Some(rough_rank(error.dense()))
}

/// As [`rank_of`], for a rank that may be most of the sample's side.
fn tile_rank_of(sample: &Sample, most: usize) -> Option<(usize, Fit)> {
    /// Rounded inputs leave an error of twice the reduction's rank, but a smaller one than this.
    const LEAST_ERROR: f64 = 0.008;
    let mut error = Matrix::of(sample, |point| point.a - point.e);
    let most = most.min(error.sides[0].min(error.sides[1]).saturating_sub(SPARE_LINES));
    if error.has_gaps || sample.as_is().before < LEAST_ERROR {
        return None;
    }
    let cpu = sample.input.pair.hardware.cpu();
    let whole = Rows::new(cpu, &error.dense());
    let (mut rest, mut parts, mut levels) = (whole.clone(), Vec::new(), vec![whole.level(0)]);
    while parts.len() < most && levels[parts.len()] > 1e-9 * levels[0] {
        parts.push(rest.take_strongest());
        levels.push(rest.level(parts.len()));
        if parts.len() >= LEAST_TILE && levels[parts.len() - 1] > 6.0 * levels[parts.len()] {
            break;
        }
    }
    // An error in a few rows has a low rank too, but that is not what is wrong with it.
    let rank = foot(&levels).filter(|rank| rank + SPARE_LINES / 2 <= error.lines_involved())?;
    // So has any fault in a tensor that has no higher rank itself, give or take a bias.
    let mut expected = Rows::new(cpu, &Matrix::of(sample, |point| point.e).dense());
    let size = expected.level(0);
    (0..rank + 2).for_each(|_| drop(expected.take_strongest()));
    if expected.level(rank + 2) < size * (3.0 * levels[rank] / levels[0]).clamp(0.01, 0.1) {
        return None;
    }
    // The rows that gave the directions had noise too. Fitting the columns evens that out.
    let left = whole.columns_without(&parts[..rank]);
    let [height, width] = error.sides;
    error.leave((0..height * width).map(|k| left.row(k % width)[k / width]));
    let fit = sample.fit(|k, point| error.left_at(k).map(|left| point.a - left));
    let fit = fit.spending(rank * (height + width - rank));
    let is_sharp = fit.left <= sample.model().rounding || fit.share_left() < 0.05;
    (fit.explains(sample.model()) && is_sharp).then_some((rank, fit))
}

/// Where what is left at each rank falls steeply to the noise.
fn foot(levels: &[f64]) -> Option<usize> {
    const STEEP: f64 = 1.8;
    let step = |rank: usize| levels[rank - 1] / levels[rank];
    let steepest = (LEAST_TILE..levels.len()).max_by(|&x, &y| step(x).total_cmp(&step(y)))?;
    if step(steepest) >= STEEP {
        return Some(steepest);
    }
    // Noise blurs the last few steps of a high rank, but after them it falls slowly.
    let rank = (steepest..levels.len() - 1).find(|rank| step(rank + 1) < 1.13)?;
    let after = levels.get(rank + SPARE_LINES / 2)?;
    (levels[rank - 6] >= STEEP * levels[rank] && levels[rank] < 1.7 * after).then_some(rank)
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
    let is_sharp = rank <= 2 || fit.left <= sample.model().rounding || fit.share_left() < 0.05;
    (fit.explains(sample.model()) && is_sharp && !(fit.before > 0.2 && is_trivial()))
        .then_some((rank, fit))
}
