//! How the bytes of a block become vectors, as a kernel loads them.

use fearless_simd::prelude::*;

use super::{Convert, Lanes, STEP};

pub(crate) trait Encoding<S: Simd, V>: Copy {
    /// The bytes of one element.
    const SIZE: usize;

    /// From the first bytes.
    fn load(self, simd: S, bytes: &[u8]) -> V;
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
}

impl<S: Convert> Encoding<S, S::f32s> for ByteCodes {
    const SIZE: usize = 1;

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
}
