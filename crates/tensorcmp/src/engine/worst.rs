//! The worst elements.
//!
//! The few worst elements lie in the few blocks with the worst maxima. So the scan ranks blocks
//! only, and single elements are looked at afterwards, however many of them fail.

use std::ops::Range;

use crate::{
    measure::severity,
    scan::{Block, Pair, Precision, sweep},
    simd::*,
    wire::wire,
};

const KEPT: usize = 5;

/// Rejected elements come before all others, and then the larger error.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    rejected: bool,
    severity: f64,
}

wire! { Rank { rejected, severity } }

struct Candidate {
    rank: Rank,
    range: Range<usize>,
    rejected: Mask,
}

wire! { Candidate { rank, range, rejected } }

/// Worst first; ties go to the lowest index.
#[derive(Default)]
pub(super) struct Worst {
    blocks: Vec<Candidate>,
}

wire! { Worst { blocks } }

impl Worst {
    /// `largest` is the largest severity in the block, rejected or not.
    pub(super) fn add(&mut self, block: &mut Block, rejected: Option<&Mask>, largest: f64) {
        let mut rank = Rank { rejected: rejected.is_some(), severity: largest };
        // A tile's blocks come in rising order, so this one loses a tie.
        let is_outranked = |rank| self.blocks.get(KEPT - 1).is_some_and(|last| last.rank >= rank);
        if is_outranked(rank) || !rank.rejected && largest == 0.0 {
            return;
        }
        if let Some(rejected) = rejected.filter(|rejected| rejected.count() < block.len()) {
            rank.severity = largest_rejected(block, rejected);
        }
        self.insert(Candidate {
            rank,
            range: block.start()..block.start() + block.len(),
            rejected: rejected.copied().unwrap_or_default(),
        });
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
        let precision = Precision::holding(pair.dtypes());
        let any_rejected = self.blocks.first().is_some_and(|block| block.rank.rejected);
        let elements = |block: &Candidate| {
            let elements =
                if any_rejected { block.rejected } else { Mask::filled(block.range.len()) };
            Vec::from_iter(elements.iter().map(|k| block.range.start + k))
        };
        let mut podium = Podium::default();
        // Each fetch from a cluster may compute chunks anew, so it is asked only once.
        for blocks in self.blocks.chunks(if pair.is_scattered() { KEPT } else { 1 }) {
            if !podium.has_place_for(blocks[0].rank.severity, blocks[0].range.start) {
                break;
            }
            let indices: Vec<_> = blocks.iter().flat_map(elements).collect();
            for (index, a, e) in pair.gather(&indices) {
                match severity(a, e, precision) {
                    0.0 if !any_rejected => {}
                    severity => podium.offer(severity, index),
                }
            }
        }
        podium.indices()
    }
}

/// The worst elements offered so far, with their severities. Ties go to the lowest index.
#[derive(Default)]
pub(super) struct Podium(Vec<(f64, usize)>);

impl Podium {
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

fn largest_rejected(block: &mut Block, rejected: &Mask) -> f64 {
    let swept = block
        .exact_lanes()
        .and_then(|precision| sweep!(block, precision, pairs => largest_in(pairs, rejected)));
    swept.unwrap_or_else(|| {
        let precision = Precision::holding(block.pair().dtypes());
        let values = rejected.iter().map(|k| block.values(k));
        values.map(|(a, e)| severity(a, e, precision)).fold(0.0, f64::max)
    })
}

/// `None` if the difference of a finite pair overflows the lanes.
#[inline(always)]
fn largest_in<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, rejected: &Mask) -> Option<f64> {
    let mut largest = V::all(pairs.simd, 0.0);
    let mut unmatched = V::Mask::splat(pairs.simd, false);
    for (group, &word) in rejected.words.iter().enumerate().filter(|(_, word)| **word != 0) {
        pairs.for_each_in_group(
            group,
            #[inline(always)]
            |lane, a, e| {
                let counted = V::Mask::from_bitmask(pairs.simd, word >> lane) & !a.same_as(e);
                largest = largest.raised_to((a - e).abs().or_zero(counted));
                unmatched |= counted & !(a.finite() & e.finite());
            },
        );
    }
    if unmatched.any_true() {
        Some(f64::INFINITY)
    } else {
        Some(largest.largest()).filter(|x| x.is_finite())
    }
}
