//! What the vector kernels are written with.
//!
//! A kernel is one function, generic over the instruction set `S` and the vector type `V`. It
//! must be `#[inline(always)]`, as must everything that it calls and every closure that touches a
//! vector: only code inlined into [`dispatch`] is compiled for the tier's instructions.

mod bit_set;
mod byte_float;
mod byte_integer;
mod codes;
mod complex;
mod convert;
mod encoding;
mod float_mode;
mod pairs;
mod prefetch;
mod round;
mod tier;
mod unordered;

pub(crate) use bit_set::{BLOCK, BitSet, GROUP, LONG_BLOCK, ones};
pub(crate) use byte_float::ByteFloat;
pub(crate) use byte_integer::ByteInteger;
pub(crate) use codes::{steps_between_codes, steps_between_singles};
pub(crate) use complex::ComplexPairs;
pub use convert::look_up_bytes;
pub(crate) use convert::{Convert, MOST_LANES};
pub(crate) use encoding::{Bf16Codes, ByteCodes, Decoded, Encoding, F16Codes};
pub(crate) use fearless_simd::prelude::*;
pub(crate) use float_mode::in_default_mode;
pub(crate) use pairs::Pairs;
pub use prefetch::prefetch;
pub(crate) use prefetch::{CACHE_LINE, Lookahead, STEP};
pub(crate) use round::{Overflow, Rounder};
pub(crate) use tier::{Cpu, dispatch, out_of_line, rolled};
pub use tier::{Tier, keep_turns_apart, vectorised};
pub(crate) use unordered::Unordered;

use crate::dtype::FloatFormat;

/// The two working types, f32 and f64.
pub(crate) trait Float: SimdFloatElement<Bits: Into<u64>> + Into<f64> {
    const FORMAT: FloatFormat;
    const INFINITY: Self;

    /// Rounds to nearest.
    fn of(x: f64) -> Self;

    /// Keeps the low bits.
    fn bits(bits: u64) -> Self::Bits;
}

macro_rules! working_types {
    ($($float:ty: $format:ident),*) => {$(
        impl Float for $float {
            const FORMAT: FloatFormat = FloatFormat::$format;
            const INFINITY: Self = <$float>::INFINITY;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn bits(bits: u64) -> Self::Bits {
                bits as Self::Bits
            }
        }
    )*};
}

working_types!(f32: F32, f64: F64);

/// A full-width vector of a working type.
pub(crate) trait Lanes<S: Simd>: SimdFloat<S, Element: Float, ByteVector = S::u8s> {
    const IS_SINGLE: bool = Self::Element::BITS == 32;

    /// `x`, rounded to the working type, in every lane.
    #[inline(always)]
    fn all(simd: S, x: f64) -> Self {
        Self::splat(simd, Self::Element::of(x))
    }

    #[inline(always)]
    fn or_zero(self, keep: Self::Mask) -> Self {
        keep.select(self, Self::all(self.token(), 0.0))
    }

    /// The larger of the two. A NaN in `other` is ignored, on every tier.
    #[inline(always)]
    fn raised_to(self, other: Self) -> Self {
        // The one instruction that x86 has for this returns its second operand if either is NaN.
        if cfg!(target_arch = "x86_64") && !self.token().level().is_fallback() {
            return other.max(self);
        }
        other.simd_gt(self).select(other, self)
    }

    #[inline(always)]
    fn largest(self) -> f64 {
        self.reduce_max().into()
    }

    /// Stores the lanes from an element on, in bytes that hold the working type.
    #[inline(always)]
    fn put(self, out: &mut [u8], element: usize) {
        let out = &mut out[element * size_of::<Self::Element>()..][..S::u8s::LEN];
        self.bitcast::<S::u8s>().store_slice(out);
    }

    /// Stores the lanes in f64, each times `factor`.
    #[inline(always)]
    fn put_scaled(self, factor: f64, out: &mut [f64]) {
        let out = &mut out[..Self::LEN];
        if !Self::IS_SINGLE {
            return (self.bitcast::<S::f64s>() * factor).store_slice(out);
        }
        let (low, high) = self.bitcast::<S::f32s>().widen();
        (low * factor).store_slice(&mut out[..S::f64s::LEN]);
        (high * factor).store_slice(&mut out[S::f64s::LEN..]);
    }

    /// The lanes that are neither infinite nor NaN.
    #[inline(always)]
    fn finite(self) -> Self::Mask {
        self.abs().simd_lt(Self::Element::INFINITY)
    }

    /// The lanes that are equal, or both NaN.
    #[inline(always)]
    fn same_as(self, other: Self) -> Self::Mask {
        self.simd_eq(other) | self.is_nan() & other.is_nan()
    }

    /// The lanes before the `count`-th.
    #[inline(always)]
    fn first_lanes(simd: S, count: usize) -> Self::Mask {
        let lane_numbers = Self::from_fn(simd, |lane| (lane as u8).into());
        lane_numbers.simd_lt(Self::Element::from(count.min(Self::LEN) as u8))
    }

    /// The lanes in f64, added together as far as it takes to fit them in one vector.
    #[inline(always)]
    fn widened_sum(self) -> S::f64s {
        if !Self::IS_SINGLE {
            return self.bitcast();
        }
        let (low, high) = self.bitcast::<S::f32s>().widen();
        low + high
    }

    /// `factor · self + term`: two operations in f64, then one rounding to the working type.
    #[inline(always)]
    fn affine_in_f64(self, factor: f64, term: f64) -> Self {
        if !Self::IS_SINGLE {
            return (self.bitcast::<S::f64s>() * factor + term).bitcast();
        }
        let (low, high) = self.bitcast::<S::f32s>().widen();
        (low * factor + term).narrow(high * factor + term).bitcast()
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Float, ByteVector = S::u8s>> Lanes<S> for V {}

/// A closure that is always inlined. The attribute for that is allowed only on an argument.
macro_rules! inlined {
    ($($closure:tt)*) => {
        std::convert::identity(#[inline(always)] $($closure)*)
    };
}
pub(crate) use inlined;

/// Counts the set lanes of a block's masks.
#[derive(Clone, Copy)]
pub(crate) struct Counter<S: Simd, V: Lanes<S>>(V::Bits);

impl<S: Simd, V: Lanes<S>> Counter<S, V> {
    #[inline(always)]
    pub(crate) fn new(simd: S) -> Self {
        Self(V::all(simd, 0.0).to_bits())
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, mask: V::Mask) {
        let zero = V::all(mask.token(), 0.0);
        // A set lane is already −1, so this is a single subtraction.
        self.0 -= mask.select(V::from_bits(!zero.to_bits()), zero).to_bits();
    }

    #[inline(always)]
    pub(crate) fn total(self) -> u64 {
        self.0.reduce_sum().into()
    }
}
