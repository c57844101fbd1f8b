//! Values and steps that come through small tables: of a code's level, or of a column's group.

use super::{
    blocks::Stretch,
    factors::{Decoder, Factors},
    steps::Steps,
};
use crate::{simd::*, tensor::Levels};

/// Replaces each code by its level, and writes that level's step. Both are whole vectors.
#[inline(always)]
pub(super) fn to_levels<S: Convert>(simd: S, levels: &Levels, [codes, steps]: [&mut [f32]; 2]) {
    /// Adding this leaves a small whole number in the low bits.
    const SHIFT: f32 = (1 << 23) as f32;
    let lanes = S::f32s::LEN;
    for (codes, steps) in codes.chunks_exact_mut(lanes).zip(steps.chunks_exact_mut(lanes)) {
        let indices = (S::f32s::from_slice(simd, codes) + SHIFT).to_bits() & 0xff;
        simd.look_up(&levels.values, levels.len, indices).store_slice(codes);
        simd.look_up(&levels.steps, levels.len, indices).store_slice(steps);
    }
}

/// Turns integer codes into values and writes their steps, in whole vectors of a row whose columns
/// are in up to 256 groups.
#[inline(always)]
pub(super) fn in_groups<S: Convert>(
    simd: S,
    of_steps: &Steps,
    stretch: &Stretch,
    factors: &[Factors],
    [codes, steps]: [&mut [f32]; 2],
) {
    let groups =
        &of_steps.scaled().groups.as_ref().expect("it has groups")[stretch.columns.clone()];
    // A code that is not zero spares the search for empty blocks, and the first few nearly all are.
    let (mut witnesses, mut missing) = ([None; 256], factors.len());
    for (&code, &group) in codes.iter().zip(groups) {
        let witness = &mut witnesses[group as usize];
        let is_new = witness.is_none() & (code != factors[group as usize].zero);
        *witness = if is_new { Some(code) } else { *witness };
        missing -= usize::from(is_new);
        if missing == 0 {
            break;
        }
    }
    let [mut scales, mut zeros, mut sizes] = [[0.0; 256]; 3];
    for (k, (block, &own)) in stretch.blocks.clone().zip(factors).enumerate() {
        let spacing = of_steps.spacing(block, own, witnesses[k].as_slice());
        (scales[k], zeros[k], sizes[k]) = (own.scale as f32, own.zero, spacing.least);
    }
    let lanes = S::f32s::LEN;
    let vectors = codes.chunks_exact_mut(lanes).zip(steps.chunks_exact_mut(lanes));
    for ((codes, steps), groups) in vectors.zip(groups.chunks_exact(lanes)) {
        let groups = S::u32s::from_slice(simd, groups);
        let of = inlined!(|table: &Table| simd.look_up(table, factors.len(), groups));
        ((S::f32s::from_slice(simd, codes) - of(&zeros)) * of(&scales)).store_slice(codes);
        of(&sizes).store_slice(steps);
    }
}
