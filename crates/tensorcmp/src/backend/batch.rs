//! Runs of elements side by side, a run to a lane, as `quantized` judges them.
//!
//! A run's sums then need no addition across lanes, and the scales of a batch are one vector.

use std::ops::Range;

use crate::{DType, Result, simd::*};

/// The elements that are judged together. It is the usual block of a scale, and short enough to
/// show a small fault under a scale that a whole channel shares.
pub(crate) const RUN: usize = 32;

/// In most quantised formats, this many neighbours have one step. It is half a run.
pub const SHARING_A_STEP: usize = RUN / 2;

/// The elements of a batch.
pub const BATCH_LEN: usize = MOST_LANES * RUN;

/// Reads quantised values together with their steps. One thread asks it for many ranges in turn.
pub trait RunReader {
    /// Gets ready for a range of whole runs, of up to a long block. False declines it.
    fn start(&mut self, range: Range<usize>) -> bool;

    /// Fills `batch` with the next part of that range. They come in order, and all but the last are [`BATCH_LEN`] long.
    fn read(&mut self, part: Range<usize>, batch: &mut Batch);

    /// Whether all that it has read so far was sound.
    fn check(&self) -> Result<()>;

    /// Where the elements from `index` on are stored, and in how many bits each, rounded up. The
    /// scan prefetches them.
    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)>;
}

/// A number for each run of a batch.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Across([f32; MOST_LANES]);

impl Across {
    #[inline(always)]
    pub(crate) fn get<S: Simd>(&self, simd: S, lane: usize) -> S::f32s {
        S::f32s::from_slice(simd, &self.0[lane..][..S::f32s::LEN])
    }

    #[inline(always)]
    pub(crate) fn set<S: Simd>(&mut self, _: S, lane: usize, vector: S::f32s) {
        vector.store_slice(&mut self.0[lane..][..S::f32s::LEN]);
    }

    pub(crate) fn of_run(&self, lane: usize) -> f32 {
        self.0[lane]
    }
}

/// The first lane of each of a tier's vectors in an [`Across`].
#[inline(always)]
pub(crate) fn first_lanes<S: Simd>() -> impl Iterator<Item = usize> {
    (0..MOST_LANES / S::f32s::LEN).map(|vector| vector * S::f32s::LEN)
}

/// Up to [`BATCH_LEN`] elements of one side. The runs that it lacks are zeros.
pub struct Batch {
    /// The `k`-th element of each run.
    pub(crate) values: [Across; RUN],
    /// An element's step is the larger of this and `least`.
    pub(crate) steps: [Across; RUN],
    /// For each half of a run.
    pub(crate) least: [Across; 2],
    /// Whether `least` is every element's step, and `steps` is not filled.
    pub(crate) are_even: bool,
    /// Unless they are even, no value is more than this many of its steps.
    pub(crate) reach: f32,
    /// The tier that fills it.
    pub(crate) cpu: Cpu,
}

impl Default for Batch {
    fn default() -> Self {
        let (values, steps, least) = <_>::default();
        Self { values, steps, least, are_even: true, reach: f32::MAX, cpu: Cpu::Portable }
    }
}

impl Batch {
    /// The types that [`Self::set_values`] takes.
    pub(crate) const TYPES: [DType; 3] = [DType::F32, DType::F16, DType::Bf16];

    #[inline]
    pub(crate) fn set_values(&mut self, dtype: DType, codes: &[u8]) {
        let mut room = Vec::new();
        let (codes, out) = (padded(codes, BATCH_LEN * dtype.size(), &mut room), &mut self.values);
        match dtype {
            DType::Bf16 => dispatch!(self.cpu, simd => turn_bf16(simd, codes, out)),
            DType::F16 => dispatch!(self.cpu, simd => turn(simd, F16Codes, codes, out)),
            _ => turn_singles(self.cpu, codes, out),
        }
    }

    /// From the bytes of an f32 for each element.
    pub(crate) fn set_steps(&mut self, singles: &[u8]) {
        turn_singles(self.cpu, padded(singles, 4 * BATCH_LEN, &mut Vec::new()), &mut self.steps);
        (self.least, self.are_even, self.reach) = (<_>::default(), false, f32::MAX);
    }

    pub(crate) fn clear_runs_from(&mut self, first: usize) {
        if first < MOST_LANES {
            self.values.iter_mut().for_each(|values| values.0[first..].fill(0.0));
        }
    }

    /// For a side that is not quantised.
    pub(crate) fn clear_steps(&mut self) {
        (self.least, self.are_even, self.reach) = (<_>::default(), true, f32::MAX);
    }

    /// From the bytes of f32: one for each value, and one for each [`SHARING_A_STEP`].
    pub fn set_with_shared_steps(&mut self, values: &[u8], steps: &[u8]) {
        let (mut for_values, mut for_steps) = (Vec::new(), Vec::new());
        let values = padded(values, 4 * BATCH_LEN, &mut for_values);
        let steps = padded(steps, 8 * MOST_LANES, &mut for_steps);
        (self.are_even, self.reach) = (true, f32::MAX);
        dispatch!(self.cpu, simd => self.set_both(simd, values, steps));
    }

    #[inline(always)]
    fn set_both<S: Convert>(&mut self, simd: S, values: &[u8], steps: &[u8]) {
        turn(simd, Decoded, values, &mut self.values);
        for lane in first_lanes::<S>() {
            let [first, second] = words_of_runs::<S, 2>(simd, steps, lane);
            self.least[0].set(simd, lane, first.bitcast());
            self.least[1].set(simd, lane, second.bitcast());
        }
    }
}

/// The first `len` bytes. If some are missing, it is a copy in `room` that ends in zeros.
#[inline(always)]
pub(crate) fn padded<'b>(bytes: &'b [u8], len: usize, room: &'b mut Vec<u8>) -> &'b [u8] {
    #[cold]
    fn copied<'b>(bytes: &[u8], len: usize, room: &'b mut Vec<u8>) -> &'b [u8] {
        *room = vec![0; len];
        room[..bytes.len()].copy_from_slice(bytes);
        room
    }
    bytes.get(..len).unwrap_or_else(|| copied(bytes, len, room))
}

/// For short runs of `WORDS` 32-bit words: each of those, of the runs from `lane` on.
#[inline(always)]
pub(crate) fn words_of_runs<S: Simd, const WORDS: usize>(
    simd: S,
    bytes: &[u8],
    lane: usize,
) -> [S::u32s; WORDS] {
    let bytes = &bytes[4 * WORDS * lane..][..WORDS * S::u8s::LEN];
    let mut words = [S::u32s::splat(simd, 0); WORDS];
    for k in 0..WORDS {
        words[k] = S::u8s::from_slice(simd, &bytes[k * S::u8s::LEN..][..S::u8s::LEN]).bitcast();
    }
    for _ in 0..WORDS.ilog2() {
        let before = words;
        for k in 0..WORDS / 2 {
            (words[k], words[k + WORDS / 2]) = before[2 * k].deinterleave(before[2 * k + 1]);
        }
    }
    words
}

fn turn_singles(cpu: Cpu, singles: &[u8], out: &mut [Across; RUN]) {
    dispatch!(cpu, simd => turn(simd, Decoded, singles, out));
}

#[inline(always)]
fn turn<S: Convert, E: Encoding<S, S::f32s>>(
    simd: S,
    encoding: E,
    codes: &[u8],
    out: &mut [Across; RUN],
) {
    let store = inlined!(|k: usize, lane, vector| out[k].set(simd, lane, vector));
    for_each_column::<S, E, RUN>(simd, encoding, codes, store);
}

/// Turning pairs of codes takes half the shuffles.
#[inline(always)]
fn turn_bf16<S: Convert>(simd: S, codes: &[u8], out: &mut [Across; RUN]) {
    let store = inlined!(|k: usize, lane, pairs: S::f32s| {
        out[2 * k].set(simd, lane, (pairs.to_bits() << 16).bitcast());
        out[2 * k + 1].set(simd, lane, (pairs.to_bits() & 0xffff_0000).bitcast());
    });
    for_each_column::<S, _, { RUN / 2 }>(simd, Decoded, codes, store);
}

/// `codes` has a row for each run. `take` gets a column's number, a first lane and those lanes.
#[inline(always)]
fn for_each_column<S: Convert, E: Encoding<S, S::f32s>, const COLUMNS: usize>(
    simd: S,
    encoding: E,
    codes: &[u8],
    mut take: impl FnMut(usize, usize, S::f32s),
) {
    let (side, codes) = (S::f32s::LEN, &codes[..MOST_LANES * COLUMNS * E::SIZE]);
    for lane in first_lanes::<S>() {
        for square in 0..COLUMNS / side {
            let (left, mut lines) = (square * side, [S::f32s::splat(simd, 0.0); MOST_LANES]);
            for k in 0..side {
                lines[k] = encoding.load(simd, &codes[((lane + k) * COLUMNS + left) * E::SIZE..]);
            }
            simd.transpose(&mut lines);
            for (k, &line) in lines[..side].iter().enumerate() {
                take(left + k, lane, line);
            }
        }
    }
}
