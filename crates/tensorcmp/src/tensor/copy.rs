//! From any layout to plain codes: consecutive, little-endian, a whole number of bytes each.

use std::ops::Range;

use super::{Run, TensorView};
use crate::simd::{Cpu, dispatch};

/// The codes of a range of logical indices.
pub(crate) fn copy_codes(view: &TensorView, range: Range<usize>, out: &mut [u8]) {
    if let Some(storage) = &view.storage {
        return storage.read(view, range, out);
    }
    copy_runs(view, view.layout.runs(range), out);
    view.normalise(out);
}

/// Calls a function that is generic over the size of an element.
macro_rules! for_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            8 => $function::<8> $arguments,
            _ => $function::<16> $arguments,
        }
    };
}
pub(crate) use for_size;

/// Copies runs of elements end to end, and gives each packed one a byte.
#[inline]
pub(crate) fn copy_runs(view: &TensorView, runs: impl Iterator<Item = Run>, mut out: &mut [u8]) {
    if let Some(storage) = &view.storage {
        return storage.read_runs(view, runs, out);
    }
    let size = view.dtype().size();
    for run in runs {
        let part;
        (part, out) = out.split_at_mut(run.len * size);
        if view.element_bits() < 8 {
            unpack(view, run, part);
        } else if run.stride == 8 * size as isize {
            part.copy_from_slice(view.memory.read(run.offset as usize / 8, part.len()));
        } else {
            for_size!(size, copy_strided(view, run, part));
        }
    }
}

fn copy_strided<const SIZE: usize>(view: &TensorView, run: Run, out: &mut [u8]) {
    let (first, out) = (run.offset as usize / 8, out.as_chunks_mut::<SIZE>().0);
    match run.stride {
        0 => out.fill(view.memory.read(first, SIZE).as_chunks().0[0]),
        stride => view.memory.copy_strided(first, stride / 8, out),
    }
}

fn unpack(view: &TensorView, run: Run, out: &mut [u8]) {
    let (bits, mut done) = (view.element_bits(), 0);
    if run.stride == bits as isize && run.offset % 8 == 0 {
        done =
            unpack_bits(view.memory.read(run.offset as usize / 8, out.len() / 8 * bits), bits, out);
    }
    for (k, code) in out.iter_mut().enumerate().skip(done) {
        *code = view.packed_code((run.offset + k as isize * run.stride) as usize);
    }
}

/// Gives a byte each to codes of up to 8 bits that lie end to end, lowest bits first. It takes
/// them in eights, and returns the number that it has taken.
pub fn unpack_bits(bytes: &[u8], bits: usize, out: &mut [u8]) -> usize {
    let eights = (out.len() / 8).min(bytes.len() / bits);
    let (bytes, out) = (&bytes[..eights * bits], &mut out[..eights * 8]);
    dispatch!(Cpu::best(), _simd => match bits {
        1 => unpack_eights::<1>(bytes, out),
        2 => unpack_eights::<2>(bytes, out),
        3 => unpack_eights::<3>(bytes, out),
        4 => unpack_nibbles(bytes, out),
        5 => unpack_eights::<5>(bytes, out),
        6 => unpack_eights::<6>(bytes, out),
        7 => unpack_eights::<7>(bytes, out),
        _ => out.copy_from_slice(bytes),
    });
    8 * eights
}

#[inline(always)]
fn unpack_nibbles(bytes: &[u8], out: &mut [u8]) {
    for (pair, &byte) in out.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = ((u16::from(byte) << 4 | u16::from(byte)) & 0x0f0f).to_le_bytes();
    }
}

/// Eight elements fill `BITS` bytes. Moving their upper half away, three times over, spreads them.
#[inline(always)]
fn unpack_eights<const BITS: usize>(bytes: &[u8], out: &mut [u8]) {
    for (out, packed) in out.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks::<BITS>().0) {
        let mut word = packed.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        for (count, places) in [(4, 1), (2, 0x1_0000_0001), (1, 0x1_0001_0001_0001)] {
            let lower = places * ((1 << (count * BITS)) - 1);
            word = word & lower | (word >> (count * BITS) & lower) << (count * 8);
        }
        *out = word.to_le_bytes();
    }
}

impl TensorView<'_> {
    /// Puts copied codes into little-endian order, and gives them their true signs.
    #[inline]
    pub(crate) fn normalise(&self, codes: &mut [u8]) {
        fn swap<const SIZE: usize>(codes: &mut [u8]) {
            codes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|number| number.reverse());
        }
        let (size, part_size) = (self.dtype().size(), self.dtype().part().size());
        if self.big_endian {
            for_size!(part_size, swap(codes));
        }
        for part in (0..2).filter(|&part| self.negated[part]) {
            codes
                .iter_mut()
                .skip((part + 1) * part_size - 1)
                .step_by(size)
                .for_each(|top| *top ^= 0x80);
        }
    }
}
