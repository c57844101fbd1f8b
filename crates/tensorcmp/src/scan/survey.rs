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
    pub wants_moments: bool,
}

/// Some neighbouring elements. With d for `a − e`, it has Σ d², Σ e² and the largest `|d| − rtol |e|`.
pub(crate) struct Piece {
    pub places: Range<usize>,
    pub error: f64,
    pub size: f64,
    pub excess: f64,
}

/// What the metrics need beside the sums of the pieces.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub e: f64,
    pub d: f64,
    pub de: f64,
    pub abs_d: f64,
    /// The largest `|d|` and `|d| / |e|`.
    pub largest: [f64; 2],
}

#[derive(Default)]
pub(crate) struct Survey {
    pub plan: SurveyPlan,
    /// In order. There are none until the block is surveyed.
    pub pieces: Vec<Piece>,
    /// Σ d² and Σ e² over all of them. If these are finite, so is every value.
    pub squares: [f64; 2],
    pub largest_expected: f64,
    /// Whether no nonzero value or error can be anywhere near the working type's subnormals.
    pub is_coarse: bool,
    pub moments: Moments,
}

impl Survey {
    pub(crate) fn is_finite(&self) -> bool {
        !self.pieces.is_empty() && (self.squares[0] + self.squares[1]).is_finite()
    }

    /// The pairs are those of a block with these indices.
    #[inline(always)]
    pub(super) fn take<
        S: Simd,
        V: Lanes<S>,
        A: Encoding<S, V>,
        E: Encoding<S, V>,
        const MOMENTS: bool,
    >(
        &mut self,
        pairs: Unordered<S, V, A, E>,
        indices: Range<usize>,
    ) {
        let (simd, unit, longest) = (pairs.simd, pairs.unit(), TERMS_PER_LANE * V::LEN);
        let (zero, negated_rtol) = (V::all(simd, 0.0), V::all(simd, -self.plan.rtol));
        let row_len = self.plan.row_len.unwrap_or(usize::MAX);
        let (mut at, mut row_end) = (0, row_len - indices.start % row_len);
        let [mut largest_expected, mut largest_error, mut largest_ratio] = [zero; 3];
        let (mut moments, mut totals, mut flushed) = ([zero; 4], [S::f64s::splat(simd, 0.0); 4], 0);
        let mut all = [0.0; 2];
        while at < indices.len() {
            let end = row_end.min(at + longest).min(indices.len());
            let (mut squares, mut excess) = ([zero; 4], zero);
            pairs.for_each_in(
                at..end,
                #[inline(always)]
                |a, e| {
                    let d = a - e;
                    let (error, size) = (d.abs(), e.abs());
                    let [dd, ee] = [d.mul_add(d, squares[0]), e.mul_add(e, squares[1])];
                    excess = excess.max(size.mul_add(negated_rtol, error));
                    largest_expected = largest_expected.max(size);
                    if MOMENTS {
                        (squares[0], squares[1]) = (dd, ee);
                        moments = [
                            moments[0] + e,
                            moments[1] + d,
                            d.mul_add(e, moments[2]),
                            moments[3] + error,
                        ];
                        largest_error = largest_error.max(error);
                        largest_ratio = largest_ratio.raised_to(error / size);
                    } else {
                        // With so little else to do, one pair of sums would wait on itself.
                        squares = [squares[2], squares[3], dd, ee];
                    }
                },
            );
            if !MOMENTS {
                (squares[0], squares[1]) = (squares[0] + squares[2], squares[1] + squares[3]);
            }
            let error = squares[0].reduce_sum().into() * (unit * unit);
            let size = squares[1].reduce_sum().into() * (unit * unit);
            self.pieces.push(Piece {
                places: at..end,
                error,
                size,
                excess: excess.largest() * unit,
            });
            all = [all[0] + error, all[1] + size];
            if MOMENTS && (end - flushed >= longest * 3 / 4 || end == indices.len()) {
                for k in 0..4 {
                    totals[k] += moments[k].widened_sum();
                }
                (moments, flushed) = ([zero; 4], end);
            }
            (at, row_end) =
                (end, if end == row_end { end.saturating_add(row_len) } else { row_end });
        }
        (self.squares, self.largest_expected) = (all, largest_expected.largest() * unit);
        self.is_coarse = A::IS_COARSE && E::IS_COARSE;
        self.moments = Moments {
            e: totals[0].reduce_sum() * unit,
            d: totals[1].reduce_sum() * unit,
            de: totals[2].reduce_sum() * (unit * unit),
            abs_d: totals[3].reduce_sum() * unit,
            largest: [largest_error.largest() * unit, largest_ratio.largest()],
        };
    }
}
