//! Widening 16-bit codes as they are loaded, which the SIMD library lacks.

use fearless_simd::prelude::*;

use crate::dtype::pow2;

pub(crate) trait Convert: Simd {
    /// Widens both halves of a full vector of f16.
    #[inline(always)]
    fn widen_f16(self, halves: Self::i16s) -> [Self::f32s; 2] {
        let bytes = halves.to_bytes();
        let (low, high) = bytes.as_slice().split_at(Self::u8s::LEN / 2);
        [self.load_f16(low), self.load_f16(high)]
    }

    /// Widens one vector of 16-bit codes, held in the first bytes of `halves`.
    #[inline(always)]
    fn load_u16(self, halves: &[u8]) -> Self::u32s {
        let halves = &halves.as_chunks().0[..Self::f32s::LEN];
        Self::u32s::from_fn(self, |lane| u16::from_le_bytes(halves[lane]).into())
    }

    /// Widens one vector of f16, held in the first bytes of `halves`.
    #[inline(always)]
    fn load_f16(self, halves: &[u8]) -> Self::f32s {
        let codes = self.load_u16(halves);
        // The fields moved into an f32 give the value, but with the wrong bias.
        let moved = (codes & 0x7fff) << 13;
        let finite = (Self::f32s::from_bits(moved) * pow2(112) as f32).to_bits();
        let magnitude = moved.simd_ge(0x7c00 << 13).select(moved | 0x7f80_0000, finite);
        Self::f32s::from_bits(magnitude | (codes & 0x8000) << 16)
    }
}

impl Convert for fearless_simd::Fallback {}

#[cfg(target_arch = "aarch64")]
impl Convert for fearless_simd::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_cvtph_ps, _mm512_cvtph_ps};

    use fearless_simd::{Avx2, Avx512, f32x8, f32x16, kernel, prelude::*, u8x16, u8x32};

    impl super::Convert for Avx2 {
        #[inline(always)]
        fn load_f16(self, halves: &[u8]) -> f32x8<Self> {
            kernel!(
                #[inline(always)]
                fn widen(simd: Avx2, halves: u8x16<Avx2>) -> f32x8<Avx2> {
                    _mm256_cvtph_ps(halves.into()).simd_into(simd)
                }
            );
            widen(self, u8x16::from_slice(self, &halves[..16]))
        }
    }

    impl super::Convert for Avx512 {
        #[inline(always)]
        fn load_f16(self, halves: &[u8]) -> f32x16<Self> {
            kernel!(
                #[inline(always)]
                fn widen(simd: Avx512, halves: u8x32<Avx512>) -> f32x16<Avx512> {
                    _mm512_cvtph_ps(halves.into()).simd_into(simd)
                }
            );
            widen(self, u8x32::from_slice(self, &halves[..32]))
        }
    }
}
