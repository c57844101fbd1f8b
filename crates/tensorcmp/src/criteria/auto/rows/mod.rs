//! The test of each row's RMS error, which sees small errors that are everywhere.
//!
//! Pairs that are not finite count as zeros. A mask adds nothing to the row's size, and its error
//! is scaled down as if the mask were the size of the floor.
//!
//! Sums from the kernel decide a row only when its verdict is clear. A borderline row is summed
//! again, plainly and in order, so that every tier and layout gives it the same verdict.

mod device;
mod kernel;

use std::{collections::BTreeMap, ops::Range};

use super::scale::{is_above, mask_ceiling};
use crate::{
    DType, Value,
    dtype::{exponent_of, pow2},
    scan::{Block, Pair, Precision},
    wire::{Wire, wire},
};

/// Shorter rows are joined with their neighbours, as their RMS is too noisy to judge.
const MIN_ROW_LEN: usize = 32;

/// A generous bound on the relative error of the kernel's sums.
const UNCERTAINTY: f64 = 1e-4;

/// Rows that are kept are joined as far as it takes to have no more than this.
const MOST_KEPT: usize = 1 << 20;

pub(crate) struct Rows {
    /// Whether each row is kept for the caller, and not judged.
    keeps: bool,
    row_len: usize,
    count: usize,
    /// The last row takes in any elements left over.
    tensor_len: usize,
    /// A row passes if `rms(a − e) <= rtol · (rms(e) + floor) + tiny`.
    rtol: f64,
    floor: f64,
    tiny: f64,
    mask_ceiling: f64,
    /// Sums are of values times this power of two, which keeps their squares in range.
    gain: f64,
}

/// Over part of a row.
#[derive(Clone, Copy, Default)]
struct Sums {
    len: usize,
    /// Σ |a − e|²
    error: f64,
    /// Σ |e|²
    size: f64,
}

wire! { Sums { len, error, size } }

#[derive(Default)]
pub(crate) struct RowTally {
    /// Rows of which only a part has been seen.
    open: BTreeMap<usize, Sums>,
    /// Set at the first block that is not ordinary, as such blocks come in long stretches.
    wary: bool,
    /// The current block's share of each of its rows, kept for its allocation.
    parts: Vec<Sums>,
    pub(super) judged: Judged,
    kept: Vec<KeptRow>,
}

impl Wire for RowTally {
    fn write(&self, out: &mut Vec<u8>) {
        let Self { open, judged, kept, wary: _, parts: _ } = self;
        open.write(out);
        judged.write(out);
        kept.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let (open, (judged, kept)) = Wire::read(bytes)?;
        Some(Self { open, judged, kept, ..Self::default() })
    }
}

/// A row's RMS error, and the RMS of expected.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeptRow {
    pub number: usize,
    pub error: f64,
    pub size: f64,
}

wire! { KeptRow { number, error, size } }

impl RowTally {
    /// In rising order.
    pub(crate) fn kept(&self) -> Vec<KeptRow> {
        let mut rows = self.kept.clone();
        rows.sort_unstable_by_key(|row| row.number);
        rows
    }
}

#[derive(Default)]
pub(super) struct Judged {
    pub failed: u64,
    pub first_failed: Option<usize>,
    /// The factor by which `rtol` would have to grow for every row to pass.
    pub excess: f64,
}

wire! { Judged { failed, first_failed, excess } }

impl Judged {
    fn merge(&mut self, other: &Self) {
        self.failed += other.failed;
        self.first_failed = self.first_failed.into_iter().chain(other.first_failed).min();
        self.excess = self.excess.max(other.excess);
    }
}

/// These get `rtol/2`: a correct cast is off by up to half their epsilon, which is their `rtol`.
pub(super) fn has_byte_float(dtypes: [DType; 2]) -> bool {
    dtypes.iter().any(|dtype| dtype.bits() == 8 && !dtype.is_integer())
}

impl Rows {
    pub(super) fn new(pair: &Pair, rtol: f64, scale: f64, tiny: f64) -> Self {
        let dtypes = pair.dtypes();
        let last_axis = pair.actual.shape().last().map_or(1, |&extent| extent.max(1));
        let row_len = MIN_ROW_LEN.next_multiple_of(last_axis);
        let (rtol, floor) = (rtol / if has_byte_float(dtypes) { 2.0 } else { 4.0 }, scale / 16.0);
        // The smallest error that can fail a row lands near 2^−40, far above what underflows.
        let limit = Precision::holding(dtypes).format().bias - 1;
        let gain = pow2((-40 - exponent_of(rtol.min(1.0) * floor + tiny)).clamp(-limit, limit));
        // With nothing else in the tensor, there is nothing for a mask to hide.
        let mask_ceiling = if scale == 0.0 {
            f64::NEG_INFINITY
        } else {
            (mask_ceiling(dtypes).min(-16.0 * scale) as f32).into()
        };
        Self {
            keeps: false,
            row_len,
            count: (pair.len() / row_len).max(1),
            tensor_len: pair.len(),
            rtol,
            floor,
            tiny,
            mask_ceiling,
            gain,
        }
    }

    pub(crate) fn keeping(pair: &Pair, scale: f64) -> Self {
        let epsilon = Precision::holding(pair.dtypes()).format().epsilon();
        let rows = Self::new(pair, epsilon, scale, 0.0);
        let row_len = rows.row_len * rows.count.div_ceil(MOST_KEPT);
        Self { keeps: true, row_len, count: (pair.len() / row_len).max(1), ..rows }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn number_of(&self, index: usize) -> usize {
        (index / self.row_len).min(self.count - 1)
    }

    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        row * self.row_len..if row + 1 == self.count {
            self.tensor_len
        } else {
            (row + 1) * self.row_len
        }
    }

    pub(crate) fn add(&self, tally: &mut RowTally, block: &mut Block) {
        let (start, end) = (block.start(), block.start() + block.len());
        let rows = self.number_of(start)..self.number_of(end - 1) + 1;
        let mut parts = std::mem::take(&mut tally.parts);
        parts.resize(rows.len(), Sums::default());
        for (part, range) in parts.iter_mut().zip(rows.clone().map(|row| self.range(row))) {
            part.len = range.end.min(end) - range.start.max(start);
        }
        match block.exact_lanes() {
            Some(precision) => self.sweep(block, precision, &mut parts, &mut tally.wary),
            None if block.has_parts() && self.sweep_complex(block, &mut parts) => {}
            None => {
                let mut values = block.all_values();
                for part in parts.iter_mut() {
                    *part = self.sum_values(values.by_ref().take(part.len), [self.gain; 2]);
                }
            }
        }
        rows.zip(&parts).for_each(|(row, part)| self.add_part(tally, row, *part, block.pair()));
        tally.parts = parts;
    }

    pub(crate) fn merge(&self, tally: &mut RowTally, other: &RowTally, pair: &Pair) {
        tally.judged.merge(&other.judged);
        tally.kept.extend(&other.kept);
        other.open.iter().for_each(|(&row, &part)| self.add_part(tally, row, part, pair));
    }

    #[inline]
    fn add_part(&self, tally: &mut RowTally, row: usize, mut sums: Sums, pair: &Pair) {
        let row_len = self.range(row).len();
        if sums.len < row_len {
            let open = tally.open.entry(row).or_default();
            *open = Sums {
                len: open.len + sums.len,
                error: open.error + sums.error,
                size: open.size + sums.size,
            };
            if open.len < row_len {
                return;
            }
            sums = *open;
            tally.open.remove(&row);
        }
        if self.keeps {
            let rms = [sums.error, sums.size].map(|x| (x / sums.len as f64).sqrt() / self.gain);
            let in_range = (rms[0] + rms[1]).is_finite();
            let [error, size] = if in_range { rms } else { self.exact_rms(row, pair) };
            tally.kept.push(KeptRow { number: row, error, size });
        } else if !self.clearly_passes(&sums) {
            self.judge(row, &sums, pair, &mut tally.judged);
        }
    }

    /// A test with no square roots, which is a little stricter than the rule.
    #[inline]
    fn clearly_passes(&self, sums: &Sums) -> bool {
        let absolute = (self.rtol * self.floor + self.tiny) * self.gain;
        let bound = self.rtol * self.rtol * sums.size + absolute * absolute * sums.len as f64;
        sums.error <= bound * (1.0 - UNCERTAINTY) && bound.is_finite()
    }

    fn judge(&self, row: usize, sums: &Sums, pair: &Pair, judged: &mut Judged) {
        let rms = |squares: f64| (squares / sums.len as f64).sqrt() / self.gain;
        let (mut error, mut size) = (rms(sums.error), rms(sums.size));
        let bound = |size: f64| self.rtol * (size + self.floor) + self.tiny;
        let is_clear =
            (error - bound(size)).abs() > UNCERTAINTY * error && (error + size).is_finite();
        if !is_clear {
            [error, size] = self.exact_rms(row, pair);
        }
        if error > bound(size) {
            let excess =
                (error * (1.0 + UNCERTAINTY) - self.tiny) / (self.rtol * (size + self.floor));
            judged.merge(&Judged { failed: 1, first_failed: Some(row), excess });
        }
    }

    /// The RMS of the error and of expected, at any magnitude.
    fn exact_rms(&self, row: usize, pair: &Pair) -> [f64; 2] {
        let values =
            || pair.actual.values(self.range(row)).zip(pair.expected.values(self.range(row)));
        let largest = values()
            .map(|(a, e)| self.terms(a, e))
            .fold([0.0; 2], |[x, y], [error, size]| [error.max(x), size.max(y)]);
        let gains = largest.map(|x| pow2((-exponent_of(x)).clamp(-1022, 1022)));
        let sums = self.sum_values(values(), gains);
        let rms = |squares: f64, gain: f64| (squares / sums.len as f64).sqrt() / gain;
        [rms(sums.error, gains[0]), rms(sums.size, gains[1])]
    }

    /// `[|a − e|, |e|]`, as the row counts them.
    fn terms(&self, a: Value, e: Value) -> [f64; 2] {
        match (a.is_finite() && e.is_finite(), is_above(e, self.mask_ceiling)) {
            (false, _) => [0.0; 2],
            (true, true) => [a.distance(e).real(), e.magnitude().min(f64::MAX)],
            (true, false) => [a.distance(e).real() / e.magnitude() * self.floor, 0.0],
        }
    }

    fn sum_values(&self, values: impl Iterator<Item = (Value, Value)>, gains: [f64; 2]) -> Sums {
        values.map(|(a, e)| self.terms(a, e)).fold(Sums::default(), |sums, [error, size]| Sums {
            len: sums.len + 1,
            error: sums.error + (error * gains[0]).powi(2),
            size: sums.size + (size * gains[1]).powi(2),
        })
    }
}
