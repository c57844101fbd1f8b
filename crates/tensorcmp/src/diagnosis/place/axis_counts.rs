//! How many wrong elements each index of each axis has.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{super::input::DiagnosisInput, Wrongness};
use crate::scan::spread;

/// A longer axis is counted modulo this, which every likely period divides.
pub(super) const FOLD: usize = 512 * 3 * 5 * 7;

/// On a device, this many lines of this length are read along each axis.
const LINES: usize = 4;
const LINE_LEN: usize = 4096;

/// The wrong elements along one axis.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Profile {
    /// By index, modulo their number.
    pub counts: Vec<u32>,
    /// From the first index that has any to the last.
    pub span: Range<usize>,
}

impl Profile {
    pub(super) fn blank(extent: usize) -> Self {
        Self { counts: vec![0; extent.min(FOLD)], span: 0..0 }
    }

    #[inline]
    pub(super) fn add(&mut self, index: usize, count: u32) {
        let fold = self.counts.len();
        let total = &mut self.counts[if index < fold { index } else { index % fold }];
        *total = total.saturating_add(count);
        self.widen(index..index + 1);
    }

    pub(super) fn widen(&mut self, span: Range<usize>) {
        self.span = joined(&self.span, &span);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let pairs = self.counts.iter_mut().zip(&other.counts);
        pairs.for_each(|(total, &count)| *total = total.saturating_add(count));
        self.widen(other.span.clone());
    }
}

#[inline]
pub(super) fn joined(x: &Range<usize>, y: &Range<usize>) -> Range<usize> {
    match (x.is_empty(), y.is_empty()) {
        (true, _) => y.clone(),
        (_, true) => x.clone(),
        _ => x.start.min(y.start)..x.end.max(y.end),
    }
}

pub(super) struct AxisCounts {
    pub profiles: Vec<Profile>,
    /// From the first wrong element to the last, in row-major order.
    pub span: Range<usize>,
    /// Whether every element was looked at.
    pub complete: bool,
}

impl AxisCounts {
    pub(super) fn of_indices(input: &DiagnosisInput, wrong: &[usize]) -> Self {
        let profile = |axis: usize| {
            let mut profile = Profile::blank(input.shape[axis]);
            wrong.iter().for_each(|&flat| profile.add(input.coordinate(flat, axis), 1));
            profile
        };
        let span = wrong.iter().fold(0..0, |span, &flat| joined(&span, &(flat..flat + 1)));
        Self { profiles: (0..input.rank()).map(profile).collect(), span, complete: true }
    }

    /// Only the sample speaks for the errors that are within the tolerance.
    pub(super) fn of_mismatches(input: &DiagnosisInput, test: Wrongness) -> Self {
        let wrong = Line { input, test, base: 0, stride: 1 }.wrong_among(input.mismatches.into());
        Self { complete: false, ..Self::of_indices(input, &wrong) }
    }

    /// Follows each axis from a few wrong elements.
    pub(super) fn of_lines(input: &DiagnosisInput, wrong: &[usize], test: Wrongness) -> Self {
        let anchors: Vec<_> = spread(wrong.len(), LINES, 0).into_iter().map(|k| wrong[k]).collect();
        let follow = |extent: usize, stride: usize, anchors: &[usize]| {
            let mut profile = Profile::blank(extent);
            for &anchor in anchors {
                let at = anchor / stride % extent;
                let line = Line { input, test, base: anchor - at * stride, stride };
                let start = at.saturating_sub(LINE_LEN / 2).min(extent.saturating_sub(LINE_LEN));
                let near = line.wrong_among((start..extent.min(start + LINE_LEN)).collect());
                near.into_iter().for_each(|index| profile.add(index, 1));
                if extent > LINE_LEN && anchor == anchors[0] {
                    profile.widen(line.edge(at, 0)..line.edge(at, extent - 1) + 1);
                }
            }
            profile
        };
        let axes = input.shape.iter().zip(&input.strides);
        Self {
            profiles: axes.map(|(&extent, &stride)| follow(extent, stride, &anchors)).collect(),
            span: follow(input.len, 1, &anchors[..1]).span,
            complete: false,
        }
    }
}

struct Line<'a> {
    input: &'a DiagnosisInput<'a>,
    test: Wrongness,
    base: usize,
    stride: usize,
}

impl Line<'_> {
    fn wrong_among(&self, places: Vec<usize>) -> Vec<usize> {
        let Self { input, test, base, stride } = *self;
        let indices: Vec<_> = places.iter().map(|place| base + place * stride).collect();
        let pairs = input.actual(&indices).into_iter().zip(input.expected(&indices));
        let wrong =
            places.into_iter().zip(pairs).filter(|&(_, (a, e))| test.holds_for(input, a, e));
        wrong.map(|(place, _)| place).collect()
    }

    /// The wrong index nearest to `end`, found from the wrong index `from` in ever finer steps.
    fn edge(&self, mut from: usize, end: usize) -> usize {
        const PROBES: usize = 512;
        let mut reach = from.abs_diff(end);
        loop {
            let steps = spread(reach, PROBES, 0).into_iter().map(|step| step + 1);
            let places = steps.map(|step| if end > from { from + step } else { from - step });
            from = self.wrong_among(places.collect()).pop().unwrap_or(from);
            if reach <= PROBES {
                return from;
            }
            // Zeros and masks are never wrong, so the edge may lie a few steps further on.
            reach = (reach / PROBES * 16).min(from.abs_diff(end));
        }
    }
}
