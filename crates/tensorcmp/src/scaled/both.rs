//! Values and steps from one reading of the codes and the scales.

use std::ops::Range;

use bytemuck::cast_slice;

use super::{
    blocks::Stretch,
    factors::{Decoder, Factors, LANES, LoadedFactors, apply},
    steps::Steps,
    tables::{in_groups, to_levels},
};
use crate::{
    DType, Result,
    backend::{SHARING_A_STEP, StepReader},
    simd::{Cpu, dispatch, inlined, keep_turns_apart},
    tensor::Scaled,
};

pub(super) struct Both<'s, 'a, D> {
    values: D,
    steps: Steps<'s, 'a>,
    factors: LoadedFactors<'s, 'a>,
    codes: Vec<u8>,
}

/// How codes become values and steps. All but the last need whole vectors.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Integers that fill a byte.
    Bytes,
    /// Other integers.
    SharedSteps,
    /// Each has a step of its own.
    Floats,
    /// Indices into a table.
    Levels,
    /// Integers whose blocks are scattered over a row.
    Groups,
    /// Any at all, in one sweep for the values and another for the steps.
    Apart,
}

impl<'s, 'a, D: Decoder> Both<'s, 'a, D> {
    pub(super) fn new(scaled: &'s Scaled<'a>, values: D) -> Self {
        let factors = LoadedFactors::new(scaled, true);
        Self { values, steps: Steps::new(scaled), factors, codes: Vec::new() }
    }

    fn way_from(&self, start: usize) -> Way {
        let (scaled, are_even) = (self.steps.scaled(), self.steps.are_even());
        let [extent, size] = scaled.last_axis();
        match scaled.codes.dtype() {
            _ if !(start | extent | size).is_multiple_of(LANES) => Way::Apart,
            _ if scaled.groups.is_some() && are_even && extent <= 256 * size => Way::Groups,
            _ if scaled.groups.is_some() => Way::Apart,
            _ if scaled.levels.is_some() => Way::Levels,
            DType::U8 | DType::I8 => Way::Bytes,
            _ if are_even => Way::SharedSteps,
            _ => Way::Floats,
        }
    }
}

impl<D: Decoder> StepReader for Both<'_, '_, D> {
    fn read(
        &mut self,
        range: Range<usize>,
        values: &mut [f32],
        steps: &mut [f32],
    ) -> Option<Result<usize>> {
        let way = self.way_from(range.start);
        let Self { values: of_values, steps: of_steps, factors, codes } = self;
        let (scaled, len, cpu) = (of_steps.scaled(), range.len(), Cpu::best());
        let mut bytes: &[u8] = &[];
        match way {
            Way::Bytes => bytes = scaled.codes.codes_in(range.clone(), codes),
            _ => scaled.codes.scan_singles(range.clone(), values, codes),
        }
        match &scaled.levels {
            Some(levels) => dispatch!(cpu, simd => to_levels(simd, levels, [values, steps])),
            None if way == Way::Apart => steps.copy_from_slice(values),
            None => {}
        }
        let sharing = if matches!(way, Way::Bytes | Way::SharedSteps) { SHARING_A_STEP } else { 1 };
        for (stretch, places) in scaled.stretches(range) {
            let steps = &mut steps[places.start / sharing..places.end / sharing];
            let (both, out) = ((&*of_values, &*of_steps), [&mut values[places.clone()], steps]);
            let (stretch, all) = (&stretch, factors.of(&stretch));
            match way {
                Way::Bytes if scaled.codes.dtype() == DType::U8 => {
                    dispatch!(cpu, _simd => sweep_bytes(both, stretch, all, &bytes[places], out))
                }
                Way::Bytes => {
                    let signed: &[i8] = cast_slice(&bytes[places]);
                    dispatch!(cpu, _simd => sweep_bytes(both, stretch, all, signed, out))
                }
                Way::SharedSteps => {
                    dispatch!(cpu, _simd => sweep_integers(both, stretch, all, out))
                }
                Way::Floats => dispatch!(cpu, _simd => sweep::<D, false>(both, stretch, all, out)),
                Way::Levels => dispatch!(cpu, _simd => sweep::<D, true>(both, stretch, all, out)),
                Way::Groups => dispatch!(cpu, simd => in_groups(simd, of_steps, stretch, all, out)),
                Way::Apart => {
                    let [values, steps] = out;
                    dispatch!(cpu, _simd => apply(of_steps, stretch, all, steps));
                    dispatch!(cpu, _simd => apply(of_values, stretch, all, values));
                }
            }
        }
        Some(scaled.check_reads().map(|()| len / sharing))
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.steps.scaled().codes.upcoming(index)
    }
}

/// Turns codes into values and writes their steps. With `HAS_LEVELS`, both have been looked up.
#[inline(always)]
fn sweep<D: Decoder, const HAS_LEVELS: bool>(
    (of_values, of_steps): (&D, &Steps),
    stretch: &Stretch,
    all: &[Factors],
    [codes, steps]: [&mut [f32]; 2],
) {
    for ((block, places), &factors) in stretch.pieces().zip(all) {
        let own = &mut codes[places.clone()];
        let spacing = of_steps.spacing(block, factors, own);
        let conversion = of_values.in_block(block, factors, own);
        let both = own.as_chunks_mut().0.iter_mut().zip(steps[places].as_chunks_mut().0);
        let value = inlined!(|code| D::convert(conversion, code));
        if HAS_LEVELS {
            convert_both(both, value, inlined!(|_, step| spacing.below_top(step)));
        } else if spacing.clips() {
            convert_both(both, value, inlined!(|code, _| Steps::convert(spacing, code)));
        } else {
            convert_both(both, value, inlined!(|code, _| spacing.below_top(code)));
        }
    }
}

/// Likewise for integers, of which a vector shares one step.
#[inline(always)]
fn sweep_integers<D: Decoder>(
    (of_values, of_steps): (&D, &Steps),
    stretch: &Stretch,
    all: &[Factors],
    [codes, steps]: [&mut [f32]; 2],
) {
    const { assert!(LANES == SHARING_A_STEP) };
    for ((block, places), &factors) in stretch.pieces().zip(all) {
        let own = &mut codes[places.clone()];
        let shared = of_steps.spacing(block, factors, own).least;
        let conversion = of_values.in_block(block, factors, own);
        let vectors = own.as_chunks_mut::<LANES>().0.iter_mut();
        for (vector, step) in vectors.zip(&mut steps[places.start / LANES..]) {
            keep_turns_apart();
            *step = shared;
            for code in vector {
                *code = D::convert(conversion, *code);
            }
        }
    }
}

/// Likewise for those that fill a byte, which need no sweep of their own to be widened.
#[inline(always)]
fn sweep_bytes<D: Decoder, T: Copy + Into<f32>>(
    (of_values, of_steps): (&D, &Steps),
    stretch: &Stretch,
    all: &[Factors],
    codes: &[T],
    [values, steps]: [&mut [f32]; 2],
) {
    let mut out = values.as_chunks_mut::<LANES>().0.iter_mut().zip(steps);
    for ((block, places), &factors) in stretch.pieces().zip(all) {
        let own = &codes[places];
        let shared = of_steps.spacing(block, factors, own).least;
        let conversion = of_values.in_block(block, factors, &[]);
        for (&codes, (vector, step)) in own.as_chunks::<LANES>().0.iter().zip(&mut out) {
            keep_turns_apart();
            *step = shared;
            for k in 0..LANES {
                vector[k] = D::convert(conversion, codes[k].into());
            }
        }
    }
}

#[inline(always)]
fn convert_both<'a>(
    vectors: impl Iterator<Item = (&'a mut [f32; LANES], &'a mut [f32; LANES])>,
    value: impl Fn(f32) -> f32,
    step: impl Fn(f32, f32) -> f32,
) {
    for (vector, steps) in vectors {
        keep_turns_apart();
        // An iterator's own loop may not be inlined, and would then miss the CPU's tier.
        let (codes, old) = (*vector, *steps);
        for k in 0..LANES {
            steps[k] = step(codes[k], old[k]);
        }
        for k in 0..LANES {
            vector[k] = value(codes[k]);
        }
    }
}
