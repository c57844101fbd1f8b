//! An f64 with more exponent, so that sums of squares neither overflow nor underflow.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

use crate::dtype::{exponent_of, pow2};

/// `mantissa · 2^exponent`. Everyday numbers keep an exponent of 0, and cost almost nothing extra.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Wide {
    mantissa: f64,
    exponent: i32,
}

/// Mantissas start within 2^±this, which leaves room for the few products that a formula takes.
const ROOMY: i32 = 150;

impl Wide {
    #[inline]
    pub(super) fn new(mantissa: f64, exponent: i32) -> Self {
        let own = exponent_of(mantissa);
        if own.abs() <= ROOMY || mantissa == 0.0 {
            return Self { mantissa, exponent };
        }
        let shift = own.clamp(-1022, 1022);
        Self { mantissa: mantissa * pow2(-shift), exponent: exponent + shift }
    }

    pub(super) fn is_zero(self) -> bool {
        self.mantissa == 0.0
    }

    pub(super) fn is_positive(self) -> bool {
        self.mantissa > 0.0
    }

    pub(super) fn sqrt(self) -> Self {
        let odd = self.exponent.rem_euclid(2);
        Self::new((self.mantissa * pow2(odd)).sqrt(), (self.exponent - odd) / 2)
    }

    pub(super) fn log10(self) -> f64 {
        self.mantissa.log10() + f64::from(self.exponent) * std::f64::consts::LOG10_2
    }

    #[inline]
    pub(super) fn to_f64(self) -> f64 {
        let exponent = self.exponent.clamp(-2000, 2000);
        self.mantissa * pow2(exponent / 2) * pow2(exponent - exponent / 2)
    }
}

impl From<f64> for Wide {
    #[inline]
    fn from(x: f64) -> Self {
        Self::new(x, 0)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        if self.exponent == other.exponent || other.is_zero() {
            return Self { mantissa: self.mantissa + other.mantissa, ..self };
        }
        if self.is_zero() {
            return other;
        }
        let exponent = self.exponent.max(other.exponent);
        let aligned = |x: Self| Self { exponent: x.exponent - exponent, ..x }.to_f64();
        Self::new(aligned(self) + aligned(other), exponent)
    }
}

impl AddAssign for Wide {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Wide {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + Self { mantissa: -other.mantissa, ..other }
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }
}

/// By a count, or another factor of modest size.
impl Mul<f64> for Wide {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        Self { mantissa: self.mantissa * factor, ..self }
    }
}

impl Div for Wide {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self { mantissa: self.mantissa / other.mantissa, exponent: self.exponent - other.exponent }
    }
}
