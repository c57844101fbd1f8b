//! The errors of a complex block, which are moduli.

use super::sums::Sums;
use crate::{dtype::pow2, simd::*};

/// A square below this may have lost digits, and one above its reciprocal may overflow a sum.
const SMALLEST_SQUARE: f64 = pow2(-500);

/// Fills in `d`, `dd` and `largest`. `None` unless every value is finite and of everyday size.
#[inline(always)]
pub(super) fn of_ordinary<S: Simd>(parts: ComplexPairs<S>) -> Option<Sums> {
    let [mut d, mut dd, mut largest, mut ratio] = [S::f64s::splat(parts.simd(), 0.0); 4];
    let mut is_ordinary = S::mask64s::splat(parts.simd(), true);
    for group in 0..parts.groups() {
        parts.for_each_in_group(
            group,
            #[inline(always)]
            |_, a, e| {
                let (error, size) = (a.minus(e).norm(), e.norm());
                is_ordinary &= (error + size).simd_le(1.0 / SMALLEST_SQUARE)
                    & (error.simd_ge(SMALLEST_SQUARE) | a.equals(e))
                    & (size.simd_ge(SMALLEST_SQUARE) | e.is_zero());
                (d, dd) = (d + error.sqrt(), dd + error);
                (largest, ratio) = (largest.max(error), ratio.raised_to(error / size));
            },
        );
    }
    is_ordinary.all_true().then_some(Sums {
        d: d.reduce_sum(),
        dd: dd.reduce_sum(),
        largest: [largest.largest().sqrt(), ratio.largest().sqrt()],
        ..Sums::default()
    })
}
