//! Decoding a batch of codes into values and steps, a run to a lane.

use super::{
    codes::{Fields, Integers, Kind},
    steps::{EXPONENT, Steps},
};
use crate::{
    backend::{Across, BATCH_LEN, Batch, RUN, SHARING_A_STEP, first_lanes, words_of_runs},
    simd::*,
};

/// The factors of one half of each run of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct HalfFactors {
    pub scale: Across,
    pub zero: Across,
    pub least: Across,
}

/// The codes of a whole batch, with their factors.
pub(super) struct OrderedBatch<'a> {
    pub codes: &'a [u8],
    pub halves: &'a [HalfFactors; 2],
    /// Otherwise the first of those stand for both.
    pub are_apart: bool,
    pub steps: &'a Steps<'a, 'a>,
}

/// One half of each of a vector of runs: its factors, and its place in the batch.
struct Half<'b, S: Simd> {
    scale: S::f32s,
    zero: S::f32s,
    batch: &'b mut Batch,
    first: usize,
    lane: usize,
}

impl<S: Simd> Half<'_, S> {
    /// Calls `decode` with each of its words and each place in that, for a value and any step.
    #[inline(always)]
    fn fill<const WORDS: usize>(
        &mut self,
        words: &[S::u32s],
        decode: impl Fn(S::u32s, usize) -> (S::f32s, Option<S::f32s>),
    ) {
        let (simd, per_word) = (self.scale.token(), RUN / WORDS);
        for (number, &word) in words[..WORDS / 2].iter().enumerate() {
            for k in 0..per_word {
                let ((value, step), place) = (decode(word, k), self.first + number * per_word + k);
                self.batch.values[place].set(simd, self.lane, value);
                if let Some(step) = step {
                    self.batch.steps[place].set(simd, self.lane, step);
                }
            }
        }
    }
}

impl OrderedBatch<'_> {
    /// It gives a bit for each run whose steps may be wrong, because its block may hold only zeros.
    #[inline]
    pub(super) fn fill(&self, kind: &Kind, batch: &mut Batch) -> u64 {
        batch.are_even = matches!(kind, Kind::Integers { .. });
        match kind {
            &Kind::Integers { are_signed } => match self.codes.len() < BATCH_LEN {
                true => {
                    dispatch!(batch.cpu, simd => self.integers::<_, 4>(simd, are_signed, batch))
                }
                false => {
                    dispatch!(batch.cpu, simd => self.integers::<_, 8>(simd, are_signed, batch))
                }
            },
            Kind::Bytes(fields) => dispatch!(batch.cpu, simd => self.bytes(simd, fields, batch)),
            Kind::Nibbles(values) => {
                dispatch!(batch.cpu, simd => self.nibbles(simd, *values, batch))
            }
            Kind::Levels(tables) => dispatch!(batch.cpu, simd => self.levels(simd, *tables, batch)),
        }
    }

    /// Calls `decode` with each half of each vector of runs, and its words. `mask` has the bits of
    /// a word that tell whether its codes are zeros. A run has `WORDS` words: 4 of nibbles, or 8 of bytes.
    #[inline(always)]
    fn for_each_half<S: Convert, const WORDS: usize>(
        &self,
        simd: S,
        mask: u32,
        batch: &mut Batch,
        decode: impl Fn(Half<S>, &[S::u32s]),
    ) -> u64 {
        let Self { codes, halves, are_apart, .. } = *self;
        let (bits, mut flat) = (WORDS as u32, 0);
        for lane in first_lanes::<S>() {
            let words = words_of_runs::<S, WORDS>(simd, codes, lane);
            let mut half = inlined!(|first: usize, of: &HalfFactors, own: &[S::u32s]| {
                batch.least[first / SHARING_A_STEP].set(simd, lane, of.least.get(simd, lane));
                let (scale, zero) = (of.scale.get(simd, lane), of.zero.get(simd, lane));
                decode(Half { scale, zero, batch, first, lane }, own);
                let mut changes = own[0] ^ (own[0] << bits | own[0] >> (32 - bits));
                for k in 1..WORDS / 2 {
                    changes |= own[k] ^ own[0];
                }
                (changes & mask).simd_eq(0).to_bitmask()
            });
            let first = half(0, &halves[0], &words[..WORDS / 2]);
            let second = half(SHARING_A_STEP, &halves[usize::from(are_apart)], &words[WORDS / 2..]);
            flat |= if are_apart { first | second } else { first & second } << lane;
        }
        flat
    }

    #[inline(always)]
    fn integers<S: Convert, const WORDS: usize>(
        &self,
        simd: S,
        are_signed: bool,
        batch: &mut Batch,
    ) -> u64 {
        let codes = Integers::<WORDS>::new(are_signed);
        let decode = inlined!(|mut half: Half<S>, words: &[S::u32s]| {
            let Half { scale, zero, .. } = half;
            half.fill::<WORDS>(
                words,
                inlined!(|word, k| (codes.less::<S>(word, k, zero) * scale, None)),
            );
        });
        self.for_each_half::<S, WORDS>(simd, !0, batch, decode)
    }

    #[inline(always)]
    fn bytes<S: Convert>(&self, simd: S, fields: &Fields, batch: &mut Batch) -> u64 {
        let Fields { shift, raised, unit, .. } = *fields;
        let (shifts, mask) = (S::u32s::splat(simd, shift), 0x7f00_0000 >> shift);
        let least_normal = f32::from_bits(raised + (1 << 23));
        let level = inlined!(|word: S::u32s, k: usize| {
            let code = word << (24 - 8 * k as u32);
            let normal = S::f32s::from_bits(code >> shifts & mask | raised);
            // For a subnormal code, the second takes the leading 1 away.
            let size = normal.min(normal.mul_add(2.0, -least_normal));
            [S::f32s::from_bits(size.to_bits() | code & 1 << 31), size]
        });
        self.floats::<S, 8>(simd, 0x7f7f_7f7f, unit, level, batch)
    }

    #[inline(always)]
    fn nibbles<S: Convert>(&self, simd: S, values: [f32; 16], batch: &mut Batch) -> u64 {
        let level = inlined!(|word: S::u32s, k: usize| {
            let value = simd.look_up(&values, 16, word >> (4 * k as u32));
            [value, value.abs()]
        });
        self.floats::<S, 4>(simd, 0x7777_7777, 1.0, level, batch)
    }

    /// `level` gives the value of a word's `k`-th code in `unit`s, and its size.
    #[inline(always)]
    fn floats<S: Convert, const WORDS: usize>(
        &self,
        simd: S,
        mask: u32,
        unit: f32,
        level: impl Fn(S::u32s, usize) -> [S::f32s; 2],
        batch: &mut Batch,
    ) -> u64 {
        let decode = inlined!(|mut half: Half<S>, words: &[S::u32s]| {
            let [slope, top, at_top] = self.steps.shape_in_lanes(simd, half.scale);
            let (scale, slope, top) = (half.scale * unit, slope * unit, top * unit.recip());
            let both = inlined!(|word, k, clips: bool| {
                let [value, size] = level(word, k);
                let step = slope * S::f32s::from_bits(size.to_bits() & EXPONENT);
                (
                    value * scale,
                    Some(if clips { size.simd_eq(top).select(at_top, step) } else { step }),
                )
            });
            match top.is_nan().all_true() {
                true => half.fill::<WORDS>(words, inlined!(|word, k| both(word, k, false))),
                false => half.fill::<WORDS>(words, inlined!(|word, k| both(word, k, true))),
            }
        });
        self.for_each_half::<S, WORDS>(simd, mask, batch, decode)
    }

    #[inline(always)]
    fn levels<S: Convert>(
        &self,
        simd: S,
        [values, steps]: [[f32; 16]; 2],
        batch: &mut Batch,
    ) -> u64 {
        let decode = inlined!(|mut half: Half<S>, words: &[S::u32s]| {
            let scale = half.scale;
            let both = inlined!(|word: S::u32s, k: usize| {
                let of = inlined!(|table| simd.look_up(table, 16, word >> (4 * k as u32)));
                (of(&values) * scale, Some(of(&steps) * scale.abs()))
            });
            half.fill::<4>(words, both);
        });
        self.for_each_half::<S, 4>(simd, !0, batch, decode)
    }
}
