//! Reading a view's elements one by one, or a piece at a time.

use std::ops::Range;

use super::{Axis, TensorView, copy_codes};
use crate::{Result, Value};

impl TensorView<'_> {
    /// The element at `index`, if there is one and it can be read.
    pub fn get(&self, index: &[usize]) -> Option<Value> {
        let pairs = || index.iter().zip(&self.shape);
        (index.len() == self.shape.len() && pairs().all(|(i, extent)| i < extent))
            .then(|| self.value(pairs().fold(0, |flat, (i, extent)| flat * extent + i)))
            .filter(|_| self.check_reads().is_ok())
    }

    /// The bit patterns of the elements in row-major order, a piece at a time. They are
    /// little-endian, and a sub-byte element has a byte to itself.
    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.pieces(0..self.len).map(|codes| self.check_reads().map(|()| codes))
    }

    /// The elements in a range of row-major indices, fetched a piece at a time.
    pub(crate) fn values(&self, range: Range<usize>) -> impl Iterator<Item = Value> {
        self.pieces(range).flat_map(move |codes| {
            let size = self.dtype.size();
            (0..codes.len() / size).map(move |k| self.decode(&codes[k * size..][..size]))
        })
    }

    fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = Vec<u8>> {
        const PIECE_LEN: usize = 1 << 16;
        range.clone().step_by(PIECE_LEN).map(move |start| {
            let piece = start..range.end.min(start + PIECE_LEN);
            let mut codes = vec![0; piece.len() * self.dtype.size()];
            copy_codes(self, piece, &mut codes);
            codes
        })
    }

    #[inline]
    pub(crate) fn decode(&self, code: &[u8]) -> Value {
        self.dtype.decode(little_endian_code(code))
    }

    /// The code of every element, if they are all in one place and that is not a cluster.
    pub(crate) fn only_code(&self) -> Option<u128> {
        let stays_put =
            |axis: &Axis| axis.extent == 1 || axis.stride == 0 && axis.blocks.is_empty();
        let first = || self.pieces(0..self.len.min(1)).next().map(|code| little_endian_code(&code));
        (self.distributed().is_none() && self.layout.axes_inside_out().all(stays_put))
            .then(first)?
    }

    /// The stored bytes of a range of elements, if they lie in memory end to end.
    #[inline]
    pub(crate) fn dense_bytes(&self, range: &Range<usize>) -> Option<&[u8]> {
        let (run, size) = (self.layout.run_at(range.start), self.dtype.size());
        let is_dense = run.len >= range.len() && run.stride == 8 * size as isize;
        (is_dense && self.element_bits() >= 8 && self.storage.is_none())
            .then(|| self.memory.read(run.offset as usize / 8, range.len() * size))
    }

    /// Likewise, if they need no [`Self::normalise`].
    pub(crate) fn plain_bytes(&self, range: &Range<usize>) -> Option<&[u8]> {
        self.dense_bytes(range).filter(|_| !self.is_disguised())
    }

    /// The same for an even number of elements that are packed two to a byte.
    pub(crate) fn dense_nibbles(&self, range: &Range<usize>) -> Option<&[u8]> {
        (self.element_bits() == 4 && self.storage.is_none() && !self.is_disguised())
            .then_some(())?;
        let run = self.layout.run_at(range.start);
        (run.len >= range.len() && run.stride == 4 && run.offset % 8 == 0)
            .then(|| self.memory.read(run.offset as usize / 8, range.len() / 2))
    }

    /// The address of the elements from `index` on, and the bits of each, if they lie end to end.
    #[inline]
    pub(crate) fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        let run =
            (index < self.len && self.storage.is_none()).then(|| self.layout.run_at(index))?;
        (run.stride == self.element_bits() as isize)
            .then(|| (self.memory.address(run.offset as usize / 8), self.element_bits()))
    }

    /// Whether the stored bits need [`Self::normalise`].
    #[inline]
    pub(crate) fn is_disguised(&self) -> bool {
        self.big_endian || self.negated != [false; 2]
    }

    /// The element at a row-major index. For more than a few, use [`Self::gather`].
    #[inline]
    pub(crate) fn value(&self, flat: usize) -> Value {
        if self.storage.is_some() {
            return self.gather(&[flat])[0];
        }
        let offset = self.layout.run_at(flat).offset as usize;
        if self.element_bits() < 8 {
            return self.dtype.decode(self.packed_code(offset).into());
        }
        let stored = self.memory.read(offset / 8, self.dtype.size());
        if !self.is_disguised() {
            return self.decode(stored);
        }
        let mut code = [0; 16];
        code[..stored.len()].copy_from_slice(stored);
        self.normalise(&mut code[..stored.len()]);
        self.dtype.decode(u128::from_le_bytes(code))
    }

    /// The packed element at a bit offset, in the low bits of a byte.
    #[inline]
    pub(crate) fn packed_code(&self, offset: usize) -> u8 {
        let bytes = self.memory.read(offset / 8, (offset % 8 + self.element_bits()).div_ceil(8));
        let window = little_endian_code(bytes) as u16;
        (window >> (offset % 8)) as u8 & ((1 << self.element_bits()) - 1)
    }

    /// Whether both views read the same elements from the same place.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let start = |view: &Self| {
            let first = view.layout.run_at(0).offset as usize;
            let (store, start) = match &view.storage {
                None => (0, view.memory.address(0).addr() as u64),
                Some(storage) => storage.identity(),
            };
            (
                store,
                start.wrapping_add(first as u64 / 8),
                first % 8,
                view.dtype,
                view.big_endian,
                view.negated,
            )
        };
        start(self) == start(other)
            && self.layout.axes_inside_out().eq(other.layout.axes_inside_out())
    }
}

/// The bit pattern in the bytes of one element.
#[inline]
pub(crate) fn little_endian_code(bytes: &[u8]) -> u128 {
    match bytes.len() {
        1 => bytes[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(bytes).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
        8 => bytemuck::pod_read_unaligned::<u64>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}
