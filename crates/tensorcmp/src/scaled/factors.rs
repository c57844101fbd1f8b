//! The numbers that each block has of its own, and how they are applied to a range of codes.

use std::ops::Range;

use super::blocks::{Stretch, swizzled};
use crate::{
    DType, Result, TensorView, Value,
    simd::{Cpu, dispatch, inlined, keep_turns_apart},
    tensor::Scaled,
};

/// A loop of this fixed length becomes whole vectors on every tier.
const LANES: usize = 16;

/// What is known of one block.
#[derive(Clone, Copy, Default)]
pub(super) struct Factors {
    /// With the global scale. It is an f32 unless the scales are f64.
    pub scale: f64,
    pub zero: f32,
    /// The step of the scale itself, if that is quantised too and steps are wanted.
    pub scale_step: f32,
}

/// The [`Factors`] of some blocks.
#[derive(Default)]
pub(super) struct FactorLists {
    pub scales: Vec<f32>,
    /// In place of those, if the scales are f64.
    wide_scales: Vec<f64>,
    pub zeros: Vec<f32>,
    scale_steps: Vec<f32>,
}

impl FactorLists {
    /// For `len` that will be overwritten, and for a table that begins with the last of those.
    pub(super) fn make_room(&mut self, len: usize) {
        const LONGEST_TABLE: usize = 256;
        for all in [&mut self.scales, &mut self.zeros, &mut self.scale_steps] {
            all.resize(len + LONGEST_TABLE, 0.0);
        }
    }

    #[inline(always)]
    pub(super) fn at(&self, k: usize) -> Factors {
        let scale = self.wide_scales.get(k).copied().unwrap_or_else(|| self.scales[k].into());
        Factors { scale, zero: self.zeros[k], scale_step: self.scale_steps[k] }
    }

    #[inline(always)]
    fn singles(&self) -> [&[f32]; 3] {
        [&self.scales, &self.zeros, &self.scale_steps]
    }

    fn singles_mut(&mut self) -> [&mut [f32]; 3] {
        [&mut self.scales, &mut self.zeros, &mut self.scale_steps]
    }

    /// Overwrites those from the `first` on.
    pub(super) fn copy(&mut self, first: usize, from: &Self, places: Range<usize>) {
        for (own, from) in self.singles_mut().into_iter().zip(from.singles()) {
            own[first..][..places.len()].copy_from_slice(&from[places.clone()]);
        }
    }

    pub(super) fn fill(&mut self, places: Range<usize>, with: Factors) {
        let numbers = [with.scale as f32, with.zero, with.scale_step];
        for (own, number) in self.singles_mut().into_iter().zip(numbers) {
            own[places.clone()].fill(number);
        }
    }

    /// Of the scales, the zero points and the scales' own steps.
    #[inline(always)]
    pub(super) fn tables_from<const LEN: usize>(&self, first: usize) -> [&[f32; LEN]; 3] {
        let table = inlined!(|k: usize| self.singles()[k][first..]
            .first_chunk()
            .expect("the lists are long enough"));
        [table(0), table(1), table(2)]
    }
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
    pub(super) fn factors_at(&self, blocks: &[usize], with_steps: bool) -> FactorLists {
        let place = |&block: &usize| self.swizzle.map_or(block, |matrix| swizzled(block, matrix));
        let places = Vec::from_iter(blocks.iter().map(place));
        let (single, mut lists) = (|value: Value| value.real() as f32, FactorLists::default());
        match self.has_wide_scales() {
            true => lists.wide_scales = self.scales.gather_as(&places, Value::real),
            false => lists.scales = self.scales.gather_as(&places, single),
        }
        if let Some(zeros) = &self.zero_points {
            lists.zeros = zeros.gather_as(blocks, single);
        }
        if let Some(steps) = self.scales.steps().filter(|_| with_steps) {
            lists.scale_steps = steps.gather_as(&places, single);
        }
        self.complete(&mut lists, blocks.len());
        lists
    }

    /// It uses the memory of `lists` again.
    fn read_factors(&self, blocks: Range<usize>, with_steps: bool, lists: &mut FactorLists) {
        if self.swizzle.is_some() || self.has_wide_scales() {
            *lists = self.factors_at(&Vec::from_iter(blocks), with_steps);
            return;
        }
        let read = |view: &TensorView, singles: &mut Vec<f32>| {
            singles.resize(blocks.len(), 0.0);
            view.read_singles(blocks.clone(), singles);
        };
        read(&self.scales, &mut lists.scales);
        if let Some(zeros) = &self.zero_points {
            read(zeros, &mut lists.zeros);
        }
        if let Some(steps) = with_steps.then(|| self.scales.steps()).flatten() {
            read(&steps, &mut lists.scale_steps);
        }
        self.complete(lists, blocks.len());
    }

    /// Applies the numbers that all blocks share, to what has been read of `len` blocks.
    fn complete(&self, lists: &mut FactorLists, len: usize) {
        let (offset, global, zero) = (self.scale_offset, self.global_scale, self.zero);
        let FactorLists { scales, wide_scales, zeros, scale_steps } = lists;
        wide_scales.iter_mut().for_each(|scale| *scale *= global);
        dispatch!(Cpu::best(), _simd => {
            for scale in scales.iter_mut() {
                *scale = (f64::from(*scale + offset) * global) as f32;
            }
            for own in zeros.iter_mut().filter(|_| self.zero_points.is_some()) {
                *own += zero;
            }
        });
        zeros.resize(len, zero);
        scale_steps.resize(len, 0.0);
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
        let conversion = decoder.in_block(blocks[k], factors.at(k), &codes[k..=k]);
        *out = D::convert(conversion, codes[k]).to_le_bytes();
    }
    scaled.check_reads()
}

/// The results for a range of elements.
pub(super) fn read<D: Decoder>(decoder: &D, range: Range<usize>, out: &mut [u8]) -> Result<()> {
    match bytemuck::try_cast_slice_mut(out) {
        Ok(singles) => read_singles(decoder, range, singles),
        Err(_) => {
            let mut singles = vec![0.0; range.len()];
            read_singles(decoder, range, &mut singles);
            out.copy_from_slice(bytemuck::cast_slice(&singles));
        }
    }
    decoder.scaled().check_reads()
}

pub(super) fn read_singles<D: Decoder>(decoder: &D, range: Range<usize>, out: &mut [f32]) {
    let (scaled, cpu) = (decoder.scaled(), Cpu::best());
    scaled.codes.read_singles(range.clone(), out);
    look_up(decoder.table(), out);
    let mut loaded = LoadedFactors::new(scaled, D::WANTS_STEPS);
    for (stretch, places) in scaled.stretches(range) {
        let (lists, own) = loaded.of(&stretch);
        let factors = own.map(inlined!(|k| lists.at(k)));
        dispatch!(cpu, _simd => apply(decoder, &stretch, factors, &mut out[places]));
    }
}

/// The factors of some consecutive blocks. While they are asked for in order, ever more are read
/// ahead, since each reading costs as much as a hundred factors do.
pub(super) struct LoadedFactors<'s, 'a> {
    scaled: &'s Scaled<'a>,
    with_steps: bool,
    blocks: Range<usize>,
    lists: FactorLists,
    /// How many it reads at once, at the least.
    fewest: usize,
}

impl<'s, 'a> LoadedFactors<'s, 'a> {
    const MOST_AHEAD: usize = 2048;

    fn new(scaled: &'s Scaled<'a>, with_steps: bool) -> Self {
        Self { scaled, with_steps, blocks: 0..0, lists: FactorLists::default(), fewest: 0 }
    }

    /// For one who will go through many of them.
    pub(super) fn for_a_tile(scaled: &'s Scaled<'a>) -> Self {
        Self { fewest: Self::MOST_AHEAD, ..Self::new(scaled, true) }
    }

    /// Some lists, and the places in them of the stretch's blocks.
    pub(super) fn of(&mut self, Stretch { blocks, .. }: &Stretch) -> (&FactorLists, Range<usize>) {
        if blocks.start < self.blocks.start || blocks.end > self.blocks.end {
            let follows = (self.blocks.start..=self.blocks.end).contains(&blocks.start);
            let ahead = if follows { Self::MOST_AHEAD.min(4 * self.blocks.len()) } else { 0 };
            let end = blocks.end.max(blocks.start + ahead.max(self.fewest));
            self.blocks = blocks.start..self.scaled.block_count().min(end);
            self.scaled.read_factors(self.blocks.clone(), self.with_steps, &mut self.lists);
        }
        (&self.lists, blocks.start - self.blocks.start..blocks.end - self.blocks.start)
    }
}

#[inline(always)]
fn apply<D: Decoder>(
    decoder: &D,
    stretch: &Stretch,
    factors: impl Iterator<Item = Factors>,
    codes: &mut [f32],
) {
    let (scaled, first) = (decoder.scaled(), stretch.blocks.start);
    if let Some(groups) = &scaled.groups {
        let in_block = |(block, factors)| decoder.in_block(block, factors, &[]);
        let conversions = Vec::from_iter((first..).zip(factors).map(in_block));
        for (code, &group) in codes.iter_mut().zip(&groups[stretch.columns.clone()]) {
            *code = D::convert(conversions[group as usize], *code);
        }
        return;
    }
    let [_, size] = scaled.last_axis();
    if size == 1 {
        for ((code, factors), block) in codes.iter_mut().zip(factors).zip(first..) {
            *code = D::convert(decoder.in_block(block, factors, &[*code]), *code);
        }
        return;
    }
    for ((block, places), factors) in stretch.pieces().zip(factors) {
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
