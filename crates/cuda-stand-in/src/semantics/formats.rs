//! The float formats that `cvt` reads and writes.

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Rounding {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    E4M3,
    E5M2,
    F16,
    BF16,
    F32,
    F64,
}

impl Format {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "e4m3" => Self::E4M3,
            "e5m2" => Self::E5M2,
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => return None,
        })
    }

    /// The widths of the exponent and the fraction.
    fn fields(self) -> (i32, i32) {
        match self {
            Self::E4M3 => (4, 3),
            Self::E5M2 => (5, 2),
            Self::F16 => (5, 10),
            Self::BF16 => (8, 7),
            Self::F32 => (8, 23),
            Self::F64 => (11, 52),
        }
    }

    pub(super) fn bits(self) -> u8 {
        (1 + self.fields().0 + self.fields().1) as u8
    }

    fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The code of the largest finite value. The next is infinity, or in E4M3, NaN.
    fn largest(self) -> u64 {
        self.sign() - 1 - if self == Self::E4M3 { 1 } else { 1 << self.fields().1 }
    }

    /// The exponent of the smallest subnormal.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.fields().0 - 1)) - self.fields().1
    }

    /// A finite magnitude's code, as an integer and the power of two that scales it.
    fn split(self, code: u64) -> (u64, i32) {
        let binade = (code >> self.fields().1).saturating_sub(1);
        (code - (binade << self.fields().1), self.least_exponent() + binade as i32)
    }

    pub(super) fn decode(self, register: u64) -> f64 {
        let code = register & (self.sign() - 1);
        let magnitude = match self {
            Self::F64 => return f64::from_bits(register),
            Self::F32 => return f32::from_bits(register as u32).into(),
            _ if code <= self.largest() => {
                let (integer, exponent) = self.split(code);
                integer as f64 * f64::from_bits(((1023 + exponent) as u64) << 52)
            }
            _ if code == self.largest() + 1 && self != Self::E4M3 => f64::INFINITY,
            _ => f64::NAN,
        };
        if register & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// With `finite`, what would be infinite is the largest value instead.
    pub(super) fn encode(self, value: f64, rounding: Rounding, finite: bool) -> u64 {
        if self == Self::F64 {
            value.to_bits()
        } else if value.is_nan() {
            self.sign() - 1
        } else if value.is_infinite() {
            (u64::from(value < 0.0) * self.sign()) | (self.largest() + u64::from(!finite))
        } else {
            let (integer, exponent) = Self::F64.split(value.abs().to_bits());
            self.round(value.is_sign_negative(), integer, exponent, rounding, finite)
        }
    }

    /// Rounds `integer · 2^exponent`, once.
    pub(super) fn round(
        self,
        negative: bool,
        integer: u64,
        exponent: i32,
        rounding: Rounding,
        finite: bool,
    ) -> u64 {
        let sign = u64::from(negative) * self.sign();
        let Some(top) = integer.checked_ilog2() else { return sign };
        let last_place = (exponent + top as i32 - self.fields().1).max(self.least_exponent());
        // A fixed-point number of last places, with 64 bits after the point. Far below the last place, only being
        // above zero matters.
        let shift = exponent - last_place + 64;
        let scaled = if shift < 0 { 1 } else { u128::from(integer) << shift };
        let (whole, rest) = ((scaled >> 64) as u64, scaled as u64);
        let outward = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let nearest = rounding == Rounding::Nearest;
        let up = if nearest {
            rest > 1 << 63 || (rest == 1 << 63 && whole % 2 == 1)
        } else {
            outward && rest > 0
        };
        let code = (((last_place - self.least_exponent()) as u64) << self.fields().1)
            + whole
            + u64::from(up);
        sign | code.min(self.largest() + u64::from(!finite && (nearest || outward)))
    }
}
