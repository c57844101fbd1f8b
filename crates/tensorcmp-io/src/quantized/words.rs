//! A matrix of 32-bit words in a file, read by rows however it is stored.

use std::{
    cell::RefCell,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tensorcmp::unstable::{prefetch, transpose_words, vectorised};

use crate::mapping::Mapping;

type Word = [u8; 4];

pub(super) struct Words {
    pub file: Arc<Mapping>,
    pub start: usize,
    /// The rows and columns, whichever way they are stored.
    pub shape: [usize; 2],
    is_transposed: bool,
    /// Set if a word's nibbles are for eight rows of codes, to the nibble of each. [`Self::with_row`]
    /// then gives a row of codes, eight to a word.
    pub regrouped: Option<[usize; 8]>,
    id: u64,
}

/// Some rows of words that are stored by columns. Reading a row alone would use a sliver of each
/// cache line.
#[derive(Default)]
struct Band {
    /// The matrix's id, and the number of the band.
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

impl Words {
    pub(super) fn new(
        file: Arc<Mapping>,
        start: usize,
        shape: [usize; 2],
        is_transposed: bool,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            file,
            start,
            shape,
            is_transposed,
            regrouped: None,
            id: NEXT_ID.fetch_add(1, Relaxed),
        }
    }

    fn stored(&self, first: usize, len: usize) -> &[Word] {
        self.file.read(self.start + 4 * first..self.start + 4 * (first + len)).as_chunks().0
    }

    /// A word as it is stored.
    pub(super) fn at(&self, [row, column]: [usize; 2]) -> u32 {
        let [rows, columns] = self.shape;
        let place = if self.is_transposed { column * rows + row } else { row * columns + column };
        u32::from_le_bytes(self.stored(place, 1)[0])
    }

    pub(super) fn is_too_wide(&self) -> bool {
        self.is_transposed && self.shape[1] > MOST_BAND_COLUMNS
    }

    /// The rows must not be [too wide](Self::is_too_wide).
    pub(super) fn with_row(&self, row: usize, work: impl FnOnce(&[Word])) {
        let [rows, columns, band_rows] = match (self.shape, self.regrouped) {
            ([rows, columns], Some(_)) => [8 * rows, columns / 8, 8 * REGROUPED_WORDS],
            ([rows, columns], None) => [rows, columns, BAND_ROWS],
        };
        if !self.is_transposed {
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
                match self.regrouped {
                    Some(order) => {
                        self.fill_regrouped(first / 8..end / 8, order, &mut band.words, pitch)
                    }
                    None => self.fill_band(first..end, &mut band.words, pitch),
                }
            }
            work(&band.words[row % band_rows * pitch..][..columns]);
        });
    }

    /// It takes a few columns at a time, and meanwhile fetches the next.
    fn fill_band(&self, band: Range<usize>, out: &mut [Word], pitch: usize) {
        let ([rows, columns], start) = (self.shape, self.file.bytes().as_ptr());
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

    fn fill_regrouped(
        &self,
        band: Range<usize>,
        order: [usize; 8],
        out: &mut [Word],
        pitch: usize,
    ) {
        const AHEAD: usize = 32;
        let ([rows, columns], start) = (self.shape, self.file.bytes().as_ptr());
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
            for (row, nibble) in order.into_iter().enumerate() {
                let own = staged[..width].as_flattened()[nibble..].as_flattened();
                let (own, out) = (bytemuck::cast_slice(own), &mut out[row * pitch + left..]);
                transpose_words((own, 8 * REGROUPED_WORDS), band.len(), (out, 8 * pitch));
            }
        }
    }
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
