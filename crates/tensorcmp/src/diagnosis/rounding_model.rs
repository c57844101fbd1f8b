//! How much error the types themselves explain.

use crate::{DType, criteria::default_rtol};

/// Sizes of rounding error, each relative to an element's [weight](super::sample::Point::weight).
#[derive(Clone, Copy)]
pub(super) struct RoundingModel {
    /// The coarser type.
    pub dtype: DType,
    pub epsilon: f64,
    /// Below this RMS even a pattern is rounding, such as a row that shares one rounded sum.
    pub faint: f64,
    /// The largest RMS that a sound kernel has.
    pub rounding: f64,
    /// The largest error that a sound kernel has in one element.
    pub limit: f64,
    /// The absolute error of rounding to an integer or a subnormal.
    pub slack: f64,
    /// The sizes are those of a quantised side's noise, and not of `dtype`'s.
    pub is_quantized: bool,
}

impl RoundingModel {
    pub(super) fn of(dtypes: [DType; 2]) -> Self {
        let [x, y] = dtypes.map(Self::of_one);
        let coarser = if y.epsilon > x.epsilon { y } else { x };
        match dtypes.map(DType::is_integer) {
            [true, true] => Self { slack: 0.0, ..x },
            [true, false] => Self { dtype: x.dtype, slack: x.slack, ..y },
            [false, true] => Self { dtype: y.dtype, slack: y.slack, ..x },
            [false, false] => Self { slack: x.slack.max(y.slack), ..coarser },
        }
    }

    pub(super) fn of_one(dtype: DType) -> Self {
        let dtype = dtype.part();
        let Some(format) = dtype.float_format() else {
            return Self { dtype, slack: 0.5, ..Self::of_one(DType::F64) };
        };
        let epsilon = format.epsilon();
        let limit = default_rtol(dtype).unwrap_or(epsilon);
        let (faint, rounding) = match format.mantissa_bits {
            ..7 => (epsilon / 5.0, epsilon / 4.0),
            7..=10 => (epsilon / 4.0, epsilon / 2.0),
            _ => (16.0 * epsilon, limit / 8.0),
        };
        let slack = format.min_positive() / 2.0;
        Self { dtype, epsilon, faint, rounding, limit, slack, is_quantized: false }
    }

    /// The same under quantisation noise of this RMS, if that is the larger.
    pub(super) fn with_noise(self, noise: f64) -> Self {
        if noise <= self.faint {
            return self;
        }
        Self {
            epsilon: 2.0 * noise,
            faint: noise / 2.0,
            rounding: self.rounding.max(1.6 * noise),
            limit: self.limit.max(5.0 * noise),
            is_quantized: true,
            ..self
        }
    }

    /// Whether sums are kept in the type itself, so that their rounding errors pile up.
    pub(super) fn is_wide(&self) -> bool {
        self.epsilon < 1e-6
    }
}
