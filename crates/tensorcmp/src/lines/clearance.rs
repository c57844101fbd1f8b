//! The test by which nearly every line passes, with no square root and no division.

use crate::backend::{LineLimit, Reduction};

pub(super) const CERTAINTY: f64 = 1.0 - LineLimit::UNCERTAINTY;

/// A little stricter than some share of a limit.
#[derive(Clone, Copy)]
pub(super) struct Clearance {
    /// The squared error that each unit of squared size allows, and that each element does.
    share_of_limit: [f64; 2],
    /// The same for half the size, beyond which a line may be lost.
    half: [f64; 2],
    /// Times the size and the count, the square of the bound's cross term.
    cross: f64,
}

impl Clearance {
    #[inline]
    pub(super) fn new(reduction: &Reduction, limit: &LineLimit, share: f64) -> Self {
        let squared = |rtol: f64, absolute: f64| {
            [rtol, absolute * reduction.gain].map(|x| (x * CERTAINTY).powi(2))
        };
        let share_of_limit = squared(limit.rtol * share, reduction.bound(limit, 0.0) * share);
        let cross = 4.0 * share_of_limit[0] * share_of_limit[1];
        Self { share_of_limit, half: squared(0.5, limit.negligible), cross }
    }

    /// The squared error that each unit of squared size surely allows, and that a line of `len` does.
    pub(super) fn at_least(&self, len: f64) -> [f64; 2] {
        let [by_size, each] = [0, 1].map(|k| self.share_of_limit[k].min(self.half[k]));
        [by_size, (each * len).min(f64::MAX)]
    }

    /// Takes a line's sums, and the number of its elements.
    #[inline]
    pub(super) fn admits(&self, error: f64, size: f64, compared: f64) -> bool {
        let allowed = |[by_size, each]: [f64; 2]| by_size * size + each * compared;
        let (over, cross) = (error - allowed(self.share_of_limit), self.cross * size * compared);
        let is_within = over <= 0.0 || over * over <= cross && cross.is_normal();
        is_within && over.is_finite() && error <= allowed(self.half)
    }
}
