//! Runs that GPTQ may have spoilt soundly. Where a few inputs are huge, it heaps errors on some rows
//! and columns, and a run there can lose all likeness to its original.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// With more runs than this of one kind, none of them is excused.
const MOST_DOUBTED: usize = 1 << 12;

/// Further noisy runs excuse nothing, which bounds the memory.
const MOST_NOISY: usize = 1 << 20;

/// A row or a column is noisy if one in this many of its runs is, and at least [`FEWEST`].
const ONE_IN: [usize; 2] = [8, 5];
const FEWEST: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Doubts {
    /// The runs that are over a step off, but still follow expected.
    noisy: Vec<usize>,
    /// Some of those that do not follow it, each with its error.
    doubted: Vec<(usize, f64)>,
    /// Some of the noisy ones, that follow it so little that they could as well be faults.
    faint: Vec<(usize, f64)>,
}

impl Doubts {
    pub(super) fn add_noisy(&mut self, run: usize) {
        self.noisy.extend((self.noisy.len() < MOST_NOISY).then_some(run));
    }

    pub(super) fn add_doubted(&mut self, run: usize, steps: f64) {
        self.doubted.extend((self.doubted.len() <= MOST_DOUBTED).then_some((run, steps)));
    }

    pub(super) fn add_faint(&mut self, run: usize, steps: f64) {
        self.faint.extend((self.faint.len() <= MOST_DOUBTED).then_some((run, steps)));
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.noisy.into_iter().for_each(|run| self.add_noisy(run));
        other.doubted.into_iter().for_each(|(run, steps)| self.add_doubted(run, steps));
        other.faint.into_iter().for_each(|(run, steps)| self.add_faint(run, steps));
    }

    /// The runs in doubt that lie in no noisy row or column, in a matrix of runs of this shape.
    /// `None` if there are too many to tell.
    pub(super) fn unexcused(&self, shape: [usize; 2]) -> Option<Vec<(usize, f64)>> {
        self.isolated(&self.doubted, shape)
    }

    /// The worst of the faint ones that are not excused likewise.
    pub(super) fn worst_faint(&self, shape: [usize; 2]) -> Option<(usize, f64)> {
        let runs = self.isolated(&self.faint, shape).unwrap_or_else(|| self.faint.clone());
        runs.into_iter().max_by(|x, y| x.1.total_cmp(&y.1))
    }

    fn isolated(
        &self,
        runs: &[(usize, f64)],
        [rows, columns]: [usize; 2],
    ) -> Option<Vec<(usize, f64)>> {
        match runs.len() {
            0 => return Some(Vec::new()),
            1..=MOST_DOUBTED => {}
            _ => return None,
        }
        let lines = |run: usize| [(0, run / columns), (1, run % columns)];
        let mut counts = HashMap::<_, usize>::from_iter(
            runs.iter().flat_map(|&(run, _)| lines(run)).map(|line| (line, 0)),
        );
        for line in self.noisy.iter().flat_map(|&run| lines(run)) {
            counts.entry(line).and_modify(|count| *count += 1);
        }
        let is_noisy = |line @ (axis, _): (usize, usize)| {
            counts[&line] >= FEWEST.max([columns, rows][axis] / ONE_IN[axis])
        };
        let is_isolated = |&(run, _): &(usize, f64)| !lines(run).into_iter().any(is_noisy);
        Some(runs.iter().copied().filter(is_isolated).collect())
    }
}
