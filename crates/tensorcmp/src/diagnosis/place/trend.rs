//! `trend`: the error grows or falls along an axis.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    super::{
        cause::{Cause, figure},
        grid::Grid,
        sample::Sample,
    },
    axis_noun,
};
use crate::scan::spread;

/// The axis is judged in this many stretches.
const STRETCHES: usize = 8;

/// The mean weighted error at each index of an axis that the sample has.
fn profile(sample: &Sample, axis: usize) -> Vec<(usize, f64)> {
    let mut sums = BTreeMap::<usize, [f64; 2]>::new();
    for point in sample.live() {
        let [sum, count] = sums.entry(sample.input.coordinate(point.index, axis)).or_default();
        (*sum, *count) = (*sum + point.error.abs(), *count + 1.0);
    }
    sums.into_iter().map(|(index, [sum, count])| (index, sum / count)).collect()
}

/// The errors of the first stretch and of the last, if they differ much and the rest lie in between.
fn ends(sample: &Sample, axis: usize) -> Option<[f64; 2]> {
    let lines = Some(profile(sample, axis)).filter(|lines| lines.len() >= 2 * STRETCHES)?;
    let level = |k: usize| {
        let own = &lines[k * lines.len() / STRETCHES..(k + 1) * lines.len() / STRETCHES];
        own.iter().map(|(_, error)| error / own.len() as f64).sum::<f64>()
    };
    let mut levels: Vec<_> = (0..STRETCHES).map(level).collect();
    let ends = [levels[0], levels[STRETCHES - 1]];
    if ends[0] > ends[1] {
        levels.reverse();
    }
    let (low, high) = (levels[0], levels[STRETCHES - 1]);
    let highest = levels.iter().scan(0.0, |highest: &mut f64, &level| {
        Some(std::mem::replace(highest, highest.max(level)))
    });
    let is_steady = levels.iter().zip(highest).all(|(&level, before)| level >= 0.7 * before);
    // A fault in the last stretch alone is a place, and no trend.
    let is_gradual = levels[STRETCHES - 2] > 1.4 * low;
    let has_points = sample.live().count() >= 32 * STRETCHES;
    (is_steady
        && is_gradual
        && has_points
        && high > 2.0 * low
        && high > sample.model().rounding / 2.0)
        .then_some(ends)
}

/// Some indices of an axis, and a few places across it.
fn grid_along(sample: &Sample, axis: usize, indices: Vec<usize>) -> Grid {
    let (input, mut across) = (sample.input, sample.input.shape.clone());
    across[axis] = 1;
    let mut grid = Grid::over(&across, &input.strides, 64, &[]);
    grid.0[axis] = indices.into_iter().map(|index| index * input.strides[axis]).collect();
    grid
}

/// The first index at which the error is above `level`, from ever closer samples.
fn start(sample: &Sample, axis: usize, level: f64) -> Option<usize> {
    const LINES: usize = 256;
    let is_above = |&(_, error): &(usize, f64)| error > level;
    let mut range = 0..profile(sample, axis).into_iter().find(is_above)?.0 + 1;
    while range.len() > 1 {
        let mut indices: Vec<_> =
            spread(range.len(), LINES, 0).iter().map(|k| range.start + k).collect();
        indices.push(range.end - 1);
        let lines = profile(&Sample::read(sample.input, &grid_along(sample, axis, indices)), axis);
        let Some(first) = lines.iter().position(is_above) else { break };
        // A fault may skip some indices, so the last few that look right prove little.
        let from = if range.len() <= LINES {
            lines[first].0
        } else {
            first.checked_sub(8).map_or(range.start, |k| lines[k].0)
        };
        range = from..lines[first].0 + 1;
    }
    Some(range.end - 1)
}

pub(crate) fn find(sample: &Sample) -> Option<Cause> {
    let input = sample.input;
    let steepness = |[first, last]: [f64; 2]| first.max(last) / first.min(last);
    // A tensor of many axes gives each too few places in the sample.
    let along = |axis: usize| match sample.dims.len() == input.rank()
        && sample.dims[axis] < input.shape[axis].min(4 * STRETCHES)
    {
        true => Cow::Owned(Sample::read(
            input,
            &grid_along(sample, axis, spread(input.shape[axis], 8 * STRETCHES, 0)),
        )),
        false => Cow::Borrowed(sample),
    };
    let trends = input.true_axes().filter_map(|axis| Some((axis, ends(&along(axis), axis)?)));
    let (axis, [first, last]) = trends.max_by(|x, y| steepness(x.1).total_cmp(&steepness(y.1)))?;
    let (noun, suffix) = axis_noun(input, axis);
    let rounding = sample.model().rounding;
    let level = if first < last && first < rounding {
        (3.0 * first).min(rounding).min(last)
    } else {
        rounding / 2.0
    };
    let start = start(&along(axis), axis, level);
    let from = start
        .map(|index| format!(", and is more than rounding from {noun} {index} on"))
        .unwrap_or_default();
    let (direction, like) = match first < last {
        true => (
            "grows",
            ", as when positions or sums are kept in too narrow a type, or a carry is wrong",
        ),
        false if axis + 1 == input.rank() => ("falls", ""),
        false => ("falls", ", as when a mask is off by one, which matters less where more is seen"),
    };
    let change = match steepness([first, last]) {
        ratio if ratio.is_finite() => format!(", {} times from end to end", figure(ratio, 2)),
        _ => String::new(),
    };
    let text = format!("the error {direction} along the {noun}s{suffix}{change}{from}{like}");
    let cause = Cause::new("trend", text, sample.as_is()).with("axis", axis).with("start", start);
    Some(cause.with("direction", direction.to_string()))
}
