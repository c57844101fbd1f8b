//! The step of each 16 elements of a block, from its scales alone.
//!
//! A group's scale is a small multiple of its block's, and so is coarse when it is near zero. Its
//! step is then no less than the error of that scale can be. For the formats with uneven values or
//! a codebook, the step is the one that gives their usual error, which is 0.29 steps.

use super::blocks::{fields, from_fn, half, mxfp4_scale, nvfp4_scale, q3_k_scales, six_bit_scales};
use super::codebook::{iq1_m_scale, number};

/// The f16 at the start of `bytes`, as a scale for codes of up to `largest`. It may have underflowed.
#[inline(always)]
fn scale(bytes: &[u8], largest: f32) -> f32 {
    half(bytes).abs().max(largest / (1 << 25) as f32)
}

#[inline(always)]
pub(super) fn q4_0(block: &[u8; 18]) -> [f32; 2] {
    [scale(block, 8.0); 2]
}

/// The minimum is an f16 too, whose rounding counts in a block that hardly varies.
#[inline(always)]
pub(super) fn with_minimum<const SIZE: usize>(block: &[u8; SIZE]) -> [f32; 2] {
    [scale(block, 32.0).max(half(&block[2..]).abs() / 1024.0); 2]
}

#[inline(always)]
pub(super) fn q5_0(block: &[u8; 22]) -> [f32; 2] {
    [scale(block, 16.0); 2]
}

#[inline(always)]
pub(super) fn q8_0(block: &[u8; 34]) -> [f32; 2] {
    [scale(block, 127.0); 2]
}

#[inline(always)]
pub(super) fn q2_k(block: &[u8; 84]) -> [f32; 16] {
    let (scale, depth) = (scale(&block[80..], 3.0), half(&block[82..]).abs());
    from_fn(|g| (scale * f32::from((block[g] & 15).max(2))).max(depth))
}

#[inline(always)]
pub(super) fn q3_k(block: &[u8; 110]) -> [f32; 16] {
    let scale = scale(&block[108..], 4.0);
    let own = q3_k_scales(block);
    from_fn(|g| scale * f32::from(own[g].abs().max(3)))
}

/// Q4_K and Q5_K.
#[inline(always)]
pub(super) fn six_bit<const SIZE: usize>(block: &[u8; SIZE]) -> [f32; 16] {
    let (scale, depth) = (scale(block, 31.0), half(&block[2..]).abs());
    let [own, _] = six_bit_scales(block);
    let steps: [f32; 8] = from_fn(|g| (scale * f32::from(own[g].max(12))).max(depth));
    from_fn(|g| steps[g / 2])
}

#[inline(always)]
pub(super) fn q6_k(block: &[u8; 210]) -> [f32; 16] {
    let scale = scale(&block[208..], 32.0);
    from_fn(|g| scale * f32::from((block[192 + g] as i8).unsigned_abs().max(16)))
}

#[inline(always)]
pub(super) fn iq4_nl(block: &[u8; 18]) -> [f32; 2] {
    [18.0 * scale(block, 8.0); 2]
}

#[inline(always)]
pub(super) fn iq4_xs(block: &[u8; 136]) -> [f32; 16] {
    let (low, high) = (fields::<8, 4, 1>(&block[4..]), fields::<8, 2, 1>(&block[2..]));
    let scale = 18.0 * scale(block, 8.0);
    from_fn(|g| scale * f32::from((low[g / 2] | high[g / 2] << 4).abs_diff(32).max(4)))
}

#[inline(always)]
pub(super) fn mxfp4(block: &[u8; 17]) -> [f32; 2] {
    [3.0 * mxfp4_scale(block[0]); 2]
}

#[inline(always)]
pub(super) fn nvfp4(block: &[u8; 36]) -> [f32; 4] {
    from_fn(|g| 2.0 * nvfp4_scale(block[g]).max(3.0 * nvfp4_scale(1)))
}

/// TQ1_0 and TQ2_0.
#[inline(always)]
pub(super) fn ternary<const SIZE: usize>(block: &[u8; SIZE]) -> [f32; 16] {
    [scale(&block[SIZE - 2..], 1.0); 16]
}

/// `own` gives the scale of each 16 elements, which stands for `2 · own + 1`.
#[inline(always)]
fn odd_multiples(unit: f32, own: impl Fn(usize) -> usize) -> [f32; 16] {
    from_fn(|g| unit * (2 * own(g).max(1) + 1) as f32)
}

#[inline(always)]
pub(super) fn iq2_xxs(block: &[u8; 66]) -> [f32; 16] {
    odd_multiples(4.0 * scale(block, 2.0), |g| usize::from(block[9 + g / 2 * 8] >> 4))
}

/// IQ2_XS and IQ2_S.
#[inline(always)]
pub(super) fn iq2<const SIZE: usize>(block: &[u8; SIZE]) -> [f32; 16] {
    let scales = fields::<16, 4, 1>(&block[SIZE - 8..]);
    odd_multiples(4.0 * scale(block, 2.0), |g| scales[g].into())
}

#[inline(always)]
pub(super) fn iq3_xxs(block: &[u8; 98]) -> [f32; 16] {
    odd_multiples(6.0 * scale(block, 4.0), |g| usize::from(block[69 + g / 2 * 4] >> 4))
}

#[inline(always)]
pub(super) fn iq3_s(block: &[u8; 110]) -> [f32; 16] {
    let scales = fields::<8, 4, 1>(&block[106..]);
    odd_multiples(5.0 * scale(block, 4.0), |g| scales[g / 2].into())
}

#[inline(always)]
pub(super) fn iq1_s(block: &[u8; 50]) -> [f32; 16] {
    odd_multiples(2.0 * scale(block, 1.0), |g| number(block, 34 + g / 2 * 2, 2) >> 12 & 7)
}

#[inline(always)]
pub(super) fn iq1_m(block: &[u8; 56]) -> [f32; 16] {
    let own = |g: usize| number(block, 48 + g / 4 * 2, 2) >> (g % 4 * 3) & 7;
    odd_multiples(2.0 * scale(&iq1_m_scale(block), 1.0), own)
}
