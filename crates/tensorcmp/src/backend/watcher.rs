//! Bytes whose owner needs to know when they are read.

use std::panic::RefUnwindSafe;

use crate::Result;

/// The owner of a mapped file, which keeps few of its pages in memory and may lose them. See
/// `ViewBuilder::watched_by`.
pub trait Watcher: Sync + RefUnwindSafe {
    /// These bytes are about to be read. They may be one element, so this must be quick.
    fn reading(&self, bytes: &[u8]);

    /// An error if any bytes that were read may have been wrong. It is asked for every tile.
    fn check(&self) -> Result<()>;
}
