//! What the pictures of a failing tensor are drawn from. Its size does not grow with the tensor's.

mod elements;
mod frame;
mod pool;
mod scan;
#[cfg(test)]
mod tests;
mod ulps;

pub(crate) use elements::{Elements, Grade};
pub(crate) use frame::Frame;
use pool::Cell;
pub(crate) use scan::serve_survey;
use serde::Serialize;
use ulps::Ulps;

use crate::{
    Criterion, TensorReport, Value,
    criteria::{
        rule::{AnyRule, Scope},
        scramble,
    },
    scan::{Pair, Precision},
    wire::wire,
};

/// The most tensors of one report that have a picture.
pub(crate) const MOST_PICTURES: usize = 1000;

/// A picture's size in bytes, in full detail.
pub(crate) const FULL_DETAIL: usize = 136_000;

/// The most elements that are copied from a device.
const DEVICE_SAMPLE: usize = 1 << 14;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Picture {
    pub frame: Frame,
    /// The worst element of each cell: a mismatch if there is one, and then the largest error.
    pub cells: Elements,
    /// Elements from all over the tensor. Empty if each has a cell to itself.
    sample: Elements,
    ulps: Ulps,
    /// How many elements were looked at, unless that was all of them.
    pub sampled: Option<usize>,
}

wire! { Picture { frame, cells, sample, ulps, sampled } }

/// Chooses the tensors to draw, and each one's size in bytes. The first divergence and the worst
/// few get full detail, and the rest share what keeps the page small.
pub(crate) fn allot(tensors: &[TensorReport], most: Option<usize>) -> Vec<Option<usize>> {
    const FAVOURED: usize = 8;
    const SHARED: usize = 3_800_000;
    let mut failed: Vec<_> = (0..tensors.len()).filter(|&k| is_wanted(&tensors[k])).collect();
    let first = tensors.iter().position(|tensor| tensor.divergence.is_some());
    let urgency = |k: usize| (Some(k) == first, tensors[k].badness());
    failed.sort_by(|&x, &y| {
        let (x, y) = (urgency(x), urgency(y));
        y.0.cmp(&x.0).then(y.1.total_cmp(&x.1))
    });
    failed.truncate(most.unwrap_or(MOST_PICTURES));
    let share = (FULL_DETAIL / 4).min(SHARED / failed.len().max(1));
    let mut sizes = vec![None; tensors.len()];
    for (rank, k) in failed.into_iter().enumerate() {
        sizes[k] = Some(if rank < FAVOURED { FULL_DETAIL } else { share });
    }
    sizes
}

pub(crate) fn is_wanted(tensor: &TensorReport) -> bool {
    tensor.criteria.iter().any(|criterion| !criterion.passed)
}

impl Picture {
    /// Takes about `bytes`. `None` if the pair passes, or can no longer be read.
    pub(crate) fn of(
        pair: &Pair,
        criteria: &[Criterion],
        report: &TensorReport,
        bytes: usize,
    ) -> Option<Box<Self>> {
        if !is_wanted(report) {
            return None;
        }
        let rules = &rejecting_rules(pair, criteria, report);
        let room = bytes / Elements::size_of_one(pair);
        let (mut most_cells, sample_len) = (room / 5 * 4, room / 5);
        let is_probed = pair.is_on_device() && !pair.is_scattered();
        let is_sampled = is_probed && pair.len() > DEVICE_SAMPLE;
        if is_sampled {
            most_cells = most_cells.min(DEVICE_SAMPLE / 8);
        }
        let frame = Frame::new(pair.actual.shape(), most_cells);
        let is_pooled = frame.cell_count() < pair.len();
        let sample = spread(pair.len(), if is_pooled { sample_len } else { 0 });
        let picture = match is_probed {
            true => Self::from_probes(pair, rules, frame, sample.len(), report),
            false => Self::from_scan(pair, rules, frame, &sample),
        };
        pair.if_read(Box::new(picture)).ok()
    }

    fn from_scan(pair: &Pair, rules: &Rules, frame: Frame, sample: &[usize]) -> Self {
        let (cells, ulps) = scan::survey(pair, rules, &frame);
        let index = |(k, cell): (usize, &Cell)| cell.index().unwrap_or_else(|| frame.index(k, 0));
        let indices: Vec<_> = cells.iter().enumerate().map(index).collect();
        let elements = |indices: &[usize]| Elements::new(pair, &probe(pair, rules, indices));
        Self { cells: elements(&indices), sample: elements(sample), frame, ulps, sampled: None }
    }

    /// One fetch: a few elements of each cell, and the report's worst.
    fn from_probes(
        pair: &Pair,
        rules: &Rules,
        frame: Frame,
        sample_len: usize,
        report: &TensorReport,
    ) -> Self {
        let is_sampled = pair.len() > DEVICE_SAMPLE;
        let per_cell = if is_sampled { DEVICE_SAMPLE / frame.cell_count() } else { usize::MAX };
        let in_cell = |k| {
            let places = spread(frame.cell_len(k), per_cell);
            places.into_iter().map(|place| frame.index(k, place)).collect::<Vec<_>>()
        };
        let flat = |index: &[usize]| {
            index.iter().zip(pair.actual.shape()).fold(0, |flat, (k, extent)| flat * extent + k)
        };
        let worst = report.worst.iter().map(|element| flat(&element.index));
        let mut indices: Vec<_> = (0..frame.cell_count()).flat_map(in_cell).chain(worst).collect();
        indices.sort_unstable();
        indices.dedup();

        let probes = probe(pair, rules, &indices);
        let (dtypes, mut ulps) = (pair.dtypes(), Ulps::default());
        let mut cells: Vec<Option<(u32, Probe)>> = vec![None; frame.cell_count()];
        for &probe in &probes {
            let Probe { index, actual, expected, is_rejected } = probe;
            ulps.add_one(dtypes[0], actual, expected);
            let key = pool::key(actual, expected, is_rejected, Precision::holding(dtypes));
            let cell = &mut cells[frame.cell_of(index)];
            if cell.is_none_or(|(best, _)| key > best) {
                *cell = Some((key, probe));
            }
        }
        let cells: Vec<_> = cells.into_iter().flatten().map(|(_, probe)| probe).collect();
        let sample: Vec<_> = spread(probes.len(), sample_len).iter().map(|&k| probes[k]).collect();
        let (cells, sample) = (Elements::new(pair, &cells), Elements::new(pair, &sample));
        Self { frame, cells, sample, ulps, sampled: is_sampled.then_some(probes.len()) }
    }
}

type Rules = [Box<dyn AnyRule>];

/// The rules behind the report's mismatches, with the numbers that they chose. There are none if
/// one has a caller's check, which must not be asked about an element twice.
fn rejecting_rules(
    pair: &Pair,
    criteria: &[Criterion],
    report: &TensorReport,
) -> Vec<Box<dyn AnyRule>> {
    let failed = || criteria.iter().zip(&report.criteria).filter(|(_, entry)| !entry.passed);
    let asks_caller = failed().any(|(c, _)| matches!(c, Criterion::Onednn(c) if c.has_check()));
    if asks_caller || report.mismatches.unwrap_or(0) == 0 {
        return Vec::new();
    }
    failed()
        .filter(|(criterion, _)| !matches!(criterion, Criterion::Baseline(_)))
        .map(|(given, entry)| entry.spec.parse().unwrap_or_else(|_| given.clone()).bind(pair))
        .filter(|rule| rule.scope() == Scope::Elements)
        .collect()
}

#[derive(Clone, Copy)]
struct Probe {
    index: usize,
    actual: Value,
    expected: Value,
    is_rejected: bool,
}

fn probe(pair: &Pair, rules: &Rules, indices: &[usize]) -> Vec<Probe> {
    let probe = |(index, actual, expected)| {
        let is_rejected = rules.iter().any(|rule| !rule.accepts(index, actual, expected));
        Probe { index, actual, expected, is_rejected }
    };
    pair.gather(indices).map(probe).collect()
}

/// One index from each of `count` equal stretches, at a scrambled place so that no period aliases.
fn spread(len: usize, count: usize) -> Vec<usize> {
    let count = count.min(len);
    let start = |k: usize| (k as u128 * len as u128 / count as u128) as usize;
    (0..count).map(|k| start(k) + scramble(k) as usize % (start(k + 1) - start(k))).collect()
}
