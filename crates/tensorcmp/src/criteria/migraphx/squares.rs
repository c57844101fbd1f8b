//! The sum of squared differences, with upstream's arithmetic for each type.

use serde::{Deserialize, Serialize};

use crate::{
    DType, Value,
    dtype::pow2,
    scan::{Block, Working, sweep},
    simd::*,
    tensor::little_endian_code,
};

/// The bits of an f32 that survive a cut to bf16.
const BF16_BITS: u32 = 0xffff_0000;

/// The maxima mean nothing once the sum is NaN.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Squares {
    pub sum: f64,
    pub max_diff: f64,
    /// The largest magnitudes of actual and of expected.
    pub sizes: [f64; 2],
}

/// `|e − a|` and its square.
pub(super) fn difference(dtype: DType, a: Value, e: Value) -> [f64; 2] {
    let cut =
        |x: f32| if dtype == DType::Bf16 { f32::from_bits(x.to_bits() & BF16_BITS) } else { x };
    match (dtype, a, e) {
        (DType::U32, Value::Int(a), Value::Int(e)) => {
            let d = (e - a) as u32;
            [d, d.wrapping_mul(d)].map(f64::from)
        }
        (DType::U64, Value::Int(a), Value::Int(e)) => {
            let d = (e - a) as u64;
            [d as f64, d.wrapping_mul(d) as f64]
        }
        // Where upstream's signed square overflows, which is undefined, this is the true one.
        (_, Value::Int(a), Value::Int(e)) => {
            let d = (e - a).unsigned_abs();
            [d as f64, (d * d) as f64]
        }
        (DType::F64, ..) => {
            let d = (e.real() - a.real()).abs();
            [d, d * d]
        }
        _ => {
            let d = cut(e.to_f32() - a.to_f32()).abs();
            [d, cut(d * d)].map(f64::from)
        }
    }
}

impl Squares {
    pub(super) fn of(block: &mut Block) -> Self {
        let dtype = block.dtypes()[0];
        let working = match dtype {
            DType::U32 if block.has_lanes() => return Self::of_unsigned::<4>(block),
            DType::U64 if block.has_lanes() => return Self::of_unsigned::<8>(block),
            // Their squares need more digits than an f32 has.
            DType::I16 | DType::U16 => block.has_lanes().then_some(Working::Double),
            _ => block.exact_lanes(),
        };
        if let Some(working) = working {
            return match dtype {
                DType::Bf16 => {
                    sweep!(hot block, working, pairs => Self::of_lanes::<_, _, true>(pairs))
                }
                _ => sweep!(hot block, working, pairs => Self::of_lanes::<_, _, false>(pairs)),
            };
        }
        let mut squares = Self::default();
        for (a, e) in block.all_values() {
            let [max_diff, sum] = difference(dtype, a, e);
            squares.merge(&Self { sum, max_diff, sizes: [a.magnitude(), e.magnitude()] });
        }
        squares
    }

    /// These wrap, which no float does.
    fn of_unsigned<const SIZE: usize>(block: &Block) -> Self {
        let wrapped = |x: u64| x & u64::MAX >> (64 - 8 * SIZE);
        let [actual, expected] = block.bytes().map(|side| side.as_chunks::<SIZE>().0);
        // In two halves, so that a block's sum cannot overflow.
        let [mut low, mut high, mut max_diff, mut a_size, mut e_size] = [0; 5];
        dispatch!(block.cpu(), _simd => for (a, e) in actual.iter().zip(expected) {
            let (a, e) = (little_endian_code(a) as u64, little_endian_code(e) as u64);
            let d = wrapped(e.wrapping_sub(a));
            let square = wrapped(d.wrapping_mul(d));
            (low, high) = (low + (square & 0xffff_ffff), high + (square >> 32));
            (max_diff, a_size, e_size) = (d.max(max_diff), a.max(a_size), e.max(e_size));
        });
        let sum = high as f64 * pow2(32) + low as f64;
        Self { sum, max_diff: max_diff as f64, sizes: [a_size as f64, e_size as f64] }
    }

    #[inline(always)]
    fn of_lanes<S: Simd, V: Lanes<S>, const CUT: bool>(
        pairs: Pairs<S, V, impl Encoding<S, V>>,
    ) -> Self {
        let kept_bits = V::Element::bits(if CUT { BF16_BITS.into() } else { u64::MAX });
        let mut sums = [S::f64s::splat(pairs.simd, 0.0); 2];
        let [mut max_diff, mut actual, mut expected] = [V::all(pairs.simd, 0.0); 3];
        pairs.for_each(
            #[inline(always)]
            |a, e| {
                let d = V::from_bits((e - a).abs().to_bits() & kept_bits);
                // The two sums take turns, so that neither waits on itself.
                sums =
                    [sums[1], sums[0] + V::from_bits((d * d).to_bits() & kept_bits).widened_sum()];
                (max_diff, actual, expected) =
                    (max_diff.max(d), actual.max(a.abs()), expected.max(e.abs()));
            },
        );
        Self {
            sum: (sums[0] + sums[1]).reduce_sum(),
            max_diff: max_diff.largest(),
            sizes: [actual.largest(), expected.largest()],
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        self.max_diff = self.max_diff.max(other.max_diff);
        self.sizes = [0, 1].map(|side| self.sizes[side].max(other.sizes[side]));
    }

    pub(super) fn rms_error(&self, len: u64) -> f64 {
        let size = self.sizes[0].max(self.sizes[1]).max(f64::MIN_POSITIVE);
        self.sum.sqrt() / ((len as f64).sqrt() * size)
    }
}
