//! Blocks whose elements are rows of a codebook, eight at a time, to f32.

use super::blocks::{Values, fields, half, in_groups};

/// The codebooks that the formats define, an i8 for each value, in the order below. They are
/// written by `tests/fixtures/make_model_fixtures.py`, from ggml's `gguf` package (MIT licence).
const CODEBOOKS: &[u8; 33_792] = include_bytes!("codebooks.bin");

const fn codebook<const WIDTH: usize>(start: usize, rows: usize) -> &'static [[u8; WIDTH]] {
    CODEBOOKS.split_at(start).1.split_at(rows * WIDTH).0.as_chunks().0
}

const IQ2_XXS: &[[u8; 8]] = codebook(0, 256);
const IQ2_XS: &[[u8; 8]] = codebook(2048, 512);
const IQ2_S: &[[u8; 8]] = codebook(6144, 1024);
const IQ3_XXS: &[[u8; 4]] = codebook(14_336, 256);
const IQ3_S: &[[u8; 4]] = codebook(15_360, 512);
const IQ1: &[[u8; 8]] = codebook(17_408, 2048);

/// The little-endian number in `size` bytes from `start`.
#[inline(always)]
pub(super) fn number(block: &[u8], start: usize, size: usize) -> usize {
    block[start..start + size].iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Seven signs are stored, and the eighth makes the number of minuses even.
#[inline(always)]
fn with_parity(signs: usize) -> u8 {
    let seven = signs as u8 & 127;
    seven | (seven.count_ones() as u8) << 7
}

/// `group` gives the scale, magnitudes and signs of each eight elements.
#[inline(always)]
fn signed_rows(out: &mut Values<256>, group: impl Fn(usize) -> (f32, [u8; 8], u8)) {
    in_groups::<_, 8, _>(out, |g| {
        let (scale, magnitudes, signs) = group(g);
        move |i| {
            let sign = u32::from(signs >> (i % 8) & 1) << 31;
            f32::from_bits((scale * f32::from(magnitudes[i % 8])).to_bits() ^ sign)
        }
    })
}

#[inline(always)]
fn side_by_side(rows: [[u8; 4]; 2]) -> [u8; 8] {
    std::array::from_fn(|i| rows[i / 4][i % 4])
}

#[inline(always)]
fn iq2_scale(scale: f32, own: usize) -> f32 {
    scale * (0.5 + own as f32) * 0.25
}

#[inline(always)]
pub(super) fn iq2_xxs(block: &[u8; 66], out: &mut Values<256>) {
    let scale = half(block);
    signed_rows(out, |g| {
        let start = 2 + g / 4 * 8;
        let (row, shared) = (usize::from(block[start + g % 4]), number(block, start + 4, 4));
        (iq2_scale(scale, shared >> 28), IQ2_XXS[row], with_parity(shared >> (g % 4 * 7)))
    })
}

#[inline(always)]
pub(super) fn iq2_xs(block: &[u8; 74], out: &mut Values<256>) {
    let (scale, scales) = (half(block), fields::<16, 4, 1>(&block[66..]));
    signed_rows(out, |g| {
        let code = number(block, 2 + 2 * g, 2);
        (iq2_scale(scale, scales[g / 2].into()), IQ2_XS[code & 511], with_parity(code >> 9))
    })
}

#[inline(always)]
pub(super) fn iq2_s(block: &[u8; 82], out: &mut Values<256>) {
    let (scale, scales) = (half(block), fields::<16, 4, 1>(&block[74..]));
    let high = fields::<32, 2, 1>(&block[66..]);
    signed_rows(out, |g| {
        let row = usize::from(block[2 + g]) | usize::from(high[g]) << 8;
        (iq2_scale(scale, scales[g / 2].into()), IQ2_S[row], block[34 + g])
    })
}

#[inline(always)]
pub(super) fn iq3_xxs(block: &[u8; 98], out: &mut Values<256>) {
    let scale = half(block);
    signed_rows(out, |g| {
        let shared = number(block, 66 + g / 4 * 4, 4);
        let rows = [2 * g, 2 * g + 1].map(|k| IQ3_XXS[usize::from(block[2 + k])]);
        let scale = scale * (0.5 + (shared >> 28) as f32) * 0.5;
        (scale, side_by_side(rows), with_parity(shared >> (g % 4 * 7)))
    })
}

#[inline(always)]
pub(super) fn iq3_s(block: &[u8; 110], out: &mut Values<256>) {
    let (scale, scales) = (half(block), fields::<8, 4, 1>(&block[106..]));
    let high = fields::<64, 1, 1>(&block[66..]);
    signed_rows(out, |g| {
        let row = |k: usize| IQ3_S[usize::from(block[2 + k]) | usize::from(high[k]) << 8];
        let scale = scale * f32::from(1 + 2 * scales[g / 4]);
        (scale, side_by_side([row(2 * g), row(2 * g + 1)]), block[74 + g])
    })
}

/// `group` gives the 3-bit scale and the row of each eight elements, and whether they are moved
/// down rather than up.
#[inline(always)]
fn shifted_rows(out: &mut Values<256>, scale: f32, group: impl Fn(usize) -> (usize, usize, bool)) {
    in_groups::<_, 8, _>(out, |g| {
        let (own, row, is_down) = group(g);
        let (scale, row) = (scale * (2 * (own & 7) + 1) as f32, IQ1[row]);
        let shift = if is_down { -0.125 } else { 0.125 };
        move |i| scale * (f32::from(row[i % 8] as i8) + shift)
    })
}

#[inline(always)]
pub(super) fn iq1_s(block: &[u8; 50], out: &mut Values<256>) {
    shifted_rows(out, half(block), |g| {
        let shared = number(block, 34 + g / 4 * 2, 2);
        let row = usize::from(block[2 + g]) | (shared >> (g % 4 * 3) & 7) << 8;
        (shared >> 12, row, shared >> 15 == 1)
    })
}

/// The block's scale is in the top four bits of each word of the groups' scales.
#[inline(always)]
pub(super) fn iq1_m_scale(block: &[u8; 56]) -> [u8; 2] {
    [49, 53].map(|k| block[k] >> 4 | block[k + 2] & 0xf0)
}

#[inline(always)]
pub(super) fn iq1_m(block: &[u8; 56], out: &mut Values<256>) {
    let scale = half(&iq1_m_scale(block));
    let high = fields::<32, 4, 1>(&block[32..]);
    shifted_rows(out, scale, |g| {
        let own = number(block, 48 + g / 8 * 2, 2) >> (g / 2 % 4 * 3);
        (own, usize::from(block[g]) | usize::from(high[g] & 7) << 8, high[g] >= 8)
    })
}
