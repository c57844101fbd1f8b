//! The steps: how far each value is from the next that its block could hold.

use std::ops::Range;

use super::factors::{self, Decoder, Factors};
use crate::{
    DType, Result,
    backend::{ScaleNumbers, Source},
    dtype::{exponent_of, pow2},
    simd::*,
    tensor::{Scaled, StepsOf},
};

pub(super) const EXPONENT: u32 = 0xff << 23;

/// The step of a code is `max(least, slope · ⌊code⌋₂)`, and `at_top` for the largest code.
#[derive(Clone, Copy)]
pub(super) struct Spacing {
    least: f32,
    slope: f32,
    top: f32,
    at_top: f32,
    /// The bits of a code that `slope` multiplies.
    kept: u32,
}

impl Spacing {
    #[inline(always)]
    fn below_top(self, code: f32) -> f32 {
        self.raised(self.slope * f32::from_bits(code.to_bits() & self.kept))
    }

    #[inline(always)]
    fn raised(self, step: f32) -> f32 {
        if step > self.least { step } else { self.least }
    }
}

pub(super) struct Steps<'s, 'a> {
    scaled: &'s Scaled<'a>,
    /// For a scale of 1.
    unit: Spacing,
    /// What the largest code stands for under a scale that is a power of two. The MX formats round
    /// such a scale down, and so clip all up to the next power of two.
    clipped_top: f32,
    /// A scale that underflows is off by this much.
    scale_error: f32,
    /// The most that a scale's error is multiplied by.
    gain: f32,
    block_len: usize,
    has_one_block: bool,
}

impl<'s, 'a> Steps<'s, 'a> {
    pub(super) fn new(scaled: &'s Scaled<'a>) -> Self {
        let dtype = scaled.codes.dtype();
        let even = Spacing { least: 1.0, slope: 0.0, top: f32::NAN, at_top: 0.0, kept: 0 };
        let (unit, clipped_top, largest) = match (&scaled.levels, dtype.float_format()) {
            (Some(levels), _) => {
                let least = levels.steps.iter().take(levels.len).copied().reduce(f32::min);
                let unit = Spacing { least: least.unwrap_or(0.0), slope: 1.0, kept: !0, ..even };
                (unit, 0.0, levels.largest)
            }
            (_, None) => (even, 0.0, pow2(dtype.bits() as i32 - 1) as f32),
            (_, Some(format)) => {
                let [least, slope] = [format.min_positive(), format.epsilon()].map(|x| x as f32);
                let unit = Spacing { least, slope, kept: EXPONENT, ..even };
                let (top, next) = (format.max(), 2.0 * pow2(exponent_of(format.max())));
                match dtype.bits() {
                    ..=8 => {
                        (Spacing { top: top as f32, ..unit }, 2.0 * (next - top) as f32, top as f32)
                    }
                    _ => (unit, 0.0, 0.0),
                }
            }
        };
        let narrow = scaled.scales.dtype().float_format().filter(|format| format.bias < 127);
        Self {
            scaled,
            unit,
            clipped_top,
            scale_error: narrow.map_or(0.0, |format| format.min_positive() as f32 / 2.0),
            gain: largest * scaled.global_scale.abs() as f32,
            block_len: scaled.axes.iter().map(|[_, size]| size).product(),
            has_one_block: scaled.block_count() == 1,
        }
    }

    pub(super) fn may_have_empty_blocks(&self) -> bool {
        self.scaled.levels.is_none() && !self.has_one_block
    }

    /// That of a block, given any number of its codes.
    #[inline(always)]
    fn spacing(&self, block: usize, factors: Factors, codes: &[f32]) -> Spacing {
        let mut scale = factors.scale.abs() as f32;
        // Quantisers give a block of zeros any scale, often 1, which must not excuse its loss.
        // A branch for each code would often be mispredicted.
        let are_zeros =
            |codes: &[f32]| codes.iter().fold(true, |all, &x| all & (x == factors.zero));
        if codes.first_chunk::<8>().is_none_or(|first| are_zeros(first))
            && are_zeros(codes)
            && self.is_empty(block, codes.len())
        {
            scale = 0.0;
        }
        let is_power_of_two = scale.to_bits() & !EXPONENT == 0;
        let floor = self.gain * (self.scale_error + factors.scale_step);
        let least = self.unit.least * scale;
        Spacing {
            least: if floor > least { floor } else { least },
            slope: self.unit.slope * scale,
            top: if is_power_of_two { self.unit.top } else { f32::NAN },
            at_top: self.clipped_top * scale,
            ..self.unit
        }
    }

    /// [`Spacing::least`] of a block in each lane, none of which is empty.
    #[inline(always)]
    pub(super) fn least_in_lanes<S: Simd>(&self, scale: S::f32s, scale_step: S::f32s) -> S::f32s {
        (scale.abs() * self.unit.least).raised_to((scale_step + self.scale_error) * self.gain)
    }

    /// Likewise its `slope`, `top` and `at_top`.
    #[inline(always)]
    pub(super) fn shape_in_lanes<S: Simd>(&self, simd: S, scale: S::f32s) -> [S::f32s; 3] {
        let (scale, all) = (scale.abs(), inlined!(|x: f32| S::f32s::splat(simd, x)));
        let is_power_of_two = (scale.to_bits() & !EXPONENT).simd_eq(0);
        let top = is_power_of_two.select(all(self.unit.top), all(f32::NAN));
        [scale * self.unit.slope, top, scale * self.clipped_top]
    }

    /// Given some of its codes, which are all zeros.
    #[cold]
    fn is_empty(&self, block: usize, seen: usize) -> bool {
        let all = || self.scaled.empty_blocks.get_or_init(|| self.find_empty_blocks());
        self.may_have_empty_blocks()
            && (seen == self.block_len || all().binary_search(&block).is_ok())
    }

    /// Nearly every block shows within its first few codes that it is not empty.
    fn find_empty_blocks(&self) -> Vec<usize> {
        const BATCH: usize = 1 << 14;
        let (scaled, mut empty) = (self.scaled, Vec::new());
        let order = scaled.columns_by_group();
        for first in (0..scaled.block_count()).step_by(BATCH) {
            let blocks = Vec::from_iter(first..scaled.block_count().min(first + BATCH));
            let zeros = scaled.factors_at(&blocks, false).zeros;
            let (mut open, mut seen) = (Vec::from_iter(blocks.into_iter().zip(zeros)), 0);
            while !open.is_empty() && seen < self.block_len {
                let next = seen..self.block_len.min(seen + (BATCH / open.len()).min(seen + 1));
                let (mut owners, mut indices) = (Vec::new(), Vec::new());
                for (place, &(block, _)) in open.iter().enumerate() {
                    let members = next.clone().map(|k| scaled.member(block, k, order));
                    indices.extend(members.flatten());
                    owners.resize(indices.len(), place);
                }
                let mut is_open = vec![true; open.len()];
                for (code, place) in scaled.codes.gather(&indices).into_iter().zip(owners) {
                    is_open[place] &= code.real() as f32 == open[place].1;
                }
                let mut is_open = is_open.into_iter();
                open.retain(|_| is_open.next() == Some(true));
                seen = next.end;
            }
            empty.extend(open.into_iter().map(|(block, _)| block));
        }
        empty
    }
}

impl Decoder for Steps<'_, '_> {
    const WANTS_STEPS: bool = true;

    type Conversion = Spacing;

    fn scaled(&self) -> &Scaled<'_> {
        self.scaled
    }

    fn table(&self) -> Option<&[f32]> {
        self.scaled.levels.as_ref().map(|levels| &levels.steps[..])
    }

    #[inline(always)]
    fn in_block(&self, block: usize, factors: Factors, codes: &[f32]) -> Spacing {
        self.spacing(block, factors, codes)
    }

    #[inline(always)]
    fn convert(spacing: Spacing, code: f32) -> f32 {
        let (at_top, below) = (spacing.raised(spacing.at_top), spacing.below_top(code));
        if code.abs() == spacing.top { at_top } else { below }
    }
}

pub(super) fn numbers_for_device(scaled: &Scaled) -> ScaleNumbers {
    let Steps { unit, clipped_top, scale_error, gain, block_len, has_one_block, .. } =
        Steps::new(scaled);
    ScaleNumbers {
        global_scale: scaled.global_scale,
        zero: scaled.zero,
        scale_offset: scaled.scale_offset,
        least: unit.least,
        slope: unit.slope,
        top: unit.top,
        clipped_top,
        floor: gain * scale_error,
        kept: unit.kept,
        block_len: if has_one_block { 0 } else { block_len as u64 },
    }
}

impl Source for StepsOf<'_> {
    fn read(&self, range: Range<usize>, steps: &mut [u8]) -> Result<()> {
        factors::read(&Steps::new(&self.0), range, steps)
    }

    fn gather(&self, indices: &[usize], steps: &mut [u8]) -> Result<()> {
        factors::gather(&Steps::new(&self.0), indices, steps)
    }

    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }
}

impl Scaled<'_> {
    /// Whether its codes or its scales have an exponent, whose bias could be misread.
    pub(crate) fn has_exponents(&self) -> bool {
        self.codes.dtype().float_format().is_some() || self.scales.dtype() == DType::F8E8M0
    }
}
