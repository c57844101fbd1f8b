//! Small unsigned codes that are packed into words in an order which strides cannot describe, or
//! could only read slowly.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Source, ViewExt, Watcher, prefetch, transpose_words, vectorised},
};

use crate::{error::invalid, mapping::Mapping, stored::Part};

type Word = [u8; 4];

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
    file: Arc<Mapping>,
    start: usize,
    packing: Packing,
    /// Of the codes.
    columns: usize,
    /// The rows and columns of the words, whichever way they are stored.
    words: [usize; 2],
    id: u64,
}

/// Some rows of words that are stored by columns. Reading a row alone would use a sliver of each
/// cache line.
#[derive(Default)]
struct Band {
    /// The unpacker's id, and the number of the band.
    key: Option<(u64, usize)>,
    words: Vec<Word>,
}

const BAND_ROWS: usize = 64;

/// The stored words that a band takes of each column, if they are regrouped. Each is for 8 rows.
const REGROUPED_WORDS: usize = 32;

/// The columns of a band that are filled together.
const WIDTH: usize = 16;

/// Wider rows are read in place, which bounds a thread's bands to 32 MiB.
const MOST_BAND_COLUMNS: usize = 1 << 15;

thread_local! {
    /// For the codes and the zero points of two sides, the latest first.
    static BANDS: RefCell<[Band; 4]> = RefCell::default();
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut words = shape;
        words[self.axis] = shape[self.axis].saturating_mul(self.bits).div_ceil(32);
        let needed = if self.is_transposed { [words[1], words[0]] } else { words };
        let (start, own) = (part.plain_bytes()?.start, part.stored);
        let as_matrix = own.shape.split_last().map(|(&last, rest)| [rest.iter().product(), last]);
        if !(1..=8).contains(&self.bits) || own.dtype.bits() != 32 || as_matrix != Some(needed) {
            return Err(invalid(format!(
                "{what} are {} {:?}, but {shape:?} codes of {} bits take 32-bit words of shape {needed:?}",
                own.dtype, own.shape, self.bits
            )));
        }
        let (file, id) = (part.file.clone(), NEXT_ID.fetch_add(1, Relaxed));
        let unpacker = Unpacker { file, start, packing: self, columns: shape[1], words, id };
        TensorView::from_source(Arc::new(unpacker), DType::U8, &shape)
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
    fn stored(&self, first: usize, len: usize) -> &[Word] {
        self.file.read(self.start + 4 * first..self.start + 4 * (first + len)).as_chunks().0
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
        let Packing { bits, axis, is_transposed, .. } = self.packing;
        let at = [index / self.columns, index % self.columns];
        let place = self.packing.place(at[axis]);
        let word = |number: usize| {
            let [row, column] = if axis == 0 { [number, at[1]] } else { [at[0], number] };
            let [rows, columns] = self.words;
            let first = if is_transposed { column * rows + row } else { row * columns + column };
            u64::from(u32::from_le_bytes(self.stored(first, 1)[0]))
        };
        let next = if place % 32 + bits > 32 { word(place / 32 + 1) } else { 0 };
        self.packing.finish(((next << 32 | word(place / 32)) >> (place % 32)) as u32)
    }

    /// Whether a band has other words than the file: eight nibbles of a row, and not of a column.
    fn is_regrouped(&self) -> bool {
        let Packing { bits, axis, is_transposed, added, .. } = self.packing;
        (bits, axis, is_transposed, added) == (4, 0, true, 0) && self.columns.is_multiple_of(8)
    }

    /// Whether the words of [`Self::with_words`] have a row's codes end to end.
    fn has_plain_rows(&self) -> bool {
        let Packing { axis, is_interleaved, added, .. } = self.packing;
        axis == 1 && !is_interleaved && added == 0 || self.is_regrouped()
    }

    fn is_too_wide(&self) -> bool {
        self.packing.is_transposed && self.words[1] > MOST_BAND_COLUMNS
    }

    fn with_words(&self, row: usize, work: impl FnOnce(&[Word])) {
        let [rows, columns, band_rows] = match (self.words, self.is_regrouped()) {
            ([rows, columns], true) => [8 * rows, columns / 8, 8 * REGROUPED_WORDS],
            ([rows, columns], false) => [rows, columns, BAND_ROWS],
        };
        if !self.packing.is_transposed {
            return work(self.stored(row * columns, columns));
        }
        // A power of two would put a whole column in one set of the cache.
        let (key, pitch) = (Some((self.id, row / band_rows)), columns + 16);
        BANDS.with_borrow_mut(|bands| {
            let known = bands.iter().position(|band| band.key.is_some_and(|(id, _)| id == self.id));
            bands[..=known.unwrap_or(3)].rotate_right(1);
            let band = &mut bands[0];
            if std::mem::replace(&mut band.key, key) != key {
                let first = row / band_rows * band_rows;
                let end = rows.min(first + band_rows);
                band.words.resize((end - first) * pitch, [0; 4]);
                match self.is_regrouped() {
                    true => self.fill_regrouped(first / 8..end / 8, &mut band.words, pitch),
                    false => self.fill_band(first..end, &mut band.words, pitch),
                }
            }
            work(&band.words[row % band_rows * pitch..][..columns]);
        });
    }

    /// It takes a few columns at a time, and meanwhile fetches the next.
    fn fill_band(&self, band: Range<usize>, out: &mut [Word], pitch: usize) {
        let ([rows, columns], start) = (self.words, self.file.bytes().as_ptr());
        for left in (0..columns).step_by(WIDTH) {
            let (first, width) = (left * rows + band.start, WIDTH.min(columns - left));
            for column in WIDTH..2 * WIDTH {
                let ahead = start.wrapping_add(self.start + 4 * (first + column * rows));
                (0..=4 * BAND_ROWS).step_by(64).for_each(|line| prefetch(ahead.wrapping_add(line)));
            }
            let own = self.stored(first, (width - 1) * rows + band.len());
            transpose_words((own, rows), band.len(), (&mut out[left..], pitch));
        }
    }

    fn fill_regrouped(&self, band: Range<usize>, out: &mut [Word], pitch: usize) {
        const AHEAD: usize = 32;
        let ([rows, columns], start) = (self.words, self.file.bytes().as_ptr());
        let mut staged = [[[0; REGROUPED_WORDS]; 8]; WIDTH];
        for left in (0..columns / 8).step_by(WIDTH) {
            let (first, width) = (8 * left * rows + band.start, WIDTH.min(columns / 8 - left));
            let own = self.stored(first, (8 * width - 1) * rows + band.len());
            vectorised(
                #[inline(always)]
                || {
                    for (column, eight) in staged[..width].iter_mut().enumerate() {
                        for (k, words) in eight.iter_mut().enumerate() {
                            let place = (8 * column + k) * rows;
                            let ahead = self.start + 4 * (first + place + AHEAD * rows);
                            for line in (0..=4 * REGROUPED_WORDS).step_by(64) {
                                prefetch(start.wrapping_add(ahead + line));
                            }
                            // The words beyond the band are not used, and a fixed length is quicker.
                            match own[place..].first_chunk::<REGROUPED_WORDS>() {
                                Some(&all) => *words = bytemuck::cast(all),
                                None => bytemuck::cast_slice_mut(words)[..band.len()]
                                    .copy_from_slice(&own[place..][..band.len()]),
                            }
                        }
                        transpose_nibbles(eight);
                    }
                },
            );
            for row in 0..8 {
                let own =
                    staged[..width].as_flattened()[self.packing.place(row) / 4..].as_flattened();
                let (own, out) = (bytemuck::cast_slice(own), &mut out[row * pitch + left..]);
                transpose_words((own, 8 * REGROUPED_WORDS), band.len(), (out, 8 * pitch));
            }
        }
    }

    /// Returns false if it has no quick way to read these columns of a row.
    fn read_row(&self, row: usize, columns: Range<usize>, codes: &mut [u8]) -> bool {
        let Packing { bits, axis, .. } = self.packing;
        let place = self.packing.place(row);
        match axis {
            _ if self.is_too_wide() => return false,
            _ if self.has_plain_rows() => self.with_words(row, |words| {
                self.spread(words.as_flattened(), columns.start, codes);
            }),
            0 if place % 32 + bits <= 32 => self.with_words(place / 32, |words| {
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
        let (bits, mut done) = (self.packing.bits, 0);
        if bits == 8 {
            return codes.copy_from_slice(&bytes[first..][..codes.len()]);
        }
        if bits == 4 && first.is_multiple_of(2) {
            let pairs = codes.as_chunks_mut().0.iter_mut().zip(&bytes[first / 2..]);
            vectorised(
                #[inline(always)]
                || {
                    for (pair, &byte) in pairs {
                        *pair = ((u16::from(byte) << 4 | u16::from(byte)) & 0x0f0f).to_le_bytes();
                    }
                },
            );
            done = codes.len() / 2 * 2;
        } else if first.is_multiple_of(8) {
            done = spread_eights(&bytes[first / 8 * bits..], bits, codes);
        }
        for (code, k) in codes[done..].iter_mut().zip(first + done..) {
            let byte = |at: usize| u32::from(*bytes.get(k * bits / 8 + at).unwrap_or(&0));
            *code = self.packing.finish((byte(1) << 8 | byte(0)) >> (k * bits % 8));
        }
    }
}

/// Eight codes fill `bits` bytes. Moving their upper half away, three times over, spreads them. It
/// gives the number that it has written, which leaves out the last few.
fn spread_eights(bytes: &[u8], bits: usize, codes: &mut [u8]) -> usize {
    let lower = [(4, 1), (2, 0x1_0000_0001), (1, 0x1_0001_0001_0001)]
        .map(|(count, places): (usize, u64)| (count, places * ((1 << (count * bits)) - 1)));
    let count = (codes.len() / 8).min(bytes.len().saturating_sub(8) / bits);
    let eights = &mut codes.as_chunks_mut().0[..count];
    for (k, eight) in eights.iter_mut().enumerate() {
        *eight = *bytes[k * bits..].first_chunk().expect("the last few are left out");
    }
    vectorised(
        #[inline(always)]
        move || {
            for eight in eights {
                let mut word = u64::from_le_bytes(*eight);
                for (count, lower) in lower {
                    word = word & lower | (word >> (count * bits) & lower) << (count * 8);
                }
                *eight = word.to_le_bytes();
            }
        },
    );
    8 * count
}

/// In each lane, nibble `k` of word `j` becomes nibble `j` of word `k`.
#[inline(always)]
fn transpose_nibbles<const LANES: usize>(words: &mut [[u32; LANES]; 8]) {
    for (apart, kept) in [(4, 0x0000_ffff), (2, 0x00ff_00ff), (1, 0x0f0f_0f0f)] {
        for pair in 0..4 {
            let (first, shift) = (pair / apart * 2 * apart + pair % apart, 4 * apart);
            let (x, y) = (words[first], words[first + apart]);
            for lane in 0..LANES {
                words[first][lane] = x[lane] & kept | y[lane] << shift & !kept;
                words[first + apart][lane] = x[lane] >> shift & kept | y[lane] & !kept;
            }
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
        self.file.check()
    }

    fn read_nibbles(&self, range: Range<usize>, mut pairs: &mut [u8]) -> Option<Result<()>> {
        let are_pairs = self.packing.bits == 4 && self.columns.is_multiple_of(2);
        (are_pairs && self.has_plain_rows() && !self.is_too_wide()).then(|| {
            for (row, columns) in self.rows_of(range) {
                let own = pairs.split_off_mut(..columns.len() / 2).expect("there is room for all");
                self.with_words(row, |words| {
                    own.copy_from_slice(&words.as_flattened()[columns.start / 2..columns.end / 2]);
                });
            }
            self.file.check()
        })
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        let Packing { bits, axis: 1, is_transposed: false, .. } = self.packing else { return None };
        let start = 4 * (index / self.columns * self.words[1]) + index % self.columns * bits / 8;
        Some((self.file.bytes().as_ptr().wrapping_add(self.start + start), bits))
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        codes.iter_mut().zip(indices).for_each(|(code, &index)| *code = self.code(index));
        self.file.check()
    }
}

/// Two codes to a byte, of which the first is in the high bits.
struct HighFirst {
    file: Arc<Mapping>,
    start: usize,
}

pub(super) fn high_nibbles_first(part: &Part, len: usize) -> Result<TensorView<'static>> {
    let bytes = part.plain_bytes()?;
    if len.div_ceil(2).next_multiple_of(part.stored.dtype.size()) != bytes.len() {
        return Err(invalid(format!("it has {} bytes for {len} codes of 4 bits", bytes.len())));
    }
    let source = HighFirst { file: part.file.clone(), start: bytes.start };
    TensorView::from_source(Arc::new(source), DType::U8, &[len])
}

impl Source for HighFirst {
    fn read(&self, range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        let mut bytes =
            self.file.read(self.start + range.start / 2..self.start + range.end.div_ceil(2));
        if range.start % 2 == 1 && !range.is_empty() {
            (codes[0], bytes) = (bytes[0] & 15, &bytes[1..]);
            codes = &mut codes[1..];
        }
        let (pairs, last) = codes.as_chunks_mut();
        vectorised(
            #[inline(always)]
            || {
                for (pair, &byte) in pairs.iter_mut().zip(bytes) {
                    *pair = ((u16::from(byte) << 8 | u16::from(byte) >> 4) & 0x0f0f).to_le_bytes();
                }
            },
        );
        last.iter_mut().zip(bytes.last()).for_each(|(code, byte)| *code = byte >> 4);
        self.file.check()
    }

    fn read_nibbles(&self, range: Range<usize>, pairs: &mut [u8]) -> Option<Result<()>> {
        let bytes = self.file.read(self.start + range.start / 2..self.start + range.end / 2);
        let words = pairs.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0);
        vectorised(
            #[inline(always)]
            || {
                for (out, &word) in words {
                    let word = u32::from_le_bytes(word);
                    *out = (word >> 4 & 0x0f0f_0f0f | word << 4 & 0xf0f0_f0f0).to_le_bytes();
                }
            },
        );
        Some(self.file.check())
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        Some((self.file.bytes().as_ptr().wrapping_add(self.start + index / 2), 4))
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
        for (packing, id) in packings.chain(others).zip(1 << 32..) {
            let mut words = shape;
            words[packing.axis] = shape[packing.axis] * packing.bits / 32;
            let unpacker = Unpacker { file: file.clone(), start: 2, packing, columns, words, id };
            for range in [0..rows * columns, 30_001..50_000, 30_008..100_000] {
                let mut codes = vec![0; range.len()];
                unpacker.read(range.clone(), &mut codes).unwrap();
                assert!(
                    range.clone().map(|index| unpacker.code(index)).eq(codes.clone()),
                    "{id:x}"
                );
                if range.start % 8 == 0 {
                    read_in_pairs += usize::from(reads_pairs(&unpacker, range, &codes));
                }
            }
        }
        assert_eq!(read_in_pairs, 2 * 4);
    }

    #[test]
    fn nibbles_that_come_high_first_are_turned_round() {
        let bytes = Vec::from_iter((0..=u8::MAX).rev());
        let source =
            HighFirst { file: Arc::new(Mapping::of_bytes(String::new(), bytes)), start: 1 };
        let mut codes = [0; 400];
        source.read(8..408, &mut codes).unwrap();
        assert_eq!(codes[..4], [15, 10, 15, 9]);
        assert!(reads_pairs(&source, 8..408, &codes));
    }

    /// If it does, they must be these.
    fn reads_pairs(source: &dyn Source, range: Range<usize>, codes: &[u8]) -> bool {
        let mut pairs = vec![0; range.len() / 2];
        let result = source.read_nibbles(range, &mut pairs).map(Result::unwrap);
        let read = Vec::from_iter(pairs.iter().flat_map(|pair| [pair & 15, pair >> 4]));
        assert!(result.is_none() || read == codes);
        result.is_some()
    }
}
