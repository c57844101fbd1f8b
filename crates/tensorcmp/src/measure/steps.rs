//! The largest distance in a block, in steps of actual's type.

use std::ops::{Add, BitAnd, BitXor, Sub};

use bytemuck::{Pod, pod_read_unaligned};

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
    if actual == expected && actual.bits() <= 32 && actual != DType::Tf32 && format.signed && !has_gaps {
        let (cpu, bytes, mask) = (block.cpu(), block.bytes(), format.magnitude_mask());
        return Value::Int(match actual.size() {
            1 => dispatch!(cpu, _simd => between_codes(bytes, mask as u8, mask as u8 + 1)).into(),
            2 => dispatch!(cpu, _simd => between_codes(bytes, mask as u16, 1 << 15)).into(),
            _ => dispatch!(cpu, _simd => between_codes(bytes, mask as u32, 1 << 31)).into(),
        });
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
    rounder.specialised::<V::Element, _>(#[inline(always)] |rounder| {
        pairs.for_each_finite(has_gaps, #[inline(always)] |a, e| {
            let nearest = rounder.magnitude(e.abs());
            furthest = furthest.max(nearest);
            steps = steps.max(rounder.steps(a, nearest, e));
        });
    });
    let overflowed = furthest.largest().is_infinite();
    if overflowed {
        Value::Real(f64::INFINITY)
    } else {
        Value::Int(steps.reduce_max().into().into())
    }
}

/// Codes of one sign-and-magnitude type are already steps, and many more of them fit in a vector.
#[inline(always)]
fn between_codes<T>([actual, expected]: [&[u8]; 2], magnitude: T, sign: T) -> T
where
    T: Pod + Ord + Add<Output = T> + Sub<Output = T> + BitAnd<Output = T> + BitXor<Output = T>,
{
    let mut largest = T::zeroed();
    for (a, e) in actual.chunks_exact(size_of::<T>()).zip(expected.chunks_exact(size_of::<T>())) {
        let (a, e): (T, T) = (pod_read_unaligned(a), pod_read_unaligned(e));
        let (far, near) = ((a & magnitude).max(e & magnitude), (a & magnitude).min(e & magnitude));
        largest = largest.max(if (a ^ e) & sign == sign { far + near } else { far - near });
    }
    largest
}
