//! Binary floating-point formats, described by their fields.

/// Which codes of a format are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Specials {
    /// An all-ones exponent is infinity if the mantissa is zero, and NaN otherwise.
    Ieee,
    /// The all-ones magnitude is NaN.
    NanAtTop,
    /// The code of −0 is NaN.
    NanAtNegativeZero,
    AllFinite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FloatFormat {
    pub signed: bool,
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

impl FloatFormat {
    /// A format with no mantissa (f8e8m0) has neither zero nor subnormals.
    #[inline]
    pub(crate) const fn has_zero(self) -> bool {
        self.mantissa_bits > 0
    }

    #[inline]
    const fn min_exponent(self) -> i32 {
        self.has_zero() as i32 - self.bias
    }

    /// The gap above 1.
    #[inline]
    pub(crate) const fn epsilon(self) -> f64 {
        pow2(-(self.mantissa_bits as i32))
    }

    #[inline]
    pub(crate) const fn min_normal(self) -> f64 {
        pow2(self.min_exponent())
    }

    pub(crate) const fn min_positive(self) -> f64 {
        self.min_normal() * self.epsilon()
    }

    /// The bits of a code that hold its exponent and mantissa.
    #[inline]
    pub(crate) const fn magnitude_mask(self) -> u64 {
        (1 << (self.exponent_bits + self.mantissa_bits)) - 1
    }

    /// The code of the largest finite value.
    #[inline]
    pub(crate) const fn max_code(self) -> u64 {
        self.magnitude_mask()
            - match self.specials {
                Specials::Ieee => 1 << self.mantissa_bits,
                Specials::NanAtTop => 1,
                Specials::NanAtNegativeZero | Specials::AllFinite => 0,
            }
    }

    pub(crate) const fn max(self) -> f64 {
        self.decode(self.max_code())
    }

    pub(crate) const fn decode(self, code: u64) -> f64 {
        let magnitude = code & self.magnitude_mask();
        let negative = self.signed && code & (self.magnitude_mask() + 1) != 0;
        let exponent = (magnitude >> self.mantissa_bits) as i32;
        let fraction = (magnitude & ((1 << self.mantissa_bits) - 1)) as f64 * self.epsilon();
        let value = match self.specials {
            Specials::Ieee if magnitude == self.max_code() + 1 => f64::INFINITY,
            Specials::NanAtNegativeZero if negative && magnitude == 0 => f64::NAN,
            _ if magnitude > self.max_code() => f64::NAN,
            _ if exponent == 0 && self.has_zero() => fraction * self.min_normal(),
            _ => (1.0 + fraction) * pow2(exponent - self.bias),
        };
        if negative { -value } else { value }
    }

    /// The nearest value, ties to even. Overflow gives an infinity, even if the format has none.
    #[inline]
    pub(crate) fn round(self, x: f64) -> f64 {
        match self {
            Self::F64 => x,
            Self::F32 => f64::from(x as f32),
            _ => self.round_with(x, f64::round_ties_even),
        }
    }

    /// As [`Self::round`], with `to_integer` choosing between the two neighbours of a magnitude.
    pub(crate) fn round_with(self, x: f64, to_integer: fn(f64) -> f64) -> f64 {
        if !x.is_finite() {
            return x;
        }
        let step = self.step_at(x);
        let rounded = to_integer(x.abs() / step) * step;
        let magnitude = match rounded {
            _ if rounded > self.max() => f64::INFINITY,
            0.0 if !self.has_zero() => self.min_positive(),
            _ => rounded,
        };
        magnitude.copysign(x)
    }

    /// The place of a finite value of this format on the number line, counted in steps from zero.
    pub(crate) fn ordinal(self, x: f64) -> i128 {
        let binades = exponent_of(x).max(self.min_exponent()) - self.min_exponent();
        let steps = (i64::from(binades) << self.mantissa_bits) + (x.abs() / self.step_at(x)) as i64;
        i128::from(if x < 0.0 { -steps } else { steps })
    }

    fn step_at(self, x: f64) -> f64 {
        pow2(exponent_of(x).max(self.min_exponent())) * self.epsilon()
    }
}

/// 2 to the power `exponent`, which must be that of a normal f64.
#[inline]
pub(crate) const fn pow2(exponent: i32) -> f64 {
    debug_assert!(-1022 <= exponent && exponent <= 1023);
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// ⌊log₂ |x|⌋ of a normal `x`; −1023 for zero and subnormals, 1024 for infinity and NaN.
#[inline]
pub(crate) const fn exponent_of(x: f64) -> i32 {
    (x.to_bits() >> 52 & 0x7ff) as i32 - 1023
}
