//! One block of both tensors, decoded on demand into a working type.

use std::ops::Range;

use super::{Pair, decode, gather::Buffer};
use crate::{
    DType, Value,
    dtype::FloatFormat,
    simd::{BLOCK, ByteFloat, Cpu, GROUP, Lookahead, Mask, STEP, dispatch},
    tensor::little_endian_code,
};

/// A working type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precision {
    Single,
    Double,
}

impl Precision {
    /// The narrowest that holds both types, apart from large 64-bit integers.
    pub(crate) fn holding(dtypes: [DType; 2]) -> Self {
        if dtypes.iter().all(|dtype| dtype.fits_f32()) { Self::Single } else { Self::Double }
    }

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Single => DType::F32,
            Self::Double => DType::F64,
        }
    }

    pub(crate) fn format(self) -> FloatFormat {
        match self {
            Self::Single => FloatFormat::F32,
            Self::Double => FloatFormat::F64,
        }
    }
}

/// One side's block in each working type.
pub(super) type Buffers = [Buffer; 2];

/// The next block's bytes, and how many sweeps share the job of prefetching them.
pub(super) struct Ahead {
    starts: [*const u8; 2],
    bytes_per_step: [usize; 2],
    sweeps: usize,
}

impl Ahead {
    /// Takes each side's address and bits per element.
    pub(super) fn new(upcoming: [(*const u8, usize); 2], sweeps: usize) -> Self {
        let sweeps = sweeps.max(1);
        Self {
            starts: upcoming.map(|(start, _)| start),
            bytes_per_step: upcoming.map(|(_, bits)| (STEP * bits / 8).div_ceil(sweeps)),
            sweeps,
        }
    }
}

pub(crate) struct Block<'a> {
    pair: &'a Pair<'a>,
    range: Range<usize>,
    /// Padded with zeros to whole groups.
    codes: [&'a [u8]; 2],
    buffers: &'a mut [Buffers; 2],
    /// By precision.
    decoded: [bool; 2],
    /// Whether f64 holds every value exactly, once known.
    exact: Option<bool>,
    /// The answer of [`Self::ordinary_bytes`], once known.
    ordinary: Option<bool>,
    /// Of complex numbers, the part that sweeps see for now.
    part: Option<usize>,
    ahead: Ahead,
    sweeps: usize,
    /// The largest absolute and relative error, once the block is measured and found all finite.
    pub largest_errors: Option<[f64; 2]>,
    /// The most steps between the codes of one float type, if that was measured too.
    pub largest_steps: Option<u64>,
}

impl<'a> Block<'a> {
    pub(super) fn new(
        pair: &'a Pair<'a>,
        range: Range<usize>,
        codes: [&'a [u8]; 2],
        buffers: &'a mut [Buffers; 2],
        ahead: Ahead,
    ) -> Self {
        debug_assert!(range.len() <= BLOCK);
        Self {
            pair,
            range,
            codes,
            buffers,
            decoded: [false; 2],
            exact: None,
            ordinary: None,
            part: None,
            ahead,
            sweeps: 0,
            largest_errors: None,
            largest_steps: None,
        }
    }

    pub(crate) fn pair(&self) -> &'a Pair<'a> {
        self.pair
    }

    /// The logical index of the first element.
    pub(crate) fn start(&self) -> usize {
        self.range.start
    }

    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }

    /// The zeros that follow the last element.
    pub(crate) fn padding(&self) -> usize {
        self.len().next_multiple_of(GROUP) - self.len()
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.pair.hardware.cpu
    }

    /// The elements' bytes, padding included.
    pub(crate) fn bytes(&self) -> [&'a [u8]; 2] {
        self.codes
    }

    #[inline]
    pub(crate) fn codes(&self, k: usize) -> [u128; 2] {
        let sizes = self.pair.dtypes().map(DType::size);
        [0, 1].map(|side| little_endian_code(&self.codes[side][k * sizes[side]..][..sizes[side]]))
    }

    /// The `k`-th element of actual and of expected.
    #[inline]
    pub(crate) fn values(&self, k: usize) -> (Value, Value) {
        let ([actual, expected], [a, e]) = (self.pair.dtypes(), self.codes(k));
        (actual.decode(a), expected.decode(e))
    }

    pub(crate) fn all_values(&self) -> impl Iterator<Item = (Value, Value)> + Clone {
        (0..self.len()).map(|k| self.values(k))
    }

    /// The elements for which `close` is false, one at a time.
    pub(crate) fn reject_each(&self, close: impl Fn(Value, Value) -> bool) -> Mask {
        Mask::from_fn(self.len(), |k| {
            let (a, e) = self.values(k);
            !close(a, e)
        })
    }

    /// False on the scalar tier, which takes no shortcut.
    pub(crate) fn is_vectorised(&self) -> bool {
        self.pair.hardware.vectorised
    }

    /// Whether the block can be swept as real numbers.
    pub(crate) fn has_lanes(&self) -> bool {
        self.is_vectorised()
            && (self.part.is_some() || !self.pair.dtypes().into_iter().any(DType::is_complex))
    }

    /// Whether it can be swept as complex numbers, or through [`Self::with_part`].
    pub(crate) fn has_parts(&self) -> bool {
        self.is_vectorised()
            && self.part.is_none()
            && self.pair.dtypes().into_iter().all(DType::is_complex)
    }

    /// For `work`, the lanes are the real parts (0) or the imaginary ones (1).
    pub(crate) fn with_part<T>(&mut self, part: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        debug_assert!(self.has_parts());
        self.part = Some(part);
        let result = work(self);
        self.part = None;
        result
    }

    /// The precision in which a sweep sees every value, and every difference of integers, exactly.
    pub(crate) fn exact_lanes(&mut self) -> Option<Precision> {
        let dtypes = self.pair.dtypes();
        let exact = self.has_lanes()
            && *self.exact.get_or_insert_with(|| {
                (0..2).all(|side| {
                    decode::fits_f64(self.pair.hardware.cpu, dtypes[side], self.codes[side])
                })
            });
        exact.then(|| Precision::holding(dtypes))
    }

    /// Whether a sweep in f32 would find its work already decoded.
    pub(crate) fn is_decoded(&self) -> bool {
        self.decoded[Precision::Single as usize]
    }

    /// The one 8-bit float type of both sides, if the block has none of its special values.
    pub(crate) fn ordinary_bytes(&mut self) -> Option<ByteFloat> {
        let ([dtype, other], [actual, expected], cpu) =
            (self.pair.dtypes(), self.codes, self.cpu());
        let float =
            ByteFloat(dtype.float_format().filter(|_| dtype == other && dtype.bits() == 8)?);
        let is_ordinary = || {
            float.0.has_zero()
                && dispatch!(cpu, simd => float.all_ordinary(simd, actual) && float.all_ordinary(simd, expected))
        };
        self.ordinary.get_or_insert_with(is_ordinary).then_some(float)
    }

    pub(super) fn sweeps(&self) -> usize {
        self.sweeps
    }

    /// The next sweep's share of the prefetching.
    pub(crate) fn lookahead(&mut self) -> Lookahead {
        let Ahead { starts, bytes_per_step, sweeps } = self.ahead;
        let steps_done = self.sweeps.min(sweeps - 1) * self.len().div_ceil(STEP);
        self.sweeps += 1;
        let start = |side: usize| starts[side].wrapping_add(steps_done * bytes_per_step[side]);
        Lookahead { starts: [start(0), start(1)], bytes_per_step }
    }

    /// Both sides rounded to a working type, for [`sweep`].
    pub(crate) fn lanes(&mut self, precision: Precision) -> ([&[u8]; 2], Lookahead) {
        self.decode(precision);
        let lookahead = self.lookahead();
        (self.decoded(precision, self.part.unwrap_or(0)), lookahead)
    }

    /// Both parts of both sides in f64, for [`sweep`].
    pub(crate) fn parts(&mut self) -> ([[&[u8]; 2]; 2], Lookahead) {
        self.decode(Precision::Double);
        let lookahead = self.lookahead();
        ([0, 1].map(|part| self.decoded(Precision::Double, part)), lookahead)
    }

    fn decode(&mut self, precision: Precision) {
        let (dtypes, working, slot) = (self.pair.dtypes(), precision.dtype(), precision as usize);
        if std::mem::replace(&mut self.decoded[slot], true) {
            return;
        }
        let [len, padded_len] =
            [0, self.padding()].map(|more| (self.len() + more) * working.size());
        for side in (0..2).filter(|&side| dtypes[side] != working) {
            let (cpu, lookahead) = (self.cpu(), self.lookahead());
            let parts = 1 + usize::from(dtypes[side].is_complex());
            let out = self.buffers[side][slot].take(parts * padded_len);
            decode::to(precision, cpu, dtypes[side], self.codes[side], out, lookahead);
            // Not every type has a zero for its all-zero code.
            if len < padded_len {
                out[len..padded_len].fill(0);
            }
        }
    }

    fn decoded(&self, precision: Precision, part: usize) -> [&[u8]; 2] {
        let len = (self.len() + self.padding()) * precision.dtype().size();
        let side = |side: usize| match self.pair.dtypes()[side] {
            stored if stored == precision.dtype() => self.codes[side],
            _ => self.buffers[side][precision as usize].get(part * len, len),
        };
        [side(0), side(1)]
    }
}

/// Runs a kernel over a block: `sweep!(block, precision, pairs => kernel(pairs))`.
///
/// The precision is a [`Precision`], or `f32` or `f64` for a kernel that has only that form. With
/// `complex`, the kernel is given [`Parts`](crate::simd::Parts). After `hot`, it is also compiled to read
/// narrow floats in place, which spares the cache their decoded copies.
macro_rules! sweep {
    (hot $block:expr, $precision:expr, $pairs:ident => $kernel:expr) => {
        match ($precision, $block.is_decoded(), $block.pair().dtypes()) {
            ($crate::scan::Precision::Single, false, [$crate::DType::F16, $crate::DType::F16]) => {
                $crate::scan::sweep!(@in_place $block, $crate::simd::F16Codes, $pairs => $kernel)
            }
            ($crate::scan::Precision::Single, false, [$crate::DType::Bf16, $crate::DType::Bf16]) => {
                $crate::scan::sweep!(@in_place $block, $crate::simd::Bf16Codes, $pairs => $kernel)
            }
            ($crate::scan::Precision::Single, false, _) if let Some(float) = $block.ordinary_bytes() => {
                $crate::scan::sweep!(@in_place $block, float.ordinary_codes(), $pairs => $kernel)
            }
            (precision, ..) => $crate::scan::sweep!($block, precision, $pairs => $kernel),
        }
    };
    (@in_place $block:expr, $codes:expr, $pairs:ident => $kernel:expr) => {{
        let (len, sides, lookahead) = ($block.len(), $block.bytes(), $block.lookahead());
        $crate::simd::dispatch!($block.cpu(), simd => {
            let $pairs = $crate::simd::Pairs::encoded($codes, simd, len, sides, lookahead);
            $kernel
        })
    }};
    ($block:expr, complex, $parts:ident => $kernel:expr) => {{
        let (cpu, len) = ($block.cpu(), $block.len());
        let ([real, imaginary], lookahead) = $block.parts();
        $crate::simd::dispatch!(cpu, simd => {
            let $parts = $crate::simd::Parts([
                $crate::simd::Pairs::doubles(simd, len, real, lookahead),
                $crate::simd::Pairs::doubles(simd, len, imaginary, lookahead),
            ]);
            $kernel
        })
    }};
    ($block:expr, f32, $pairs:ident => $kernel:expr) => {
        $crate::scan::sweep!(@run $block, Single, singles, $pairs => $kernel)
    };
    ($block:expr, f64, $pairs:ident => $kernel:expr) => {
        $crate::scan::sweep!(@run $block, Double, doubles, $pairs => $kernel)
    };
    (@run $block:expr, $precision:ident, $new:ident, $pairs:ident => $kernel:expr) => {{
        let (cpu, len) = ($block.cpu(), $block.len());
        let (sides, lookahead) = $block.lanes($crate::scan::Precision::$precision);
        $crate::simd::dispatch!(cpu, simd => {
            let $pairs = $crate::simd::Pairs::$new(simd, len, sides, lookahead);
            $kernel
        })
    }};
    ($block:expr, $precision:expr, $pairs:ident => $kernel:expr) => {
        match $precision {
            $crate::scan::Precision::Single => $crate::scan::sweep!($block, f32, $pairs => $kernel),
            $crate::scan::Precision::Double => $crate::scan::sweep!($block, f64, $pairs => $kernel),
        }
    };
}
pub(crate) use sweep;
