//! One sweep over an ordinary block that serves the screen, the rows and the metrics.
//!
//! It bets that every value is finite and of everyday size. Each user checks that the bet held as
//! far as it needs, and otherwise runs its own, more careful kernel.

use std::ops::Range;

use crate::simd::*;

/// A lane adds about this many terms before moving to f64, which bounds its error by about 1e-6.
const TERMS_PER_LANE: usize = 32;

#[derive(Clone, Copy, Default)]
pub(crate) struct SurveyPlan {
    /// Errors are measured beyond this share of `|e|`.
    pub rtol: f64,
    /// No piece crosses a multiple of this index.
    pub row_len: Option<usize>,
}

/// Some neighbouring elements. With d for `a − e`, it has Σ d², Σ e² and the largest `|d| − rtol |e|`.
pub(crate) struct Piece {
    pub places: Range<usize>,
    pub error: f64,
    pub size: f64,
    pub excess: f64,
}

/// What the metrics need of a block.
#[derive(Clone, Copy, Default)]
pub(crate) struct ForMetrics {
    /// Σ d² and Σ e².
    pub squares: [f64; 2],
    /// Expected is all zeros, and not merely too small to square.
    pub expects_zeros: bool,
    /// Those of e, d, `d e` and `|d|`.
    pub sums: [f64; 4],
    /// `|d|` and `|d / e|`.
    pub largest: [f64; 2],
    /// `|d|` in each part of a long block.
    pub largest_in_parts: [f32; LONG_BLOCK / BLOCK],
}

impl ForMetrics {
    /// With the sides the other way round. It has no bound on `|d / e|`.
    pub(crate) fn reversed(self) -> Self {
        let Self { squares: [dd, ee], sums: [e, d, de, size], largest: [largest, _], .. } = self;
        Self {
            squares: [dd, ee + 2.0 * de + dd],
            expects_zeros: false,
            sums: [e + d, -d, -de - dd, size],
            largest: [largest, f64::INFINITY],
            ..self
        }
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    pub plan: SurveyPlan,
    is_taken: bool,
    /// Where each piece ends, in order.
    ends: Vec<usize>,
    /// All that those depend on. One block is usually cut as the last was.
    cut_for: [usize; 4],
    /// Each piece's error, size and excess. They may go on beyond the last.
    figures: [Vec<f64>; 3],
    /// Σ d² and Σ e² over all of them. If these are finite, so is every value.
    pub squares: [f64; 2],
    pub largest_excess: f64,
    pub largest_expected: f64,
    /// Whether no nonzero value or error can be anywhere near the working type's subnormals.
    pub is_coarse: bool,
    /// It is incomplete, unless it was asked for.
    pub for_metrics: ForMetrics,
}

impl Survey {
    pub(super) fn clear(&mut self) {
        self.is_taken = false;
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.is_taken && (self.squares[0] + self.squares[1]).is_finite()
    }

    pub(crate) fn piece_count(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        let ([errors, sizes, excesses], mut start) = (&self.figures, 0);
        let figures = errors.iter().zip(sizes).zip(excesses);
        self.ends.iter().zip(figures).map(move |(&end, ((&error, &size), &excess))| Piece {
            places: std::mem::replace(&mut start, end)..end,
            error,
            size,
            excess,
        })
    }

    /// Whether `error <= by_size · size + granted` in every piece.
    pub(crate) fn has_errors_within(&self, by_size: f64, granted: f64) -> bool {
        let [errors, sizes, _] = &self.figures;
        let pieces = errors.iter().zip(sizes).take(self.ends.len());
        pieces.fold(true, |all, (error, size)| all & (*error <= by_size * size + granted))
    }

    /// Cuts a block with these indices into pieces of at most `longest`.
    fn cut(&mut self, indices: Range<usize>, longest: usize) {
        let (row_len, len) = (self.plan.row_len.unwrap_or(usize::MAX), indices.len());
        let (mut at, mut row_end) = (0, row_len - indices.start % row_len);
        let cut_for = [row_end.min(len), row_len.min(len), len, longest];
        if std::mem::replace(&mut self.cut_for, cut_for) == cut_for {
            return;
        }
        self.ends.clear();
        if row_len <= longest {
            let whole = len.saturating_sub(row_end).div_ceil(row_len);
            self.ends.extend((0..whole).map(|row| row_end + row * row_len));
            self.ends.push(len);
        } else {
            while at < len {
                at = row_end.min(at + longest).min(len);
                self.ends.push(at);
                row_end = if at == row_end { at.saturating_add(row_len) } else { row_end };
            }
        }
        let room = self.ends.len().next_multiple_of(MOST_LANES);
        self.figures
            .iter_mut()
            .filter(|own| own.len() < room)
            .for_each(|own| own.resize(room, 0.0));
    }

    /// The pairs are those of a block with these indices.
    #[inline(always)]
    pub(super) fn take<S: Convert, V: Lanes<S>, A, E, const FOR_METRICS: bool>(
        &mut self,
        pairs: Unordered<S, V, A, E>,
        indices: Range<usize>,
    ) where
        A: Encoding<S, V>,
        E: Encoding<S, V>,
    {
        // Two pairs of squares take turns, so that neither waits on itself. With the metrics there
        // is enough else to do meanwhile, and no register to spare.
        let longest = if FOR_METRICS { 1 } else { 2 } * TERMS_PER_LANE * V::LEN;
        self.cut(indices, longest);
        let (simd, unit) = (pairs.simd, pairs.unit());
        let (zero, negated_rtol) = (V::all(simd, 0.0), V::all(simd, -self.plan.rtol));
        let (mut all, mut largest_excess) = ([S::f64s::splat(simd, 0.0); 2], zero);
        let (mut totals, mut sums, mut summed) = ([S::f64s::splat(simd, 0.0); 4], [zero; 4], 0);
        let ([mut largest_expected, mut largest_error, mut largest_ratio], mut at) = ([zero; 3], 0);

        // Adding up the lanes of many pieces together costs a third of what it does one by one.
        for (batch, ends) in self.ends.chunks(V::LEN).enumerate() {
            let [mut errors, mut sizes, mut excesses] = [[zero; MOST_LANES]; 3];
            for (k, &end) in ends.iter().enumerate() {
                let (mut squares, mut excess) = ([zero; 4], zero);
                pairs.for_each_in(
                    at..end,
                    #[inline(always)]
                    |a, e| {
                        let (d, [dd, ee, next_dd, next_ee]) = (a - e, squares);
                        let (dd, ee) = (d.mul_add(d, dd), e.mul_add(e, ee));
                        squares = [next_dd, next_ee, dd, ee];
                        if FOR_METRICS {
                            squares = [dd, ee, zero, zero];
                            sums = [
                                sums[0] + e,
                                sums[1] + d,
                                d.mul_add(e, sums[2]),
                                sums[3] + d.abs(),
                            ];
                            largest_error = largest_error.max(d.abs());
                            largest_ratio = largest_ratio.raised_to(d.abs() / e.abs());
                        }
                        largest_expected = largest_expected.max(e.abs());
                        excess = excess.max(e.abs().mul_add(negated_rtol, d.abs()));
                    },
                );
                (errors[k], sizes[k]) = (squares[0] + squares[2], squares[1] + squares[3]);
                (excesses[k], at) = (excess, end);
                if FOR_METRICS && at - summed >= longest {
                    for k in 0..4 {
                        totals[k] += sums[k].widened_sum();
                    }
                    (sums, summed) = ([zero; 4], at);
                }
            }
            let add = inlined!(|x: V, y: V| x + y);
            let errors = simd.reduce_each(&mut errors, add);
            let sizes = simd.reduce_each(&mut sizes, add);
            let excesses = simd.reduce_each(&mut excesses, inlined!(|x: V, y: V| x.max(y)));
            let first = batch * V::LEN;
            errors.put_scaled(unit * unit, &mut self.figures[0][first..]);
            sizes.put_scaled(unit * unit, &mut self.figures[1][first..]);
            excesses.put_scaled(unit, &mut self.figures[2][first..]);
            all = [all[0] + errors.widened_sum(), all[1] + sizes.widened_sum()];
            largest_excess = largest_excess.max(excesses);
        }
        self.squares = [all[0].reduce_sum() * (unit * unit), all[1].reduce_sum() * (unit * unit)];
        self.largest_excess = largest_excess.largest() * unit;
        self.largest_expected = largest_expected.largest() * unit;
        self.is_taken = true;
        self.is_coarse = A::IS_COARSE && E::IS_COARSE;
        let total = inlined!(|k: usize| (totals[k] + sums[k].widened_sum()).reduce_sum() * unit);
        self.for_metrics = ForMetrics {
            squares: self.squares,
            expects_zeros: self.largest_expected == 0.0,
            sums: [total(0), total(1), total(2) * unit, total(3)],
            largest: [largest_error.largest() * unit, largest_ratio.largest()],
            ..ForMetrics::default()
        };
    }
}
