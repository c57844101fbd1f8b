//! Reading a binary header from front to back, never beyond the file.

use std::ops::Range;

use tensorcmp::Result;

use crate::mapping::Mapping;

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub file: &'a Mapping,
    pub position: usize,
    /// What is being read, for the message if the file ends first.
    pub what: &'static str,
    pub big_endian: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(file: &'a Mapping, position: usize, what: &'static str) -> Self {
        Self { file, position, what, big_endian: false }
    }

    /// Passes over bytes without reading them.
    pub(crate) fn skip(&mut self, len: u64) -> Result<Range<usize>> {
        let range = self.file.range(self.position, len, self.what)?;
        self.position = range.end;
        Ok(range)
    }

    pub(crate) fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        self.skip(len).map(|range| self.file.read(range))
    }

    /// An unsigned integer of up to 8 bytes.
    pub(crate) fn number(&mut self, size: u64) -> Result<u64> {
        let (bytes, append) = (self.take(size)?.iter(), |number, &byte| number << 8 | byte as u64);
        Ok(if self.big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    }
}
