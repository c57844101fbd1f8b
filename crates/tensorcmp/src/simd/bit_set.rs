//! One bit for each element of a block.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The most elements in a block. It stays in cache, and its groups fit in one word of bits.
pub(crate) const BLOCK: usize = 4096;

/// The most that `quantized` takes at once. It reads them a batch at a time, so they need not stay
/// in cache, and what is done once for each block would be a quarter of its work.
pub(crate) const LONG_BLOCK: usize = 4 * BLOCK;

/// Blocks are padded with zeros to whole groups. A group fills one word of a [`BitSet`].
pub(crate) const GROUP: usize = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BitSet {
    #[serde(with = "crate::wire::long_array")]
    pub words: [u64; BLOCK / GROUP],
}

impl Default for BitSet {
    fn default() -> Self {
        Self { words: [0; _] }
    }
}

impl BitSet {
    pub(crate) fn from_fn(len: usize, mut is_set: impl FnMut(usize) -> bool) -> Self {
        let mut set = Self::default();
        (0..len).for_each(|k| set.words[k / GROUP] |= u64::from(is_set(k)) << (k % GROUP));
        set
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

    pub(crate) fn intersect(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    pub(crate) fn exclude(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    #[inline]
    pub(crate) fn contains(&self, k: usize) -> bool {
        self.words[k / GROUP] >> (k % GROUP) & 1 == 1
    }

    #[inline]
    pub(crate) fn insert(&mut self, range: Range<usize>) {
        words_of(range).for_each(|(group, bits)| self.words[group] |= bits);
    }

    #[inline(always)]
    pub(crate) fn count_in(&self, range: Range<usize>) -> usize {
        words_of(range).map(|(group, bits)| (self.words[group] & bits).count_ones() as usize).sum()
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let before = *self;
        before.iter().filter(|&k| !keep(k)).for_each(|k| self.words[k / GROUP] ^= 1 << (k % GROUP));
    }

    /// The set bits, lowest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        let words = self.words.iter().enumerate();
        words.flat_map(|(group, &word)| ones(word).map(move |place| group * GROUP + place))
    }
}

/// The places of the bits that are set, lowest first.
#[inline]
pub(crate) fn ones(bits: u64) -> impl Iterator<Item = usize> {
    let nonzero = |bits: u64| (bits != 0).then_some(bits);
    std::iter::successors(nonzero(bits), move |bits| nonzero(bits & (bits - 1)))
        .map(|bits| bits.trailing_zeros() as usize)
}

/// Each group that a range touches, and the bits that it has there.
#[inline(always)]
fn words_of(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (range.start / GROUP..range.end.div_ceil(GROUP)).map(move |group| {
        let below = |at: usize| !u64::MAX.unbounded_shl(at.saturating_sub(group * GROUP) as u32);
        (group, below(range.end) & !below(range.start))
    })
}
