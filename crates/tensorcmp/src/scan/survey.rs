//! One sweep over an ordinary block that serves the screen, the rows, and the metrics in part.
//!
//! It bets that every value is finite and of everyday size. Each user checks that the bet held as
//! far as it needs, and otherwise runs its own, more careful kernel.

use std::ops::Range;

use crate::simd::*;

/// A lane adds about this many terms before moving to f64, which bounds its error by about 1e-6.
pub(crate) const TERMS_PER_LANE: usize = 32;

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

#[derive(Default)]
pub(crate) struct Survey {
    pub plan: SurveyPlan,
    /// In order. There are none until the block is surveyed.
    pub pieces: Vec<Piece>,
    /// Σ d² and Σ e² over all of them. If these are finite, so is every value.
    pub squares: [f64; 2],
    pub largest_excess: f64,
    pub largest_expected: f64,
    /// Whether no nonzero value or error can be anywhere near the working type's subnormals.
    pub is_coarse: bool,
}

impl Survey {
    pub(crate) fn is_finite(&self) -> bool {
        !self.pieces.is_empty() && (self.squares[0] + self.squares[1]).is_finite()
    }

    /// The pairs are those of a block with these indices.
    #[inline(always)]
    pub(super) fn take<S: Simd, V: Lanes<S>, A: Encoding<S, V>, E: Encoding<S, V>>(
        &mut self,
        pairs: Unordered<S, V, A, E>,
        indices: Range<usize>,
    ) {
        let (simd, unit, longest) = (pairs.simd, pairs.unit(), 2 * TERMS_PER_LANE * V::LEN);
        let (zero, negated_rtol) = (V::all(simd, 0.0), V::all(simd, -self.plan.rtol));
        let row_len = self.plan.row_len.unwrap_or(usize::MAX);
        let (mut at, mut row_end) = (0, row_len - indices.start % row_len);
        let (mut all, mut largest_excess, mut largest_expected) = ([0.0; 2], 0.0, zero);

        while at < indices.len() {
            let end = row_end.min(at + longest).min(indices.len());
            // Two pairs of sums take turns, so that neither waits on itself.
            let (mut squares, mut excess) = ([zero; 4], zero);
            pairs.for_each_in(
                at..end,
                #[inline(always)]
                |a, e| {
                    let d = a - e;
                    squares = [
                        squares[2],
                        squares[3],
                        d.mul_add(d, squares[0]),
                        e.mul_add(e, squares[1]),
                    ];
                    excess = excess.max(e.abs().mul_add(negated_rtol, d.abs()));
                    largest_expected = largest_expected.max(e.abs());
                },
            );
            let error = (squares[0] + squares[2]).reduce_sum().into() * (unit * unit);
            let size = (squares[1] + squares[3]).reduce_sum().into() * (unit * unit);
            let excess = excess.largest() * unit;
            self.pieces.push(Piece { places: at..end, error, size, excess });
            all = [all[0] + error, all[1] + size];
            largest_excess = if excess > largest_excess { excess } else { largest_excess };
            (at, row_end) =
                (end, if end == row_end { end.saturating_add(row_len) } else { row_end });
        }
        (self.squares, self.largest_excess) = (all, largest_excess);
        self.largest_expected = largest_expected.largest() * unit;
        self.is_coarse = A::IS_COARSE && E::IS_COARSE;
    }
}
