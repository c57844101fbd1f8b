//! Decoding a batch of codes into values and steps, a run to a lane.

use super::{
    factors::FactorLists,
    steps::{EXPONENT, Steps},
};
use crate::{
    DType,
    backend::{Across, BATCH_LEN, Batch, RUN, SHARING_A_STEP, first_lanes, words_of_runs},
    dtype::{FloatFormat, pow2},
    simd::*,
    tensor::Scaled,
};

/// The kinds of code that have a kernel. A table repeats its 16 entries, so that the bits above a
/// code need not be cleared.
pub(super) enum Codes {
    /// Of 4 or 8 bits.
    Integers { are_signed: bool },
    /// Floats of 8 bits.
    Bytes(Fields),
    /// Floats of 4 bits, with their values.
    Nibbles(Box<Table>),
    /// Indices of 4 bits, with their levels and those levels' steps.
    Levels(Box<[Table; 2]>),
}

/// How a float of 8 bits becomes an f32. Its fields go under an exponent that is never zero, since
/// arithmetic on subnormals is slow on some CPUs.
pub(super) struct Fields {
    pub float: ByteFloat,
    /// From the top of a word to their place.
    shift: u32,
    /// The bits that are added to the exponent.
    raised: u32,
    /// The f32 is in units of this.
    unit: f32,
}

impl Fields {
    fn of(format: FloatFormat) -> Self {
        let lowest = 128 - (1 << format.exponent_bits);
        let (shift, unit) = (8 - format.exponent_bits, pow2(127 - lowest - format.bias) as f32);
        Self { float: ByteFloat(format), shift, raised: (lowest as u32) << 23, unit }
    }
}

impl Codes {
    pub(super) fn of(scaled: &Scaled) -> Option<Self> {
        let dtype = scaled.codes.dtype();
        let repeated = |entry: &dyn Fn(usize) -> f32| {
            let entries: [f32; 16] = std::array::from_fn(entry);
            bytemuck::cast([entries; 16])
        };
        Some(match (&scaled.levels, dtype.float_format(), dtype) {
            (Some(own), ..) => {
                Self::Levels(Box::new([&own.values, &own.steps].map(|all| repeated(&|k| all[k]))))
            }
            (_, _, DType::U4 | DType::U8) => Self::Integers { are_signed: false },
            (_, _, DType::I4 | DType::I8) => Self::Integers { are_signed: true },
            (_, _, DType::F4E2M1) => {
                Self::Nibbles(Box::new(repeated(&|code| dtype.decode(code as u128).real() as f32)))
            }
            (_, Some(format), _) if dtype.bits() == 8 && format.signed => {
                Self::Bytes(Fields::of(format))
            }
            _ => return None,
        })
    }

    /// See [`Batch::reach`].
    pub(super) fn reach(&self) -> f32 {
        match self {
            Self::Integers { .. } => f32::MAX,
            Self::Bytes(fields) => (2.0 / fields.float.0.epsilon()) as f32,
            Self::Nibbles(_) => 4.0,
            Self::Levels(tables) => {
                (0..16).map(|k| tables[0][k].abs() / tables[1][k]).fold(0.0, f32::max)
            }
        }
    }
}

/// The factors of one half of each run of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Halves {
    scale: Across,
    zero: Across,
    least: Across,
}

/// Those of a range whose blocks are in order.
#[derive(Default)]
pub(super) struct InOrder {
    batches: [[Halves; 2]; LONG_BLOCK / BATCH_LEN],
    /// Whether a run may lie in two blocks. If not, only its first half is filled.
    are_apart: bool,
}

impl InOrder {
    /// Of `len` elements, each `1 << shift` have the next of the factors.
    #[inline(always)]
    pub(super) fn fill<S: Convert>(
        &mut self,
        simd: S,
        (lists, shift): (&FactorLists, u32),
        len: usize,
        steps: &Steps,
    ) {
        let starts = S::u32s::from_fn(simd, |run| (run * RUN) as u32);
        let reach = (BATCH_LEN >> shift).min(2 * MOST_LANES);
        self.are_apart = shift < RUN.ilog2();
        for (number, out) in self.batches[..len.div_ceil(BATCH_LEN)].iter_mut().enumerate() {
            let [scales, zeros, scale_steps] = lists.tables_from((number * BATCH_LEN) >> shift);
            for (half, out) in out[..1 + usize::from(self.are_apart)].iter_mut().enumerate() {
                for lane in first_lanes::<S>() {
                    let places = starts + (lane * RUN + half * SHARING_A_STEP) as u32;
                    let are_runs = places.simd_lt((len - number * BATCH_LEN) as u32);
                    let of = inlined!(|table| simd
                        .look_up(table, reach, places >> shift)
                        .or_zero(are_runs));
                    out.scale.set(simd, lane, of(scales));
                    out.zero.set(simd, lane, of(zeros));
                    out.least.set(
                        simd,
                        lane,
                        steps.least_in_lanes::<S>(of(scales), of(scale_steps)),
                    );
                }
            }
        }
    }
}

/// A batch whose blocks are in order.
pub(super) struct Decoding<'a> {
    /// A whole batch of them, in 4 or 8 bits each.
    pub codes: &'a [u8],
    pub factors: &'a InOrder,
    /// Of the batch, among those.
    pub number: usize,
    pub steps: &'a Steps<'a, 'a>,
}

/// A batch of integers, each of which has its own place among the factors.
pub(super) struct Scattered<'a> {
    pub codes: &'a [u8],
    pub places: &'a [u8],
    /// The scales and the zero points, of which there are `len`.
    pub factors: [&'a Table; 2],
    pub len: usize,
    pub steps: &'a Steps<'a, 'a>,
}

/// The [`Halves`] of one vector.
#[derive(Clone, Copy)]
struct Half<S: Simd> {
    scale: S::f32s,
    zero: S::f32s,
}

/// Calls a kernel for the width of its codes, and for whether they are signed.
macro_rules! for_integers {
    ($own:ident.$kernel:ident($batch:ident), $are_signed:expr) => {
        match ($own.codes.len() < BATCH_LEN, $are_signed) {
            (true, false) => dispatch!($batch.cpu, simd => $own.$kernel::<_, 4, false>(simd, $batch)),
            (true, true) => dispatch!($batch.cpu, simd => $own.$kernel::<_, 4, true>(simd, $batch)),
            (false, false) => dispatch!($batch.cpu, simd => $own.$kernel::<_, 8, false>(simd, $batch)),
            (false, true) => dispatch!($batch.cpu, simd => $own.$kernel::<_, 8, true>(simd, $batch)),
        }
    };
}

impl Scattered<'_> {
    pub(super) fn fill(&self, kind: &Codes, batch: &mut Batch) {
        batch.are_even = false;
        for_integers!(self.integers(batch), matches!(kind, Codes::Integers { are_signed: true }));
    }

    #[inline(always)]
    fn integers<S: Convert, const WORDS: usize, const SIGNED: bool>(
        &self,
        simd: S,
        batch: &mut Batch,
    ) {
        // With a fixed length, a look-up has no loop.
        match self.len {
            ..=32 => self.look_up::<S, WORDS, SIGNED>(simd, 32, batch),
            len => self.look_up::<S, WORDS, SIGNED>(simd, len, batch),
        }
    }

    #[inline(always)]
    fn look_up<S: Convert, const WORDS: usize, const SIGNED: bool>(
        &self,
        simd: S,
        len: usize,
        batch: &mut Batch,
    ) {
        let [scales, zeros] = self.factors;
        for lane in first_lanes::<S>() {
            let words = words_of_runs::<S, WORDS>(simd, self.codes, lane);
            let places = words_of_runs::<S, 8>(simd, self.places, lane);
            let mut smallest = S::f32s::splat(simd, f32::MAX);
            for word in rolled(WORDS) {
                let mut out = Out { simd, batch, first: word * RUN / WORDS, lane };
                for k in 0..RUN / WORDS {
                    let place = places[word * 8 / WORDS + k / 4] >> (k % 4 * 8) as u32 & 0xff;
                    let (scale, zero) =
                        (simd.look_up(scales, len, place), simd.look_up(zeros, len, place));
                    out.value(k, (integer::<S, WORDS, SIGNED>(&words[word..], k) - zero) * scale);
                    out.step(k, scale.abs());
                    smallest = smallest.min(scale.abs());
                }
            }
            let least = self.steps.least_in_lanes::<S>(smallest, S::f32s::splat(simd, 0.0));
            batch.least[0].set(simd, lane, least);
            batch.least[1].set(simd, lane, least);
        }
    }
}

impl Decoding<'_> {
    /// It gives a bit for each run whose steps may be wrong, because its block may hold only zeros.
    #[inline]
    pub(super) fn fill(&self, kind: &Codes, batch: &mut Batch) -> u64 {
        batch.are_even = matches!(kind, Codes::Integers { .. });
        match kind {
            Codes::Integers { are_signed } => for_integers!(self.integers(batch), are_signed),
            Codes::Bytes(fields) => dispatch!(batch.cpu, simd => self.bytes(simd, fields, batch)),
            Codes::Nibbles(values) => {
                dispatch!(batch.cpu, simd => self.nibbles(simd, values, batch))
            }
            Codes::Levels(tables) => dispatch!(batch.cpu, simd => self.levels(simd, tables, batch)),
        }
    }

    /// Calls `decode` with the factors and the words of each half of each vector of runs. `mask`
    /// has the bits of a word that tell whether its codes are zeros.
    #[inline(always)]
    fn for_each_half<S: Convert, const WORDS: usize>(
        &self,
        simd: S,
        mask: u32,
        batch: &mut Batch,
        decode: impl Fn(Half<S>, &[S::u32s], Out<S>),
    ) -> u64 {
        let (bits, are_apart, mut flat) = (WORDS as u32, self.factors.are_apart, 0);
        let halves = &self.factors.batches[self.number];
        for lane in first_lanes::<S>() {
            let words = words_of_runs::<S, WORDS>(simd, self.codes, lane);
            let mut half = inlined!(|first: usize, of: &Halves, own: &[S::u32s]| {
                batch.least[first / SHARING_A_STEP].set(simd, lane, of.least.get(simd, lane));
                let factors =
                    Half { scale: of.scale.get(simd, lane), zero: of.zero.get(simd, lane) };
                decode(factors, own, Out { simd, batch, first, lane });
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
    fn integers<S: Convert, const WORDS: usize, const SIGNED: bool>(
        &self,
        simd: S,
        batch: &mut Batch,
    ) -> u64 {
        let decode = inlined!(|own: Half<S>, words: &[S::u32s], mut out: Out<S>| {
            for k in 0..SHARING_A_STEP {
                out.value(k, (integer::<S, WORDS, SIGNED>(words, k) - own.zero) * own.scale);
            }
        });
        self.for_each_half::<S, WORDS>(simd, !0, batch, decode)
    }

    #[inline(always)]
    fn bytes<S: Convert>(&self, simd: S, fields: &Fields, batch: &mut Batch) -> u64 {
        let Fields { shift, raised, unit, .. } = *fields;
        let (shifts, mask) = (S::u32s::splat(simd, shift), 0x7f00_0000 >> shift);
        let least_normal = f32::from_bits(raised + (1 << 23));
        let level = inlined!(|words: &[S::u32s], k: usize| {
            let code = words[k / 4] << (24 - k % 4 * 8) as u32;
            let normal = S::f32s::from_bits(code >> shifts & mask | raised);
            let size = normal.min(normal.mul_add(2.0, -least_normal));
            [S::f32s::from_bits(size.to_bits() | code & 1 << 31), size]
        });
        self.floats::<S, 8>(simd, 0x7f7f_7f7f, unit, level, batch)
    }

    #[inline(always)]
    fn nibbles<S: Convert>(&self, simd: S, values: &Table, batch: &mut Batch) -> u64 {
        let level = inlined!(|words: &[S::u32s], k: usize| {
            let value = simd.look_up(values, 16, words[k / 8] >> (k % 8 * 4) as u32);
            [value, value.abs()]
        });
        self.floats::<S, 4>(simd, 0x7777_7777, 1.0, level, batch)
    }

    /// `level` gives the value of the `k`-th code in `unit`s, and its magnitude.
    #[inline(always)]
    fn floats<S: Convert, const WORDS: usize>(
        &self,
        simd: S,
        mask: u32,
        unit: f32,
        level: impl Fn(&[S::u32s], usize) -> [S::f32s; 2],
        batch: &mut Batch,
    ) -> u64 {
        let decode = inlined!(|own: Half<S>, words: &[S::u32s], mut out: Out<S>| {
            let [slope, top, at_top] = self.steps.shape_in_lanes(simd, own.scale);
            let (scale, slope, top) = (own.scale * unit, slope * unit, top * unit.recip());
            let below_top =
                inlined!(|size: S::f32s| slope * S::f32s::from_bits(size.to_bits() & EXPONENT));
            if top.is_nan().all_true() {
                for k in 0..SHARING_A_STEP {
                    let [value, size] = level(words, k);
                    out.value(k, value * scale);
                    out.step(k, below_top(size));
                }
            } else {
                for k in 0..SHARING_A_STEP {
                    let [value, size] = level(words, k);
                    out.value(k, value * scale);
                    out.step(k, size.simd_eq(top).select(at_top, below_top(size)));
                }
            }
        });
        self.for_each_half::<S, WORDS>(simd, mask, batch, decode)
    }

    #[inline(always)]
    fn levels<S: Convert>(&self, simd: S, [values, steps]: &[Table; 2], batch: &mut Batch) -> u64 {
        let decode = inlined!(|own: Half<S>, words: &[S::u32s], mut out: Out<S>| {
            let slope = own.scale.abs();
            for k in 0..SHARING_A_STEP {
                let code = words[k / 8] >> (k % 8 * 4) as u32;
                out.value(k, simd.look_up(values, 16, code) * own.scale);
                out.step(k, simd.look_up(steps, 16, code) * slope);
            }
        });
        self.for_each_half::<S, 4>(simd, !0, batch, decode)
    }
}

/// The `k`-th code of runs that have `WORDS` words, and so as many bits to a code.
#[inline(always)]
fn integer<S: Simd, const WORDS: usize, const SIGNED: bool>(
    words: &[S::u32s],
    k: usize,
) -> S::f32s {
    let (bits, per_word) = (WORDS as u32, RUN / WORDS);
    let (word, place) = (words[k / per_word], (k % per_word) as u32 * bits);
    let code: S::i32s = match SIGNED {
        true => (word << (32 - bits - place)).bitcast::<S::i32s>() >> (32 - bits),
        false => (word >> place & ((1 << bits) - 1)).bitcast(),
    };
    code.to_float()
}

/// The place in a batch of some elements of a vector of runs.
struct Out<'b, S> {
    simd: S,
    batch: &'b mut Batch,
    first: usize,
    lane: usize,
}

impl<S: Simd> Out<'_, S> {
    #[inline(always)]
    fn value(&mut self, k: usize, value: S::f32s) {
        self.batch.values[self.first + k].set(self.simd, self.lane, value);
    }

    #[inline(always)]
    fn step(&mut self, k: usize, step: S::f32s) {
        self.batch.steps[self.first + k].set(self.simd, self.lane, step);
    }
}
