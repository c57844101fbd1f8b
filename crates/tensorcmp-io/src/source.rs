//! A file that is open for a reader, with any gzip undone.

use std::path::Path;

use tensorcmp::Result;

use crate::{error::invalid, hints::Hints, mapping::Mapping};

const HEAD_LEN: usize = 4096;

/// Files that would otherwise be misread, or get a message that misses the point.
const KNOWN_NON_TENSOR_FILES: [(&[u8], &str); 4] = [
    (b"version https://git-lfs", "a Git LFS pointer, not the data; fetch that with `git lfs pull`"),
    (b"<!DOCTYPE html", "a web page, as a failed download leaves"),
    (b"<html", "a web page, as a failed download leaves"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an old Excel or other office file; export it as CSV"),
];

pub(crate) struct Source<'a> {
    pub path: &'a Path,
    pub file: Mapping,
    pub extension: String,
    pub hints: &'a Hints,
    /// It is being read as one of several, so it stands for no others.
    pub is_shard: bool,
}

impl Source<'_> {
    /// Enough of its start to recognise a format by.
    pub(crate) fn head(&self) -> &[u8] {
        self.file.read(0..self.file.len().min(HEAD_LEN))
    }

    pub(crate) fn is_like_text(&self) -> bool {
        let is_control = |byte: &u8| *byte < b' ' && !b"\t\n\r\x0c\x1a\x1b".contains(byte);
        !self.head().iter().any(is_control)
    }

    /// Raw data can look like anything, so formats with no magic number must then ask for more.
    pub(crate) fn may_be_raw(&self) -> bool {
        self.hints.dtype.is_some()
    }

    /// Whether both its name and the caller say that it is raw data.
    pub(crate) fn is_named_raw(&self) -> bool {
        self.may_be_raw() && matches!(&*self.extension, "bin" | "raw")
    }
}

pub(crate) fn refuse_known_non_tensors(file: &[u8]) -> Result<()> {
    let starts_with =
        |start: &[u8]| file.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    match KNOWN_NON_TENSOR_FILES.iter().find(|(start, _)| starts_with(start)) {
        Some((_, what)) => Err(invalid(format!("it is {what}"))),
        None => Ok(()),
    }
}
