//! The largest distance in a block, in steps of actual's type.

use crate::{
    DType, Value,
    scan::{Block, Precision, sweep},
    simd::*,
};

/// Over the finite pairs; `has_gaps` says that there are others.
pub(super) fn largest(block: &mut Block, precision: Precision, has_gaps: bool) -> Value {
    let [actual, expected] = block.pair().dtypes();
    let Some(format) = actual.float_format() else {
        let steps = sweep!(block, precision, pairs => to_nearest_integer(pairs, has_gaps));
        // Beyond this the lanes' subtraction may have rounded.
        let exact = steps < f64::from(1 << f32::MANTISSA_DIGITS);
        return if exact { Value::Int(steps as i128) } else { one_by_one(block) };
    };
    if !format.has_zero() {
        return one_by_one(block);
    }
    if actual == expected && actual != DType::Tf32 && format.signed && !has_gaps {
        let (sides, ahead, mask) = (block.bytes(), block.lookahead(), format.magnitude_mask());
        let steps = dispatch!(block.cpu(), simd => between_codes_of_size(simd, actual.size(), sides, ahead, mask));
        return Value::Int(steps.into());
    }
    let rounder = Rounder::new(format, Overflow::Infinity);
    sweep!(block, precision, pairs => between_floats(pairs, rounder, has_gaps))
}

fn one_by_one(block: &Block) -> Value {
    let dtype = block.pair().actual.dtype();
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
                    let nearest = rounder.magnitude(e.abs());
                    furthest = furthest.max(nearest);
                    steps = steps.max(rounder.steps(a, nearest, e));
                },
            );
        },
    );
    let overflowed = furthest.largest().is_infinite();
    if overflowed {
        Value::Real(f64::INFINITY)
    } else {
        Value::Int(steps.reduce_max().into().into())
    }
}

#[inline(always)]
fn between_codes_of_size<S: Simd>(
    simd: S,
    size: usize,
    sides: [&[u8]; 2],
    ahead: Lookahead,
    magnitude: u64,
) -> u64 {
    match size {
        1 => between_codes::<S, S::u8s>(simd, sides, ahead, magnitude as u8).into(),
        2 => between_codes::<S, S::u16s>(simd, sides, ahead, magnitude as u16).into(),
        4 => between_codes::<S, S::u32s>(simd, sides, ahead, magnitude as u32).into(),
        _ => between_codes::<S, S::u64s>(simd, sides, ahead, magnitude),
    }
}

/// Codes of one sign-and-magnitude type are already steps, and many more of them fit in a vector.
#[inline(always)]
fn between_codes<S: Simd, V>(
    simd: S,
    sides: [&[u8]; 2],
    ahead: Lookahead,
    magnitude: V::Element,
) -> V::Element
where
    V: SimdInt<S, ByteVector = S::u8s>,
{
    let (sign, mut largest) = (magnitude + V::Element::from(true), V::splat(simd, false.into()));
    let [actual, expected] = sides.map(|side| side.as_chunks::<CACHE_LINE>().0);
    for (line, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        ahead.advance_by_element(line * CACHE_LINE / size_of::<V::Element>());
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
