//! The screen's kernels. Each returns a bit for every group that has an element outside the bound.

use super::{Screen, bound::LIFT};
use crate::{
    scan::{Block, Working, sweep_unordered},
    simd::*,
};

pub(super) fn failing_groups(screen: Screen, block: &mut Block, working: Working) -> u64 {
    if !block.is_decoded() && is_within_a_step(screen, block) {
        return 0;
    }
    sweep_unordered!(block, working, pairs => of_pairs(screen, pairs))
}

/// Two 8-bit casts of nearly the same numbers are at most a step apart, and that needs no decoding.
fn is_within_a_step(screen: Screen, block: &mut Block) -> bool {
    let float = block.ordinary_bytes().filter(|float| screen.admits_one_step(float.0));
    let (Some(ByteFloat(format)), [actual, expected]) = (float, block.bytes()) else {
        return false;
    };
    let cpu = block.cpu();
    let steps = |len: usize, ahead| dispatch!(cpu, simd => steps_between_codes(simd, format, [&actual[..len], &expected[..len]], ahead));
    // A look at the start of the block spares other data from paying for the attempt.
    steps(actual.len().min(4 * GROUP), Lookahead::idle(actual)) <= 1
        && steps(actual.len(), block.lookahead()) <= 1
}

#[inline(always)]
fn of_pairs<S: Simd, V: Lanes<S>, A: Encoding<S, V>, E: Encoding<S, V>>(
    screen: Screen,
    pairs: Unordered<S, V, A, E>,
) -> u64 {
    let (simd, lift) = (pairs.simd, if A::IS_COARSE && E::IS_COARSE { 1.0 } else { LIFT });
    let negated_rtol = V::all(simd, -screen.rtol * lift);
    let (atol, lift) = (V::all(simd, screen.atol * lift / pairs.unit()), V::all(simd, lift));
    let mut failing = 0;
    for group in 0..pairs.groups() {
        let mut inside = V::Mask::splat(simd, true);
        // Any NaN or infinity makes the excess NaN or +Inf.
        pairs.for_each_in(
            group * GROUP..(group + 1) * GROUP,
            #[inline(always)]
            |a, e| {
                inside &= e.abs().mul_add(negated_rtol, (a - e).abs() * lift).simd_le(atol);
            },
        );
        if !inside.all_true() {
            failing |= 1 << group;
            if failing == 0b1111 {
                // The rest is likely as bad, and the rule will look at it anyway.
                return u64::MAX;
            }
        }
    }
    failing
}
