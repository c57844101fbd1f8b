//! Blocks whose elements are small numbers under a scale, to f32.
//!
//! The arithmetic is in ggml's order, so the values are the same to the last bit.

use tensorcmp::unstable::{keep_turns_apart, look_up_bytes};

/// The values of IQ4, which are closer together near zero.
const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Twice the value of each 4-bit float. ggml has no negative zero.
const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// As the standard library's, but sure to be inlined, and so compiled for the CPU's tier.
#[inline(always)]
pub(super) fn from_fn<T: Copy + Default, const LEN: usize>(each: impl Fn(usize) -> T) -> [T; LEN] {
    let mut all = [T::default(); LEN];
    for (i, own) in all.iter_mut().enumerate() {
        *own = each(i);
    }
    all
}

/// The f16 at the start of `bytes`.
#[inline(always)]
pub(super) fn half(bytes: &[u8]) -> f32 {
    // Scales are few and alike, so their part of the table stays in the cache.
    static VALUES: [f32; 1 << 16] = {
        let (mut values, mut code) = ([0.0; _], 0);
        while code < values.len() {
            values[code] = half::f16::from_bits(code as u16).to_f32_const();
            code += 1;
        }
        values
    };
    let code = u16::from_le_bytes(*bytes.first_chunk().expect("a block holds its scales"));
    VALUES[usize::from(code)]
}

/// `LEN` fields of `BITS` bits. Each run of `RUN` bytes gives its lowest fields first, then the
/// next higher ones, and so on.
#[inline(always)]
pub(super) fn fields<const LEN: usize, const BITS: usize, const RUN: usize>(
    bytes: &[u8],
) -> [u8; LEN] {
    let mut fields = [0; LEN];
    let runs = bytes[..LEN * BITS / 8].as_chunks::<RUN>().0;
    for (run, planes) in runs.iter().zip(fields.chunks_exact_mut(RUN * 8 / BITS)) {
        if RUN >= 16 {
            keep_turns_apart();
        }
        for (k, plane) in planes.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
            *plane = from_fn(|i| run[i] >> (k * BITS) & ((1 << BITS) - 1));
        }
    }
    fields
}

/// The room for a block's values, each as the bytes of an f32.
pub(super) type Values<const LEN: usize> = [[u8; 4]; LEN];

/// Writes a block in groups of `GROUP` elements. `group` gives the function from an index to its value.
#[inline(always)]
pub(super) fn in_groups<const LEN: usize, const GROUP: usize, F: Fn(usize) -> f32>(
    out: &mut Values<LEN>,
    group: impl Fn(usize) -> F,
) {
    for (g, out) in out.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
        keep_turns_apart();
        let value = group(g);
        put(out, |i| value(g * GROUP + i));
    }
}

#[inline(always)]
fn put<const LEN: usize>(out: &mut Values<LEN>, value: impl Fn(usize) -> f32) {
    out.copy_from_slice(bytemuck::cast_slice(&from_fn::<f32, LEN>(value)));
}

/// `low` with `high` above its `SHIFT` bits.
#[inline(always)]
fn joined<const LEN: usize, const SHIFT: u8>(low: [u8; LEN], high: [u8; LEN]) -> [u8; LEN] {
    from_fn(|i| low[i] | high[i] << SHIFT)
}

#[inline(always)]
fn nibbles(bytes: &[u8]) -> [u8; 32] {
    fields::<32, 4, 16>(bytes)
}

/// The fifth bits come first, in one word, which is quickest to take apart in lanes as wide as itself.
#[inline(always)]
fn five_bit_fields(bytes: &[u8]) -> [i32; 32] {
    let high = u32::from_le_bytes(*bytes.first_chunk().expect("a block holds its codes"));
    let low = nibbles(&bytes[4..]);
    from_fn(|i| i32::from(low[i]) | if high & 1 << i == 0 { 0 } else { 16 })
}

#[inline(always)]
fn centred(scale: f32, centre: i32, codes: [impl Copy + Into<i32>; 32], out: &mut Values<32>) {
    put(out, |i| scale * (codes[i].into() - centre) as f32)
}

#[inline(always)]
fn above_minimum(block: &[u8], codes: [impl Copy + Into<i32>; 32], out: &mut Values<32>) {
    let (scale, minimum) = (half(block), half(&block[2..]));
    put(out, |i| scale * codes[i].into() as f32 + minimum)
}

#[inline(always)]
pub(super) fn q4_0(block: &[u8; 18], out: &mut Values<32>) {
    centred(half(block), 8, nibbles(&block[2..]), out)
}

#[inline(always)]
pub(super) fn q4_1(block: &[u8; 20], out: &mut Values<32>) {
    above_minimum(block, nibbles(&block[4..]), out)
}

#[inline(always)]
pub(super) fn q5_0(block: &[u8; 22], out: &mut Values<32>) {
    centred(half(block), 16, five_bit_fields(&block[2..]), out)
}

#[inline(always)]
pub(super) fn q5_1(block: &[u8; 24], out: &mut Values<32>) {
    above_minimum(block, five_bit_fields(&block[4..]), out)
}

#[inline(always)]
pub(super) fn q8_0(block: &[u8; 34], out: &mut Values<32>) {
    let scale = half(block);
    put(out, |i| scale * f32::from(block[2 + i] as i8))
}

#[inline(always)]
pub(super) fn q2_k(block: &[u8; 84], out: &mut Values<256>) {
    let (codes, scale, depth) =
        (&fields::<256, 2, 32>(&block[16..]), half(&block[80..]), half(&block[82..]));
    in_groups::<_, 16, _>(out, |g| {
        let (scale, depth) = (scale * f32::from(block[g] & 15), depth * f32::from(block[g] >> 4));
        move |i| scale * f32::from(codes[i]) - depth
    })
}

#[inline(always)]
pub(super) fn q3_k_scales(block: &[u8; 110]) -> [i8; 16] {
    let (low, high) = (fields::<16, 4, 8>(&block[96..]), fields::<16, 2, 4>(&block[104..]));
    let scales = joined::<_, 4>(low, high);
    from_fn(|g| scales[g] as i8 - 32)
}

#[inline(always)]
pub(super) fn q3_k(block: &[u8; 110], out: &mut Values<256>) {
    let codes = &joined::<_, 2>(fields::<256, 2, 32>(&block[32..]), fields::<256, 1, 32>(block));
    let (scales, scale) = (q3_k_scales(block), half(&block[108..]));
    in_groups::<_, 16, _>(out, |g| {
        let scale = scale * f32::from(scales[g]);
        move |i| scale * f32::from(codes[i] as i8 - 4)
    })
}

/// The groups' scales and their depths. The last four of each are kept in the spare bits of the
/// first four, and in the last 4 bytes.
#[inline(always)]
pub(super) fn six_bit_scales(block: &[u8]) -> [[u8; 8]; 2] {
    const EACH: u32 = 0x0101_0101;
    let word = |k: usize| u32::from_le_bytes(block[4..16].as_chunks().0[k]);
    from_fn(|k| {
        let last = (word(2) >> (4 * k)) & (0x0f * EACH) | (word(k) >> 2) & (0x30 * EACH);
        (u64::from(last) << 32 | u64::from(word(k) & (0x3f * EACH))).to_le_bytes()
    })
}

/// Q4_K and Q5_K, whose eight groups each have a scale and a depth of 6 bits.
#[inline(always)]
fn with_six_bit_scales(block: &[u8], codes: &[u8; 256], out: &mut Values<256>) {
    let (own, factors) = (six_bit_scales(block), [half(block), half(&block[2..])]);
    let [scales, depths]: &[[f32; 8]; 2] =
        &from_fn(|k| from_fn(|g| factors[k] * f32::from(own[k][g])));
    in_groups::<_, 32, _>(out, |g| move |i| scales[g] * f32::from(codes[i]) - depths[g])
}

#[inline(always)]
pub(super) fn q4_k(block: &[u8; 144], out: &mut Values<256>) {
    with_six_bit_scales(block, &fields::<256, 4, 32>(&block[16..]), out)
}

#[inline(always)]
pub(super) fn q5_k(block: &[u8; 176], out: &mut Values<256>) {
    let (high, low) = (fields::<256, 1, 32>(&block[16..]), fields::<256, 4, 32>(&block[48..]));
    with_six_bit_scales(block, &joined::<_, 4>(low, high), out)
}

#[inline(always)]
pub(super) fn q6_k(block: &[u8; 210], out: &mut Values<256>) {
    let codes = &joined::<_, 4>(fields::<256, 4, 64>(block), fields::<256, 2, 32>(&block[128..]));
    let scale = half(&block[208..]);
    in_groups::<_, 16, _>(out, |g| {
        let scale = scale * f32::from(block[192 + g] as i8);
        move |i| scale * f32::from(codes[i] as i8 - 32)
    })
}

#[inline(always)]
pub(super) fn iq4_nl(block: &[u8; 18], out: &mut Values<32>) {
    centred(half(block), 0, look_up_bytes(NON_LINEAR, nibbles(&block[2..])), out)
}

#[inline(always)]
pub(super) fn iq4_xs(block: &[u8; 136], out: &mut Values<256>) {
    let scales = joined::<_, 4>(fields::<8, 4, 1>(&block[4..]), fields::<8, 2, 1>(&block[2..]));
    let (codes, scale) =
        (&look_up_bytes(NON_LINEAR, fields::<256, 4, 16>(&block[8..])), half(block));
    in_groups::<_, 32, _>(out, |g| {
        let scale = scale * f32::from(scales[g] as i8 - 32);
        move |i| scale * f32::from(codes[i])
    })
}

/// 2^(exponent − 128), which is subnormal for the lowest two.
#[inline(always)]
pub(super) fn mxfp4_scale(exponent: u8) -> f32 {
    f32::from_bits(match u32::from(exponent) {
        exponent @ ..2 => 1 << (21 + exponent),
        exponent => (exponent - 1) << 23,
    })
}

#[inline(always)]
pub(super) fn mxfp4(block: &[u8; 17], out: &mut Values<32>) {
    centred(mxfp4_scale(block[0]), 0, look_up_bytes(DOUBLED_E2M1, nibbles(&block[1..])), out)
}

/// Half of an unsigned E4M3, whose NaN counts as zero.
#[inline(always)]
pub(super) fn nvfp4_scale(code: u8) -> f32 {
    let steps = match (u32::from(code >> 3 & 15), u32::from(code & 7)) {
        _ if code == 0x7f => 0,
        (0, mantissa) => mantissa,
        (exponent, mantissa) => (8 + mantissa) << (exponent - 1),
    };
    steps as f32 / 1024.0
}

#[inline(always)]
pub(super) fn nvfp4(block: &[u8; 36], out: &mut Values<64>) {
    let codes = &look_up_bytes(DOUBLED_E2M1, fields::<64, 4, 8>(&block[4..]));
    in_groups::<_, 16, _>(out, |g| {
        let scale = nvfp4_scale(block[g]);
        move |i| scale * f32::from(codes[i])
    })
}

#[inline(always)]
pub(super) fn tq2_0(block: &[u8; 66], out: &mut Values<256>) {
    let (codes, scale) = (fields::<256, 2, 32>(block), half(&block[64..]));
    put(out, |i| scale * f32::from(codes[i] as i8 - 1))
}

#[inline(always)]
pub(super) fn tq1_0(block: &[u8; 54], out: &mut Values<256>) {
    let (mut rest, scale) = (&mut out[..], half(&block[52..]));
    // A byte is a fraction in base 3. Multiplying by 3 moves the next digit to the top.
    for (run, digits) in [(&block[..32], 5), (&block[32..48], 5), (&block[48..52], 4)] {
        for &power in &[1, 3, 9, 27, 81][..digits] {
            let plane;
            (plane, rest) = rest.split_at_mut(run.len());
            for (value, byte) in plane.iter_mut().zip(run) {
                let digit = (i16::from(byte.wrapping_mul(power)) * 3) >> 8;
                *value = (scale * f32::from(digit - 1)).to_le_bytes();
            }
        }
    }
}
