//! Lines that are far larger than the rest, such as the first rows of causal attention.
//!
//! Where sums cancel in such a line, the error is of the line's size and not of the tensor's.

use std::{collections::BTreeMap, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use crate::{
    Value,
    backend::{Lattice, LineScaling, Lines},
    dispatch::{Pass, RemotePass, sent_as_it_is},
    scan::{Block, Fold, Pair},
};

/// With fewer live values than this, a line has no scale of its own.
const MIN_LIVE: usize = 16;

/// Each fetch from a device or a cluster brings this many lines.
const BATCH: usize = 4096;

/// Each large line's number and factor, in rising order of number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LargeLines(pub Vec<(usize, f64)>);

impl LargeLines {
    pub(super) fn factor(&self, line: usize) -> f64 {
        self.0.binary_search_by_key(&line, |&(number, _)| number).map_or(1.0, |at| self.0[at].1)
    }
}

impl LineScaling {
    /// How many times `scale` a line's own scale is, if that is over 2. It takes the line's sampled values.
    ///
    /// That scale is twice the lower quartile of the live magnitudes, which for a bell curve is their
    /// median. It takes three quarters of a line to raise it, and a fill that is too rare to be known
    /// can be as much. Sums that cancel are told from that by having both signs, and by being spread out.
    pub(super) fn factor(&self, values: impl Iterator<Item = Value>) -> Option<f64> {
        let (mut sizes, mut len, mut negative, mut small) = ([0.0; Lattice::USUAL_COUNT], 0, 0, 0);
        for value in values.filter_map(|value| self.fills.live(value)) {
            small += usize::from(value.abs() <= self.scale);
            if 4 * small >= Lattice::USUAL_COUNT {
                return None;
            }
            (sizes[len], len, negative) =
                (value.abs(), len + 1, negative + usize::from(value < 0.0));
        }
        if len < MIN_LIVE || 8 * negative.min(len - negative) < len {
            return None;
        }
        sizes[..len].sort_unstable_by_key(|size| size.to_bits());
        let [lower, upper] = [1, 3].map(|quarters| sizes[(len - 1) * quarters / 4]);
        (lower > self.scale && upper >= 1.25 * lower).then(|| 2.0 * (lower / self.scale))
    }

    /// Among some lines, which are in rising order.
    pub(super) fn large(&self, lines: &Lines, numbers: &[usize], pair: &Pair) -> LargeLines {
        let (places, alone, mut large) = (lines.sampled(), pair.expected_alone(), Vec::new());
        for batch in numbers.chunks(BATCH).take_while(|_| pair.hardware.go_on().is_ok()) {
            let values = alone.gather_side(1, &lines.indices(batch.iter().copied(), places), |e| e);
            let factors = values.chunks(places.count).map(|line| self.factor(line.iter().copied()));
            large.extend(
                batch.iter().zip(factors).filter_map(|(&line, factor)| Some((line, factor?))),
            );
        }
        LargeLines(large)
    }

    /// All the large rows, and all the large columns.
    pub(super) fn all_large(&self, pair: &Pair) -> [LargeLines; 2] {
        let LargeLineCounts { mut rows, split } =
            pair.expected_alone().run(&LargeLinePass::new(*self));
        let [split_rows, columns] = split.map(|counts| {
            let has_a_chance = |[small, large]: [u8; 2]| large >= 12 && 3 * small <= large;
            Vec::from_iter(
                counts.into_iter().filter(|(_, own)| has_a_chance(*own)).map(|(line, _)| line),
            )
        });
        rows.extend(self.large(&self.rows, &split_rows, pair).0);
        rows.sort_unstable_by_key(|&(row, _)| row);
        let columns = self.columns.map(|lines| self.large(&lines, &columns, pair));
        [LargeLines(rows), columns.unwrap_or_default()]
    }
}

/// For a cluster, whose workers cannot look along a line when they meet a suspect.
pub(crate) struct LargeLinePass {
    scaling: LineScaling,
    /// The sampled places of a row and of a column, in rising order.
    places: [Vec<usize>; 2],
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LargeLineCounts {
    /// The large ones among those that one block holds whole.
    rows: Vec<(usize, f64)>,
    /// For each other row and each column, its live values that are within the scale and beyond it.
    split: [BTreeMap<usize, [u8; 2]>; 2],
}

impl LargeLinePass {
    pub(crate) fn new(scaling: LineScaling) -> Self {
        let places = [Some(scaling.rows), scaling.columns];
        Self {
            scaling,
            places: places.map(|lines| lines.map_or(Vec::new(), |own| own.sampled().sorted())),
        }
    }

    fn count(&self, counts: &mut BTreeMap<usize, [u8; 2]>, line: usize, value: Value) {
        if let Some(live) = self.scaling.fills.live(value) {
            counts.entry(line).or_default()[usize::from(live.abs() > self.scaling.scale)] += 1;
        }
    }
}

impl Fold for LargeLinePass {
    type Summary = LargeLineCounts;

    fn start(&self) -> LargeLineCounts {
        LargeLineCounts::default()
    }

    fn add(&self, found: &mut LargeLineCounts, block: &mut Block) -> ControlFlow<()> {
        let (LineScaling { rows, columns, .. }, held) =
            (self.scaling, block.start()..block.start() + block.len());
        let value = |index: usize| block.values(index - held.start).1;
        for row in rows.row_of(held.start)..=rows.row_of(held.end - 1) {
            let indices = self.places[0].iter().map(|&place| rows.index(row, place));
            if held.start <= rows.row(row).start && rows.row(row).end <= held.end {
                found
                    .rows
                    .extend(self.scaling.factor(indices.map(value)).map(|factor| (row, factor)));
            } else {
                let own = indices.filter(|index| held.contains(index));
                own.for_each(|index| self.count(&mut found.split[0], row, value(index)));
            }
        }
        let width = columns.map_or(0, |columns| columns.count);
        for first in self.places[1].iter().map(|row| row * width) {
            let own = first.max(held.start)..(first + width).min(held.end);
            own.for_each(|index| self.count(&mut found.split[1], index - first, value(index)));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, found: &mut LargeLineCounts, other: LargeLineCounts) {
        found.rows.extend(other.rows);
        for (own, other) in found.split.iter_mut().zip(other.split) {
            for (line, [small, large]) in other {
                let counts = own.entry(line).or_default();
                *counts = [counts[0] + small, counts[1] + large];
            }
        }
    }
}

impl Pass for LargeLinePass {
    const ROUNDS: bool = false;

    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::LargeLines(self.scaling)
    }
}
