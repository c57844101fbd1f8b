//! Values and steps from one reading of the codes and the scales.

use std::ops::Range;

use bytemuck::cast_slice;

use super::{
    blocks::Stretch,
    factors::{Decoder, Factors, LANES, LoadedFactors, apply, look_up},
    steps::Steps,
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

impl<'s, 'a, D: Decoder> Both<'s, 'a, D> {
    pub(super) fn new(scaled: &'s Scaled<'a>, values: D) -> Self {
        let factors = LoadedFactors::new(scaled, true);
        Self { values, steps: Steps::new(scaled), factors, codes: Vec::new() }
    }
}

impl<D: Decoder> StepReader for Both<'_, '_, D> {
    fn read(
        &mut self,
        range: Range<usize>,
        values: &mut [f32],
        steps: &mut [f32],
    ) -> Option<Result<usize>> {
        let Self { values: of_values, steps: of_steps, factors, codes } = self;
        let (scaled, len, cpu) = (of_steps.scaled(), range.len(), Cpu::best());
        let [extent, size] = scaled.last_axis();
        let takes_one_sweep = scaled.levels.is_none()
            && scaled.groups.is_none()
            && (range.start | extent | size).is_multiple_of(LANES);
        let are_shared = takes_one_sweep && of_steps.are_even();
        let dtype = scaled.codes.dtype();
        let bytes = match are_shared && matches!(dtype, DType::U8 | DType::I8) {
            true => Some(scaled.codes.codes_in(range.clone(), codes)),
            false => {
                scaled.codes.scan_singles(range.clone(), values, codes);
                None
            }
        };
        if !takes_one_sweep {
            steps.copy_from_slice(values);
            look_up(of_steps.table(), steps);
            look_up(of_values.table(), values);
        }
        for (stretch, places) in scaled.stretches(range) {
            let (factors, codes) = (factors.of(&stretch), &mut values[places.clone()]);
            if let Some(bytes) = bytes {
                let (bytes, steps) =
                    (&bytes[places.clone()], &mut steps[places.start / SHARING_A_STEP..]);
                let (decoders, out) = ((&*of_values, &*of_steps), [codes, steps]);
                match dtype {
                    DType::U8 => {
                        dispatch!(cpu, _simd => sweep_bytes(decoders, &stretch, factors, bytes, out))
                    }
                    _ => {
                        dispatch!(cpu, _simd => sweep_bytes::<D, i8>(decoders, &stretch, factors, cast_slice(bytes), out))
                    }
                }
            } else if are_shared {
                let steps = &mut steps[places.start / SHARING_A_STEP..];
                dispatch!(cpu, _simd => sweep::<D, true>(of_values, of_steps, &stretch, factors, codes, steps));
            } else if takes_one_sweep {
                let steps = &mut steps[places];
                dispatch!(cpu, _simd => sweep::<D, false>(of_values, of_steps, &stretch, factors, codes, steps));
            } else {
                dispatch!(cpu, _simd => apply(of_steps, &stretch, factors, &mut steps[places]));
                dispatch!(cpu, _simd => apply(of_values, &stretch, factors, codes));
            }
        }
        Some(scaled.check_reads().map(|()| if are_shared { len / SHARING_A_STEP } else { len }))
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.steps.scaled().codes.upcoming(index)
    }
}

/// Turns codes into values and writes their steps, for blocks that are whole vectors.
#[inline(always)]
fn sweep<D: Decoder, const SHARED: bool>(
    of_values: &D,
    of_steps: &Steps,
    stretch: &Stretch,
    all: &[Factors],
    codes: &mut [f32],
    steps: &mut [f32],
) {
    const { assert!(LANES == SHARING_A_STEP) };
    for ((block, places), &factors) in stretch.pieces().zip(all) {
        let own = &mut codes[places.clone()];
        let spacing = of_steps.in_block(block, factors, own);
        let conversion = of_values.in_block(block, factors, own);
        let vectors = own.as_chunks_mut::<LANES>().0.iter_mut();
        if SHARED {
            let shared = spacing.least;
            for (vector, step) in vectors.zip(&mut steps[places.start / LANES..]) {
                keep_turns_apart();
                *step = shared;
                vector.iter_mut().for_each(|code| *code = D::convert(conversion, *code));
            }
        } else {
            let both = vectors.zip(steps[places].as_chunks_mut().0);
            let value = inlined!(|code| D::convert(conversion, code));
            match spacing.clips() {
                true => convert_both(both, value, inlined!(|code| Steps::convert(spacing, code))),
                false => convert_both(both, value, inlined!(|code| spacing.below_top(code))),
            }
        }
    }
}

/// Likewise for integers that fill a byte, which need no sweep of their own to be widened.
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
    step: impl Fn(f32) -> f32,
) {
    for (vector, steps) in vectors {
        keep_turns_apart();
        let codes = *vector;
        steps.iter_mut().zip(codes).for_each(|(out, code)| *out = step(code));
        vector.iter_mut().zip(codes).for_each(|(out, code)| *out = value(code));
    }
}
