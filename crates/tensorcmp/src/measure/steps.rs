//! The largest distance in a block, in steps of actual's type.

use super::sums::Summed;
use crate::{
    DType, Value,
    scan::{Block, Working, sweep},
    simd::*,
};

/// A bound on [`largest`] from a block's sums, by which most blocks are spared the sweep.
pub(super) fn at_most([actual, expected]: [DType; 2], summed: &Summed) -> f64 {
    let (ratio, sizes) = (summed.largest_ratio * (1.0 + 1e-5), &summed.spread.sides[1]);
    let largest_expected = sizes.mean().to_f64().abs() + sizes.deviation.to_f64().sqrt();
    match actual.float_format() {
        Some(format) if ratio < 0.5 && largest_expected < format.max() / 2.0 => {
            // A step is over half an epsilon of the smaller value, and rounding expected adds one.
            let rounding = if actual == expected { 0.0 } else { 1.0 };
            (ratio / (1.0 - ratio) * 2.0 / format.epsilon() + rounding).floor()
        }
        _ => f64::INFINITY,
    }
}

/// Over the finite pairs; `has_gaps` says that there are others.
pub(super) fn largest(block: &mut Block, working: Working, has_gaps: bool) -> Value {
    let [actual, expected] = block.dtypes();
    if let Some(steps) = block.largest_steps {
        return Value::Int(steps.into());
    }
    let Some(format) = actual.float_format() else {
        let steps = sweep!(block, working, pairs => to_nearest_integer(pairs, has_gaps));
        // Beyond this the lanes' subtraction may have rounded.
        let exact = steps < f64::from(1 << f32::MANTISSA_DIGITS);
        return if exact { Value::Int(steps as i128) } else { one_by_one(block) };
    };
    if !format.has_zero() {
        return if actual == expected { between_exponents(block) } else { one_by_one(block) };
    }
    if actual == DType::F32 && expected != actual && working == Working::Single && !has_gaps {
        let (cpu, (sides, ahead)) = (block.cpu(), block.lanes(working));
        let steps = dispatch!(cpu, simd => steps_between_codes(simd, format, sides, ahead));
        return Value::Int(steps.into());
    }
    if actual == expected && actual != DType::Tf32 && format.signed && !has_gaps {
        // It is too brief to hide a share of the prefetching.
        let (sides, ahead) = (block.bytes(), Lookahead::idle(block.bytes()[0]));
        let steps = dispatch!(block.cpu(), simd => steps_between_codes(simd, format, sides, ahead));
        block.largest_steps = Some(steps);
        return Value::Int(steps.into());
    }
    let rounder = Rounder::new(format, Overflow::Infinity);
    sweep!(block, working, pairs => between_floats(pairs, rounder, has_gaps))
}

/// For f8e8m0, whose codes count steps, and whose highest is NaN.
fn between_exponents(block: &Block) -> Value {
    let [actual, expected] = block.bytes();
    let apart = |(&a, &e): (&u8, &u8)| if a.max(e) == u8::MAX { 0 } else { a.abs_diff(e) };
    let steps =
        dispatch!(block.cpu(), _simd => actual.iter().zip(expected).map(apart).fold(0, u8::max));
    Value::Int(steps.into())
}

fn one_by_one(block: &Block) -> Value {
    let dtype = block.dtypes()[0];
    let finite = block.all_values().filter(|(a, e)| a.is_finite() && e.is_finite());
    finite.fold(Value::Int(0), |largest, (a, e)| largest.larger(dtype.steps(a, e)))
}

#[inline(always)]
fn to_nearest_integer<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, has_gaps: bool) -> f64 {
    let mut largest = V::all(pairs.simd, 0.0);
    pairs.for_each_finite(
        has_gaps,
        #[inline(always)]
        |a, e| largest = largest.max((a - e.round_ties_even()).abs()),
    );
    largest.largest()
}

#[inline(always)]
fn between_floats<S: Simd, V: Lanes<S>>(
    pairs: Pairs<S, V>,
    rounder: Rounder,
    has_gaps: bool,
) -> Value {
    let mut furthest = V::all(pairs.simd, 0.0);
    let mut steps = furthest.to_bits();
    rounder.specialised::<V::Element, _>(
        #[inline(always)]
        |rounder| {
            pairs.for_each_finite(
                has_gaps,
                #[inline(always)]
                |a, e| {
                    let nearest = rounder.nearest(e.abs());
                    furthest = furthest.max(nearest);
                    steps = steps.max(rounder.steps(a, nearest, e));
                },
            );
        },
    );
    let overflowed = furthest.largest() > rounder.max();
    if overflowed {
        Value::Real(f64::INFINITY)
    } else {
        Value::Int(steps.reduce_max().into().into())
    }
}
