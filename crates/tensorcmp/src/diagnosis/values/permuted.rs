//! `permuted`, in an order that follows no rule: each slice of actual is looked up in expected.

use std::{collections::BTreeMap, ops::Range};

use super::{
    super::{
        cause::Cause,
        place::axis_noun,
        sample::{Point, Sample},
    },
    moved::{confirm, expected_at},
    moves::Move,
};
use crate::scan::spread;

/// A slice is known by its values on this many lines that cross it.
const MARKS: usize = 10;

/// A slice is looked for among this many of its neighbours.
const WINDOW: usize = 2048;

/// The most slices that are looked up.
const LOOKED_UP: usize = 128;

pub(super) fn find(sample: &Sample, probes: &[Point]) -> Option<Cause> {
    let input = sample.input;
    let mut axes: Vec<_> =
        input.axes().map(|k| (Some(k), input.shape[k], input.strides[k])).collect();
    // Tokens are often reordered across the batch too.
    if let [_, _, .., (_, row_len, _)] = axes[..] {
        axes.push((None, input.len / row_len, row_len));
    }
    let mut axes = axes.into_iter().filter(|(_, extent, _)| input.len / extent >= 3).take(6);
    axes.find_map(|(axis, extent, stride)| {
        Slices::new(sample, probes, extent, stride).cause(axis, probes)
    })
    .or_else(|| shuffled_rows(sample, probes))
}

struct Slices<'a> {
    sample: &'a Sample<'a>,
    extent: usize,
    stride: usize,
    /// Where each of the crossing lines starts.
    lines: Vec<usize>,
    window: Range<usize>,
    /// Expected's marks, slice by slice.
    marks: Vec<f64>,
}

impl<'a> Slices<'a> {
    fn new(sample: &'a Sample<'a>, probes: &[Point], extent: usize, stride: usize) -> Self {
        let others =
            spread(sample.points.len(), 4 * MARKS, 0).into_iter().map(|k| &sample.points[k]);
        let mut lines = Vec::new();
        for point in probes.iter().chain(others) {
            let start = point.index - point.index / stride % extent * stride;
            if lines.len() < MARKS && !lines.contains(&start) {
                lines.push(start);
            }
        }
        let at = probes[0].index / stride % extent;
        let start = at.saturating_sub(WINDOW / 2).min(extent.saturating_sub(WINDOW));
        let window = start..extent.min(start + WINDOW);
        let mut slices = Self { sample, extent, stride, lines, window, marks: Vec::new() };
        slices.marks = sample.input.expected(&slices.crossings(slices.window.clone()));
        slices
    }

    fn slice_of(&self, point: &Point) -> usize {
        point.index / self.stride % self.extent
    }

    fn crossings(&self, slices: impl Iterator<Item = usize>) -> Vec<usize> {
        slices
            .flat_map(|slice| self.lines.iter().map(move |line| line + slice * self.stride))
            .collect()
    }

    /// For each slice of actual, the slice of expected that has its marks.
    fn sources(&self, slices: &[usize]) -> Vec<Option<usize>> {
        let (input, model) = (self.sample.input, self.sample.model());
        let actual = input.actual(&self.crossings(slices.iter().copied()));
        let source = |(own, &slice): (&[f64], &usize)| {
            let plain = || own.iter().filter(|&&x| x.is_finite() && x != 0.0 && !input.is_mask(x));
            let floor = plain().map(|x| x.abs()).sum::<f64>() / plain().count().max(1) as f64;
            let distance = |other: &[f64]| {
                own.iter().zip(other).try_fold(0.0, |sum, (&a, &e)| match (a - e).abs() {
                    _ if a == e || input.is_mask(a) && input.is_mask(e) => Some(sum),
                    gap => {
                        (gap <= model.limit * (a.abs() + floor) + model.slack).then_some(sum + gap)
                    }
                })
            };
            let candidates = self.marks.chunks(self.lines.len()).zip(self.window.clone());
            let matches: Vec<_> =
                candidates.filter_map(|(marks, k)| Some((distance(marks)?, k))).collect();
            match matches[..] {
                _ if matches.iter().any(|&(_, k)| k == slice) => Some(slice),
                // Too few marks are live to tell these apart.
                [_, _, ..] if plain().count() < 3 => None,
                _ => matches.into_iter().min_by(|x, y| x.0.total_cmp(&y.0)).map(|(_, k)| k),
            }
        };
        actual.chunks(self.lines.len()).zip(slices).map(source).collect()
    }

    fn cause(&self, axis: Option<usize>, probes: &[Point]) -> Option<Cause> {
        let (sample, input) = (self.sample, self.sample.input);
        let mut slices = Vec::new();
        let mut look_up = |points: &mut dyn Iterator<Item = &Point>| {
            for slice in points.map(|point| self.slice_of(point)) {
                if slices.len() < LOOKED_UP
                    && self.window.contains(&slice)
                    && !slices.contains(&slice)
                {
                    slices.push(slice);
                }
            }
            slices.clone()
        };
        let first = look_up(&mut probes.iter());
        let wrong = first.len();
        // Most failures are no permutation, and a few slices show that.
        let is_moved =
            |(source, slice): (&Option<usize>, &usize)| source.is_some_and(|k| k != *slice);
        if !self.sources(&first[..wrong.min(8)]).iter().zip(&first).any(is_moved) {
            return None;
        }
        let others = spread(sample.points.len(), 8 * LOOKED_UP, 0);
        let slices = look_up(&mut others.into_iter().map(|k| &sample.points[k]));
        let sources = self.sources(&slices);
        let found = sources.iter().zip(&slices).take(wrong).filter(|&pair| is_moved(pair)).count();
        // Beyond the window a source cannot be found.
        if found * 2 * self.extent < wrong * self.window.len() || found < wrong.min(3) {
            return None;
        }
        let order: BTreeMap<_, _> =
            slices.iter().zip(sources).filter_map(|(&k, source)| Some((k, source?))).collect();
        let moved: Vec<_> = order
            .iter()
            .filter(|(slice, source)| slice != source)
            .map(|(&k, &source)| (k, source))
            .collect();
        let step = |&(slice, source): &(usize, usize)| source as isize - slice as isize;
        if axis.is_some()
            && moved.len() == order.len()
            && moved.len() > 2
            && moved.iter().all(|pair| step(pair) == step(&moved[0]))
        {
            return confirm(sample, &Move::shift(axis, step(&moved[0])));
        }

        let source_of = |point: &Point| {
            let slice = self.slice_of(point);
            Some(point.index - slice * self.stride + order.get(&slice)? * self.stride)
        };
        let values = expected_at(input, &sample.points.iter().map(source_of).collect::<Vec<_>>());
        let fit = sample.fit(|k, _| values[k]).spending(moved.len());
        if !fit.explains(sample.model()) {
            return None;
        }

        // In a permutation, a slice whose values went elsewhere cannot have kept them.
        let mut taken: Vec<_> = moved.iter().map(|&(_, source)| source).collect();
        taken.sort_unstable();
        taken.dedup();
        let kept = self
            .sources(&taken)
            .iter()
            .zip(&taken)
            .filter(|(source, k)| **source == Some(**k))
            .count();
        let has_copies = (moved.len() - taken.len() + kept) * 4 > moved.len();
        let (noun, suffix) = axis
            .map_or(("row", ", counted across the leading axes,".into()), |k| axis_noun(input, k));
        let examples =
            moved.iter().take(3).map(|(slice, source)| format!("{slice} is expected's {source}"));
        let examples = examples.collect::<Vec<_>>().join(", ")
            + if moved.len() > 3 { ", and so on" } else { "" };
        let text = match has_copies {
            true => format!(
                "actual's {noun}s{suffix} come from the wrong ones, some of them twice: {examples}"
            ),
            false => format!("actual has the right {noun}s{suffix} in another order: {examples}"),
        };
        let pairs: Vec<_> =
            moved.iter().take(16).map(|&(slice, source)| vec![slice, source]).collect();
        let cause = Cause::new("permuted", text, fit).with("axis", axis).with("moved", pairs);
        Some(Cause { piecemeal: has_copies, ..cause })
    }
}

/// Each row has its own order, as after a sort or a top-k.
fn shuffled_rows(sample: &Sample, probes: &[Point]) -> Option<Cause> {
    let input = sample.input;
    let row_len = input.shape[input.axes().last()?];
    let mut rows: Vec<_> =
        probes.iter().take(4096 / row_len).map(|point| point.index / row_len).collect();
    rows.sort_unstable();
    rows.dedup();
    if rows.is_empty() {
        return None;
    }
    let indices: Vec<_> = rows.iter().flat_map(|row| row * row_len..(row + 1) * row_len).collect();
    let mut expected = input.expected(&indices);
    let whole = Sample::of(input, vec![indices.len()], &indices, &expected);
    let mut predicted = vec![0.0; indices.len()];
    for (row, values) in expected.chunks_mut(row_len).enumerate() {
        values.sort_unstable_by(f64::total_cmp);
        let mut ranked: Vec<_> = (row * row_len..(row + 1) * row_len).collect();
        ranked.sort_by(|&i, &j| whole.points[i].a.total_cmp(&whole.points[j].a));
        ranked.into_iter().zip(values).for_each(|(k, value)| predicted[k] = *value);
    }
    // Two sorted draws from one distribution are close, so only rounding may be left.
    let fit = whole.fit(|k, _| Some(predicted[k]));
    let chance = fit.before / (row_len as f64).sqrt() / 8.0;
    let text = match input.len == row_len {
        true => "actual has the right values in another order",
        false => "the wrong rows have the right values, in another order within each row",
    };
    (fit.left <= sample.model().rounding.min(chance))
        .then(|| Cause::new("permuted", text.into(), fit).with("axis", input.axes().last()))
}
