//! The codes that have a kernel, and the fetching of them.

use std::ops::Range;

use crate::{
    DType, TensorView,
    backend::{BATCH_LEN, padded},
    dtype::{FloatFormat, pow2},
    simd::*,
    tensor::Scaled,
};

pub(super) enum Kind {
    /// Of 4 or 8 bits.
    Integers { are_signed: bool },
    /// Floats of 8 bits.
    Bytes(Fields),
    /// Floats of 4 bits, with their values.
    Nibbles([f32; 16]),
    /// Indices of 4 bits, with their levels and those levels' steps.
    Levels([[f32; 16]; 2]),
}

/// How a float of 8 bits becomes an f32. Its fields go under an exponent that is never zero, since
/// arithmetic on subnormals is slow on some CPUs.
pub(super) struct Fields {
    pub float: ByteFloat,
    /// From the top of a word to their place.
    pub shift: u32,
    /// The bits that are added to the exponent.
    pub raised: u32,
    /// The f32 is in units of this.
    pub unit: f32,
}

impl Fields {
    fn of(format: FloatFormat) -> Self {
        let lowest = 128 - (1 << format.exponent_bits);
        let (shift, unit) = (8 - format.exponent_bits, pow2(127 - lowest - format.bias) as f32);
        Self { float: ByteFloat(format), shift, raised: (lowest as u32) << 23, unit }
    }
}

impl Kind {
    pub(super) fn of(scaled: &Scaled) -> Option<Self> {
        let dtype = scaled.codes.dtype();
        Some(match (&scaled.levels, dtype.float_format(), dtype) {
            _ if scaled.has_wide_scales() => return None,
            (Some(own), ..) => {
                Self::Levels([*own.values.first_chunk()?, *own.steps.first_chunk()?])
            }
            (_, _, DType::U4 | DType::U8) => Self::Integers { are_signed: false },
            (_, _, DType::I4 | DType::I8) => Self::Integers { are_signed: true },
            (_, _, DType::F4E2M1) => {
                Self::Nibbles(std::array::from_fn(|code| dtype.decode(code as u128).real() as f32))
            }
            (_, Some(format), _) if dtype.bits() == 8 && format.signed => {
                Self::Bytes(Fields::of(format))
            }
            _ => return None,
        })
    }

    /// See [`Batch::reach`](crate::backend::Batch::reach).
    pub(super) fn reach(&self) -> f32 {
        match self {
            Self::Integers { .. } => f32::MAX,
            Self::Bytes(fields) => (2.0 / fields.float.0.epsilon()) as f32,
            Self::Nibbles(_) => 4.0,
            Self::Levels([values, steps]) => {
                values.iter().zip(steps).map(|(value, step)| value.abs() / step).fold(0.0, f32::max)
            }
        }
    }

    /// Whether its kernel can decode these.
    pub(super) fn takes(&self, codes: &Fetched) -> bool {
        match self {
            Self::Integers { .. } => true,
            Self::Bytes(Fields { float, .. }) => {
                codes.bytes().len().is_multiple_of(GROUP)
                    && dispatch!(Cpu::best(), simd => float.all_ordinary(simd, codes.bytes()))
            }
            Self::Nibbles(_) | Self::Levels(_) => codes.bits == 4,
        }
    }
}

/// The codes of a range, end to end.
#[derive(Default)]
pub(super) struct Fetched<'s> {
    /// If they lie ready.
    lent: Option<&'s [u8]>,
    copied: Vec<u8>,
    /// Of each: 4 or 8.
    pub bits: usize,
}

impl<'s> Fetched<'s> {
    pub(super) fn fetch(&mut self, codes: &'s TensorView, range: Range<usize>) {
        (self.lent, self.bits) = (codes.dense_nibbles(&range), 4);
        if self.lent.is_none() && !codes.copy_nibbles(range.clone(), &mut self.copied) {
            (self.lent, self.bits) = (codes.plain_bytes(&range), 8);
            if self.lent.is_none() {
                codes.codes_in(range, &mut self.copied);
            }
        }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        self.lent.unwrap_or(&self.copied)
    }

    /// A whole batch of them: `len` from the `first` on, and then zeros.
    #[inline]
    pub(super) fn batch<'b>(&'b self, first: usize, len: usize, room: &'b mut Vec<u8>) -> &'b [u8] {
        let own = &self.bytes()[first * self.bits / 8..][..len * self.bits / 8];
        padded(own, BATCH_LEN * self.bits / 8, room)
    }
}

/// Integers of `BITS` bits. One that is put among the last bits of an f32 adds itself to a power of
/// two, which then goes with the zero point. That takes less than to shift and convert it.
#[derive(Clone, Copy)]
pub(super) struct Integers<const BITS: usize> {
    /// The bits to flip in a word, so that its codes are unsigned.
    signs: u32,
}

impl<const BITS: usize> Integers<BITS> {
    #[inline(always)]
    pub(super) fn new(are_signed: bool) -> Self {
        Self { signs: if are_signed { (u32::MAX / ((1 << BITS) - 1)) << (BITS - 1) } else { 0 } }
    }

    /// The `k`-th code of each word, less a zero point that [`are_whole`] allows.
    #[inline(always)]
    pub(super) fn less<S: Simd>(self, words: S::u32s, k: usize, zero: S::f32s) -> S::f32s {
        let (half, place) = ((k * BITS / 16 * 16) as u32, (k * BITS % 16) as u32);
        let power = (1 << (23 - place)) as f32;
        let bits = (words ^ self.signs) >> half & ((1 << BITS) - 1) << place | power.to_bits();
        let added = power + (self.signs & 1 << (BITS - 1)) as f32;
        S::f32s::from_bits(bits) - (zero + added)
    }
}

/// Whether these zero points are whole numbers that lose nothing beside such a power of two.
#[inline(always)]
pub(super) fn are_whole(zeros: &[f32]) -> bool {
    const LARGE: f32 = (3 << 22) as f32;
    zeros
        .iter()
        .fold(true, |all, &zero| all & (zero.abs() <= 1024.0) & (zero + LARGE - LARGE == zero))
}
