//! Setting a reduction up, and its plain definition.

use crate::{
    Value,
    backend::{Direction, LineLimit, LineSums, Lines, Reduction},
    dtype::{exponent_of, pow2},
    live::{is_above, mask_ceiling},
    scan::{Pair, Working},
};

/// Rows that are kept are joined as far as it takes to have no more than this.
const MOST_KEPT: usize = 1 << 20;

impl Lines {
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

    /// The row that an element is in.
    pub(crate) fn row_of(&self, index: usize) -> usize {
        (index / self.row_len).min(self.count - 1)
    }
}

impl LineSums {
    pub(super) fn is_short(&self) -> bool {
        self.compared < self.len.min(Lines::MIN_LEN as f64)
    }
}

impl Reduction {
    /// Holds each row to a limit. `scale` is the typical magnitude of expected.
    pub(crate) fn judging(pair: &Pair, scale: f64, limit: LineLimit) -> Self {
        Self {
            limit: Some(limit),
            ..Self::new(Lines::new(Direction::Rows, pair), pair, scale, limit)
        }
    }

    /// Keeps each line's RMS.
    pub(crate) fn keeping(direction: Direction, pair: &Pair, scale: f64) -> Self {
        let mut lines = Lines::new(direction, pair);
        if direction == Direction::Rows {
            lines = Lines::rows(lines.row_len * lines.count.div_ceil(MOST_KEPT), pair.len());
        }
        let rtol = Working::holding(pair.dtypes()).format().epsilon() / 4.0;
        Self::new(lines, pair, scale, LineLimit { rtol, tiny: 0.0 })
    }

    /// Errors as small as `finest` allows must not be lost in the sums.
    fn new(lines: Lines, pair: &Pair, scale: f64, finest: LineLimit) -> Self {
        let (dtypes, floor) = (pair.dtypes(), scale / 16.0);
        // The smallest error that can fail a line lands near 2^−40, far above what underflows.
        let most = Working::holding(dtypes).format().bias - 1;
        let smallest = finest.rtol.min(1.0) * floor + finest.tiny;
        let gain = pow2((-40 - exponent_of(smallest)).clamp(-most, most));
        // With nothing else in the tensor, there is nothing for an attention mask to hide.
        let mask_ceiling = if scale == 0.0 {
            f64::NEG_INFINITY
        } else {
            (mask_ceiling(dtypes).min(-16.0 * scale) as f32).into()
        };
        Self { lines, floor, mask_ceiling, gain, excused_beyond: None, limit: None }
    }

    /// `[|a − e|, |e|]`, as a line counts them.
    pub(super) fn terms(&self, a: Value, e: Value) -> [f64; 2] {
        let is_excused = self.excused_beyond.is_some_and(|tolerance| tolerance.is_exceeded(a, e));
        match (a.is_finite() && e.is_finite() && !is_excused, is_above(e, self.mask_ceiling)) {
            (false, _) => [0.0; 2],
            (true, true) => [a.distance(e).real(), e.magnitude().min(f64::MAX)],
            (true, false) => [a.distance(e).real() / e.magnitude() * self.floor, 0.0],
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

    /// The RMS of the error and of expected.
    pub(super) fn rms(&self, sums: &LineSums) -> [f64; 2] {
        [sums.error, sums.size].map(|sum| (sum / sums.compared.max(1.0)).sqrt() / self.gain)
    }
}
