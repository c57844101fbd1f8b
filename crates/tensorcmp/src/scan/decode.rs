//! A block's codes to f32 or f64, rounded to nearest where the working type is the narrower.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::Working;
use crate::{DType, dtype::Kind, simd::*};

/// `codes` and `out` hold the same whole number of groups. Complex numbers come out as all their
/// real parts, and then all their imaginary parts.
pub(super) fn to(
    working: Working,
    cpu: Cpu,
    dtype: DType,
    codes: &[u8],
    out: &mut [u8],
    ahead: Lookahead,
) {
    match working {
        Working::Single => to_singles(cpu, dtype, Decoding { codes, out, ahead }),
        Working::Double => to_doubles(cpu, dtype, Decoding { codes, out, ahead }),
    }
}

/// Decodes narrow floats that belong to no block, and hands over the values a piece at a time.
pub(super) fn for_each_single(dtype: DType, mut codes: Vec<u8>, mut take: impl FnMut(&[f32])) {
    const PIECE_LEN: usize = 8 * GROUP;
    let (size, cpu) = (dtype.size(), Cpu::best());
    let (len, mut singles) = (codes.len() / size, [0.0_f32; PIECE_LEN]);
    codes.resize(len.next_multiple_of(GROUP) * size, 0);
    for (codes, done) in codes.chunks(PIECE_LEN * size).zip((0..).step_by(PIECE_LEN)) {
        let out = bytemuck::cast_slice_mut(&mut singles[..codes.len() / size]);
        to_singles(cpu, dtype, Decoding { codes, out, ahead: Lookahead::idle(codes) });
        take(&singles[..PIECE_LEN.min(len - done)]);
    }
}

/// Decodes any number of codes that belong to no block.
pub(super) fn into_singles(dtype: DType, codes: &[u8], singles: &mut [f32], ahead: Lookahead) {
    let (out, cpu) = (bytemuck::cast_slice_mut(singles), Cpu::best());
    if dtype == DType::F32 {
        return out.copy_from_slice(codes);
    }
    let decode = |codes, out: &mut [u8]| to_singles(cpu, dtype, Decoding { codes, out, ahead });
    let whole = codes.len() / dtype.size() / GROUP * GROUP;
    let ((codes, last_codes), (out, last_out)) =
        (codes.split_at(whole * dtype.size()), out.split_at_mut(4 * whole));
    decode(codes, out);
    if !last_codes.is_empty() {
        let (mut padded, mut decoded) = ([0; 8 * GROUP], [0; 4 * GROUP]);
        padded[..last_codes.len()].copy_from_slice(last_codes);
        decode(&padded[..GROUP * dtype.size()], &mut decoded);
        last_out.copy_from_slice(&decoded[..last_out.len()]);
    }
}

/// Whether f64 holds these values, and the difference of any two, exactly.
pub(super) fn fits_f64(cpu: Cpu, dtype: DType, codes: &[u8]) -> bool {
    let offset: u64 = match dtype {
        DType::I64 => 1 << 51,
        DType::U64 => 0,
        _ => return true,
    };
    let shifted = codes.as_chunks().0.iter().map(|&x| u64::from_le_bytes(x).wrapping_add(offset));
    dispatch!(cpu, _simd => shifted.fold(0, |seen, x| seen | x)) >> 52 == 0
}

fn to_singles(cpu: Cpu, dtype: DType, job: Decoding) {
    match (dtype, dtype.kind()) {
        (DType::F64, _) => job.map(cpu, |x: f64| x as f32),
        (DType::Tf32, _) => job.map(cpu, |x: u32| x & !0x1fff),
        (DType::Bf16, _) => job.map(cpu, |x: u16| u32::from(x) << 16),
        (DType::F16, _) => dispatch!(cpu, simd => from_f16(simd, job)),
        // The top bit of the mantissa makes 2^−127 of the lowest code, and NaN of the highest.
        (DType::F8E8M0, _) => {
            job.map(cpu, |x: u8| u32::from(x) << 23 | u32::from(x.wrapping_add(1) < 2) << 22)
        }
        (DType::I64, _) => job.map(cpu, |x: i64| x as f32),
        (DType::U64, _) => job.map(cpu, |x: u64| x as f32),
        (DType::I32, _) => job.map(cpu, |x: i32| x as f32),
        (DType::U32, _) => job.map(cpu, |x: u32| x as f32),
        (DType::I16, _) => job.map(cpu, |x: i16| f32::from(x)),
        (DType::U16, _) => job.map(cpu, |x: u16| f32::from(x)),
        (_, Kind::Signed | Kind::Unsigned | Kind::Bool) => {
            dispatch!(cpu, simd => from_byte_integer(simd, dtype, job))
        }
        (_, Kind::Float(format)) => {
            dispatch!(cpu, simd => from_byte_float(simd, ByteFloat(format), job))
        }
        (DType::C64, _) => job.split(cpu, |x: f32| x),
        (_, Kind::Complex(_)) => job.split(cpu, |x: f64| x as f32),
    }
}

fn to_doubles(cpu: Cpu, dtype: DType, job: Decoding) {
    match dtype {
        DType::F32 => job.map(cpu, |x: f32| f64::from(x)),
        DType::C64 => job.split(cpu, |x: f32| f64::from(x)),
        DType::C128 => job.split(cpu, |x: f64| x),
        DType::I64 => job.map(cpu, |x: i64| x as f64),
        DType::U64 => job.map(cpu, |x: u64| x as f64),
        DType::I32 => job.map(cpu, |x: i32| f64::from(x)),
        DType::U32 => job.map(cpu, |x: u32| f64::from(x)),
        _ => {
            let singles = &mut [0; 4 * BLOCK][..job.out.len() / 2];
            to_singles(cpu, dtype, Decoding { out: singles, ..job });
            to_doubles(cpu, DType::F32, Decoding { codes: singles, ..job });
        }
    }
}

struct Decoding<'a> {
    codes: &'a [u8],
    out: &'a mut [u8],
    ahead: Lookahead,
}

impl Decoding<'_> {
    /// Converts a group at a time, given the sizes of an element before and after.
    #[inline(always)]
    fn for_each_group(self, sizes: [usize; 2], mut convert: impl FnMut(&[u8], &mut [u8])) {
        let groups = self.codes.chunks_exact(GROUP * sizes[0]);
        for (group, (codes, out)) in
            groups.zip(self.out.chunks_exact_mut(GROUP * sizes[1])).enumerate()
        {
            (0..GROUP / STEP).for_each(|step| self.ahead.advance::<1>(group * GROUP / STEP + step));
            convert(codes, out);
        }
    }

    /// A conversion plain enough for the compiler to vectorise.
    fn map<T: Pod, U: Pod>(self, cpu: Cpu, convert: impl Fn(T) -> U) {
        dispatch!(cpu, _simd => self.for_each_group([size_of::<T>(), size_of::<U>()], #[inline(always)] |codes, out| {
            map_group(codes, out, &convert);
        }));
    }

    /// As [`Self::map`], for pairs: the first of each goes to one half of `out`, the second to the other.
    fn split<T: Pod, U: Pod>(self, cpu: Cpu, convert: impl Fn(T) -> U) {
        let (real, imaginary) = self.out.split_at_mut(self.out.len() / 2);
        let size = size_of::<U>();
        let outs = real.chunks_exact_mut(size).zip(imaginary.chunks_exact_mut(size));
        let elements = self.codes.chunks_exact(2 * size_of::<T>()).zip(outs);
        dispatch!(cpu, _simd => for (code, (real, imaginary)) in elements {
            let [re, im]: [T; 2] = pod_read_unaligned(code);
            real.copy_from_slice(bytes_of(&convert(re)));
            imaginary.copy_from_slice(bytes_of(&convert(im)));
        });
    }
}

#[inline(always)]
fn map_group<T: Pod, U: Pod>(codes: &[u8], out: &mut [u8], convert: impl Fn(T) -> U) {
    // Local arrays spare the compiler from proving that `codes` and `out` do not overlap.
    let codes: [T; GROUP] = pod_read_unaligned(codes);
    let mut values = [U::zeroed(); GROUP];
    for k in 0..GROUP {
        values[k] = convert(codes[k]);
    }
    out.copy_from_slice(bytes_of(&values));
}

#[inline(always)]
fn from_f16<S: Convert>(simd: S, job: Decoding) {
    job.for_each_group(
        [2, 4],
        #[inline(always)]
        |halves, out| {
            for (k, out) in out.chunks_exact_mut(S::u8s::LEN).enumerate() {
                simd.load_f16(&halves[k * S::u8s::LEN / 2..]).to_bytes().store_slice(out);
            }
        },
    );
}

#[inline(always)]
fn from_byte_float<S: Convert>(simd: S, float: ByteFloat, job: Decoding) {
    let scaled = inlined!(|halves: S::i16s, scale: f32| {
        let [low, high] = simd.widen_f16(halves);
        [low * scale, high * scale]
    });
    if float.all_ordinary(simd, job.codes) {
        let scale = float.ordinary_scale();
        from_bytes(simd, job, inlined!(|codes| scaled(float.ordinary_to_f16::<S>(codes), scale)));
    } else {
        let scale = float.scale();
        from_bytes(simd, job, inlined!(|codes| scaled(float.to_f16::<S>(codes), scale)));
    }
}

#[inline(always)]
fn from_byte_integer<S: Simd>(simd: S, dtype: DType, job: Decoding) {
    let integer = ByteInteger::new(dtype);
    let convert = inlined!(|codes: S::i16s| {
        let (low, high) = integer.values::<S>(codes).widen();
        [low.to_float(), high.to_float()]
    });
    from_bytes(simd, job, convert);
}

/// `convert` takes codes that were widened to 16 bits as signed numbers.
#[inline(always)]
fn from_bytes<S: Simd>(simd: S, job: Decoding, convert: impl Fn(S::i16s) -> [S::f32s; 2]) {
    job.for_each_group(
        [1, 4],
        #[inline(always)]
        |codes, out| {
            for (codes, out) in
                codes.chunks_exact(S::u8s::LEN).zip(out.chunks_exact_mut(4 * S::u8s::LEN))
            {
                let (low, high) = S::u8s::from_slice(simd, codes).cast_signed().widen();
                let ([p, q], [r, s]) = (convert(low), convert(high));
                for (k, values) in [p, q, r, s].into_iter().enumerate() {
                    values.to_bytes().store_slice(&mut out[k * S::u8s::LEN..][..S::u8s::LEN]);
                }
            }
        },
    );
}
