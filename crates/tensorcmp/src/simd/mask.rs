//! One bit for each element of a block.

use super::{BLOCK, GROUP};
use crate::wire::wire;

#[derive(Clone, Copy)]
pub(crate) struct Mask {
    pub words: [u64; BLOCK / GROUP],
}

wire! { Mask { words } }

impl Default for Mask {
    fn default() -> Self {
        Self { words: [0; _] }
    }
}

impl Mask {
    pub(crate) fn from_fn(len: usize, mut is_set: impl FnMut(usize) -> bool) -> Self {
        let mut mask = Self::default();
        (0..len).for_each(|k| mask.words[k / GROUP] |= u64::from(is_set(k)) << (k % GROUP));
        mask
    }

    #[inline]
    pub(crate) fn filled(len: usize) -> Self {
        Self::of_groups(u64::MAX, len)
    }

    /// Every element of the groups whose bits are set in `groups`, in a block of `len`.
    #[inline]
    pub(crate) fn of_groups(groups: u64, len: usize) -> Self {
        let groups = groups & !u64::MAX.unbounded_shl(len.div_ceil(GROUP) as u32);
        let mut words: [u64; _] = std::array::from_fn(|group| (groups >> group & 1).wrapping_neg());
        if !len.is_multiple_of(GROUP) {
            words[len / GROUP] &= (1 << (len % GROUP)) - 1;
        }
        Self { words }
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.words.iter().fold(0, |seen, word| seen | word) != 0
    }

    pub(crate) fn count(&self) -> usize {
        // Without a tier's instructions a population count is slow, and full words are common.
        self.words
            .iter()
            .map(|&word| if word == u64::MAX { GROUP } else { word.count_ones() as usize })
            .sum()
    }

    pub(crate) fn include(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let before = *self;
        before.iter().filter(|&k| !keep(k)).for_each(|k| self.words[k / GROUP] ^= 1 << (k % GROUP));
    }

    /// The set bits, lowest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.words.iter().enumerate().flat_map(|(group, &word)| {
            let nonzero = |bits: u64| (bits != 0).then_some(bits);
            std::iter::successors(nonzero(word), move |bits| nonzero(bits & (bits - 1)))
                .map(move |bits| group * GROUP + bits.trailing_zeros() as usize)
        })
    }
}
