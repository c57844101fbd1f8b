//! The codes that have a kernel, and the fetching of them.

use std::ops::Range;

use crate::{
    DType, TensorView,
    backend::{BATCH_LEN, RUN, padded},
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

/// The `k`-th code in one word of each run. A run has `WORDS` words, and so a code as many bits.
#[inline(always)]
pub(super) fn integer<S: Simd, const WORDS: usize, const SIGNED: bool>(
    word: S::u32s,
    k: usize,
) -> S::f32s {
    const { assert!(RUN == u32::BITS as usize) };
    let (bits, place) = (WORDS as u32, (k * WORDS) as u32);
    let code: S::i32s = match SIGNED {
        true => (word << (32 - bits - place)).bitcast::<S::i32s>() >> (32 - bits),
        false => (word >> place & ((1 << bits) - 1)).bitcast(),
    };
    code.to_float()
}

/// Calls a kernel for the width of a batch's codes, and for whether they are signed.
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
pub(super) use for_integers;
