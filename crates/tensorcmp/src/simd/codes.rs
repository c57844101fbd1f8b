//! Distances between floats, without decoding them.

use fearless_simd::prelude::*;

use super::{CACHE_LINE, Lookahead};
use crate::dtype::FloatFormat;

/// The most steps between two finite codes of one signed format, other than tf32. Such codes are
/// already steps from zero, and many more of them fit in a vector than decoded values do.
#[inline(always)]
pub(crate) fn steps_between_codes<S: Simd>(
    simd: S,
    format: FloatFormat,
    sides: [&[u8]; 2],
    ahead: Lookahead,
) -> u64 {
    let magnitude = format.magnitude_mask();
    match format.exponent_bits + format.mantissa_bits {
        ..8 => between_codes::<S, S::u8s>(simd, sides, ahead, magnitude as u8).into(),
        8..16 => between_codes::<S, S::u16s>(simd, sides, ahead, magnitude as u16).into(),
        16..32 => between_codes::<S, S::u32s>(simd, sides, ahead, magnitude as u32).into(),
        _ => between_codes::<S, S::u64s>(simd, sides, ahead, magnitude),
    }
}

/// The same for each lane of f32. Across zero the steps of both add up, and their sum has one sign too many.
#[inline(always)]
pub(crate) fn steps_between_singles<S: Simd>(from: S::f32s, to: S::f32s) -> S::u32s {
    let (from, to) = (from.to_bits(), to.to_bits());
    let alike: S::u32s = (from - to).cast_signed().abs().bitcast();
    (from ^ to).cast_signed().simd_lt(0).select((from + to) ^ (1 << 31), alike)
}

#[inline(always)]
fn between_codes<S: Simd, V>(
    simd: S,
    sides: [&[u8]; 2],
    mut ahead: Lookahead,
    magnitude: V::Element,
) -> V::Element
where
    V: SimdInt<S, ByteVector = S::u8s>,
{
    let (sign, mut largest) = (magnitude + V::Element::from(true), V::splat(simd, false.into()));
    let [actual, expected] = sides.map(|side| side.as_chunks::<CACHE_LINE>().0);
    for (actual, expected) in actual.iter().zip(expected) {
        ahead.fetch_and_skip(CACHE_LINE / size_of::<V::Element>());
        for (a, e) in actual.chunks_exact(S::u8s::LEN).zip(expected.chunks_exact(S::u8s::LEN)) {
            let a: V = S::u8s::from_slice(simd, a).bitcast();
            let e: V = S::u8s::from_slice(simd, e).bitcast();
            let (from, to) = (a & magnitude, e & magnitude);
            let apart: V = (from - to).cast_signed().abs().bitcast();
            largest = largest.max(((a ^ e) & sign).simd_eq(sign).select(from + to, apart));
        }
    }
    largest.reduce_max()
}
