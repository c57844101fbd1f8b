//! Values and steps from one reading of the codes and the scales.

use std::ops::Range;

use super::{
    blocks::Stretch,
    factors::{Decoder, Factors, apply, for_each_stretch, look_up},
    steps::Steps,
};
use crate::{
    Result,
    backend::SHARING_A_STEP,
    simd::{Cpu, dispatch},
};

/// See [`Source::read_with_steps`](crate::backend::Source::read_with_steps).
pub(super) fn read(
    decoder: &impl Decoder,
    range: Range<usize>,
    values: &mut [f32],
    steps: &mut [f32],
) -> Result<usize> {
    let (scaled, cpu, len) = (decoder.scaled(), Cpu::best(), range.len());
    let (of_steps, [extent, size]) = (&Steps::new(scaled), scaled.last_axis());
    let are_shared = of_steps.are_even()
        && scaled.groups.is_none()
        && (range.start | extent | size).is_multiple_of(SHARING_A_STEP);
    scaled.codes.read_singles_through(bytemuck::cast_slice_mut(steps), range.clone(), values);
    if !are_shared {
        steps.copy_from_slice(values);
        look_up(of_steps.table(), steps);
        look_up(decoder.table(), values);
    }
    for_each_stretch(scaled, range, true, |stretch, factors, places| {
        let codes = &mut values[places.clone()];
        if are_shared {
            let steps = &mut steps[places.start / SHARING_A_STEP..];
            dispatch!(cpu, _simd => put_shared(of_steps, stretch, factors, codes, steps));
        } else {
            dispatch!(cpu, _simd => apply(of_steps, stretch, factors, &mut steps[places]));
        }
        dispatch!(cpu, _simd => apply(decoder, stretch, factors, codes));
    });
    scaled.check_reads().map(|()| if are_shared { len / SHARING_A_STEP } else { len })
}

#[inline(always)]
fn put_shared(decoder: &Steps, stretch: &Stretch, all: &[Factors], codes: &[f32], out: &mut [f32]) {
    let [_, size] = decoder.scaled().last_axis();
    let (mut start, mut end) = (0, size - stretch.columns.start % size);
    for (block, &factors) in stretch.blocks.clone().zip(all) {
        let places = start..end.min(codes.len());
        let step = Steps::convert(decoder.in_block(block, factors, &codes[places.clone()]), 0.0);
        out[places.start / SHARING_A_STEP..places.end / SHARING_A_STEP].fill(step);
        (start, end) = (end, end + size);
    }
}
