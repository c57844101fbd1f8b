//! Copying a tile of a transposed tensor into a row-major panel.
//!
//! A few columns at a time are copied whole into a small stage, so that memory is read in runs.
//! The stage, in cache and dense whatever the layout was, is then transposed in registers.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x16, u16x8, u32x4, u64x2};

use super::{
    buffer::Buffer,
    tile::{COLUMN_BYTES, Tile},
};
use crate::{
    TensorView,
    simd::{CACHE_LINE, Convert, Cpu, Decoded, Encoding, Lanes, MOST_LANES, dispatch, prefetch},
    tensor::{Run, Transposed, copy_runs, for_size},
};

/// How many columns ahead to prefetch. Each is likely to be on a page of its own.
const COLUMNS_AHEAD: usize = 8;

/// Likewise for the rows of a panel, which is too large for the cache.
const ROWS_AHEAD: usize = 8;

/// How much of each row of a panel is filled from a file at a time.
const FAR_STRIP_BYTES: usize = 4 * CACHE_LINE;

/// A cache line's worth of columns, at most.
type Stage = [[u8; COLUMN_BYTES]; CACHE_LINE];

pub(super) fn fill(
    view: &TensorView,
    matrix: &Transposed,
    tile: &Tile,
    panel: &mut [u8],
    pitch: usize,
    cpu: Cpu,
) {
    let (size, columns) = (view.dtype().size(), column_offsets(matrix, tile));
    let mut stage: Stage = [[0; COLUMN_BYTES]; CACHE_LINE];
    let (height, width) = (COLUMN_BYTES / size, CACHE_LINE / size);
    let mut runs = Vec::new();
    for (first_row, band) in tile.rows.clone().step_by(height).zip(panel.chunks_mut(height * pitch))
    {
        let rows = band.len() / pitch;
        runs.clear();
        runs.extend(matrix.rows.runs(first_row..first_row + rows));
        for first in (0..columns.len()).step_by(width) {
            let staged = &mut stage[..width.min(columns.len() - first)];
            for (column, out) in (first..).zip(staged.iter_mut()) {
                if let Some(ahead) = columns.get(column + COLUMNS_AHEAD) {
                    let start = view.memory.address((runs[0].offset + ahead) as usize / 8);
                    let lines = (0..=COLUMN_BYTES).step_by(CACHE_LINE);
                    lines.for_each(|line| prefetch(start.wrapping_add(line)));
                }
                let moved = |run: &Run| Run { offset: run.offset + columns[column], ..*run };
                copy_runs(view, runs.iter().map(moved), out);
            }
            let (staged, out) = (staged.as_flattened(), &mut band[first * size..]);
            for_size!(size, transpose(cpu, (staged, COLUMN_BYTES), rows, (out, pitch)));
        }
    }
}

/// Copies the codes of a range, if the view is transposed and the range has several of its rows.
pub(super) fn copy_rows(view: &TensorView, range: Range<usize>, out: &mut Vec<u8>) -> bool {
    const FEWEST_ROWS: usize = 8;
    let is_plain = view.storage.is_none() && view.element_bits() >= 8 && range.len() >= 1024;
    let matrix = is_plain.then(|| view.layout.as_transposed()).flatten();
    let Some(matrix) = matrix.filter(|own| range.len() >= FEWEST_ROWS * own.row_len) else {
        return false;
    };
    let (row_len, size) = (matrix.row_len, view.dtype().size());
    let rows = range.start / row_len..range.end.div_ceil(row_len);
    out.resize(rows.len() * row_len * size, 0);
    fill(
        view,
        &matrix,
        &Tile { rows, columns: 0..row_len, row_len },
        out,
        row_len * size,
        Cpu::best(),
    );
    out.drain(..range.start % row_len * size);
    out.truncate(range.len() * size);
    view.normalise(out);
    true
}

/// As [`fill`], for dense columns in a file, or for a view that is not in memory. It copies the
/// tile's whole piece of each column into `room`.
pub(super) fn fill_from_afar(
    view: &TensorView,
    matrix: &Transposed,
    tile: &Tile,
    (panel, pitch): (&mut [u8], usize),
    room: &mut Buffer,
    cpu: Cpu,
) {
    let (size, runs) = (view.dtype().size(), Vec::from_iter(matrix.rows.runs(tile.rows.clone())));
    let (width, column_len) = (FAR_STRIP_BYTES / size, tile.rows.len() * size);
    // As with a panel's rows, a power of two would put them all in one set of the cache.
    let stride = column_len + CACHE_LINE;
    for (strip, columns) in column_offsets(matrix, tile).chunks(width).enumerate() {
        let copies = room.take(columns.len() * stride);
        for (column, out) in columns.iter().zip(copies.chunks_mut(stride)) {
            let (moved, out) =
                (|run: &Run| Run { offset: run.offset + column, ..*run }, &mut out[..column_len]);
            match view.storage {
                Some(_) => copy_runs(view, runs.iter().map(moved), out),
                None => view.memory.copy_apart(moved(&runs[0]).offset as usize / 8, out),
            }
        }
        let out = &mut panel[strip * width * size..];
        for_size!(size, transpose(cpu, (copies, stride), tile.rows.len(), (out, pitch)));
    }
}

fn column_offsets(matrix: &Transposed, tile: &Tile) -> Vec<isize> {
    let offsets = |run: Run| (0..run.len as isize).map(move |k| run.offset + k * run.stride);
    matrix.columns.runs(tile.columns.clone()).flat_map(offsets).collect()
}

/// Copies columns of 32-bit words into rows. Each of the two has the words from one of its lines to
/// the next. Whole vectors are loaded, so the columns may lie far apart and share a set of the cache.
pub fn transpose_words(columns: (&[[u8; 4]], usize), rows: usize, out: (&mut [[u8; 4]], usize)) {
    transpose_words_on(Cpu::best(), columns, rows, out);
}

fn transpose_words_on(
    cpu: Cpu,
    (columns, stride): (&[[u8; 4]], usize),
    rows: usize,
    (out, pitch): (&mut [[u8; 4]], usize),
) {
    let count = columns.len().div_ceil(stride);
    let side = dispatch!(cpu, simd => transpose_wide_squares(simd, (columns, stride), [rows, count], (out, pitch)));
    for (column, source) in columns.chunks(stride).enumerate() {
        let first_row = if column < count / side * side { rows / side * side } else { 0 };
        (first_row..rows).for_each(|row| out[row * pitch + column] = source[row]);
    }
}

/// It gives their side.
#[inline(always)]
fn transpose_wide_squares<S: Convert>(
    simd: S,
    (columns, stride): (&[[u8; 4]], usize),
    [rows, count]: [usize; 2],
    (out, pitch): (&mut [[u8; 4]], usize),
) -> usize {
    let (side, mut lines) = (S::f32s::LEN, [S::f32s::splat(simd, 0.0); MOST_LANES]);
    for column in (0..count / side).map(|k| k * side) {
        for row in (0..rows / side).map(|k| k * side) {
            for k in 0..side {
                lines[k] =
                    Decoded.load(simd, columns[(column + k) * stride + row..].as_flattened());
            }
            simd.transpose(&mut lines);
            for (k, line) in lines[..side].iter().enumerate() {
                line.put(out.as_flattened_mut(), (row + k) * pitch + column);
            }
        }
    }
    side
}

/// Each of the two has the bytes from one of its lines to the next.
fn transpose<const SIZE: usize>(
    cpu: Cpu,
    (columns, stride): (&[u8], usize),
    rows: usize,
    (out, pitch): (&mut [u8], usize),
) {
    let (side, count, ahead) = (16 / SIZE, columns.len() / stride, ROWS_AHEAD * pitch);
    let (square_rows, square_columns) = (rows / side * side, count / side * side);
    dispatch!(cpu, simd => for row in (0..square_rows).step_by(side) {
        for k in row..row + side {
            for line in (0..count * SIZE).step_by(CACHE_LINE) {
                prefetch(out.as_ptr().wrapping_add(k * pitch + ahead + line));
            }
        }
        for column in (0..square_columns).step_by(side) {
            let source = &columns[column * stride + row * SIZE..];
            let out = &mut out[row * pitch + column * SIZE..];
            transpose_square::<_, SIZE>(simd, (source, stride), (out, pitch));
        }
    });
    for (column, source) in columns.chunks(stride).enumerate() {
        let first_row = if column < square_columns { square_rows } else { 0 };
        for row in first_row..rows {
            out[row * pitch + column * SIZE..][..SIZE]
                .copy_from_slice(&source[row * SIZE..][..SIZE]);
        }
    }
}

/// A square of 16 bytes a side. Interleaving its two halves log₂(side) times transposes it.
#[inline(always)]
fn transpose_square<S: Simd, const SIZE: usize>(
    simd: S,
    (columns, stride): (&[u8], usize),
    (out, pitch): (&mut [u8], usize),
) {
    let side = 16 / SIZE;
    let mut lines = [u8x16::splat(simd, 0); 16];
    for k in 0..side {
        lines[k] = u8x16::from_slice(simd, &columns[k * stride..][..16]);
    }
    for _ in 0..side.ilog2() {
        let before = lines;
        for k in 0..side / 2 {
            let (x, y) = (before[k], before[k + side / 2]);
            (lines[2 * k], lines[2 * k + 1]) = match SIZE {
                1 => x.interleave(y),
                2 => interleave_as::<S, u16x8<S>>(x, y),
                4 => interleave_as::<S, u32x4<S>>(x, y),
                _ => interleave_as::<S, u64x2<S>>(x, y),
            };
        }
    }
    for k in 0..side {
        lines[k].store_slice(&mut out[k * pitch..][..16]);
    }
}

#[inline(always)]
fn interleave_as<S: Simd, V: SimdBase<S, ByteVector = u8x16<S>>>(
    x: u8x16<S>,
    y: u8x16<S>,
) -> (u8x16<S>, u8x16<S>) {
    let (low, high) = V::from_bytes(x).interleave(V::from_bytes(y));
    (low.to_bytes(), high.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::transpose_words_on;
    use crate::Tier;

    #[test]
    fn words_keep_their_bits_on_every_tier() {
        let (stride, pitch, mut random) = (70, 41, fastrand::Rng::with_seed(1));
        // As floats these are NaNs, which must not be quietened.
        let words =
            Vec::from_iter((0..40 * stride).map(|_| (random.u32(..) | 0x7f80_0000).to_le_bytes()));
        for tier in Tier::available() {
            for (rows, count) in [(1, 1), (16, 16), (64, 40), (35, 17), (70, 3)] {
                let (columns, mut out) =
                    (&words[..(count - 1) * stride + rows], vec![[0; 4]; rows * pitch]);
                transpose_words_on(tier.cpu().unwrap(), (columns, stride), rows, (&mut out, pitch));
                for (place, &word) in out.iter().enumerate() {
                    let (row, column) = (place / pitch, place % pitch);
                    assert_eq!(
                        word,
                        if column < count { words[column * stride + row] } else { [0; 4] },
                        "{tier}"
                    );
                }
            }
        }
    }
}
