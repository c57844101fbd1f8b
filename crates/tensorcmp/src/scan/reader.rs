//! A block's codes: borrowed if they lie ready, and else copied.

use std::ops::Range;

use super::{
    buffer::{Buffer, Space},
    tile::{COLUMN_BYTES, Tile},
    transpose,
};
use crate::{
    DType, TensorView,
    simd::{CACHE_LINE, Cpu, GROUP},
    tensor::{Transposed, ViewRuns, copy_codes, copy_runs},
};

const MIN_FAR_BYTES: usize = 128 << 20;

/// Each column of a file takes a system call, which is worth making for this much.
const FAR_COLUMN_BYTES: usize = 4096;

/// Likewise for one that has to be decoded, and its scales looked up.
const DECODED_COLUMN_BYTES: usize = 2048;

/// Reads one operand of a scan.
pub(super) struct Reader<'a> {
    view: &'a TensorView<'a>,
    transposed: Option<Transposed>,
    is_remote: bool,
}

impl<'a> Reader<'a> {
    /// With `in_order`, tiles will be plain ranges whatever the layout.
    pub(super) fn new(view: &'a TensorView<'a>, in_order: bool) -> Self {
        let transposed = (!in_order).then(|| view.layout.as_transposed()).flatten();
        Self { view, transposed, is_remote: view.is_remote() }
    }

    pub(super) fn dtype(&self) -> DType {
        self.view.dtype()
    }

    pub(super) fn element_size(&self) -> usize {
        self.view.dtype().size()
    }

    /// Whether it is transposed in a mapped file that is too large to stay in memory. A page fault
    /// for each short piece of a column would cost far more than the piece does.
    fn is_far(&self) -> bool {
        let (view, bits) = (self.view, self.view.element_bits());
        let has_dense_columns = |matrix: &Transposed| matches!(matrix.rows.run_at(0), run if run.stride == bits as isize && run.len * matrix.row_len == view.len());
        view.memory.is_watched()
            && bits >= 8
            && view.len() >= MIN_FAR_BYTES / self.element_size()
            && self.transposed.as_ref().is_some_and(has_dense_columns)
    }

    /// How much of each column a tile should take, if it is transposed.
    pub(super) fn column_bytes(&self) -> usize {
        match self.transposed {
            Some(_) if self.is_far() => FAR_COLUMN_BYTES,
            Some(_) if self.view.storage.is_some() => DECODED_COLUMN_BYTES,
            _ => COLUMN_BYTES,
        }
    }

    pub(super) fn transposed_row_len(&self) -> Option<usize> {
        self.transposed.as_ref().map(|matrix| matrix.row_len)
    }

    /// This side as a matrix, if the tiles are cut to suit it. It is then read through a panel:
    /// a row-major copy of the tile.
    fn matrix(&self, tile: &Tile) -> Option<&Transposed> {
        self.transposed.as_ref().filter(|matrix| matrix.row_len == tile.row_len)
    }

    /// The bytes from one row of a panel to the next.
    fn pitch(&self, tile: &Tile) -> usize {
        // A power of two would put a whole column in one set of the cache.
        tile.columns.len() * self.element_size() + if tile.is_contiguous() { 0 } else { CACHE_LINE }
    }

    pub(super) fn fill_panel(&self, tile: &Tile, Space { panel, gathered }: &mut Space, cpu: Cpu) {
        if self.is_remote {
            // One round trip fetches the whole tile.
            let codes = panel.take(tile.columns.len() * self.element_size());
            copy_codes(self.view, tile.columns.clone(), codes);
        } else if let Some(matrix) = self.matrix(tile) {
            let pitch = self.pitch(tile);
            let panel = panel.take(tile.rows.len() * pitch);
            match self.column_bytes() > COLUMN_BYTES {
                true => transpose::fill_from_afar(
                    self.view,
                    matrix,
                    tile,
                    (panel, pitch),
                    gathered,
                    cpu,
                ),
                false => transpose::fill(self.view, matrix, tile, panel, pitch, cpu),
            }
        }
    }

    /// The address of the block that starts at `index`, and its bits per element. Those are 0
    /// where prefetching a plain range of bytes would not help.
    pub(super) fn upcoming(&self, tile: &Tile, index: usize) -> (*const u8, usize) {
        let own = self.view.upcoming(index).filter(|_| self.matrix(tile).is_none());
        own.unwrap_or((self.view.memory.address(0), 0))
    }

    /// For a tile whose values and steps one reading can give.
    pub(super) fn runs(&self, steps: &Self, tile: &Tile) -> Option<ViewRuns<'a>> {
        let is_plain = self.matrix(tile).is_none() && !self.is_remote;
        is_plain.then(|| self.view.run_reader(steps.view))?
    }

    /// The codes of a block, padded with zeros to whole groups. They are borrowed if they can be.
    pub(super) fn codes<'b>(
        &'b self,
        tile: &Tile,
        block: Range<usize>,
        panel: &'b Buffer,
        buffer: &'b mut Buffer,
    ) -> &'b [u8] {
        let (view, size) = (self.view, self.element_size());
        let (len, padded_len) = (block.len() * size, block.len().next_multiple_of(GROUP) * size);
        let is_disguised = view.is_disguised() && view.storage.is_none();
        let in_place = if self.matrix(tile).is_some() || self.is_remote {
            let (row, column) = (block.start / tile.row_len, block.start % tile.row_len);
            let row_start = (row - tile.rows.start) * self.pitch(tile);
            Some(panel.get(row_start + (column - tile.columns.start) * size, len))
        } else {
            view.dense_bytes(&block)
        };
        if let Some(codes) = in_place.filter(|_| len == padded_len && !is_disguised) {
            return codes;
        }
        let padded = buffer.take(padded_len);
        let (codes, padding) = padded.split_at_mut(len);
        match in_place {
            Some(source) => codes.copy_from_slice(source),
            None => copy_runs(view, view.layout.runs(block), codes),
        }
        if is_disguised {
            view.normalise(codes);
        }
        padding.fill(0);
        padded
    }
}
