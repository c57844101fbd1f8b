//! Making the [`Picture`] of a failing tensor.

mod bit_counts;
mod elements;
mod pool;
mod scan;
#[cfg(test)]
mod tests;
mod ulps;

use std::sync::OnceLock;

use pool::Cell;
use scan::Surveyed;
pub(crate) use scan::serve_survey;

use crate::{
    Criterion, TensorReport, Value,
    cluster::Errand,
    criteria::rule::{AnyRule, Scope},
    engine,
    report::picture::{Elements, Frame, MOST_PICTURES, Picture, Ulps, is_wanted},
    scan::{Pair, Precision, spread},
};

/// A picture's size in bytes, in full detail.
pub(crate) const FULL_DETAIL: usize = 136_000;

/// The most elements that are copied from a device.
const DEVICE_SAMPLE: usize = 1 << 14;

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

/// A picture that is planned. Its pass over the tensors may be made along with another.
pub(crate) struct Draft {
    rules: Vec<Box<dyn AnyRule>>,
    frame: Frame,
    sample_len: usize,
    surveyed: OnceLock<Surveyed>,
}

impl Draft {
    /// The picture will take about `bytes`. `None` if the pair passes.
    pub(crate) fn new(
        pair: &Pair,
        criteria: &[Criterion],
        report: &TensorReport,
        bytes: usize,
    ) -> Option<Self> {
        if !is_wanted(report) {
            return None;
        }
        let room = bytes / Elements::size_of_one(pair);
        let mut most_cells = room / 5 * 4;
        if is_probed(pair) && pair.len() > DEVICE_SAMPLE {
            most_cells = most_cells.min(DEVICE_SAMPLE / 8);
        }
        let frame = Frame::new(pair.actual.shape(), most_cells);
        Some(Self {
            rules: rejecting_rules(pair, criteria, report),
            frame,
            sample_len: if frame.cell_count() < pair.len() { room / 5 } else { 0 },
            surveyed: OnceLock::new(),
        })
    }

    /// Runs a pass that never breaks off. In local memory, the picture's own goes with the first.
    pub(crate) fn scan_with<F: Errand>(&self, pair: &Pair, pass: &F) -> F::Summary {
        if pair.is_on_device() || pair.is_scattered() || self.surveyed.get().is_some() {
            return pair.scan_anywhere(pass);
        }
        let (surveyed, summary) = scan::survey_beside(pair, &self.rules, &self.frame, pass);
        self.surveyed.get_or_init(|| surveyed);
        summary
    }

    /// `None` if the pair can no longer be read.
    pub(crate) fn finish(self, pair: &Pair, report: &TensorReport) -> Option<Box<Picture>> {
        let Self { rules, frame, sample_len, surveyed } = self;
        let picture = if is_probed(pair) {
            Picture::from_probes(pair, &rules, frame, sample_len, report)
        } else {
            let surveyed =
                surveyed.into_inner().unwrap_or_else(|| scan::survey(pair, &rules, &frame));
            Picture::from_survey(pair, &rules, frame, &spread(pair.len(), sample_len, 0), surveyed)
        };
        pair.if_read(Box::new(picture)).ok()
    }
}

/// A device's elements are not ours to scan.
fn is_probed(pair: &Pair) -> bool {
    pair.is_on_device() && !pair.is_scattered()
}

impl Picture {
    fn from_survey(
        pair: &Pair,
        rules: &Rules,
        frame: Frame,
        sample: &[usize],
        (cells, ulps): Surveyed,
    ) -> Self {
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
            let places = spread(frame.cell_len(k), per_cell, 0);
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
        let sample: Vec<_> =
            spread(probes.len(), sample_len, 0).iter().map(|&k| probes[k]).collect();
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
    let rules: Vec<_> = failed()
        .filter(|(criterion, _)| !matches!(criterion, Criterion::Baseline(_)))
        .map(|(given, entry)| entry.spec.parse().unwrap_or_else(|_| given.clone()).bind(pair))
        .filter(|rule| rule.scope() == Scope::Elements)
        .collect();
    // What an appeal found is not in the text of a criterion. A failure to read shows up later.
    engine::hear_first(pair, &rules).ok().flatten().unwrap_or(rules)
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
