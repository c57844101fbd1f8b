//! How many elements lie at each distance, in steps of actual's type.

use serde::{Serialize, Serializer};

use crate::{
    DType, Value,
    dtype::exponent_of,
    measure::severity,
    scan::{Block, Precision, sweep},
    simd::*,
};

/// Bin 0 holds a distance of none, and bin `k` those from 2^(k − 1) to just under 2^k.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ulps {
    pub bins: [u64; BINS],
    /// A NaN or an infinity on one side only, or a distance too great for the bins.
    pub beyond: u64,
}

crate::wire::wire! { Ulps { bins, beyond } }

const BINS: usize = 65;

impl Default for Ulps {
    fn default() -> Self {
        Self { bins: [0; _], beyond: 0 }
    }
}

impl Ulps {
    /// The plain definition.
    pub(super) fn add_one(&mut self, dtype: DType, actual: Value, expected: Value) {
        let steps = match actual.is_finite() && expected.is_finite() {
            true => dtype.steps(actual, expected),
            false => severity(actual, expected, Precision::Double).into(),
        };
        let bin = match steps {
            Value::Int(steps) => (i128::BITS - steps.leading_zeros()) as usize,
            _ if steps.real() < 1.0 => 0,
            _ => exponent_of(steps.real().min(f64::MAX)) as usize + 1,
        };
        *self.bins.get_mut(bin).unwrap_or(&mut self.beyond) += 1;
    }

    /// `scratch` has room for a block of f64.
    pub(super) fn add(&mut self, block: &mut Block, scratch: &mut [u64]) {
        if self.add_lanes(block, scratch).is_none() {
            let dtype = block.pair().actual.dtype();
            block.all_values().for_each(|(a, e)| self.add_one(dtype, a, e));
        }
    }

    /// `None`, with nothing added, if the lanes cannot give exact distances.
    fn add_lanes(&mut self, block: &mut Block, scratch: &mut [u64]) -> Option<()> {
        let precision = block.exact_lanes()?;
        let out = bytemuck::cast_slice_mut(scratch);
        let beyond = match block.pair().actual.dtype().float_format() {
            Some(format) if !format.has_zero() => return None,
            Some(format) => {
                let rounder = Rounder::new(format, Overflow::Infinity);
                sweep!(block, precision, pairs => between_floats(pairs, rounder, out))
            }
            None => sweep!(block, precision, pairs => to_nearest_integer(pairs, out))?,
        };
        let (len, mut bins) = (block.len() + block.padding(), [0; BLOCK]);
        dispatch!(block.cpu(), _simd => {
            match precision {
                Precision::Single => {
                    let steps: &[u32] = bytemuck::cast_slice(scratch);
                    for (bin, &steps) in bins[..len].iter_mut().zip(steps) {
                        *bin = bit_len(steps);
                    }
                }
                Precision::Double => {
                    for (bin, &steps) in bins[..len].iter_mut().zip(&*scratch) {
                        *bin = long_bit_len(steps);
                    }
                }
            }
            self.count(&bins[..len]);
        });
        self.bins[0] -= beyond + block.padding() as u64;
        self.beyond += beyond;
        Some(())
    }

    /// A vector pass for each bin beats one scalar increment for each element.
    #[inline(always)]
    fn count(&mut self, bins: &[u8]) {
        let mut left = bins.len() as u64;
        for (bin, total) in (0..).zip(&mut self.bins) {
            let mut lanes = [0_u8; GROUP];
            for group in bins.as_chunks::<GROUP>().0 {
                for k in 0..GROUP {
                    lanes[k] = lanes[k].wrapping_add(u8::from(group[k] == bin));
                }
            }
            let count = u64::from(lanes.iter().fold(0_u16, |sum, &n| sum.wrapping_add(n.into())));
            (*total, left) = (*total + count, left - count);
            if left == 0 {
                break;
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.bins.iter_mut().zip(other.bins).for_each(|(total, count)| *total += count);
        self.beyond += other.beyond;
    }
}

/// The bins up to the last that holds anything, and `beyond`.
impl Serialize for Ulps {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let used = self.bins.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        (&self.bins[..used], self.beyond).serialize(serializer)
    }
}

/// Vectors cannot count leading zeros, but a conversion to float does.
#[inline(always)]
fn bit_len(x: u32) -> u8 {
    // With no two neighbouring bits set, rounding cannot carry into the exponent.
    let exponent = ((x & !(x >> 1)).cast_signed() as f32).to_bits() >> 23;
    // The top bit makes the float negative, which shows as an exponent too large.
    exponent.saturating_sub(126).min(32) as u8
}

#[inline(always)]
fn long_bit_len(x: u64) -> u8 {
    let (high, low) = ((x >> 32) as u32, x as u32);
    let (half, below) = if high == 0 { (low, 0) } else { (high, 32) };
    bit_len(half) + below
}

/// Writes each pair's steps, or zero if it has no number of them. Returns how many are `beyond`.
#[inline(always)]
fn between_floats<S: Simd, V: Lanes<S>>(
    pairs: Pairs<S, V>,
    rounder: Rounder,
    out: &mut [u8],
) -> u64 {
    let max = V::all(pairs.simd, rounder.max());
    let mut beyond = Counter::<S, V>::new(pairs.simd);
    rounder.specialised::<V::Element, _>(
        #[inline(always)]
        |rounder| {
            pairs.for_each_in(
                0..pairs.padded_len(),
                #[inline(always)]
                |element, a, e| {
                    let nearest = rounder.nearest(e.abs());
                    let has_steps = a.finite() & e.finite() & nearest.simd_le(max);
                    beyond.add(!(has_steps | a.same_as(e)));
                    V::from_bits(rounder.steps(a, nearest, e)).or_zero(has_steps).put(out, element);
                },
            );
        },
    );
    beyond.total()
}

/// As [`between_floats`]. `None` if a distance is so great that the lanes may have rounded it.
#[inline(always)]
fn to_nearest_integer<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, out: &mut [u8]) -> Option<u64> {
    // Adding this moves a smaller integer into the low bits of the mantissa.
    let limit = (1_u64 << V::Element::FORMAT.mantissa_bits) as f64;
    let (lift, mut largest) = (V::all(pairs.simd, limit), V::all(pairs.simd, 0.0));
    let mut beyond = Counter::<S, V>::new(pairs.simd);
    pairs.for_each_in(
        0..pairs.padded_len(),
        #[inline(always)]
        |element, a, e| {
            let steps = (a - e.round_ties_even()).abs().or_zero(e.finite());
            beyond.add(!e.finite());
            largest = largest.max(steps);
            V::from_bits((steps + lift).to_bits() - lift.to_bits()).put(out, element);
        },
    );
    (largest.largest() < limit).then_some(beyond.total())
}
