//! Each element's own scale: the tensor's, times the factors of its row and its column.
//!
//! No factor is below 1. So a line is measured only for an element that the tensor's scale does not
//! clear, and a plain pass pays nothing.

use std::{ops::Range, sync::OnceLock};

use serde::{Deserialize, Serialize};

use super::large::LargeLines;
use crate::{
    backend::{Direction, LineScaling, Lines},
    scan::{Block, Pair, Working},
    simd::BitSet,
};

/// Neighbouring columns share cache lines, so this many are measured together.
const STRIP_WIDTH: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LineScales {
    pub scaling: LineScaling,
    /// The rows and the columns, if they were measured beforehand.
    known: Option<[LargeLines; 2]>,
    #[serde(skip)]
    strips: OnceLock<Box<[OnceLock<LargeLines>]>>,
}

impl LineScales {
    pub(crate) fn new(scaling: LineScaling, pair: &Pair) -> Self {
        let known = pair.is_distributed().then(|| scaling.all_large(pair));
        Self { scaling, known, strips: OnceLock::new() }
    }

    /// For each of some elements, how many times the tensor's scale its own is.
    pub(crate) fn factors(&self, indices: &[usize], pair: &Pair) -> Vec<f64> {
        let LineScaling { rows, columns, .. } = self.scaling;
        let width = columns.map_or(1, |columns| columns.count);
        let large = |lines: Option<Lines>, line_of: &dyn Fn(usize) -> usize| {
            let mut numbers = Vec::from_iter(indices.iter().map(|&index| line_of(index)));
            numbers.sort_unstable();
            numbers.dedup();
            lines.map(|lines| self.scaling.large(&lines, &numbers, pair)).unwrap_or_default()
        };
        let measured;
        let [of_rows, of_columns] = match &self.known {
            Some(known) => known,
            None => {
                measured = [large(Some(rows), &|k| rows.row_of(k)), large(columns, &|k| k % width)];
                &measured
            }
        };
        indices
            .iter()
            .map(|&k| of_rows.factor(rows.row_of(k)) * of_columns.factor(k % width))
            .collect()
    }

    /// The places at which large lines cross each of `lines`, if there are few enough for one of them
    /// to dominate a line's error.
    pub(crate) fn crossings(&self, lines: &Lines, pair: &Pair) -> Vec<usize> {
        const MOST_CROSSINGS: usize = 64;
        let (rows, Some(columns)) = (&self.scaling.rows, &self.scaling.columns) else {
            return Vec::new();
        };
        let (width, mut places) = (columns.count, Vec::new());
        if lines.direction == Direction::Columns {
            let sampled = lines.sampled().sorted();
            let mut numbers: Vec<_> = sampled.iter().map(|row| rows.row_of(row * width)).collect();
            numbers.dedup();
            let large = self.scaling.large(rows, &numbers, pair);
            places.extend(
                sampled.into_iter().filter(|row| large.factor(rows.row_of(row * width)) > 1.0),
            );
        } else {
            let is_large = |column: usize| {
                self.strip(columns, column / STRIP_WIDTH, pair).factor(column) > 1.0
            };
            places.extend((0..lines.sampled().len).filter(|place| is_large(place % width)));
        }
        let most = match lines.direction {
            Direction::Rows => (lines.sampled().len / 4).min(MOST_CROSSINGS),
            Direction::Columns => lines.sampled().count / 4,
        };
        if places.len() <= most { places } else { Vec::new() }
    }

    /// Takes out of `suspects` those in a large line that `passes`, given its place and its factor.
    pub(crate) fn clear(
        &self,
        block: &mut Block,
        suspects: &mut BitSet,
        passes: impl Fn(&Block, usize, f64) -> bool,
    ) {
        let (rows, start, pair) = (&self.scaling.rows, block.start(), block.pair());
        let large_rows = self.large_rows(block, suspects);
        let mut hopeful = match suspects.count() > STRIP_WIDTH {
            true => self.in_large_columns(start..start + block.len(), pair),
            false => *suspects,
        };
        large_rows.0.iter().for_each(|&(row, _)| hopeful.insert(places_of(rows.row(row), block)));
        hopeful.intersect(suspects);
        hopeful.retain(|k| {
            let of_column = self.scaling.columns.map_or(1.0, |columns| {
                let column = (start + k) % columns.count;
                self.strip(&columns, column / STRIP_WIDTH, pair).factor(column)
            });
            passes(block, k, large_rows.factor(rows.row_of(start + k)) * of_column)
        });
        suspects.exclude(&hopeful);
    }

    /// Among those that have a suspect.
    fn large_rows(&self, block: &mut Block, suspects: &BitSet) -> LargeLines {
        let (rows, start, places) =
            (&self.scaling.rows, block.start(), self.scaling.rows.sampled());
        let mut large = Vec::new();
        for row in rows.row_of(start)..=rows.row_of(start + block.len() - 1) {
            let own = places_of(rows.row(row), block);
            if suspects.count_in(own.clone()) == 0 {
                continue;
            }
            let at_hand = places.places().map(|place| own.start + place);
            let factor = match &self.known {
                Some([known, _]) => Some(known.factor(row)),
                None if own.len() < rows.row(row).len() => {
                    Some(self.scaling.large(rows, &[row], block.pair()).factor(row))
                }
                None if block.exact_lanes() == Some(Working::Single) => {
                    let expected = block.lanes(Working::Single).0[1].as_chunks().0;
                    let (value, scale) =
                        (|k: usize| f64::from(f32::from_le_bytes(expected[k])), self.scaling.scale);
                    // Nearly every row has too many small values, and counting them takes no branch.
                    let is_small = |&k: &usize| (value(k) != 0.0) & (value(k).abs() <= scale);
                    let small = match places.count == places.len {
                        true => (own.start..own.start + places.len).filter(is_small).count(),
                        false => at_hand.clone().filter(is_small).count(),
                    };
                    (4 * small < places.count)
                        .then(|| self.scaling.factor(at_hand.map(|k| value(k).into())))
                        .flatten()
                }
                None => self.scaling.factor(at_hand.map(|k| block.values(k).1)),
            };
            large.extend(factor.filter(|&factor| factor > 1.0).map(|factor| (row, factor)));
        }
        LargeLines(large)
    }

    /// The places of a block that lie in a large column.
    fn in_large_columns(&self, held: Range<usize>, pair: &Pair) -> BitSet {
        let mut found = BitSet::default();
        let Some(columns) = &self.scaling.columns else { return found };
        let (width, first) = (columns.count, held.start % columns.count);
        let mut mark = |large: &LargeLines| {
            for (column, _) in &large.0 {
                let places = ((column + width - first) % width..held.len()).step_by(width);
                places.for_each(|k| found.insert(k..k + 1));
            }
        };
        match &self.known {
            Some([_, known]) => mark(known),
            None => {
                let end = first + held.len().min(width);
                let wrapped = 0..end.saturating_sub(width).div_ceil(STRIP_WIDTH);
                let strips =
                    (first / STRIP_WIDTH..end.min(width).div_ceil(STRIP_WIDTH)).chain(wrapped);
                strips.for_each(|strip| mark(self.strip(columns, strip, pair)));
            }
        }
        found
    }

    /// It has the large columns of this strip, at least.
    fn strip(&self, columns: &Lines, strip: usize, pair: &Pair) -> &LargeLines {
        if let Some([_, known]) = &self.known {
            return known;
        }
        let blank = || (0..columns.count.div_ceil(STRIP_WIDTH)).map(|_| OnceLock::new()).collect();
        self.strips.get_or_init(blank)[strip].get_or_init(|| {
            let numbers = Vec::from_iter((strip * STRIP_WIDTH..columns.count).take(STRIP_WIDTH));
            self.scaling.large(columns, &numbers, pair)
        })
    }
}

/// The part of a range of indices that a block holds.
fn places_of(indices: Range<usize>, block: &Block) -> Range<usize> {
    let (start, end) = (block.start(), block.start() + block.len());
    indices.start.max(start) - start..indices.end.min(end) - start
}
