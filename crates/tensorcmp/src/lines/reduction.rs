//! Setting a reduction up, and its plain definition.

use super::LineRms;
use crate::{
    DType, Value,
    backend::{Direction, Fills, Lattice, LineLimit, LineSums, Lines, Reduction},
    dtype::{exponent_of, pow2},
    scan::{Block, Pair, Working},
};

/// Rows that are kept are joined as far as it takes to have no more than this.
const MOST_KEPT: usize = 1 << 20;

impl Lines {
    /// With more columns than this, none is tested.
    pub(crate) const MOST_COLUMNS: usize = 1 << 17;

    /// Along the last axis.
    pub(crate) fn new(direction: Direction, pair: &Pair) -> Self {
        let (last_axis, tensor_len) = (pair.shape().last().map_or(1, |&n| n.max(1)), pair.len());
        match direction {
            Direction::Rows => Self::rows(Self::MIN_LEN.next_multiple_of(last_axis), tensor_len),
            Direction::Columns => {
                Self { direction, row_len: last_axis, count: last_axis, tensor_len }
            }
        }
    }

    fn rows(row_len: usize, tensor_len: usize) -> Self {
        Self {
            direction: Direction::Rows,
            row_len,
            count: (tensor_len / row_len).max(1),
            tensor_len,
        }
    }

    /// The columns, if there are several but at most `most`, and at least `least_len` rows.
    pub(crate) fn columns(pair: &Pair, least_len: usize, most: usize) -> Option<Self> {
        let columns = Self::new(Direction::Columns, pair);
        ((2..=most).contains(&columns.count) && pair.len() / columns.count >= least_len)
            .then_some(columns)
    }

    /// The index of a place in a line.
    pub(crate) fn index(&self, line: usize, place: usize) -> usize {
        match self.direction {
            Direction::Rows => line * self.row_len + place,
            Direction::Columns => place * self.row_len + line,
        }
    }

    /// The indices of the same places in each of some lines, one line after another.
    pub(crate) fn indices(
        &self,
        lines: impl IntoIterator<Item = usize>,
        places: Lattice,
    ) -> Vec<usize> {
        let mut indices = Vec::new();
        for line in lines {
            indices.extend(places.places().map(|place| self.index(line, place)));
        }
        indices
    }

    /// Those of a line that failed, unless they are too many to fetch for a table.
    pub(crate) fn indices_to_show(&self, line: usize) -> Vec<usize> {
        match self.direction {
            Direction::Rows if self.row(line).len() > 1 << 16 => Vec::new(),
            Direction::Rows => self.row(line).collect(),
            Direction::Columns => self.indices([line], self.sampled()),
        }
    }

    /// The row that an element is in.
    pub(crate) fn row_of(&self, index: usize) -> usize {
        (index / self.row_len).min(self.count - 1)
    }
}

impl Reduction {
    /// Holds each row to a limit. `scale` is the typical magnitude of expected.
    pub(crate) fn judging(pair: &Pair, scale: f64, fills: Fills, limit: LineLimit) -> Self {
        let rows = Lines::new(Direction::Rows, pair);
        let smallest = (limit.rtol.min(1.0) * scale / 16.0 + limit.tiny).min(limit.negligible);
        Self { limit: Some(limit), ..Self::new(rows, pair, scale, fills, smallest) }
    }

    /// Keeps each row's RMS.
    pub(crate) fn keeping(pair: &Pair, scale: f64, fills: Fills) -> Self {
        let rows = Lines::new(Direction::Rows, pair);
        let rows = Lines::rows(rows.row_len * rows.count.div_ceil(MOST_KEPT), pair.len());
        let smallest = Working::holding(pair.dtypes()).format().epsilon() / 4.0 * (scale / 16.0);
        Self::new(rows, pair, scale, fills, smallest)
    }

    /// Errors as small as `smallest` must not be lost in the sums.
    fn new(lines: Lines, pair: &Pair, scale: f64, fills: Fills, smallest: f64) -> Self {
        // It lands near 2^−40, far above what underflows.
        let most = Working::holding(pair.dtypes()).format().bias - 1;
        let gain = pow2((-40 - exponent_of(smallest)).clamp(-most, most));
        let (floor, fills) = (scale / 16.0, pair.exactly(fills.far_from(scale)));
        Self { lines, floor, fills, gain, excused_beyond: None, peak_beyond: None, limit: None }
    }

    /// The same terms, summed along other lines and all kept.
    pub(crate) fn along(&self, lines: Lines) -> Self {
        Self { lines, peak_beyond: None, limit: None, ..*self }
    }

    /// Whether a pair adds anything.
    pub(crate) fn counts(&self, a: Value, e: Value) -> bool {
        let is_excused = self.excused_beyond.is_some_and(|tolerance| tolerance.is_exceeded(a, e));
        a.is_finite() && e.is_finite() && !is_excused
    }

    /// `[|a − e|, |e|]`, as a line counts them.
    pub(crate) fn terms(&self, a: Value, e: Value) -> [f64; 2] {
        match (self.counts(a, e), self.fills.cover(e)) {
            (false, _) => [0.0; 2],
            (true, false) => [a.distance(e).real(), e.magnitude().min(f64::MAX)],
            (true, true) => [a.distance(e).real() / e.magnitude() * self.floor, 0.0],
        }
    }

    /// Runs `add` with the excused pairs as zeros, and tells it whether it may sweep the block.
    pub(super) fn without_excused(&self, block: &mut Block, add: impl FnOnce(&mut Block, bool)) {
        match self.excused_beyond.and_then(|tolerance| tolerance.exceeding(block)) {
            None => add(block, true),
            Some(_) if !block.dtypes().into_iter().all(DType::has_zero) => add(block, false),
            Some(excused) => block.with_zeros_at(&excused, |block| add(block, true)),
        }
    }

    /// The sums of the squares of the terms, each times its gain.
    pub(super) fn squares(
        &self,
        values: impl Iterator<Item = (Value, Value)>,
        gains: [f64; 2],
    ) -> [f64; 2] {
        values
            .map(|(a, e)| self.terms(a, e))
            .fold([0.0; 2], |sums, terms| [0, 1].map(|k| sums[k] + (terms[k] * gains[k]).powi(2)))
    }

    pub(super) fn rms(&self, number: usize, sums: &LineSums) -> LineRms {
        let LineSums { compared, error, size, peak, .. } = *sums;
        let [error, size] = [error, size].map(|sum| (sum / compared.max(1.0)).sqrt() / self.gain);
        LineRms { number, compared, is_short: self.is_short(sums), error, size, peak }
    }

    pub(super) fn is_short(&self, sums: &LineSums) -> bool {
        // A mask that takes half the rows leaves a column half its sample.
        let is_column = self.lines.direction == Direction::Columns;
        sums.compared < sums.len.min((Lines::MIN_LEN >> u8::from(is_column)) as f64)
    }

    /// The RMS error that a line of this size may have.
    pub(crate) fn bound(&self, limit: &LineLimit, size: f64) -> f64 {
        limit.rtol * (size + self.floor) + limit.tiny
    }
}
