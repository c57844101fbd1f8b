//! Which tensors get a picture, and how each is made.

use std::sync::OnceLock;

use super::{
    elements::Probe,
    pass::{self, Pooled},
    pool::{self, Cell},
};
use crate::{
    Criterion, TensorReport,
    criteria::Rule,
    dispatch::Pass,
    report::picture::{CellGrid, Elements, MOST_PICTURES, Picture, Ulps},
    scan::{Entry, Pair, Working, spread},
};

/// A picture's size in bytes, in full detail.
pub(crate) const FULL_DETAIL: usize = 136_000;

/// The most elements that are copied from a device.
pub(super) const DEVICE_SAMPLE: usize = 1 << 14;

/// Chooses the tensors to draw, and each one's size in bytes. The first divergence and the worst
/// few get full detail, and the rest share what keeps the page small.
pub(crate) fn allot(tensors: &[&TensorReport], most: Option<usize>) -> Vec<Option<usize>> {
    const FAVOURED: usize = 8;
    const SHARED: usize = 3_800_000;
    let mut failed: Vec<_> =
        (0..tensors.len()).filter(|&k| tensors[k].has_failed_criterion()).collect();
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
pub(crate) struct PicturePlan {
    rules: Vec<Rule>,
    grid: CellGrid,
    sample_len: usize,
    /// Set if it is made from a sample. It has the mismatches, if they are all known.
    probed: Option<Vec<usize>>,
    pooled: OnceLock<Pooled>,
}

impl PicturePlan {
    /// The picture will take about `bytes`. `None` if the pair passes. `mismatches` are all or none.
    pub(crate) fn new(
        pair: &Pair,
        rejecting: &[Criterion],
        mismatches: &[usize],
        report: &TensorReport,
        bytes: usize,
    ) -> Option<Self> {
        if !report.has_failed_criterion() {
            return None;
        }
        let room = bytes / Elements::size_of_one(pair);
        let mut most_cells = room / 5 * 4;
        // A device's elements are not ours to scan.
        let is_probed = pair.is_remote() && !pair.is_distributed() || !mismatches.is_empty();
        if is_probed && pair.len() > DEVICE_SAMPLE {
            most_cells = most_cells.min(DEVICE_SAMPLE / 8);
        }
        let grid = CellGrid::new(pair.shape(), most_cells);
        Some(Self {
            rules: rejecting.iter().map(|criterion| Rule::bind(criterion.clone(), pair)).collect(),
            grid,
            sample_len: if grid.cell_count() < pair.len() { room / 5 } else { 0 },
            probed: is_probed.then(|| mismatches.into()),
            pooled: OnceLock::new(),
        })
    }

    /// Runs a pass that never breaks off. In local memory, the picture's own goes with the first.
    pub(crate) fn scan_with<F: Pass>(&self, pair: &Pair, pass: &F) -> F::Summary {
        if pair.is_remote() || self.probed.is_some() || self.pooled.get().is_some() {
            return pair.run(pass);
        }
        let (pooled, summary) = pass::pool_beside(pair, &self.rules, &self.grid, pass);
        self.pooled.get_or_init(|| pooled);
        summary
    }

    pub(crate) fn finish(self, pair: &Pair, report: &TensorReport) -> Box<Picture> {
        let Self { rules, grid, sample_len, probed, pooled } = self;
        let picture = if let Some(mismatches) = probed {
            Picture::from_probes(pair, &rules, grid, sample_len, mismatches, report)
        } else {
            let pooled = pooled.into_inner().unwrap_or_else(|| pass::pool_all(pair, &rules, &grid));
            Picture::from_pooled(pair, &rules, grid, &spread(pair.len(), sample_len, 0), pooled)
        };
        Box::new(picture)
    }
}

impl Picture {
    fn from_pooled(
        pair: &Pair,
        rules: &[Rule],
        grid: CellGrid,
        sample: &[usize],
        (cells, ulps): Pooled,
    ) -> Self {
        let index = |(k, cell): (usize, &Cell)| cell.index().unwrap_or_else(|| grid.index(k, 0));
        let indices: Vec<_> = cells.iter().enumerate().map(index).collect();
        let (cells, mut sample) = (probe(pair, rules, &indices), probe(pair, rules, sample));
        sample.retain(|probe| probe.entry.is_selected);
        Self {
            cells: Elements::new(pair, &cells),
            sample: Elements::new(pair, &sample),
            grid,
            ulps,
            sampled: None,
        }
    }

    /// One fetch: a few elements of each cell, the known mismatches, and the report's worst.
    fn from_probes(
        pair: &Pair,
        rules: &[Rule],
        grid: CellGrid,
        sample_len: usize,
        mismatches: Vec<usize>,
        report: &TensorReport,
    ) -> Self {
        let is_sampled = pair.len() > DEVICE_SAMPLE;
        let per_cell = if is_sampled { DEVICE_SAMPLE / grid.cell_count() } else { usize::MAX };
        let in_cell = |k| {
            let places = spread(grid.cell_len(k), per_cell, 0);
            places.into_iter().map(|place| grid.index(k, place)).collect::<Vec<_>>()
        };
        let flat = |index: &[usize]| {
            index.iter().zip(pair.shape()).fold(0, |flat, (k, extent)| flat * extent + k)
        };
        let worst = report.worst.iter().map(|element| flat(&element.index));
        let mut indices: Vec<_> =
            (0..grid.cell_count()).flat_map(in_cell).chain(mismatches).chain(worst).collect();
        indices.sort_unstable();
        indices.dedup();

        let mut probes = probe(pair, rules, &indices);
        let (dtypes, mut ulps) = (pair.dtypes(), Ulps::default());
        let mut cells: Vec<Option<(u32, Probe)>> = vec![None; grid.cell_count()];
        for &probe in &probes {
            let Probe { entry: Entry { index, actual, expected, is_selected, .. }, is_rejected } =
                probe;
            if is_selected {
                ulps.add_one(dtypes[0], actual, expected);
            }
            let key = pool::key(actual, expected, is_rejected, Working::holding(dtypes));
            let cell = &mut cells[grid.cell_of(index)];
            if cell.is_none_or(|(best, _)| key > best) {
                *cell = Some((key, probe));
            }
        }
        let cells: Vec<_> = cells.into_iter().flatten().map(|(_, probe)| probe).collect();
        probes.retain(|probe| probe.entry.is_selected);
        let sample: Vec<_> =
            spread(probes.len(), sample_len, 0).iter().map(|&k| probes[k]).collect();
        let (cells, sample) = (Elements::new(pair, &cells), Elements::new(pair, &sample));
        Self { grid, cells, sample, ulps, sampled: is_sampled.then_some(probes.len()) }
    }
}

/// Of the rules that failed, those behind the report's mismatches. There are none if one has a
/// caller's check.
pub(crate) fn rejecting<'a>(
    failed: impl Iterator<Item = &'a Rule> + Clone,
    report: &TensorReport,
) -> Vec<Criterion> {
    if report.mismatches.unwrap_or(0) == 0
        || failed.clone().any(|rule| rule.parts.traits.asks_caller)
    {
        return Vec::new();
    }
    failed.filter(|rule| rule.counts_mismatches()).map(|rule| rule.criterion.clone()).collect()
}

fn probe(pair: &Pair, rules: &[Rule], indices: &[usize]) -> Vec<Probe> {
    let entries = pair.gather(indices);
    let mut rejected: Vec<_> =
        rules.iter().flat_map(|rule| rule.rejected(&entries, pair)).collect();
    rejected.sort_unstable();
    let probe =
        |entry: Entry| Probe { is_rejected: rejected.binary_search(&entry.index).is_ok(), entry };
    entries.into_iter().map(probe).collect()
}
