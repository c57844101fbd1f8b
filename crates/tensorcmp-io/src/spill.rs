//! Room for data that cannot be compared where it lies, such as text and compressed arrays.
//!
//! A little stays on the heap. More goes to a temporary file that has no name, so the system
//! removes it however the process ends.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
};

use tempfile::{SpooledData, SpooledTempFile};
use tensorcmp::{Error, ErrorCode, Result};

use crate::{hints::Interrupt, mapping::Mapping};

const MAX_HEAP_LEN: usize = 16 << 20;

const BUFFER_LEN: usize = 1 << 16;

/// All long decoding ends here, so this is where it looks for an interrupt.
const LEN_PER_LOOK: usize = 1 << 18;

/// So that no vector straddles two cache lines.
const ALIGNMENT: usize = 64;

pub(crate) struct Spill {
    out: BufWriter<SpooledTempFile>,
    len: usize,
    interrupt: Interrupt,
}

fn failed(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!(
        "a temporary file in {} cannot be written: {error}; TMPDIR chooses another folder",
        folder.display()
    );
    Error::new(ErrorCode::Io, message)
}

impl Spill {
    pub(crate) fn new(interrupt: Interrupt) -> Self {
        let file = SpooledTempFile::new(MAX_HEAP_LEN);
        Self { out: BufWriter::with_capacity(BUFFER_LEN, file), len: 0, interrupt }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Refuses at once what would fill the disk. On Windows the error comes when it is full.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub(crate) fn check_room(len: usize) -> Result<()> {
        #[cfg(unix)]
        if len > MAX_HEAP_LEN {
            let disk = rustix::fs::statvfs(std::env::temp_dir()).map_err(|e| failed(e.into()))?;
            let free = disk.f_bavail.saturating_mul(disk.f_frsize);
            // Some file systems have no size to report.
            if disk.f_blocks > 0 && free < len as u64 {
                let cause = format!("the data expands to {len} bytes, and only {free} are free");
                return Err(failed(io::Error::other(cause)));
            }
        }
        Ok(())
    }

    /// Where the bytes lie that `fill` pushes.
    pub(crate) fn add(
        &mut self,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Range<usize>> {
        self.push(&[0; ALIGNMENT][..self.len.wrapping_neg() % ALIGNMENT])?;
        let start = self.len;
        fill(self).map(|()| start..self.len)
    }

    #[inline]
    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        if (self.len + bytes.len()) / LEN_PER_LOOK != self.len / LEN_PER_LOOK {
            self.interrupt.go_on()?;
        }
        // Not `write_all`: later positions must be right even if this fails half-way.
        while !bytes.is_empty() {
            let written = self.out.write(bytes).map_err(failed)?;
            (self.len, bytes) = (self.len + written, &bytes[written..]);
        }
        Ok(())
    }

    pub(crate) fn finish(self, name: &str) -> Result<Mapping> {
        match self.out.into_inner().map_err(|error| failed(error.into_error()))?.into_inner() {
            SpooledData::InMemory(bytes) => Ok(Mapping::of_bytes(name.into(), bytes.into_inner())),
            SpooledData::OnDisk(file) => Mapping::of_file(name.into(), &file).map_err(failed),
        }
    }

    /// What `fill` pushes, as a file of its own to go on reading.
    pub(crate) fn apart(
        &self,
        name: &str,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Mapping> {
        let mut spill = Self::new(self.interrupt.clone());
        fill(&mut spill)?;
        spill.finish(name)
    }
}
