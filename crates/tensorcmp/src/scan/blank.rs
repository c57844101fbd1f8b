//! Copying a block's codes with zeros in place of some elements.

use crate::simd::*;

/// Both are padded to whole groups, and an element has `size` bytes.
pub(super) fn copy_kept(
    codes: &[u8],
    size: usize,
    kept: &BitSet,
    out: &mut [u8],
    cpu: Cpu,
    ahead: Lookahead,
) {
    if size > 8 {
        out.fill(0);
        return kept
            .iter()
            .for_each(|k| out[k * size..][..size].copy_from_slice(&codes[k * size..][..size]));
    }
    dispatch!(cpu, simd => by_size(simd, codes, size, kept, out, ahead));
}

#[inline(always)]
fn by_size<S: Simd>(
    simd: S,
    codes: &[u8],
    size: usize,
    kept: &BitSet,
    out: &mut [u8],
    ahead: Lookahead,
) {
    match size {
        1 => in_lanes::<S, S::u8s>(simd, codes, kept, out, ahead),
        2 => in_lanes::<S, S::u16s>(simd, codes, kept, out, ahead),
        4 => in_lanes::<S, S::u32s>(simd, codes, kept, out, ahead),
        _ => in_lanes::<S, S::u64s>(simd, codes, kept, out, ahead),
    }
}

#[inline(always)]
fn in_lanes<S: Simd, V: SimdInt<S, ByteVector = S::u8s>>(
    simd: S,
    codes: &[u8],
    kept: &BitSet,
    out: &mut [u8],
    ahead: Lookahead,
) {
    let (size, zero) = (S::u8s::LEN / V::LEN, V::from_bytes(S::u8s::splat(simd, 0)));
    let groups = codes.chunks_exact(GROUP * size).zip(out.chunks_exact_mut(GROUP * size));
    for (group, ((codes, out), word)) in groups.zip(kept.words).enumerate() {
        (0..size).for_each(|line| ahead.advance_by_element(group * GROUP + line * GROUP / size));
        for lane in (0..GROUP).step_by(V::LEN) {
            let bytes = lane * size..lane * size + S::u8s::LEN;
            let values = V::from_bytes(S::u8s::from_slice(simd, &codes[bytes.clone()]));
            let keep = V::Mask::from_bitmask(simd, word >> lane);
            keep.select(values, zero).to_bytes().store_slice(&mut out[bytes]);
        }
    }
}
