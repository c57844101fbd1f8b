//! The worst elements.
//!
//! The few worst elements lie in the few blocks with the worst maxima. So the scan ranks blocks
//! only. Afterwards it ranks the groups of those, and looks at single elements in the worst alone.

use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};

use crate::{
    measure::severity,
    scan::{Block, Entry, Fold, Pair, Working, sweep},
    simd::*,
};

const KEPT: usize = 5;

/// Rejected elements come before all others, and then the larger error.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
struct Rank {
    rejected: bool,
    severity: f64,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    rank: Rank,
    range: Range<usize>,
    rejected: BitSet,
}

/// Worst first; ties go to the lowest index.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Worst {
    blocks: Vec<Candidate>,
    /// From a device, which ranks single elements by itself.
    pub known: Option<Vec<usize>>,
}

impl Worst {
    /// `largest` is the largest severity in the block, rejected or not.
    pub(super) fn add(&mut self, block: &mut Block, rejected: Option<&BitSet>, largest: f64) {
        let range = block.start()..block.start() + block.len();
        let Some(rejected) = rejected else { return self.add_unrejected(range, largest) };
        let mut rank = Rank { rejected: true, severity: largest };
        if self.outranks(rank) {
            return;
        }
        if rejected.count() < block.len() {
            rank.severity = group_maxima(block, rejected).into_iter().fold(0.0, f64::max);
        }
        self.insert(Candidate { rank, range, rejected: *rejected });
    }

    pub(super) fn add_unrejected(&mut self, range: Range<usize>, largest: f64) {
        let rank = Rank { rejected: false, severity: largest };
        if largest != 0.0 && !self.outranks(rank) {
            self.insert(Candidate { rank, range, rejected: BitSet::default() });
        }
    }

    /// A tile's blocks come in rising order, so a new one loses a tie.
    fn outranks(&self, rank: Rank) -> bool {
        self.blocks.get(KEPT - 1).is_some_and(|last| last.rank >= rank)
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.blocks.into_iter().for_each(|candidate| self.insert(candidate));
    }

    fn insert(&mut self, new: Candidate) {
        let is_ahead = |old: &Candidate| {
            old.rank > new.rank || old.rank == new.rank && old.range.start < new.range.start
        };
        self.blocks.insert(self.blocks.partition_point(is_ahead), new);
        self.blocks.truncate(KEPT);
    }

    /// The indices of the worst rejected elements or, if none was rejected, of the largest errors.
    pub(super) fn indices(&self, pair: &Pair) -> Vec<usize> {
        if let Some(known) = &self.known {
            return known.clone();
        }
        let working = Working::holding(pair.dtypes());
        let any_rejected = self.blocks.first().is_some_and(|block| block.rank.rejected);
        let among = |block: &Candidate| {
            if any_rejected { block.rejected } else { BitSet::filled(block.range.len()) }
        };
        let mut top = TopK::default();
        let offer = |top: &mut TopK, indices: Vec<usize>| {
            for Entry { index, actual, expected, .. } in pair.gather(&indices) {
                match severity(actual, expected, working) {
                    0.0 if !any_rejected => {}
                    severity => top.offer(severity, index),
                }
            }
        };
        // Each fetch from a cluster may compute chunks anew, so it is asked only once.
        if pair.is_distributed() {
            offer(
                &mut top,
                self.blocks.iter().flat_map(|block| indices_of(block, among(block))).collect(),
            );
            return top.indices();
        }
        for block in &self.blocks {
            if !top.has_place_for(block.rank.severity, block.range.start) {
                break;
            }
            let among = among(block);
            let mut groups = pair.scan_ranges(&GroupMaxima(&among), [block.range.clone()]);
            groups.sort_by(|x, y| y.1.total_cmp(&x.1));
            for (group, severity) in groups {
                if !top.has_place_for(severity, block.range.start + group * GROUP) {
                    break;
                }
                let mut one = BitSet::default();
                one.words[group] = among.words[group];
                offer(&mut top, indices_of(block, one));
            }
        }
        top.indices()
    }
}

fn indices_of(block: &Candidate, elements: BitSet) -> Vec<usize> {
    elements.iter().map(|k| block.range.start + k).collect()
}

/// Finds the largest severity in each group, among some elements of one block.
struct GroupMaxima<'a>(&'a BitSet);

impl Fold for GroupMaxima<'_> {
    type Summary = Vec<(usize, f64)>;

    fn start(&self) -> Self::Summary {
        Vec::new()
    }

    fn add(&self, groups: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let maxima = group_maxima(block, self.0).into_iter().enumerate();
        groups.extend(maxima.filter(|&(group, _)| self.0.words[group] != 0));
        ControlFlow::Continue(())
    }

    fn merge(&self, groups: &mut Self::Summary, other: Self::Summary) {
        groups.extend(other);
    }
}

/// The worst elements offered so far, with their severities. Ties go to the lowest index.
#[derive(Default)]
pub(super) struct TopK(Vec<(f64, usize)>);

impl TopK {
    fn place_of(&self, severity: f64, index: usize) -> usize {
        self.0.partition_point(|&(old, at)| old > severity || old == severity && at < index)
    }

    pub(super) fn has_place_for(&self, severity: f64, index: usize) -> bool {
        self.place_of(severity, index) < KEPT
    }

    pub(super) fn offer(&mut self, severity: f64, index: usize) {
        self.0.insert(self.place_of(severity, index), (severity, index));
        self.0.truncate(KEPT);
    }

    pub(super) fn indices(self) -> Vec<usize> {
        self.0.into_iter().map(|(_, index)| index).collect()
    }
}

type Maxima = [f64; BLOCK / GROUP];

fn group_maxima(block: &mut Block, among: &BitSet) -> Maxima {
    let swept = block
        .exact_lanes()
        .and_then(|working| sweep!(block, working, pairs => maxima_in(pairs, among)));
    swept.unwrap_or_else(|| {
        let (working, mut maxima) = (Working::holding(block.dtypes()), [0.0; _]);
        for k in among.iter() {
            let (a, e) = block.values(k);
            maxima[k / GROUP] = severity(a, e, working).max(maxima[k / GROUP]);
        }
        maxima
    })
}

/// `None` if the difference of a finite pair overflows the lanes.
#[inline(always)]
fn maxima_in<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, among: &BitSet) -> Option<Maxima> {
    let mut maxima = [0.0; _];
    for (group, &word) in among.words.iter().enumerate().filter(|(_, word)| **word != 0) {
        let mut largest = V::all(pairs.simd, 0.0);
        let mut unmatched = V::Mask::splat(pairs.simd, false);
        pairs.for_each_in_group(
            group,
            #[inline(always)]
            |lane, a, e| {
                let counted = V::Mask::from_bitmask(pairs.simd, word >> lane) & !a.same_as(e);
                largest = largest.raised_to((a - e).abs().or_zero(counted));
                unmatched |= counted & !(a.finite() & e.finite());
            },
        );
        maxima[group] = match largest.largest() {
            _ if unmatched.any_true() => f64::INFINITY,
            f64::INFINITY => return None,
            largest => largest,
        };
    }
    Some(maxima)
}
