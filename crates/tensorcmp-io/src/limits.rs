//! The limits that all readers share. Each is far above what real files need.

use tensorcmp::Result;

use crate::error::invalid;

/// NumPy's own.
pub(crate) const RANK: usize = 64;

/// That of safetensors, in bytes.
pub(crate) const HEADER_LEN: usize = 100_000_000;

pub(crate) const TENSORS: usize = 1_000_000;

/// Of containers, graphs, arrays and folders.
pub(crate) const DEPTH: usize = 100;

/// In bytes, for a name that is put together from those of the containers around a tensor.
pub(crate) const PATH_LEN: usize = 4096;

/// Tensors may share and repeat their bytes, so a small file could ask for endless work.
pub(crate) fn elements(stored_bytes: usize) -> usize {
    stored_bytes.saturating_mul(1024).saturating_add(1 << 32)
}

/// `what` is a plural, such as "dimensions".
pub(crate) fn check(count: impl TryInto<u64>, limit: usize, what: &str) -> Result<usize> {
    match count.try_into().unwrap_or(u64::MAX) {
        count if count <= limit as u64 => Ok(count as usize),
        count => Err(invalid(format!("it has {count} {what}; the limit is {limit}"))),
    }
}
