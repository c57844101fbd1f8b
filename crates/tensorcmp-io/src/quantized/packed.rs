//! Small unsigned codes that are packed into words in an order which strides cannot describe, or
//! could only read slowly.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Source, ViewExt, Watcher, unpack_bits, vectorised},
};

use super::words::Words;
use crate::{error::invalid, mapping::Mapping, stored::Part};

/// How a matrix of codes is packed into a matrix of 32-bit words, lowest bits first.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub bits: usize,
    /// The axis of the codes along which neighbours share a word.
    pub axis: usize,
    /// The words are stored column by column.
    pub is_transposed: bool,
    /// A word has its four even codes first, as AWQ's do.
    pub is_interleaved: bool,
    /// It is added to each code, which then wraps round.
    pub added: u8,
}

struct Unpacker {
    words: Words,
    packing: Packing,
    /// Of the codes.
    columns: usize,
}

impl Packing {
    pub(super) fn along(axis: usize, bits: usize) -> Self {
        Self { bits, axis, is_transposed: false, is_interleaved: false, added: 0 }
    }

    /// The codes of a matrix of this shape, a byte each. `what` is such as "its zero points".
    pub(super) fn view(
        self,
        part: &Part,
        shape: [usize; 2],
        what: &str,
    ) -> Result<TensorView<'static>> {
        let words = self.words_for(shape);
        let needed = if self.is_transposed { [words[1], words[0]] } else { words };
        let (start, own) = (part.plain_bytes()?.start, part.stored);
        let as_matrix = own.shape.split_last().map(|(&last, rest)| [rest.iter().product(), last]);
        if !(1..=8).contains(&self.bits) || own.dtype.bits() != 32 || as_matrix != Some(needed) {
            return Err(invalid(format!(
                "{what} are {} {:?}, but {shape:?} codes of {} bits take 32-bit words of shape {needed:?}",
                own.dtype, own.shape, self.bits
            )));
        }
        let unpacker = Unpacker::new(part.file.clone(), start, self, shape);
        TensorView::from_source(Arc::new(unpacker), DType::U8, &shape)
    }

    fn words_for(self, mut shape: [usize; 2]) -> [usize; 2] {
        shape[self.axis] = shape[self.axis].saturating_mul(self.bits).div_ceil(32);
        shape
    }

    /// The code in the low bits of a field.
    #[inline(always)]
    fn finish(self, field: u32) -> u8 {
        (field as u8).wrapping_add(self.added) & u8::MAX >> (8 - self.bits)
    }

    /// The first bit of the `k`-th code along the packed axis.
    fn place(self, k: usize) -> usize {
        self.bits * if self.is_interleaved { k / 8 * 8 + k % 2 * 4 + k % 8 / 2 } else { k }
    }
}

impl Unpacker {
    fn new(file: Arc<Mapping>, start: usize, packing: Packing, shape: [usize; 2]) -> Self {
        let Packing { bits, axis, is_transposed, added, .. } = packing;
        let mut words = Words::new(file, start, packing.words_for(shape), is_transposed);
        if (bits, axis, is_transposed, added) == (4, 0, true, 0) && shape[1].is_multiple_of(8) {
            words.regrouped = Some(std::array::from_fn(|row| packing.place(row) / 4));
        }
        Self { words, packing, columns: shape[1] }
    }

    /// The rows of a range of codes, each with its columns in the range.
    fn rows_of(&self, mut range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let start = range.clone().next()?;
            let column = start % self.columns;
            let len = range.len().min(self.columns - column);
            range.start += len;
            Some((start / self.columns, column..column + len))
        })
    }

    /// The plain definition.
    fn code(&self, index: usize) -> u8 {
        let Packing { bits, axis, .. } = self.packing;
        let at = [index / self.columns, index % self.columns];
        let place = self.packing.place(at[axis]);
        let word = |number: usize| {
            u64::from(self.words.at(if axis == 0 { [number, at[1]] } else { [at[0], number] }))
        };
        let next = if place % 32 + bits > 32 { word(place / 32 + 1) } else { 0 };
        self.packing.finish(((next << 32 | word(place / 32)) >> (place % 32)) as u32)
    }

    /// Whether the words of [`Words::with_row`] have a row's codes end to end.
    fn has_plain_rows(&self) -> bool {
        let Packing { axis, is_interleaved, added, .. } = self.packing;
        axis == 1 && !is_interleaved && added == 0 || self.words.regrouped.is_some()
    }

    /// Returns false if it has no quick way to read these columns of a row.
    fn read_row(&self, row: usize, columns: Range<usize>, codes: &mut [u8]) -> bool {
        let Packing { bits, axis, .. } = self.packing;
        let place = self.packing.place(row);
        match axis {
            _ if self.words.is_too_wide() => return false,
            _ if self.has_plain_rows() => self.words.with_row(row, |words| {
                self.spread(words.as_flattened(), columns.start, codes);
            }),
            0 if place % 32 + bits <= 32 => self.words.with_row(place / 32, |words| {
                let packing = self.packing;
                vectorised(
                    #[inline(always)]
                    move || {
                        for (code, word) in codes.iter_mut().zip(&words[columns]) {
                            *code = packing.finish(u32::from_le_bytes(*word) >> (place % 32));
                        }
                    },
                );
            }),
            _ => return false,
        }
        true
    }

    /// The codes from the `first` on, of those that lie end to end in `bytes`.
    fn spread(&self, bytes: &[u8], first: usize, codes: &mut [u8]) {
        let bits = self.packing.bits;
        let done = match first * bits % 8 {
            0 => unpack_bits(&bytes[first * bits / 8..], bits, codes),
            _ => 0,
        };
        for (code, k) in codes[done..].iter_mut().zip(first + done..) {
            let byte = |at: usize| u32::from(*bytes.get(k * bits / 8 + at).unwrap_or(&0));
            *code = self.packing.finish((byte(1) << 8 | byte(0)) >> (k * bits % 8));
        }
    }
}

impl Source for Unpacker {
    fn read(&self, range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        for (row, columns) in self.rows_of(range) {
            let own = codes.split_off_mut(..columns.len()).expect("there is a byte for each");
            if !self.read_row(row, columns.clone(), own) {
                for (code, column) in own.iter_mut().zip(columns) {
                    *code = self.code(row * self.columns + column);
                }
            }
        }
        self.words.file.check()
    }

    fn read_nibbles(&self, range: Range<usize>, mut pairs: &mut [u8]) -> Option<Result<()>> {
        let are_pairs = self.packing.bits == 4 && self.columns.is_multiple_of(2);
        (are_pairs && self.has_plain_rows() && !self.words.is_too_wide()).then(|| {
            for (row, columns) in self.rows_of(range) {
                let own = pairs.split_off_mut(..columns.len() / 2).expect("there is room for all");
                self.words.with_row(row, |words| {
                    own.copy_from_slice(&words.as_flattened()[columns.start / 2..columns.end / 2]);
                });
            }
            self.words.file.check()
        })
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        let Packing { bits, axis: 1, is_transposed: false, .. } = self.packing else { return None };
        let start =
            4 * (index / self.columns * self.words.shape[1]) + index % self.columns * bits / 8;
        Some((self.words.file.bytes().as_ptr().wrapping_add(self.words.start + start), bits))
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        codes.iter_mut().zip(indices).for_each(|(code, &index)| *code = self.code(index));
        self.words.file.check()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_read_as_their_codes_do_one_by_one() {
        let (mut random, shape @ [rows, columns]) = (fastrand::Rng::with_seed(1), [288, 352]);
        let bytes = Vec::from_iter((0..rows * columns + 2).map(|_| random.u8(..)));
        let file = Arc::new(Mapping::of_bytes(String::new(), bytes));
        let by_rows = Packing { is_transposed: true, ..Packing::along(0, 4) };
        let others = [Packing { is_interleaved: true, ..by_rows }, Packing { added: 1, ..by_rows }];
        let packings = (1..=8).flat_map(|bits| {
            [0, 1].into_iter().flat_map(move |axis| {
                [false, true]
                    .map(|is_transposed| Packing { is_transposed, ..Packing::along(axis, bits) })
            })
        });
        let mut read_in_pairs = 0;
        for (packing, id) in packings.chain(others).zip(0..) {
            let unpacker = Unpacker::new(file.clone(), 2, packing, shape);
            for range in [0..rows * columns, 30_001..50_000, 30_008..100_000] {
                let mut codes = vec![0; range.len()];
                unpacker.read(range.clone(), &mut codes).unwrap();
                assert!(range.clone().map(|index| unpacker.code(index)).eq(codes.clone()), "{id}");
                let mut pairs = vec![0; range.len() / 2];
                if range.start % 8 == 0 && unpacker.read_nibbles(range, &mut pairs) == Some(Ok(()))
                {
                    read_in_pairs += 1;
                    assert!(pairs.iter().flat_map(|pair| [pair & 15, pair >> 4]).eq(codes), "{id}");
                }
            }
        }
        assert_eq!(read_in_pairs, 2 * 4);
    }
}
