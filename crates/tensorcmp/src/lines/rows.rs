//! Adding blocks to rows, and settling each row once it is whole.
//!
//! Sums from the kernel decide a row only when its verdict is clear. A borderline row is summed
//! again, plainly and in order, so that every tier and layout gives it the same verdict.

use super::{Judged, LineRms, LineTotals};
use crate::{
    backend::{LineLimit, LineSums, Lines, Reduction},
    dtype::{exponent_of, pow2},
    scan::{Block, Pair},
    simd::dispatch,
};

const UNCERTAINTY: f64 = LineLimit::UNCERTAINTY;

impl Reduction {
    pub(super) fn add_to_rows(&self, totals: &mut LineTotals, block: &mut Block) {
        let (lines, start, end) = (&self.lines, block.start(), block.start() + block.len());
        let rows = lines.row_of(start)..lines.row_of(end - 1) + 1;
        let places = || {
            let rows = rows.clone().map(|row| lines.row(row));
            rows.map(|row| row.start.max(start) - start..row.end.min(end) - start)
        };
        let mut parts = std::mem::take(&mut totals.parts);
        parts.resize(rows.len(), LineSums::default());
        for (part, place) in parts.iter_mut().zip(places()) {
            (part.len, part.compared) = (place.len() as f64, place.len() as f64);
        }
        if let Some(selected) = block.selected() {
            dispatch!(block.cpu(), _simd => for (part, place) in parts.iter_mut().zip(places()) {
                part.compared = selected.count_in(place) as f64;
            });
        }
        match block.exact_lanes() {
            Some(working) => self.sweep(block, working, &mut parts, &mut totals.is_unusual),
            None if block.has_parts() && self.sweep_complex(block, &mut parts) => {}
            None => {
                for (part, place) in parts.iter_mut().zip(places()) {
                    [part.error, part.size] =
                        self.squares(place.map(|k| block.values(k)), [self.gain; 2]);
                }
            }
        }
        rows.clone()
            .zip(&parts)
            .for_each(|(row, part)| self.add_part(totals, row, *part, block.pair()));
        totals.parts = parts;
    }

    #[inline]
    pub(super) fn add_part(
        &self,
        totals: &mut LineTotals,
        row: usize,
        mut sums: LineSums,
        pair: &Pair,
    ) {
        let row_len = self.lines.row(row).len() as f64;
        if sums.len < row_len {
            let open = totals.open.entry(row).or_default();
            open.merge(&sums);
            if open.len < row_len {
                return;
            }
            sums = *open;
            totals.open.remove(&row);
        }
        let share = if totals.finds_margin { totals.judged.margin.min(1.0) } else { 1.0 };
        match &self.limit {
            None => totals.kept.push(self.keep(row, &sums, pair)),
            Some(_) if sums.is_short() => totals.pooled.merge(&sums),
            Some(limit) if self.is_clearly_within(limit, share, &sums) => {}
            Some(limit) => totals.judged.merge(&self.judge_row(limit, row, &sums, pair)),
        }
    }

    fn keep(&self, row: usize, sums: &LineSums, pair: &Pair) -> LineRms {
        let rms = self.rms(sums);
        let [error, size] =
            if (rms[0] + rms[1]).is_finite() { rms } else { self.exact_rms(row, sums, pair) };
        LineRms { number: row, compared: sums.compared, is_short: sums.is_short(), error, size }
    }

    /// A test with no square roots, which is a little stricter than this share of the limit.
    #[inline]
    fn is_clearly_within(&self, limit: &LineLimit, share: f64, sums: &LineSums) -> bool {
        let absolute = (limit.rtol * self.floor + limit.tiny) * self.gain;
        let bound = limit.rtol * limit.rtol * sums.size + absolute * absolute * sums.compared;
        sums.error <= bound * share * share * (1.0 - UNCERTAINTY) && bound.is_finite()
    }

    fn bound(&self, limit: &LineLimit, size: f64) -> f64 {
        limit.rtol * (size + self.floor) + limit.tiny
    }

    fn judge_row(&self, limit: &LineLimit, row: usize, sums: &LineSums, pair: &Pair) -> Judged {
        let rms @ [error, size] = self.rms(sums);
        let is_clear = (error - self.bound(limit, size)).abs() > UNCERTAINTY * error
            && (error + size).is_finite();
        let judged =
            self.judge(limit, if is_clear { rms } else { self.exact_rms(row, sums, pair) });
        Judged { first_failed: (judged.failed > 0).then_some(row), ..judged }
    }

    fn judge(&self, limit: &LineLimit, [error, size]: [f64; 2]) -> Judged {
        let bound = self.bound(limit, size);
        let passed = Judged { margin: (error / bound).max(0.0), ..Judged::default() };
        let excess =
            (error * (1.0 + UNCERTAINTY) - limit.tiny) / (limit.rtol * (size + self.floor));
        if error > bound { Judged { failed: 1, excess, ..passed } } else { passed }
    }

    /// The outcome for all rows, in which `compared` elements are selected. Those that were pooled
    /// count as one row, if they are enough for that or are all that there is.
    pub(crate) fn judged(&self, totals: &LineTotals, compared: u64) -> Judged {
        let (mut judged, pooled) = (totals.judged, &totals.pooled);
        let is_row = pooled.compared >= (compared as f64).clamp(1.0, Lines::MIN_LEN as f64);
        if let Some(limit) = self.limit.as_ref().filter(|_| is_row) {
            judged.merge(&self.judge(limit, self.rms(pooled)));
        }
        judged
    }

    /// The RMS of the error and of expected, at any magnitude.
    fn exact_rms(&self, row: usize, sums: &LineSums, pair: &Pair) -> [f64; 2] {
        let values =
            || pair.entries(self.lines.row(row)).map(|entry| (entry.actual, entry.expected));
        let largest = values()
            .map(|(a, e)| self.terms(a, e))
            .fold([0.0; 2], |[x, y], [error, size]| [error.max(x), size.max(y)]);
        let gains = largest.map(|x| pow2((-exponent_of(x)).clamp(-1022, 1022)));
        let squares = self.squares(values(), gains);
        [0, 1].map(|k| (squares[k] / sums.compared.max(1.0)).sqrt() / gains[k])
    }
}
