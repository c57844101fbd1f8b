//! Bytes whose owner needs to know when they are read.

use std::panic::RefUnwindSafe;

use crate::Result;

/// The owner of a mapped file, which keeps few of its pages in memory and may lose them. See
/// `ViewBuilder::watched_by`.
pub trait Watcher: Sync + RefUnwindSafe {
    /// These bytes are about to be read. They may be one element, so this must be quick.
    fn reading(&self, bytes: &[u8]);

    /// Copies bytes that lie far from the last, with no need to keep what is around them. It is
    /// false if it has no such way, or that failed, and then they are read as any others.
    fn copy(&self, _bytes: &[u8], _out: &mut [u8]) -> bool {
        false
    }

    /// An error if any bytes that were read may have been wrong. It is asked for every tile.
    fn check(&self) -> Result<()>;
}
