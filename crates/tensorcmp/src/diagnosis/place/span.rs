//! The indices of one axis that a fault touches: a range, a period or a list.

use std::ops::Range;

use super::axis_counts::Profile;

/// Where the wrong indices have this many wrong elements each, one with none is no accident.
const SURE_COUNT: u32 = 8;

#[derive(Clone, PartialEq)]
pub(crate) enum Span {
    Solid(Range<usize>),
    /// The indices of the range that leave one of the residues, which are in rising order.
    Periodic {
        range: Range<usize>,
        period: usize,
        residues: Vec<usize>,
    },
    /// In rising order.
    Listed(Vec<usize>),
}

impl Span {
    /// `None` if no index has a wrong element.
    pub(super) fn of(profile: &Profile, extent: usize) -> Option<Self> {
        Self::of_indices(profile, extent, without_strays(&profile.counts))
    }

    /// The same with the benefit of every doubt, for a fault that is weak at some of its indices.
    pub(super) fn generous(profile: &Profile, extent: usize) -> Option<Self> {
        if let Some(Self::Periodic { period, residues, .. }) = Self::of(profile, extent) {
            return Some(Self::Periodic { range: 0..extent, period, residues });
        }
        let indices = (0..profile.counts.len()).filter(|&index| profile.counts[index] > 0);
        Self::of_indices(profile, extent, indices.collect())
    }

    fn of_indices(profile: &Profile, extent: usize, indices: Vec<usize>) -> Option<Self> {
        let range = *indices.first()?..indices.last()? + 1;
        let folded = extent > profile.counts.len() || profile.span.len() > 2 * range.len() + 4096;
        let range = if folded { profile.span.clone() } else { range };
        let mut counts: Vec<_> = indices.iter().map(|&index| profile.counts[index]).collect();
        let sure = *counts.select_nth_unstable(indices.len() / 2).1 >= SURE_COUNT;
        if let Some(periodic) = Self::periodic(&indices, range.clone(), extent, sure) {
            return Some(periodic);
        }
        let gapless = indices.len() == range.len();
        if folded || gapless || !sure && indices.len() >= 4.max(range.len() / 8) {
            // Zeros and masks are never wrong, and can fray the ends of a thin slice.
            let frayed = !sure && !gapless && range.len() * 10 >= extent * 8;
            return Some(Self::Solid(if frayed { 0..extent } else { range }));
        }
        Some(Self::Listed(indices))
    }

    /// The indices that have far more wrong elements than most, as where two bands cross.
    pub(super) fn of_heaviest(profile: &Profile, extent: usize) -> Option<Self> {
        let mut counts = profile.counts.clone();
        let usual = u64::from(*counts.select_nth_unstable(profile.counts.len() / 2).1);
        let heavy = |&index: &usize| u64::from(profile.counts[index]) > 2 * usual + 2;
        let indices: Vec<_> = (0..profile.counts.len()).filter(heavy).collect();
        let range = *indices.first()?..indices.last()? + 1;
        let is_frame = range.len() == extent && indices.chunk_by(|x, y| x + 1 == *y).count() == 2;
        match () {
            () if extent > profile.counts.len() => None,
            () if is_frame => Some(Self::Listed(indices)),
            () => (2 * range.len() <= extent).then_some(Self::Solid(range)),
        }
    }

    /// `indices` rise, and may be only some of those in `range`. `sure` says that none is missing.
    pub(super) fn periodic(
        indices: &[usize],
        range: Range<usize>,
        extent: usize,
        sure: bool,
    ) -> Option<Self> {
        let indices = &indices[..indices.len().min(4096)];
        let (first, last) = (*indices.first()?, *indices.last()?);
        let run_starts = indices.windows(2).filter(|w| w[1] > w[0] + 1).map(|w| w[1] - first);
        let mut periods: Vec<_> = (2..=8).chain((4..=10).map(|k| 1 << k)).collect();
        periods.extend(run_starts.take(8).filter(|&period| period <= 4096));
        periods.sort_unstable();
        periods.dedup();

        let mut best: Option<(f64, Self)> = None;
        for period in periods.into_iter().filter(|&period| first + period <= last) {
            let mut hits = vec![0_usize; period];
            indices.iter().for_each(|index| hits[index % period] += 1);
            let most = hits.iter().copied().max()?;
            let residues: Vec<_> = (0..period).filter(|&r| hits[r] * 16 > most).collect();
            let caught: usize = residues.iter().map(|&r| hits[r]).sum();
            let (kept, share) = (residues.len() as f64, residues.len() as f64 / period as f64);
            let within = |range| Self::Periodic { range, period, residues: residues.clone() };
            let (whole, seen) = (within(0..extent), within(first..last + 1));
            let perfect = caught == whole.len() && caught >= 2 * residues.len();
            let repeats = (last - first) / period + 1;
            let surprise = -(caught as f64) * share.ln() - kept * (period as f64).ln();
            let convincing = match repeats {
                2 => perfect && period.is_power_of_two(),
                ..12 => perfect || surprise >= 8.0 && (!sure || caught * 10 >= seen.len() * 9),
                _ => perfect || surprise >= 8.0 && (!sure || caught * 2 >= seen.len()),
            };
            // A multiple of the true period can seem a little tighter, by chance.
            let is_tighter = share <= best.as_ref().map_or(0.9, |(share, _)| share / 1.3);
            if convincing && is_tighter && caught * 50 >= indices.len() * 49 {
                let reaches_the_ends = range.len() + 2 * period >= extent - extent / 8;
                best = Some((share, if reaches_the_ends { whole } else { within(range.clone()) }));
            }
        }
        best.map(|(_, span)| span)
    }

    /// From the first index to the last.
    pub(crate) fn bounds(&self) -> Range<usize> {
        self.nth(0)..self.nth(self.len() - 1) + 1
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Solid(range) => range.len(),
            Self::Periodic { range, period, residues } => {
                members_below(range.end, *period, residues)
                    - members_below(range.start, *period, residues)
            }
            Self::Listed(indices) => indices.len(),
        }
    }

    pub(super) fn nth(&self, n: usize) -> usize {
        match self {
            Self::Solid(range) => range.start + n,
            Self::Periodic { range, period, residues } => {
                let n = n + members_below(range.start, *period, residues);
                n / residues.len() * period + residues[n % residues.len()]
            }
            Self::Listed(indices) => indices[n],
        }
    }

    pub(super) fn contains(&self, index: usize) -> bool {
        match self {
            Self::Solid(range) => range.contains(&index),
            Self::Periodic { range, period, residues } => {
                range.contains(&index) && residues.binary_search(&(index % period)).is_ok()
            }
            Self::Listed(indices) => indices.binary_search(&index).is_ok(),
        }
    }
}

fn members_below(end: usize, period: usize, residues: &[usize]) -> usize {
    end / period * residues.len() + residues.partition_point(|&residue| residue < end % period)
}

/// The indices with wrong elements, less those that have only the odd outlier of the noise.
fn without_strays(counts: &[u32]) -> Vec<usize> {
    let most = counts.iter().copied().max().unwrap_or(0);
    let total = |counts: &mut dyn Iterator<Item = &u32>| counts.map(|&n| u64::from(n)).sum::<u64>();
    let is_weak = |count: u32| count <= most / 8;
    let weak = total(&mut counts.iter().filter(|&&count| is_weak(count)));
    let negligible = weak * 3 <= total(&mut counts.iter());
    let runs = || counts.chunk_by(|&x, &y| (x == 0) == (y == 0));
    let is_stray = |run: &[u32]| run[0] > 0 && run.iter().all(|&count| is_weak(count));
    // Unless strays abound, a weak index stays if it continues strong ones, like a triangle's tip.
    let abound = runs().filter(|run| is_stray(run)).count() > 2 || runs().count() == 1;
    let mut kept = Vec::new();
    let mut start = 0;
    for run in runs() {
        let stays = |k: &usize| !negligible || !is_weak(run[*k]) || !abound && !is_stray(run);
        if run[0] > 0 {
            kept.extend((0..run.len()).filter(stays).map(|k| start + k));
        }
        start += run.len();
    }
    kept
}
