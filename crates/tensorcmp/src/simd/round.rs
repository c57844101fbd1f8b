//! A narrower float format, emulated in the lanes of a wider one.
//!
//! Adding, subtracting, multiplying or dividing in the wider type and then rounding gives the
//! narrower type's own result, because the wider has more than twice its digits.

use fearless_simd::prelude::*;

use super::{Float, Lanes};
use crate::dtype::{FloatFormat, pow2};

/// What a magnitude beyond a format's range becomes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overflow {
    Infinity,
    Nan,
    Saturate,
}

impl Overflow {
    pub(crate) const fn magnitude(self, format: FloatFormat) -> f64 {
        match self {
            Self::Infinity => f64::INFINITY,
            Self::Nan => f64::NAN,
            Self::Saturate => format.max(),
        }
    }

    /// The scalar form of [`Rounder::round`].
    pub(crate) fn round(self, format: FloatFormat, x: f64) -> f64 {
        let rounded = format.round(x);
        if rounded.is_infinite() { self.magnitude(format).copysign(x) } else { rounded }
    }
}

/// Rounds to nearest-even into a format that has a zero.
#[derive(Clone, Copy)]
pub(crate) struct Rounder {
    format: FloatFormat,
    max: f64,
    overflow: f64,
    ties_to_even: bool,
}

impl Rounder {
    pub(crate) const F16: Self = Self::new(FloatFormat::F16, Overflow::Infinity);
    pub(crate) const BF16: Self = Self::new(FloatFormat::BF16, Overflow::Infinity);

    pub(crate) const fn new(format: FloatFormat, overflow: Overflow) -> Self {
        Self { format, max: format.max(), overflow: overflow.magnitude(format), ties_to_even: true }
    }

    /// Calls `kernel` with the common formats as constants, so that its loop has no branches.
    #[inline(always)]
    pub(crate) fn specialised<F: Float, T>(self, mut kernel: impl FnMut(Self) -> T) -> T {
        match self.format {
            own if own == F::FORMAT => kernel(Self { format: F::FORMAT, ..self }),
            FloatFormat::F16 if F::BITS == 32 => kernel(Self::F16),
            FloatFormat::BF16 if F::BITS == 32 => kernel(Self::BF16),
            // The arms look the same, but in each the compiler knows the answer to the test.
            _ if self.has_range_of::<F>() => kernel(self),
            _ => kernel(self),
        }
    }

    /// Ties go away from zero. Only for a format with the range of the lanes.
    pub(crate) fn ties_away(self) -> Self {
        Self { ties_to_even: false, ..self }
    }

    /// The mantissa bits that the lanes have and the format lacks.
    #[inline(always)]
    fn spare_bits<F: Float>(&self) -> u32 {
        F::FORMAT.mantissa_bits - self.format.mantissa_bits
    }

    /// bf16 and tf32 in f32 lanes, and each working type in its own.
    #[inline(always)]
    fn has_range_of<F: Float>(&self) -> bool {
        self.format.exponent_bits == F::FORMAT.exponent_bits
    }

    pub(crate) fn max(&self) -> f64 {
        self.max
    }

    /// Rounds lanes whose sign bit is clear. NaN stays NaN.
    #[inline(always)]
    pub(crate) fn magnitude<S: Simd, V: Lanes<S>>(&self, x: V) -> V {
        let (simd, nearest) = (x.token(), self.nearest(x));
        if !self.has_range_of::<V::Element>() {
            return nearest
                .simd_gt(V::all(simd, self.max))
                .select(V::all(simd, self.overflow), nearest);
        }
        if self.spare_bits::<V::Element>() == 0 { x } else { x.is_nan().select(x, nearest) }
    }

    /// As [`Self::magnitude`] for lanes that are not NaN, but overflow gives any value above the
    /// largest.
    #[inline(always)]
    pub(crate) fn nearest<S: Simd, V: Lanes<S>>(&self, x: V) -> V {
        let (simd, spare, bits) = (x.token(), self.spare_bits::<V::Element>(), V::Element::bits);
        if !self.has_range_of::<V::Element>() {
            // Adding a large power of two makes the hardware round at the right place.
            let binade = V::from_bits(x.to_bits() & V::all(simd, f64::INFINITY).to_bits());
            let binade = binade.max(V::all(simd, self.format.min_normal()));
            let lift = binade.min(V::all(simd, 2.0 * self.top_binade()))
                * V::all(simd, pow2(spare as i32));
            return (x + lift) - lift;
        }
        if spare == 0 {
            return x;
        }
        // A carry out of the mantissa is just what rounding up needs, all the way to infinity.
        let to_even = u64::from(self.ties_to_even);
        let odd = (x.to_bits() >> spare) & bits(to_even);
        V::from_bits((x.to_bits() + bits((1 << (spare - 1)) - to_even) + odd) & bits(!0 << spare))
    }

    #[inline(always)]
    fn top_binade(&self) -> f64 {
        f64::from_bits(self.max.to_bits() & f64::INFINITY.to_bits())
    }

    #[inline(always)]
    pub(crate) fn round<S: Simd, V: Lanes<S>>(&self, x: V) -> V {
        self.magnitude(x.abs()).copysign(x)
    }

    /// How many steps lie between two finite values of the format: `x`, and `magnitude` with the
    /// sign of `sign`.
    #[inline(always)]
    pub(crate) fn steps<S: Simd, V: Lanes<S>>(&self, x: V, magnitude: V, sign: V) -> V::Bits {
        let (from, to) = (self.ordinal(x.abs()), self.ordinal(magnitude));
        let across_zero = V::from_bits(x.to_bits() ^ sign.to_bits()).is_sign_negative();
        let apart = (from - to).cast_signed().abs().bitcast();
        across_zero.select(V::from_bits(from + to), apart).to_bits()
    }

    #[inline(always)]
    fn ordinal<S: Simd, V: Lanes<S>>(&self, magnitude: V) -> V::Bits {
        let spare = self.spare_bits::<V::Element>();
        if self.has_range_of::<V::Element>() {
            return magnitude.to_bits() >> spare;
        }
        // The format's subnormals are spaced as its lowest binade is, so count them there.
        let lowest = V::all(magnitude.token(), self.format.min_normal());
        let (normal, subnormal) = (magnitude.max(lowest), magnitude.min(lowest) + lowest);
        (normal.to_bits() + subnormal.to_bits() - (lowest.to_bits() << 1)) >> spare
    }
}
