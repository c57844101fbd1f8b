//! A file's bytes, mapped into memory, without the two usual prices: a signal if the file is cut
//! short, and resident memory that grows to the size of the file.

#[cfg(unix)]
mod guard;
mod pages;

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    path::Path,
    sync::Arc,
};

use pages::Pages;
use tensorcmp::{Error, ErrorCode, Result, unstable::Watcher};

use crate::error::{truncated, unreadable};

/// A file of up to this many bytes is cheaper to read than to map.
const MAX_LOADED_LEN: u64 = 1 << 14;

const PIECE_LEN: usize = 1 << 20;

/// Whoever reads more than a header from [`Self::bytes`] must say so, through [`Watcher::reading`].
pub(crate) struct Mapping {
    /// What messages call the file.
    name: String,
    contents: Contents,
}

enum Contents {
    Loaded(Vec<u8>),
    /// These bytes of the pages.
    Mapped(Arc<Pages>, Range<usize>),
}

impl Mapping {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Asked before opening, since opening a pipe that has no writer would hang.
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            let what = if metadata.is_dir() { "a directory" } else { "a pipe or a device" };
            return Err(Error::new(ErrorCode::Io, format!("it is {what}, not a file")));
        }
        let name = path.display().to_string();
        let mapping = File::open(path).and_then(|mut file| match metadata.len() {
            len @ ..=MAX_LOADED_LEN => {
                let mut bytes = Vec::with_capacity(len as usize);
                file.by_ref().take(len).read_to_end(&mut bytes).map(|_| Self::of_bytes(name, bytes))
            }
            _ => Self::of_file(name, &file),
        });
        mapping.map_err(unreadable)
    }

    pub(crate) fn of_bytes(name: String, bytes: Vec<u8>) -> Self {
        Self { name, contents: Contents::Loaded(bytes) }
    }

    pub(crate) fn of_file(name: String, file: &File) -> io::Result<Self> {
        let pages = Arc::new(Pages::map(file)?);
        Ok(Self { name, contents: Contents::Mapped(pages.clone(), 0..pages.bytes().len()) })
    }

    /// Some of its bytes, as a file of their own.
    pub(crate) fn part(&self, bytes: Range<usize>) -> Self {
        let contents = match &self.contents {
            Contents::Loaded(all) => Contents::Loaded(all[bytes].into()),
            Contents::Mapped(pages, all) => {
                Contents::Mapped(pages.clone(), all.start + bytes.start..all.start + bytes.end)
            }
        };
        Self { name: self.name.clone(), contents }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::Loaded(bytes) => bytes,
            Contents::Mapped(pages, bytes) => &pages.bytes()[bytes.clone()],
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes().len()
    }

    pub(crate) fn is_mapped(&self) -> bool {
        matches!(self.contents, Contents::Mapped(..))
    }

    /// Where `len` bytes from `start` lie, if the file has them. `what` names them if it does not.
    pub(crate) fn range(&self, start: usize, len: u64, what: &str) -> Result<Range<usize>> {
        match start as u128 + u128::from(len) {
            end if end <= self.len() as u128 => Ok(start..end as usize),
            end => Err(truncated(what, end, self.len())),
        }
    }

    /// A short range that is known to be inside the file, to read now.
    pub(crate) fn read(&self, range: Range<usize>) -> &[u8] {
        let bytes = &self.bytes()[range];
        self.reading(bytes);
        bytes
    }

    /// A range of any length, to read in order.
    pub(crate) fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.bytes()[range].chunks(PIECE_LEN).inspect(|piece| self.reading(piece))
    }

    /// As [`Self::pieces`], for those who want a stream.
    pub(crate) fn stream(&self, range: Range<usize>) -> impl Read {
        Stream { file: self, rest: &self.bytes()[range] }
    }
}

impl Watcher for Mapping {
    #[inline]
    fn reading(&self, bytes: &[u8]) {
        if let Contents::Mapped(pages, _) = &self.contents {
            pages.reading(bytes);
        }
    }

    #[cfg(unix)]
    fn copy(&self, bytes: &[u8], out: &mut [u8]) -> bool {
        matches!(&self.contents, Contents::Mapped(pages, _) if pages.copy(bytes, out))
    }

    fn check(&self) -> Result<()> {
        match &self.contents {
            Contents::Mapped(pages, _) if !pages.are_whole() => {
                let cause =
                    "the file was cut short, or its storage failed, while it was being read";
                Err(Error::new(ErrorCode::Io, cause).at(&self.name))
            }
            _ => Ok(()),
        }
    }
}

struct Stream<'a> {
    file: &'a Mapping,
    rest: &'a [u8],
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.reading(&self.rest[..out.len().min(self.rest.len())]);
        self.rest.read(out)
    }
}
