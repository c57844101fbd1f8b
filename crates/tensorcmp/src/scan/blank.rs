//! Copying a block's codes with zeros in place of some elements.

use crate::simd::*;

/// One side's codes, and room for their copy. Both are padded to whole groups.
pub(super) type Side<'a> = (&'a [u8], &'a mut [u8]);

/// The next block's share to prefetch, and where its flags start.
pub(super) type Ahead = (Lookahead, Option<*const u8>);

/// An element has `size` bytes on each of the sides, which share the work of spreading out `kept`.
pub(super) fn copy_kept<const N: usize>(
    sides: [Side; N],
    size: usize,
    kept: &BitSet,
    cpu: Cpu,
    ahead: Ahead,
) {
    if size > 8 {
        for (codes, out) in sides {
            out.fill(0);
            kept.iter()
                .for_each(|k| out[k * size..][..size].copy_from_slice(&codes[k * size..][..size]));
        }
        return;
    }
    dispatch!(cpu, simd => by_size(simd, sides, size, kept, ahead));
}

#[inline(always)]
fn by_size<S: Simd, const N: usize>(
    simd: S,
    sides: [Side; N],
    size: usize,
    kept: &BitSet,
    ahead: Ahead,
) {
    match size {
        1 => in_lanes::<S, S::u8s, N>(simd, sides, kept, ahead),
        2 => in_lanes::<S, S::u16s, N>(simd, sides, kept, ahead),
        4 => in_lanes::<S, S::u32s, N>(simd, sides, kept, ahead),
        _ => in_lanes::<S, S::u64s, N>(simd, sides, kept, ahead),
    }
}

#[inline(always)]
fn in_lanes<S: Simd, V: SimdInt<S, ByteVector = S::u8s>, const N: usize>(
    simd: S,
    mut sides: [Side; N],
    kept: &BitSet,
    ahead: Ahead,
) {
    let (size, zero) = (S::u8s::LEN / V::LEN, V::from_bytes(S::u8s::splat(simd, 0)));
    let (group_len, (mut ahead, flags)) = (GROUP * size, ahead);
    for (group, &word) in kept.words[..sides[0].0.len() / group_len].iter().enumerate() {
        (0..size).for_each(|_| ahead.fetch_and_skip(GROUP / size));
        flags.inspect(|flags| prefetch(flags.wrapping_add(group * GROUP)));
        for (codes, out) in &mut sides {
            let (codes, out) = (
                &codes[group * group_len..][..group_len],
                &mut out[group * group_len..][..group_len],
            );
            for lane in (0..GROUP).step_by(V::LEN) {
                let bytes = lane * size..lane * size + S::u8s::LEN;
                let values = V::from_bytes(S::u8s::from_slice(simd, &codes[bytes.clone()]));
                let keep = V::Mask::from_bitmask(simd, word >> lane);
                keep.select(values, zero).to_bytes().store_slice(&mut out[bytes]);
            }
        }
    }
}
