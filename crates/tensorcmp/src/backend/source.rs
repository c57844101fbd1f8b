//! Elements that are produced on demand.

use std::{ops::Range, panic::RefUnwindSafe};

use super::DistributedArray;
use crate::Result;

/// In most quantised formats, this many neighbours have one step.
pub const SHARING_A_STEP: usize = 16;

/// A row of elements that is not in memory as it stands: in a file, quantised, or on a device that
/// we cannot compute on. See `TensorView::from_source`.
///
/// Elements come as their bit patterns: little-endian, with a byte for each sub-byte element.
pub trait Source: Send + Sync + RefUnwindSafe {
    /// Fills `codes` with the elements in `range`. Several threads may ask at once.
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()>;

    /// Fills `codes` with the elements at `indices`, of which there is at least one.
    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        /// Reading across a gap this short costs less than another call.
        const NEAR: usize = 256;
        let size = codes.len() / indices.len();
        let (mut out, mut span) = (codes.chunks_exact_mut(size), Vec::new());
        let clusters = indices.chunk_by(|&x, &y| (x..x + NEAR).contains(&y));
        for cluster in clusters.flat_map(|cluster| cluster.chunks(NEAR)) {
            let range = cluster[0]..cluster[cluster.len() - 1] + 1;
            span.resize(range.len() * size, 0);
            self.read(range.clone(), &mut span)?;
            for (index, code) in cluster.iter().zip(&mut out) {
                code.copy_from_slice(&span[(index - range.start) * size..][..size]);
            }
        }
        Ok(())
    }

    /// For quantised values, a quicker way than to read them and then their steps, if it has one.
    fn step_reader(&self) -> Option<Box<dyn StepReader + '_>> {
        None
    }

    /// Whether each call is a round trip to a device. Calls are then few and large, and come from
    /// the thread that began the comparison.
    fn is_remote(&self) -> bool {
        false
    }

    /// For a remote source whose elements a cluster's workers can scan.
    fn distributed(&self) -> Option<DistributedArray<'_>> {
        None
    }
}

/// Reads quantised values together with their steps. One thread asks it for many ranges in turn.
pub trait StepReader {
    /// It gives the number of `steps` that it has written: one for each element, or one for each
    /// [`SHARING_A_STEP`]. The range's length is a multiple of that. `None` declines this range.
    fn read(
        &mut self,
        range: Range<usize>,
        values: &mut [f32],
        steps: &mut [f32],
    ) -> Option<Result<usize>>;

    /// Where the elements from `index` on are stored, and in how many bits each, rounded up. The
    /// scan prefetches them.
    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)>;
}
