//! Shifts of any size, guessed from where expected has actual's values.

use super::{
    super::{
        input::DiagnosisInput,
        sample::{Point, Sample},
    },
    moves::Move,
    probes::recognises,
};

/// A shift is looked for this far along an axis, besides at the powers of two.
const REACH: usize = 1024;

/// On two axes, a column is known by this many values, one above the other.
const MARKS: usize = 8;

/// The shifts that would bring a probe's value to it, from wherever expected has that value.
pub(super) fn along_one_axis(sample: &Sample, probes: &[Point]) -> Vec<Move> {
    let input = sample.input;
    let mut moves = Vec::new();
    let axes = input.true_axes().map(Some).chain((input.true_axes().count() > 1).then_some(None));
    for (axis, probe) in axes.flat_map(|axis| probes.iter().take(2).map(move |p| (axis, p))) {
        let (extent, stride) = axis.map_or((input.len, 1), |k| (input.shape[k], input.strides[k]));
        let at = probe.index / stride % extent;
        let places = at.saturating_sub(REACH)..extent.min(at + REACH);
        let line: Vec<_> = places.clone().map(|k| probe.index - at * stride + k * stride).collect();
        let gaps =
            input.expected(&line).into_iter().map(|value| (value, sample.gap(probe, value).abs()));
        let mut matches: Vec<_> =
            places.zip(gaps).filter(|(_, (value, _))| recognises(sample, probe, *value)).collect();
        matches.sort_by(|(_, (_, x)), (_, (_, y))| x.total_cmp(y));
        let shift = |(place, _): (usize, _)| Move::shift(axis, place as isize - at as isize);
        moves.extend(matches.into_iter().take(24).map(shift));
    }
    moves
}

/// Shifts along two neighbouring axes, in the planes through the element `anchor`.
pub(super) fn along_two_axes(input: &DiagnosisInput, anchor: usize) -> Vec<Move> {
    let axes: Vec<_> = input.true_axes().collect();
    let pairs = axes.windows(2).rev().take(3).map(|pair| [pair[0], pair[1]]);
    let mut moves = Vec::new();
    for axes in pairs.filter(|axes| axes.iter().all(|&axis| input.shape[axis] >= MARKS)) {
        for steps in crossings(input, anchor, axes) {
            // Of the two ways round a roll, the shorter leaves less at the edge.
            let shortest = [0, 1].map(|k| {
                let extent = input.shape[axes[k]] as isize;
                (steps[k] + extent / 2).rem_euclid(extent) - extent / 2
            });
            let flat = (0..2).map(|k| steps[k] * input.strides[axes[k]] as isize).sum();
            moves.push(Move::Shift((0..2).map(|k| (Some(axes[k]), shortest[k])).collect()));
            moves.push(Move::shift(None, flat));
        }
    }
    moves
}

/// The steps that would bring a part of expected's middle column to actual's middle rows. However
/// the plane has moved, the two still cross, so reading two lines tries every pair of steps.
fn crossings(input: &DiagnosisInput, anchor: usize, axes: [usize; 2]) -> Vec<[isize; 2]> {
    const MOST_CROSSINGS: usize = 8;
    const MOST_TRIED: usize = 64;
    let ([rows, columns], strides) = (axes.map(|k| input.shape[k]), axes.map(|k| input.strides[k]));
    let base =
        axes.iter().fold(anchor, |base, &k| base - input.coordinate(anchor, k) * input.strides[k]);
    let index = |row: usize, column: usize| base + row % rows * strides[0] + column * strides[1];
    let (top, middle) = ((rows - MARKS) / 2, columns / 2);
    let [down, across] = [(top, rows), (middle, columns)]
        .map(|(at, extent)| at.saturating_sub(REACH / 2)..extent.min(at + REACH / 2 + 1));
    let column = (down.start..down.end + MARKS - 1).map(|row| index(row, middle));
    let strips =
        across.clone().flat_map(|column| (top..top + MARKS).map(move |row| index(row, column)));
    let plain = |x: f64| if x.is_finite() && !input.is_mask(x) { x } else { 0.0 };
    let [actual, expected] =
        [input.actual(&Vec::from_iter(strips)), input.expected(&Vec::from_iter(column))]
            .map(|values| Vec::from_iter(values.into_iter().map(plain)));

    // Only strips with nearly the same sum can match.
    let mut known: Vec<(f64, _, _)> = expected
        .windows(MARKS)
        .zip(down)
        .map(|(marks, row)| (marks.iter().sum(), marks, row))
        .collect();
    known.sort_unstable_by(|x, y| x.0.total_cmp(&y.0));
    let model = input.model;
    let mut found = Vec::new();
    for (own, column) in actual.chunks(MARKS).zip(across).filter(|&(_, column)| column != middle) {
        let (sum, size) = own.iter().fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
        let room = model.limit / 4.0 * size + MARKS as f64 * model.slack;
        let near = known[known.partition_point(|(other, ..)| *other < sum - room)..].iter();
        for &(_, marks, row) in near.take_while(|(other, ..)| *other <= sum + room).take(MOST_TRIED)
        {
            let distance: f64 = own.iter().zip(marks).map(|(a, e)| (a - e).abs()).sum();
            if size > 0.0 && row != top && distance <= 2.0 * room {
                let steps = [row as isize - top as isize, middle as isize - column as isize];
                found.push((distance / size, steps));
            }
        }
    }
    found.sort_by(|x, y| x.0.total_cmp(&y.0));
    found.into_iter().take(MOST_CROSSINGS).map(|(_, steps)| steps).collect()
}
