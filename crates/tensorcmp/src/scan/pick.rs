//! Reading single elements from all over a tensor.

use std::{ops::Range, sync::LazyLock};

use super::{
    decode::{for_each_single, into_singles},
    transpose,
};
use crate::{
    DType, Result, TensorView, Value,
    simd::{CACHE_LINE, Cpu, GROUP, Lookahead, dispatch, prefetch},
    tensor::{Memory, copy_codes, for_size},
};

/// Scattered elements each miss the cache, and this many can do so together.
const AHEAD: usize = 24;

/// The SplitMix64 generator's `index`-th output. No two indices share one.
pub(crate) fn scramble(index: usize) -> u64 {
    let mut x = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// One index from each of `count` equal stretches, at a scrambled place so that no period aliases.
pub(crate) fn spread(extent: usize, count: usize, seed: usize) -> Vec<usize> {
    if count >= extent || count == 0 {
        return (0..count.min(extent)).collect();
    }
    // Every call under the default criterion asks for these, and they are most of the work.
    static USUAL: LazyLock<Vec<u64>> = LazyLock::new(|| (0..4096).map(scramble).collect());
    match USUAL.get(..count).filter(|_| seed == 0) {
        Some(usual) if count.is_power_of_two() && u32::try_from(extent).is_ok() => {
            let mut indices = vec![0; count];
            dispatch!(Cpu::best(), _simd => one_in_each_of_few(extent as u32, usual, &mut indices));
            indices
        }
        Some(usual) => one_in_each(extent, usual.iter().copied()),
        None => one_in_each(extent, (0..count).map(|k| scramble(k + (seed << 24)))),
    }
}

/// There is a stretch for each of the `places`, which are shares of 2^64.
fn one_in_each(extent: usize, places: impl ExactSizeIterator<Item = u64>) -> Vec<usize> {
    let count = places.len();
    let (width, longer) = (extent / count, extent % count);
    let within = |place: u64, len: usize| ((u128::from(place) * len as u128) >> 64) as usize;
    if longer == 0 {
        return places.enumerate().map(|(k, place)| k * width + within(place, width)).collect();
    }
    let (mut end, mut owed) = (0, 0);
    let next = move |place| {
        // The longer stretches are dealt out evenly. A division would cost more than all the rest.
        let is_longer = owed + longer >= count;
        owed = owed + longer - if is_longer { count } else { 0 };
        let len = width + usize::from(is_longer);
        end += len;
        end - len + within(place, len)
    };
    places.map(next).collect()
}

/// [`one_in_each`] in vectors, for a number of places that is a power of two.
#[inline(always)]
fn one_in_each_of_few(extent: u32, places: &[u64], indices: &mut [usize]) {
    let (shift, product) = (places.len().ilog2(), |x: u32, y: u32| u64::from(x) * u64::from(y));
    for (k, (index, &place)) in indices.iter_mut().zip(places).enumerate() {
        let start = product(k as u32, extent) >> shift;
        let len = ((product(k as u32 + 1, extent) >> shift) - start) as u32;
        let within = product((place >> 32) as u32, len) + (product(place as u32, len) >> 32);
        *index = (start + (within >> 32)) as usize;
    }
}

impl TensorView<'_> {
    /// The elements at some row-major indices, fetched together.
    pub(crate) fn gather(&self, indices: &[usize]) -> Vec<Value> {
        self.gather_as(indices, |value| value)
    }

    /// As [`Self::gather`], with each element converted.
    pub(crate) fn gather_as<T>(&self, indices: &[usize], convert: impl Fn(Value) -> T) -> Vec<T> {
        let (codes, dtype) = (self.gather_codes(indices), self.dtype());
        let mut values = Vec::with_capacity(indices.len());
        if dtype == DType::F32 {
            let singles = codes.as_chunks().0.iter().map(|&code| f32::from_le_bytes(code));
            values.extend(singles.map(|x| convert(x.into())));
        } else if dtype.fits_f32() && dtype.float_format().is_some() && indices.len() >= GROUP {
            for_each_single(dtype, codes, |singles| {
                values.extend(singles.iter().map(|&x| convert(x.into())));
            });
        } else {
            values.extend(codes.chunks_exact(dtype.size()).map(|code| convert(self.decode(code))));
        }
        values
    }

    /// A range of real elements, each rounded to f32.
    pub(crate) fn read_singles(&self, range: Range<usize>, singles: &mut [f32]) {
        let mut copied = Vec::new();
        let codes = self.codes_in(range, &mut copied);
        into_singles(self.dtype(), codes, singles, Lookahead::beyond(codes, self.dtype().size()));
    }

    /// If they do not lie ready, `room` is left with just these.
    pub(crate) fn codes_in<'b>(&'b self, range: Range<usize>, room: &'b mut Vec<u8>) -> &'b [u8] {
        self.plain_bytes(&range).unwrap_or_else(|| {
            if !transpose::copy_rows(self, range.clone(), room) {
                room.resize(range.len() * self.dtype().size(), 0);
                copy_codes(self, range, room);
            }
            room
        })
    }

    /// For codes of 4 bits, or a source that says it has such: copies them two to a byte.
    pub(crate) fn copy_nibbles(&self, range: Range<usize>, pairs: &mut Vec<u8>) -> bool {
        if self.dtype().bits() != 4 {
            return self.nibbles_from_source(range, pairs);
        }
        let mut room = Vec::new();
        let codes = self.codes_in(range, &mut room).as_chunks().0;
        pairs.clear();
        pairs.extend(codes.iter().map(|[low, high]| low & 15 | high << 4));
        true
    }

    /// Their codes, for a cluster's client.
    pub(crate) fn codes_at(&self, indices: &[usize]) -> Result<Vec<u8>> {
        assert!(indices.iter().all(|&index| index < self.len()));
        let codes = self.gather_codes(indices);
        self.check_reads().map(|()| codes)
    }

    /// Their codes, as a block would have them.
    pub(crate) fn gather_codes(&self, indices: &[usize]) -> Vec<u8> {
        let size = self.dtype().size();
        let mut codes = vec![0; indices.len() * size];
        match &self.storage {
            Some(storage) => storage.gather(self, indices, &mut codes),
            None if self.element_bits() < 8 => {
                let each = indices.iter().zip(codes.chunks_mut(size));
                each.for_each(|(&index, code)| copy_codes(self, index..index + 1, code));
            }
            None if indices.is_empty() => {}
            None => {
                for_size!(size, pick(self, indices, &mut codes));
                self.normalise(&mut codes);
            }
        }
        codes
    }
}

/// Copies elements of `SIZE` bytes out of local memory.
fn pick<const SIZE: usize>(view: &TensorView, indices: &[usize], codes: &mut [u8]) {
    let (memory, first) = (view.memory, view.layout.run_at(0));
    let each = codes.as_chunks_mut::<SIZE>().0.iter_mut().zip(indices);
    let is_dense = first.len == view.len() && first.stride == 8 * SIZE as isize;
    let start = first.offset as usize / 8;
    if is_dense && view.len() * SIZE <= Memory::MOST_BORROWED {
        let all = memory.read(start, view.len() * SIZE);
        // A sample is often the first to touch a small tensor, and meets most of its cache lines.
        if view.memory.is_watched() && indices.len() * CACHE_LINE >= all.len() {
            all.iter().step_by(CACHE_LINE).for_each(|byte| prefetch(byte));
        }
        let all = all.as_chunks().0;
        return each.for_each(|(code, &index)| *code = all[index]);
    }
    let offset = |index: usize| match is_dense {
        true => start + index * SIZE,
        false => view.layout.run_at(index).offset as usize / 8,
    };
    for (k, (code, &index)) in each.enumerate() {
        if let Some(&upcoming) = indices.get(k + AHEAD) {
            prefetch(memory.address(offset(upcoming)));
        }
        assert!(index < view.len());
        code.copy_from_slice(memory.read(offset(index), SIZE));
    }
}

#[cfg(test)]
mod tests {
    use super::{one_in_each, scramble, spread};
    use crate::{DType, TensorView};

    #[test]
    fn a_spread_in_vectors_is_the_plain_one() {
        for extent in [4097, 10_737, 1 << 16, 123_456_789, u32::MAX as usize] {
            for count in [1, 64, 4096] {
                assert_eq!(spread(extent, count, 0), one_in_each(extent, (0..count).map(scramble)));
            }
        }
    }

    #[test]
    fn gathered_elements_are_those_read_one_by_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = Vec::from_iter((0..16 * 601 * 500).map(|_| random.u8(..)));
        for &dtype in DType::ALL.iter() {
            for shape in [[7, 9], [601, 500]] {
                let len = shape[0] * shape[1];
                let plain = || TensorView::builder(&bytes[..len * dtype.size()], dtype, &shape);
                let other = match dtype.bits() {
                    ..8 => {
                        let packed = &bytes[..(len * dtype.bits()).div_ceil(8)];
                        TensorView::builder(packed, dtype, &shape).packed(true)
                    }
                    _ => plain().big_endian(true),
                };
                for view in [plain(), plain().layout("ba"), other].map(|b| b.build().unwrap()) {
                    for count in [0, 5, 64, 1100] {
                        let indices = Vec::from_iter((0..count).map(|_| random.usize(..len)));
                        let one_by_one = Vec::from_iter(indices.iter().map(|&k| view.value(k)));
                        // As text, one NaN is like another.
                        let gathered = view.gather(&indices);
                        assert_eq!(format!("{gathered:?}"), format!("{one_by_one:?}"), "{view:?}");
                    }
                }
            }
        }
    }
}
