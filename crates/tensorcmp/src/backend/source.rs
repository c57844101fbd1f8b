//! Elements that are produced on demand.

use std::{ops::Range, panic::RefUnwindSafe};

use super::{DistributedArray, RunReader};
use crate::Result;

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
    fn run_reader(&self) -> Option<Box<dyn RunReader + '_>> {
        None
    }

    /// For unsigned codes of 4 bits: writes two to a byte, the first in the low bits. The range is
    /// of whole words of eight. `None` if it has no quick way.
    fn read_nibbles(&self, _range: Range<usize>, _pairs: &mut [u8]) -> Option<Result<()>> {
        None
    }

    /// See [`RunReader::upcoming`].
    fn upcoming(&self, _index: usize) -> Option<(*const u8, usize)> {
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
