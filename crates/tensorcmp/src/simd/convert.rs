//! What the SIMD library lacks: widening 16-bit codes, small tables, and reducing or transposing many vectors.

use fearless_simd::{i8x16, prelude::*, u8x16};

use super::{
    Lanes,
    tier::{Cpu, dispatch},
};
use crate::dtype::pow2;

/// The most lanes of a working type in a vector.
pub(crate) const MOST_LANES: usize = 16;

pub(crate) trait Convert: Simd {
    /// Lane `k` of the result is all lanes of vector `k`, joined. It overwrites the vectors.
    #[inline(always)]
    fn reduce_each<V: Lanes<Self>>(
        self,
        vectors: &mut [V; MOST_LANES],
        join: impl Fn(V, V) -> V,
    ) -> V {
        for round in 0..V::LEN.ilog2() {
            let count = (V::LEN / 2) >> round;
            for k in 0..count {
                let (x, y) = self.deal(vectors[2 * k], vectors[2 * k + 1], round);
                vectors[k] = join(x, y);
            }
        }
        vectors[0]
    }

    /// Lane `k` of vector `j` becomes lane `j` of vector `k`.
    #[inline(always)]
    fn transpose<V: Lanes<Self>>(self, vectors: &mut [V; MOST_LANES]) {
        for round in 0..V::LEN.ilog2() {
            let before = *vectors;
            for k in 0..V::LEN / 2 {
                (vectors[k], vectors[k + V::LEN / 2]) =
                    self.deal(before[2 * k], before[2 * k + 1], round);
            }
        }
    }

    /// For a round of those two: parts the lanes that are to be joined.
    #[inline(always)]
    fn deal<V: Lanes<Self>>(self, x: V, y: V, _round: u32) -> (V, V) {
        x.deinterleave(y)
    }

    /// The entries at some indices, modulo the table's length, which is a power of two from 16 on.
    /// Those that are not below `len` give any entry.
    #[inline(always)]
    fn look_up<const LEN: usize>(
        self,
        table: &[f32; LEN],
        _len: usize,
        indices: Self::u32s,
    ) -> Self::f32s {
        one_by_one(self, table, indices)
    }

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

#[inline(always)]
fn one_by_one<S: Simd, const LEN: usize>(simd: S, table: &[f32; LEN], indices: S::u32s) -> S::f32s {
    S::f32s::from_fn(simd, |lane| table[indices[lane] as usize % LEN])
}

/// The entries of a small table at indices below 16, of which there are whole vectors of 16.
#[inline(always)]
pub fn look_up_bytes<const LEN: usize>(table: [i8; 16], indices: [u8; LEN]) -> [i8; LEN] {
    let mut entries = [0; LEN];
    dispatch!(Cpu::best(), simd => for k in 0..LEN / 16 {
        let own = u8x16::from_slice(simd, &indices[16 * k..][..16]);
        i8x16::simd_from(simd, table).swizzle_dyn(own).store_slice(&mut entries[16 * k..][..16]);
    });
    entries
}

impl Convert for fearless_simd::Fallback {}

#[cfg(target_arch = "aarch64")]
impl Convert for fearless_simd::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{
        Avx2, Avx512, f32x8, f32x16, kernel, prelude::*, u8x16, u8x32, u32x8, u32x16,
    };

    use super::{Lanes, one_by_one};
    use crate::simd::inlined;

    impl super::Convert for Avx2 {
        /// Shuffles across a vector's halves are slow, so only the last round has any.
        #[inline(always)]
        fn deal<V: Lanes<Self>>(self, x: V, y: V, round: u32) -> (V, V) {
            kernel!(
                #[inline(always)]
                fn deal(
                    simd: Avx2,
                    x: f32x8<Avx2>,
                    y: f32x8<Avx2>,
                    is_last: bool,
                ) -> [f32x8<Avx2>; 2] {
                    let (x, y) = (x.into(), y.into());
                    let (first, second) = match is_last {
                        true => (
                            _mm256_permute2f128_ps::<0x20>(x, y),
                            _mm256_permute2f128_ps::<0x31>(x, y),
                        ),
                        false => (_mm256_shuffle_ps::<0x88>(x, y), _mm256_shuffle_ps::<0xdd>(x, y)),
                    };
                    [first.simd_into(simd), second.simd_into(simd)]
                }
            );
            if !V::IS_SINGLE {
                return x.deinterleave(y);
            }
            let [first, second] = deal(self, x.bitcast(), y.bitcast(), round == 2);
            (first.bitcast(), second.bitcast())
        }

        #[inline(always)]
        fn look_up<const LEN: usize>(
            self,
            table: &[f32; LEN],
            len: usize,
            indices: u32x8<Self>,
        ) -> f32x8<Self> {
            kernel!(
                #[inline(always)]
                fn permute(simd: Avx2, piece: f32x8<Avx2>, indices: u32x8<Avx2>) -> f32x8<Avx2> {
                    _mm256_permutevar8x32_ps(piece.into(), indices.into()).simd_into(simd)
                }
            );
            if len > 32 {
                return one_by_one(self, table, indices);
            }
            let from = inlined!(|first: usize| permute(
                self,
                f32x8::from_slice(self, &table[first..][..8]),
                indices
            ));
            let of_sixteen = inlined!(|first: usize| (indices & 8)
                .simd_eq(0)
                .select(from(first), from(first + 8)));
            match len.min(LEN) {
                ..=16 => of_sixteen(0),
                _ => (indices & 16).simd_eq(0).select(of_sixteen(0), of_sixteen(16)),
            }
        }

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
        /// The first two rounds stay within a vector's quarters, and the others move whole ones.
        #[inline(always)]
        fn deal<V: Lanes<Self>>(self, x: V, y: V, round: u32) -> (V, V) {
            kernel!(
                #[inline(always)]
                fn deal(
                    simd: Avx512,
                    x: f32x16<Avx512>,
                    y: f32x16<Avx512>,
                    round: u32,
                ) -> [f32x16<Avx512>; 2] {
                    let (x, y) = (x.into(), y.into());
                    let (first, second) = match round {
                        ..2 => (_mm512_shuffle_ps::<0x88>(x, y), _mm512_shuffle_ps::<0xdd>(x, y)),
                        _ => {
                            (_mm512_shuffle_f32x4::<0x88>(x, y), _mm512_shuffle_f32x4::<0xdd>(x, y))
                        }
                    };
                    [first.simd_into(simd), second.simd_into(simd)]
                }
            );
            if !V::IS_SINGLE {
                return x.deinterleave(y);
            }
            let [first, second] = deal(self, x.bitcast(), y.bitcast(), round);
            (first.bitcast(), second.bitcast())
        }

        #[inline(always)]
        fn look_up<const LEN: usize>(
            self,
            table: &[f32; LEN],
            len: usize,
            indices: u32x16<Self>,
        ) -> f32x16<Self> {
            kernel!(
                #[inline(always)]
                fn permute(
                    simd: Avx512,
                    piece: [f32x16<Avx512>; 2],
                    indices: u32x16<Avx512>,
                ) -> f32x16<Avx512> {
                    _mm512_permutex2var_ps(piece[0].into(), indices.into(), piece[1].into())
                        .simd_into(simd)
                }
            );
            let load = inlined!(|first: usize| f32x16::from_slice(self, &table[first..][..16]));
            let from = inlined!(|first: usize| permute(
                self,
                [load(first), load((first + 16) % LEN)],
                indices
            ));
            let (mut found, mut first) = (from(0), 32);
            while first < len.min(LEN) {
                found =
                    (indices & (LEN as u32 - 1)).simd_ge(first as u32).select(from(first), found);
                first += 32;
            }
            found
        }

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tier;

    fn looked_up<S: Convert, const LEN: usize>(simd: S, len: usize, indices: &[u32]) -> Vec<f32> {
        let table: [f32; LEN] = std::array::from_fn(|k| 0.5 - k as f32);
        let vectors = indices.chunks(S::u32s::LEN).map(|own| S::u32s::from_slice(simd, own));
        vectors.flat_map(|own| simd.look_up(&table, len, own).as_slice().to_vec()).collect()
    }

    fn assert_finds<const LEN: usize>(tier: Tier) {
        for len in 1..=LEN {
            let indices = Vec::from_iter((0..256).map(|k| (k * 101 % 256 % len + k * LEN) as u32));
            let found =
                dispatch!(tier.cpu().unwrap(), simd => looked_up::<_, LEN>(simd, len, &indices));
            let wanted = indices.iter().map(|&k| 0.5 - (k as usize % LEN) as f32);
            assert!(found.into_iter().eq(wanted), "{len} of {LEN} on {tier}");
        }
    }

    #[test]
    fn every_entry_of_a_table_is_found_on_every_tier() {
        for tier in Tier::available() {
            assert_finds::<16>(tier);
            assert_finds::<32>(tier);
            assert_finds::<256>(tier);
        }
    }
}
