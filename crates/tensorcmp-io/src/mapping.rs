//! A file's bytes, mapped into memory.
#![expect(unsafe_code)]

use std::{fs::File, io, path::Path};

use memmap2::Mmap;
use tensorcmp::{Error, ErrorCode, Result};

pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed =
            |error: io::Error| Error::new(ErrorCode::Io, format!("cannot be read: {error}"));
        // Asked before opening, since opening a pipe that has no writer would hang.
        let kind = path.metadata().map_err(failed)?.file_type();
        if !kind.is_file() {
            let what = if kind.is_dir() { "a directory" } else { "a pipe or a device" };
            return Err(Error::new(ErrorCode::Io, format!("it is {what}, not a file")));
        }
        let file = File::open(path).map_err(failed)?;
        // SAFETY: the mapping is read-only. As for any mapped file, we rely on nobody changing it
        // meanwhile; offsets are checked against the mapping's length, which cannot change.
        unsafe { Mmap::map(&file) }.map(Self).map_err(failed)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
