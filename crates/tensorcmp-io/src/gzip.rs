//! Inflating a gzipped file, or any other stream.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use tensorcmp::Result;

use crate::{error::invalid, mapping::Mapping, spill::Spill};

pub(crate) fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(b"\x1f\x8b\x08")
}

pub(crate) fn gunzip(file: &Mapping, spill: &Spill) -> Result<Mapping> {
    let stream = MultiGzDecoder::new(file.stream(0..file.len()));
    spill.apart(file.name(), |spill| drain(stream, |piece| spill.push(piece)).map(drop))
}

/// Hands over all of a stream, and returns its length.
pub(crate) fn drain(
    mut stream: impl Read,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<usize> {
    let damaged = |error| invalid(format!("its compressed data is damaged or truncated: {error}"));
    let (mut buffer, mut total) = ([0; 1 << 15], 0);
    while let len @ 1.. = stream.read(&mut buffer).map_err(damaged)? {
        take(&buffer[..len])?;
        total += len;
    }
    Ok(total)
}
