//! How many elements lie at each distance, in steps of actual's type.

use super::bit_counts::BitCounts;
use crate::{
    DType, Value,
    dtype::exponent_of,
    measure::severity,
    report::picture::Ulps,
    scan::{Block, Working, sweep},
    simd::*,
};

impl Ulps {
    /// The plain definition.
    pub(super) fn add_one(&mut self, dtype: DType, actual: Value, expected: Value) {
        let steps = match actual.is_finite() && expected.is_finite() {
            true => dtype.steps(actual, expected),
            false => severity(actual, expected, Working::Double).into(),
        };
        let bin = match steps {
            Value::Int(steps) => (i128::BITS - steps.leading_zeros()) as usize,
            _ if steps.real() < 1.0 => 0,
            _ => exponent_of(steps.real().min(f64::MAX)) as usize + 1,
        };
        *self.bins.get_mut(bin).unwrap_or(&mut self.beyond) += 1;
    }
}

/// [`Ulps`] in the making.
#[derive(Clone, Default)]
pub(super) struct Histogram {
    /// Here, the elements of `reached` are all in bin 0.
    settled: Ulps,
    /// Each element sets bit `k` of its lane if its distance is 2^k or more.
    reached: BitCounts,
    has_wide_lanes: bool,
}

impl From<Ulps> for Histogram {
    fn from(settled: Ulps) -> Self {
        Self { settled, ..Self::default() }
    }
}

impl Histogram {
    /// `scratch` has room for a block of f64.
    pub(super) fn add(&mut self, block: &mut Block, scratch: &mut [u64]) {
        if self.add_lanes(block, scratch).is_none() {
            let dtype = block.dtypes()[0];
            block.selected_values().for_each(|(a, e)| self.settled.add_one(dtype, a, e));
        }
    }

    /// `None`, with nothing added, if the lanes cannot give exact distances.
    fn add_lanes(&mut self, block: &mut Block, scratch: &mut [u64]) -> Option<()> {
        let working = block.exact_lanes()?;
        let out = bytemuck::cast_slice_mut(scratch);
        let beyond = match block.dtypes()[0].float_format() {
            Some(format) if !format.has_zero() => return None,
            Some(format) => {
                let rounder = Rounder::new(format, Overflow::Infinity);
                sweep!(block, working, pairs => between_floats(pairs, rounder, out))
            }
            None => sweep!(block, working, pairs => to_nearest_integer(pairs, out))?,
        };
        let words = (block.len() + block.padding()) * working.dtype().size() / size_of::<u64>();
        dispatch!(block.cpu(), _simd => self.reached.add(&mut scratch[..words]));
        self.has_wide_lanes = working == Working::Double;
        self.settled.bins[0] += block.compared() as u64 - beyond;
        self.settled.beyond += beyond;
        Some(())
    }

    pub(super) fn joined(&self, other: &Self) -> Self {
        let (mut own, other) = (self.finish(), other.finish());
        own.bins.iter_mut().zip(other.bins).for_each(|(total, count)| *total += count);
        own.beyond += other.beyond;
        own.into()
    }

    pub(super) fn finish(&self) -> Ulps {
        let (mut ulps, totals) = (self.settled.clone(), self.reached.totals());
        let width = if self.has_wide_lanes { 64 } else { 32 };
        for bit in 0..width {
            let moving_up: u64 = totals[bit..].iter().step_by(width).sum();
            ulps.bins[bit] -= moving_up;
            ulps.bins[bit + 1] += moving_up;
        }
        ulps
    }
}

/// Sets every bit below the highest.
#[inline(always)]
fn smeared<S: Simd, V: Lanes<S>>(mut steps: V::Bits) -> V {
    for doubling in 0..if V::IS_SINGLE { 5 } else { 6 } {
        steps = steps | steps >> (1_u32 << doubling);
    }
    V::from_bits(steps)
}

/// Writes each pair's steps, [`smeared`], or zero if it has no number of them. Returns how many
/// are `beyond`.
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
                    smeared::<S, V>(rounder.steps(a, nearest, e))
                        .or_zero(has_steps)
                        .put(out, element);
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
            smeared::<S, V>((steps + lift).to_bits() - lift.to_bits()).put(out, element);
        },
    );
    (largest.largest() < limit).then_some(beyond.total())
}
