//! The numbers that each block has of its own, and how they are applied to a range of codes.

use std::ops::Range;

use super::blocks::{Stretch, swizzled};
use crate::{
    DType, Result, TensorView, Value,
    simd::{Cpu, dispatch, keep_turns_apart},
    tensor::Scaled,
};

/// A loop of this fixed length becomes whole vectors on every tier.
pub(super) const LANES: usize = 16;

/// What is known of one block.
#[derive(Clone, Copy, Default)]
pub(super) struct Factors {
    /// With the global scale. It is an f32 unless the scales are f64.
    pub scale: f64,
    pub zero: f32,
    /// The step of the scale itself, if that is quantised too and steps are wanted.
    pub scale_step: f32,
}

/// What is made of each code.
pub(super) trait Decoder {
    const WANTS_STEPS: bool;

    type Conversion: Copy;

    fn scaled(&self) -> &Scaled<'_>;

    /// What stands for each code, if that is not its own value.
    fn table(&self) -> Option<&[f32]>;

    /// How to convert the codes of one block, given any number of them.
    fn in_block(&self, block: usize, factors: Factors, codes: &[f32]) -> Self::Conversion;

    fn convert(conversion: Self::Conversion, code: f32) -> f32;
}

impl Scaled<'_> {
    pub(super) fn parts(&self) -> impl Iterator<Item = &TensorView<'_>> {
        [&self.codes, &self.scales].into_iter().chain(&self.zero_points)
    }

    pub(super) fn has_wide_scales(&self) -> bool {
        self.scales.dtype() == DType::F64
    }

    /// For the blocks with these numbers.
    pub(super) fn factors_at(&self, blocks: &[usize], with_steps: bool) -> Vec<Factors> {
        let place = |&block: &usize| self.swizzle.map_or(block, |matrix| swizzled(block, matrix));
        let places = Vec::from_iter(blocks.iter().map(place));
        let single = |value: Value| value.real() as f32;
        let steps = self.scales.steps().filter(|_| with_steps);
        self.combine(
            self.scales.gather_as(&places, Value::real).into_iter(),
            self.zero_points.as_ref().map(|zeros| zeros.gather_as(blocks, single)),
            steps.map(|steps| steps.gather_as(&places, single)),
        )
    }

    fn factors_in(&self, blocks: Range<usize>, with_steps: bool) -> Vec<Factors> {
        if self.swizzle.is_some() || self.has_wide_scales() {
            return self.factors_at(&Vec::from_iter(blocks), with_steps);
        }
        let read = |view: &TensorView| {
            let mut singles = vec![0.0; blocks.len()];
            view.read_singles(blocks.clone(), &mut singles);
            singles
        };
        self.combine(
            read(&self.scales).into_iter().map(f64::from),
            self.zero_points.as_ref().map(read),
            with_steps.then(|| self.scales.steps()).flatten().as_ref().map(read),
        )
    }

    fn combine(
        &self,
        scales: impl Iterator<Item = f64>,
        zeros: Option<Vec<f32>>,
        steps: Option<Vec<f32>>,
    ) -> Vec<Factors> {
        let (offset, global, zero) = (self.scale_offset, self.global_scale, self.zero);
        let factors = |scale| Factors { scale, zero, scale_step: 0.0 };
        let single = |scale: f64| (f64::from(scale as f32 + offset) * global) as f32;
        let mut all: Vec<_> = match self.has_wide_scales() {
            true => scales.map(|scale| factors(scale * global)).collect(),
            false => scales.map(|scale| factors(single(scale).into())).collect(),
        };
        all.iter_mut().zip(zeros.unwrap_or_default()).for_each(|(own, zero)| own.zero += zero);
        all.iter_mut().zip(steps.unwrap_or_default()).for_each(|(own, x)| own.scale_step = x);
        all
    }

    pub(super) fn check_reads(&self) -> Result<()> {
        self.parts().try_for_each(TensorView::check_reads)
    }
}

/// The results for some elements, one at a time.
pub(super) fn gather<D: Decoder>(decoder: &D, indices: &[usize], out: &mut [u8]) -> Result<()> {
    let scaled = decoder.scaled();
    let blocks = Vec::from_iter(indices.iter().map(|&index| scaled.block_of(index)));
    let mut codes = scaled.codes.gather_as(indices, |code| code.real() as f32);
    look_up(decoder.table(), &mut codes);
    let factors = scaled.factors_at(&blocks, D::WANTS_STEPS);
    for (k, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let conversion = decoder.in_block(blocks[k], factors[k], &codes[k..=k]);
        *out = D::convert(conversion, codes[k]).to_le_bytes();
    }
    scaled.check_reads()
}

/// The results for a range of elements.
pub(super) fn read<D: Decoder>(decoder: &D, range: Range<usize>, out: &mut [u8]) -> Result<()> {
    match bytemuck::try_cast_slice_mut(out) {
        Ok(singles) => read_aligned(decoder, range, singles),
        Err(_) => {
            let mut singles = vec![0.0; range.len()];
            read_aligned(decoder, range, &mut singles);
            out.copy_from_slice(bytemuck::cast_slice(&singles));
        }
    }
    decoder.scaled().check_reads()
}

fn read_aligned<D: Decoder>(decoder: &D, range: Range<usize>, out: &mut [f32]) {
    let (scaled, cpu) = (decoder.scaled(), Cpu::best());
    scaled.codes.read_singles(range.clone(), out);
    look_up(decoder.table(), out);
    let mut loaded = LoadedFactors::new(scaled, D::WANTS_STEPS);
    for (stretch, places) in scaled.stretches(range) {
        let factors = loaded.of(&stretch);
        dispatch!(cpu, _simd => apply(decoder, &stretch, factors, &mut out[places]));
    }
}

/// The factors of some consecutive blocks. While they are asked for in order, ever more are read
/// ahead, since each reading costs as much as a hundred factors do.
pub(super) struct LoadedFactors<'s, 'a> {
    scaled: &'s Scaled<'a>,
    with_steps: bool,
    blocks: Range<usize>,
    factors: Vec<Factors>,
}

impl<'s, 'a> LoadedFactors<'s, 'a> {
    pub(super) fn new(scaled: &'s Scaled<'a>, with_steps: bool) -> Self {
        Self { scaled, with_steps, blocks: 0..0, factors: Vec::new() }
    }

    pub(super) fn of(&mut self, Stretch { blocks, .. }: &Stretch) -> &[Factors] {
        const MOST_AHEAD: usize = 512;
        if blocks.start < self.blocks.start || blocks.end > self.blocks.end {
            let follows = (self.blocks.start..=self.blocks.end).contains(&blocks.start);
            let ahead = if follows { MOST_AHEAD.min(4 * self.blocks.len()) } else { 0 };
            self.blocks = blocks.start..self.scaled.block_count().min(blocks.end + ahead);
            self.factors = self.scaled.factors_in(self.blocks.clone(), self.with_steps);
        }
        &self.factors[blocks.start - self.blocks.start..][..blocks.len()]
    }
}

#[inline(always)]
pub(super) fn apply<D: Decoder>(
    decoder: &D,
    stretch: &Stretch,
    factors: &[Factors],
    codes: &mut [f32],
) {
    let (scaled, first) = (decoder.scaled(), stretch.blocks.start);
    if let Some(groups) = &scaled.groups {
        let in_block = |(block, &factors)| decoder.in_block(block, factors, &[]);
        let conversions = Vec::from_iter((first..).zip(factors).map(in_block));
        for (code, &group) in codes.iter_mut().zip(&groups[stretch.columns.clone()]) {
            *code = D::convert(conversions[group as usize], *code);
        }
        return;
    }
    let [_, size] = scaled.last_axis();
    if size == 1 {
        for ((code, &factors), block) in codes.iter_mut().zip(factors).zip(first..) {
            *code = D::convert(decoder.in_block(block, factors, &[*code]), *code);
        }
        return;
    }
    for ((block, places), &factors) in stretch.pieces().zip(factors) {
        let own = &mut codes[places];
        let conversion = decoder.in_block(block, factors, own);
        let (vectors, rest) = own.as_chunks_mut::<LANES>();
        for vector in vectors {
            keep_turns_apart();
            for code in vector {
                *code = D::convert(conversion, *code);
            }
        }
        for code in rest {
            *code = D::convert(conversion, *code);
        }
    }
}

/// A table has a place for every code.
fn look_up(table: Option<&[f32]>, codes: &mut [f32]) {
    /// Adding this leaves a small whole number in the low bits.
    const SHIFT: f32 = (1 << 23) as f32;
    if let Some(table) = table.and_then(<[f32]>::first_chunk::<256>) {
        codes.iter_mut().for_each(|code| *code = table[(*code + SHIFT).to_bits() as u8 as usize]);
    }
}
