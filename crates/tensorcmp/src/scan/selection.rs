//! Which of a block's elements a mask selects.

use std::ops::Range;

use super::{buffer::Space, tile::Tile};
use crate::{
    TensorView,
    simd::*,
    tensor::{copy_codes, for_size, little_endian_code},
};

/// Reads a mask that is broadcast to the pair's shape.
pub(super) struct Selection<'a> {
    /// Each stands for `repeats` neighbouring elements, as a token's does for its channels.
    flags: TensorView<'a>,
    repeats: usize,
}

impl<'a> Selection<'a> {
    pub(super) fn new(mask: &TensorView<'a>) -> Self {
        let (flags, repeats) = mask.without_repeats();
        Self { flags, repeats }
    }

    fn flags_of(&self, elements: &Range<usize>) -> Range<usize> {
        elements.start / self.repeats..elements.end.div_ceil(self.repeats)
    }

    /// One round trip fetches a remote mask for the whole tile.
    pub(super) fn fill_panel(&self, tile: &Tile, space: &mut Space) {
        if self.flags.is_remote() {
            let flags = self.flags_of(&tile.span());
            let codes = space.panel.take(flags.len() * self.flags.dtype().size());
            copy_codes(&self.flags, flags, codes);
        }
    }

    /// Where the flags from an element on lie, if it has a byte for each in local memory.
    pub(super) fn upcoming(&self, index: usize) -> Option<*const u8> {
        let flags = &self.flags;
        let is_local = self.repeats == 1 && flags.storage.is_none() && index < flags.len();
        let run = is_local.then(|| flags.layout.run_at(index)).filter(|run| run.stride == 8)?;
        Some(flags.memory.address(run.offset as usize / 8))
    }

    /// The selected elements, and how many they are.
    pub(super) fn read(
        &self,
        tile: &Tile,
        block: &Range<usize>,
        space: &mut Space,
        cpu: Cpu,
    ) -> (BitSet, usize) {
        let (flags, size) = (self.flags_of(block), self.flags.dtype().size());
        let codes = if self.flags.is_remote() {
            let first = self.flags_of(&tile.span()).start;
            space.panel.get((flags.start - first) * size, flags.len() * size)
        } else if let Some(codes) = self.flags.dense_bytes(&flags) {
            codes
        } else {
            let codes = space.gathered.take(flags.len() * size);
            copy_codes(&self.flags, flags.clone(), codes);
            codes
        };
        let set = for_size!(size, non_zero(codes, cpu));
        let selected =
            if self.repeats == 1 { set } else { self.repeated(&set, flags.start, block) };
        (
            selected,
            dispatch!(cpu, _simd => selected.words.iter().map(|word| word.count_ones() as usize).sum::<usize>()),
        )
    }

    /// Each run of flags that are set becomes one range of elements.
    fn repeated(&self, set: &BitSet, first_flag: usize, block: &Range<usize>) -> BitSet {
        let place = |flag: usize| {
            ((first_flag + flag) * self.repeats).clamp(block.start, block.end) - block.start
        };
        let mut selected = BitSet::default();
        for (group, mut word) in set.words.into_iter().enumerate() {
            while word != 0 {
                let start = word.trailing_zeros();
                let end = start + (word >> start).trailing_ones();
                selected.insert(
                    place(group * GROUP + start as usize)..place(group * GROUP + end as usize),
                );
                word &= u64::MAX.unbounded_shl(end);
            }
        }
        selected
    }
}

fn non_zero<const SIZE: usize>(codes: &[u8], cpu: Cpu) -> BitSet {
    let mut set = BitSet::default();
    let (groups, rest) = codes.as_chunks::<SIZE>().0.as_chunks::<GROUP>();
    let bits = inlined!(|flags: &[[u8; SIZE]]| {
        let bit = |(k, flag): (usize, &[u8; SIZE])| u64::from(little_endian_code(flag) != 0) << k;
        flags.iter().enumerate().map(bit).fold(0, |word, bit| word | bit)
    });
    dispatch!(cpu, simd => for (word, flags) in set.words.iter_mut().zip(groups) {
        let bytes = flags.as_flattened();

        *word = if SIZE == 1 { non_zero_bytes(simd, bytes) } else { bits(flags) };
    });
    if !rest.is_empty() {
        set.words[groups.len()] = bits(rest);
    }
    set
}

#[inline(always)]
fn non_zero_bytes<S: Simd>(simd: S, group: &[u8]) -> u64 {
    let mut zeros = 0;
    for lane in (0..GROUP).step_by(S::u8s::LEN) {
        let flags = S::u8s::from_slice(simd, &group[lane..][..S::u8s::LEN]);
        zeros |= flags.simd_eq(0).to_bitmask() << lane;
    }
    !zeros
}
