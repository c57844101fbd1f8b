//! One element's value, exact whatever its type.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FloatFormat, exponent_of, pow2};

/// A number of any element type, held exactly.
///
/// In JSON it is a number, one of the strings `"nan"`, `"inf"` and `"-inf"`, or `[re, im]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An integer, or a bool as 0 or 1.
    Int(i128),
    /// A float.
    Real(f64),
    /// The real and imaginary parts of a complex number.
    Complex(f64, f64),
}

impl Value {
    /// The nearest f64; for a complex number, the real part.
    #[inline]
    pub fn real(self) -> f64 {
        match self {
            Self::Int(x) => i64::try_from(x).map_or_else(|_| split_wide(x).0, |x| x as f64),
            Self::Real(x) | Self::Complex(x, _) => x,
        }
    }

    #[inline]
    pub(crate) fn imaginary(self) -> f64 {
        if let Self::Complex(_, im) = self { im } else { 0.0 }
    }

    /// The real and imaginary parts, each as a value that is not complex.
    #[inline]
    pub(crate) fn parts(self) -> [Self; 2] {
        match self {
            Self::Complex(re, im) => [Self::Real(re), Self::Real(im)],
            real => [real, Self::Int(0)],
        }
    }

    #[inline]
    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::Complex(..))
    }

    #[inline]
    pub(crate) fn is_nan(self) -> bool {
        self.real().is_nan() || self.imaginary().is_nan()
    }

    #[inline]
    pub(crate) fn is_finite(self) -> bool {
        self.real().is_finite() && self.imaginary().is_finite()
    }

    #[inline]
    pub(crate) fn magnitude(self) -> f64 {
        match self {
            Self::Complex(re, im) => hypot(re, im),
            real => real.real().abs(),
        }
    }

    /// Equality of the numbers themselves, across kinds: 2^53 + 1 is not the float 2^53.
    #[inline]
    pub(crate) fn equals(self, other: Self) -> bool {
        self.real() == other.real()
            && self.imaginary() == other.imaginary()
            && self.remainder() == other.remainder()
    }

    /// The difference of the real parts. No digit of an integer is lost before subtracting.
    #[inline]
    pub(crate) fn minus(self, other: Self) -> f64 {
        match (self, other) {
            (Self::Int(x), Self::Int(y)) => Self::Int(x - y).real(),
            _ => (self.real() - other.real()) + (self.remainder() - other.remainder()),
        }
    }

    /// `|self − other|`, exact between integers.
    #[inline]
    pub(crate) fn distance(self, other: Self) -> Self {
        match (self, other) {
            (Self::Int(x), Self::Int(y)) => Self::Int((x - y).abs()),
            (Self::Complex(..), _) | (_, Self::Complex(..)) => {
                Self::Real(hypot(self.minus(other), self.imaginary() - other.imaginary()))
            }
            _ => Self::Real(self.minus(other).abs()),
        }
    }

    /// The larger of two real values; `self` on a tie.
    #[inline]
    pub(crate) fn larger(self, other: Self) -> Self {
        if other.minus(self) > 0.0 { other } else { self }
    }

    /// The real part rounded once, to nearest-even.
    #[inline]
    pub(crate) fn rounded_to(self, format: FloatFormat) -> f64 {
        let (nearest, remainder) = (self.real(), self.remainder());
        if remainder == 0.0 || format == FloatFormat::F64 || nearest.to_bits() & 1 == 1 {
            return format.round(nearest);
        }
        // The odd neighbour is never a tie of a narrower format, so the second rounding is right.
        format.round(if remainder > 0.0 { nearest.next_up() } else { nearest.next_down() })
    }

    #[inline]
    pub(crate) fn to_f32(self) -> f32 {
        self.rounded_to(FloatFormat::F32) as f32
    }

    /// What [`Self::real`] rounds away.
    #[inline]
    fn remainder(self) -> f64 {
        match self {
            Self::Int(x) if x.abs() > 1 << 53 => split_wide(x).1,
            _ => 0.0,
        }
    }
}

/// The f64 nearest to an integer, and what that rounds away.
///
/// These conversions are library calls. Inlined, they get made ahead of time on the unused bytes
/// of a [`Value`] of another kind, which valgrind reports as reading uninitialised memory.
#[cold]
#[inline(never)]
fn split_wide(x: i128) -> (f64, f64) {
    let nearest = x as f64;
    (nearest, (x - nearest as i128) as f64)
}

/// √(x² + y²) with no overflow on the way; infinite if either is, even beside a NaN.
///
/// C libraries disagree in the last place, so this uses basic operations alone.
#[inline]
pub(crate) fn hypot(x: f64, y: f64) -> f64 {
    if x.is_infinite() || y.is_infinite() {
        return f64::INFINITY;
    }
    let exponent = exponent_of(x).max(exponent_of(y)).clamp(-1000, 1000);
    let (x, y) = (x * pow2(-exponent), y * pow2(-exponent));
    (x * x + y * y).sqrt() * pow2(exponent)
}

impl From<f64> for Value {
    fn from(x: f64) -> Self {
        Self::Real(x)
    }
}

impl From<f32> for Value {
    fn from(x: f32) -> Self {
        Self::Real(x.into())
    }
}

impl<T: Into<f64>> From<num_complex::Complex<T>> for Value {
    fn from(z: num_complex::Complex<T>) -> Self {
        Self::Complex(z.re.into(), z.im.into())
    }
}

/// The shortest text that reads back as the same value.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(x) => write!(f, "{x}"),
            Self::Real(x) if x.is_nan() => f.write_str("nan"),
            Self::Real(x) if x == 0.0 || (1e-4..1e9).contains(&x.abs()) => write!(f, "{x}"),
            Self::Real(x) => write!(f, "{x:e}"),
            Self::Complex(re, im) => {
                let sign = if im.is_sign_negative() && !im.is_nan() { '-' } else { '+' };
                write!(f, "{}{sign}{}j", Self::Real(re), Self::Real(im.abs()))
            }
        }
    }
}

/// The form that keeps the kind and every bit, for formats that are not for people.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Value")]
enum Tagged {
    Int(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            _ if !serializer.is_human_readable() => Tagged::serialize(self, serializer),
            Self::Int(x) => serializer.serialize_i128(x),
            Self::Real(x) if x.is_finite() => serializer.serialize_f64(x),
            Self::Real(_) => serializer.collect_str(self),
            Self::Complex(..) => self.parts().serialize(serializer),
        }
    }
}

#[doc(hidden)]
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Tagged::deserialize(deserializer)
    }
}
