//! A float of at most 8 bits is an f16 with its fields moved, times a power of two for the bias.

use fearless_simd::prelude::*;

use super::ByteCodes;
use crate::dtype::{FloatFormat, Specials, pow2};

/// Any but f8e8m0. The conversions take codes that were widened to 16 bits as signed numbers.
#[derive(Clone, Copy)]
pub(crate) struct ByteFloat(pub FloatFormat);

impl ByteFloat {
    /// Moves the lowest mantissa bit to its place in an f16.
    #[inline(always)]
    fn shift(self) -> u32 {
        FloatFormat::F16.mantissa_bits - self.0.mantissa_bits
    }

    /// Whether the codes fill their bytes, and each is a finite number both here and in an f16.
    #[inline(always)]
    pub(crate) fn all_ordinary<S: Simd>(self, simd: S, codes: &[u8]) -> bool {
        let (mut largest, mut lowest) = (S::i8s::splat(simd, 0), S::i8s::splat(simd, 0));
        for codes in codes.chunks_exact(S::u8s::LEN) {
            let codes = S::u8s::from_slice(simd, codes).cast_signed();
            (largest, lowest) = (largest.max(codes & 0x7f), lowest.min(codes));
        }
        let limit = self.0.max_code().min(FloatFormat::F16.max_code() >> self.shift());
        let has_nan =
            self.0.specials == Specials::NanAtNegativeZero && lowest.simd_eq(i8::MIN).any_true();
        self.0.signed
            && self.0.magnitude_mask() == 0x7f
            && largest.simd_le(limit as i8).all_true()
            && !has_nan
    }

    /// Widening repeated the sign, so one shift puts both it and the fields in place.
    #[inline(always)]
    pub(crate) fn ordinary_to_f16<S: Simd>(self, codes: S::i16s) -> S::i16s {
        let ByteCodes { factor, mask, .. } = self.ordinary_codes();
        (codes * factor) & mask
    }

    #[inline(always)]
    pub(crate) fn ordinary_codes(self) -> ByteCodes {
        let (factor, mask) = (1 << self.shift(), i16::MIN | 0x7f << self.shift());
        ByteCodes { factor, mask, scale: self.ordinary_scale() }
    }

    #[inline(always)]
    pub(crate) fn ordinary_scale(self) -> f32 {
        pow2(FloatFormat::F16.bias - self.0.bias) as f32
    }

    /// f8e5m2fnuz has numbers where f16 has infinity and NaN, so its values go in halved.
    #[inline(always)]
    fn is_halved(self) -> bool {
        self.0.exponent_bits == 5 && self.0.specials != Specials::Ieee
    }

    #[inline(always)]
    pub(crate) fn to_f16<S: Simd>(self, codes: S::i16s) -> S::i16s {
        let format = self.0;
        let magnitude = codes & format.magnitude_mask() as i16;
        let mut fields = magnitude * (1 << self.shift());
        if self.is_halved() {
            fields = (fields - 0x400).max(fields >> 1);
        }
        let sign_to_top =
            i16::from(format.signed) << (15 - format.exponent_bits - format.mantissa_bits);
        // An all-ones exponent makes an infinity of a zero mantissa, and a NaN of any other.
        let special = match format.specials {
            Specials::NanAtNegativeZero => codes.simd_eq(-0x80).to_vector() & 0x7e00,
            _ => magnitude.simd_gt(format.max_code() as i16).to_vector() & 0x7c00,
        };
        (codes * sign_to_top) & i16::MIN | fields | special
    }

    #[inline(always)]
    pub(crate) fn scale(self) -> f32 {
        self.ordinary_scale() * if self.is_halved() { 2.0 } else { 1.0 }
    }
}
