//! The memory that each thread keeps between tiles.

use std::cell::Cell;

use super::survey::Survey;
use crate::simd::CACHE_LINE;

/// Bytes that start on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(super) struct Buffer {
    storage: Vec<u8>,
}

impl Buffer {
    fn start(&self) -> usize {
        self.storage.as_ptr().addr().wrapping_neg() % CACHE_LINE
    }

    /// `len` bytes to overwrite.
    pub(super) fn take(&mut self, len: usize) -> &mut [u8] {
        if self.storage.len() < len + CACHE_LINE {
            self.storage = vec![0; len + CACHE_LINE];
        }
        let start = self.start();
        &mut self.storage[start..start + len]
    }

    pub(super) fn get(&self, offset: usize, len: usize) -> &[u8] {
        &self.storage[self.start() + offset..][..len]
    }
}

/// What is computed from a block's codes.
#[derive(Default)]
pub(super) struct Derived {
    /// Each side in each working type.
    pub decoded: [[Buffer; 2]; 2],
    pub survey: Survey,
}

/// What reading one operand takes.
#[derive(Default)]
pub(super) struct Space {
    /// For a tile.
    pub panel: Buffer,
    /// For a block.
    pub gathered: Buffer,
}

/// One thread's buffers. Each grows on first use, and those of a pair to under 1 MiB together,
/// or to 4 MiB for each side that is transposed and either quantised or in a large file.
#[derive(Default)]
pub(super) struct Workspace {
    pub sides: [Space; 2],
    /// For codes that were changed after they were read.
    pub altered: [Buffer; 2],
    pub derived: Derived,
    pub selection: Space,
    /// For the tolerances and `before`, each with room for its values in f64.
    pub extras: [(Space, Buffer); 2],
    pub steps: [Space; 2],
}

impl Workspace {
    /// Lends out the thread's workspace. A nested scan finds it gone and makes its own.
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SPARE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });
        let mut workspace = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut workspace);
        // This fails only while the thread is exiting, when there is no next time to save it for.
        let _ = SPARE.try_with(|spare| spare.set(Some(workspace)));
        result
    }
}
