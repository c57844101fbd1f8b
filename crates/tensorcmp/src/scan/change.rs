//! An update in place, seen as the change that it makes.

use crate::{DType, Value, backend::Rounding};

impl Rounding {
    /// Each side may be half a step from the exact result. Arithmetic in f32 or f64 is done in the
    /// type itself, and rounds a few times, so those get two steps.
    pub(crate) fn of(dtypes: [DType; 2]) -> Self {
        let own = |dtype: DType| match dtype.float_format() {
            Some(format) => {
                let steps = if matches!(dtype, DType::F32 | DType::F64) { 2.0 } else { 0.5 };
                [steps * format.epsilon(), steps * format.min_positive()]
            }
            None => [0.0, if dtypes.into_iter().all(DType::is_integer) { 0.0 } else { 0.5 }],
        };
        let [actual, expected] = dtypes.map(own);
        Self { relative: actual[0] + expected[0], least: actual[1] + expected[1] }
    }

    /// For values of up to this size.
    #[inline(always)]
    pub(crate) fn slack(self, size: f64) -> f64 {
        let binade = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
        (self.relative * binade).max(self.least)
    }

    /// Actual's change and expected's. Of the error between them, only what exceeds the slack is
    /// left. A pair that is not finite stays as it is, and such a `before` counts as zero.
    pub(crate) fn change(self, a: Value, e: Value, before: Value) -> [f64; 2] {
        let before = if before.is_finite() { before } else { Value::Int(0) };
        self.from_differences([a.real(), e.real()], a.minus(e), e.minus(before))
    }

    /// The same for values that f64 holds exactly. It has no branch, and so vectorises.
    #[inline(always)]
    pub(super) fn change_of_doubles(self, a: f64, e: f64, before: f64) -> [f64; 2] {
        self.from_differences([a, e], a - e, if before.is_finite() { e - before } else { e })
    }

    #[inline(always)]
    #[expect(clippy::wrong_self_convention)]
    fn from_differences(self, [a, e]: [f64; 2], error: f64, change: f64) -> [f64; 2] {
        let change = change.clamp(f64::MIN, f64::MAX);
        let excess = (error.abs() - self.slack(a.abs().max(e.abs()))).max(0.0);
        let own = change + excess.copysign(error);
        // An error that is small beside the change must not vanish in it.
        let own = f64::from_bits(own.to_bits() ^ u64::from((excess > 0.0) & (own == change)));
        if a.is_finite() & e.is_finite() { [own, change] } else { [a, e] }
    }
}
