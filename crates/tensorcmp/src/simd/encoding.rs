//! How the bytes of a block become vectors, as a kernel loads them.

use fearless_simd::prelude::*;

use super::{Convert, Lanes, STEP};

pub(crate) trait Encoding<S: Simd, V: Lanes<S>>: Copy {
    /// The bytes of one element.
    const SIZE: usize;

    /// Whether its values, and their differences, are far above the subnormals of the working type.
    const IS_COARSE: bool = false;

    /// From the first bytes.
    fn load(self, simd: S, bytes: &[u8]) -> V;

    /// One of four vectors, in units of [`Self::unit`]. The order of the lanes is the encoding's own.
    #[inline(always)]
    fn load_unordered(self, simd: S, bytes: &[u8], vector: usize) -> V {
        self.load(simd, &bytes[vector * V::LEN * Self::SIZE..])
    }

    #[inline(always)]
    fn unit(self) -> f64 {
        1.0
    }
}

/// The working type itself.
#[derive(Clone, Copy)]
pub(crate) struct Decoded;

#[derive(Clone, Copy)]
pub(crate) struct F16Codes;

#[derive(Clone, Copy)]
pub(crate) struct Bf16Codes;

/// 8-bit floats that are [all ordinary](super::ByteFloat::all_ordinary).
#[derive(Clone, Copy)]
pub(crate) struct ByteCodes {
    /// These two make an f16 of a sign-extended code.
    pub(super) factor: i16,
    pub(super) mask: i16,
    pub(super) scale: f32,
}

impl<S: Simd, V: Lanes<S>> Encoding<S, V> for Decoded {
    const SIZE: usize = size_of::<V::Element>();

    #[inline(always)]
    fn load(self, simd: S, bytes: &[u8]) -> V {
        S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast()
    }
}

impl<S: Convert> Encoding<S, S::f32s> for F16Codes {
    const SIZE: usize = 2;
    const IS_COARSE: bool = true;

    #[inline(always)]
    fn load(self, simd: S, bytes: &[u8]) -> S::f32s {
        simd.load_f16(bytes)
    }
}

impl<S: Convert> Encoding<S, S::f32s> for Bf16Codes {
    const SIZE: usize = 2;

    #[inline(always)]
    fn load(self, simd: S, bytes: &[u8]) -> S::f32s {
        (simd.load_u16(bytes) << 16).bitcast()
    }

    /// Even lanes and odd ones need no shuffle.
    #[inline(always)]
    fn load_unordered(self, simd: S, bytes: &[u8], vector: usize) -> S::f32s {
        let pairs: S::u32s =
            S::u8s::from_slice(simd, &bytes[vector / 2 * S::u8s::LEN..][..S::u8s::LEN]).bitcast();
        if vector.is_multiple_of(2) { pairs << 16 } else { pairs & 0xffff_0000 }.bitcast()
    }
}

impl<S: Convert> Encoding<S, S::f32s> for ByteCodes {
    const SIZE: usize = 1;
    const IS_COARSE: bool = true;

    #[inline(always)]
    fn load(self, simd: S, bytes: &[u8]) -> S::f32s {
        // The library has no half-width vectors, but the compiler makes one of this.
        let mut halves = [[0; 2]; STEP];
        for (half, &code) in halves.iter_mut().zip(&bytes[..S::f32s::LEN]) {
            *half =
                (i16::from(code.cast_signed()).wrapping_mul(self.factor) & self.mask).to_le_bytes();
        }
        simd.load_f16(halves.as_flattened()) * self.scale
    }

    #[inline(always)]
    fn load_unordered(self, simd: S, bytes: &[u8], vector: usize) -> S::f32s {
        let pairs: S::i16s = S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast();
        let upper = if vector < 2 { pairs } else { pairs << 8 };
        simd.widen_f16((upper >> (8 - self.factor.trailing_zeros())) & self.mask)[vector % 2]
    }

    #[inline(always)]
    fn unit(self) -> f64 {
        self.scale.into()
    }
}
