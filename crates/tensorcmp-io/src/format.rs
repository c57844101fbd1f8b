//! Telling a file's format: by its content, and failing that by its name.

use std::path::Path;

use tensorcmp::Result;

use crate::{
    Hints, entry::invalid, folder::index, gguf, mapping::Mapping, npy, onnx, safetensors, text,
    torch, zip,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Npy,
    Safetensors,
    Index,
    /// A `.npz`, or a PyTorch file.
    Zip,
    Gzip,
    LegacyTorch,
    Gguf,
    Onnx,
    Text,
    Raw,
}

/// Files that would otherwise be misread, or get a message that misses the point.
const IMPOSTORS: [(&[u8], &str); 5] = [
    (b"version https://git-lfs", "a Git LFS pointer, not the data; fetch that with `git lfs pull`"),
    (b"<!DOCTYPE html", "a web page, as a failed download leaves"),
    (b"<html", "a web page, as a failed download leaves"),
    (b"\x89HDF\r\n", "an HDF5 file, which cannot be read"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an old Excel or other office file; export it as CSV"),
];

pub(crate) fn refuse_impostor(file: &[u8]) -> Result<()> {
    let starts_with =
        |start: &[u8]| file.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    match IMPOSTORS.iter().find(|(start, _)| starts_with(start)) {
        Some((_, what)) => Err(invalid(format!("it is {what}"))),
        None => Ok(()),
    }
}

/// In lower case.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Of what a gzipped file holds, and of any other file itself.
pub(crate) fn inner_extension(path: &Path) -> String {
    match extension(path) {
        own if own == "gz" => extension(&path.with_extension("")),
        own => own,
    }
}

/// Whether a name promises tensors, so that a folder may not pass over the file.
pub(crate) fn is_claimed_by(extension: &str) -> bool {
    matches!(extension, "safetensors" | "onnx" | "pb" | "csv" | "tsv" | "bin" | "raw")
        || self_describing(extension).is_some()
}

/// The formats with a magic number, which a file of that name must have.
fn self_describing(extension: &str) -> Option<&'static str> {
    match extension {
        "npy" => Some("a .npy"),
        "npz" => Some("a .npz"),
        "pt" | "pth" | "ckpt" => Some("a PyTorch"),
        "gguf" => Some("a GGUF"),
        _ => None,
    }
}

impl Format {
    pub(crate) fn of(file: &Mapping, extension: &str, hints: &Hints) -> Result<Self> {
        let head = file.read(0..file.len().min(4096));
        if head.is_empty() {
            let is_meant = hints.shape.as_ref().is_some_and(|shape| shape.contains(&0));
            return if is_meant { Ok(Self::Raw) } else { Err(invalid("the file is empty")) };
        }
        refuse_impostor(head)?;
        // Some formats have no magic number, so what was announced as raw data is given more trust.
        let may_be_raw = hints.dtype.is_some();
        let is_named_raw = may_be_raw && matches!(extension, "bin" | "raw");
        Ok(match extension {
            _ if npy::is_recognised(head) => Self::Npy,
            _ if safetensors::is_recognised(head) => Self::Safetensors,
            _ if zip::is_recognised(head) => Self::Zip,
            _ if gguf::is_recognised(head) => Self::Gguf,
            _ if torch::is_legacy(head) => Self::LegacyTorch,
            _ if zip::is_gzip(head) && !is_named_raw => Self::Gzip,
            _ if index::is_recognised(head) && !is_named_raw => Self::Index,
            _ if !is_named_raw && onnx::is_recognised(file, may_be_raw) => Self::Onnx,
            "txt" | "csv" | "tsv" => Self::Text,

            "safetensors" | "onnx" | "pb" | "npy" | "npz" | "pt" | "pth" | "ckpt" | "gguf"
                if head.iter().all(|&byte| byte == 0) =>
            {
                return Err(invalid("it starts with zeros, as an incomplete download can"));
            }
            "safetensors" => Self::Safetensors,
            "onnx" | "pb" => Self::Onnx,
            _ => match self_describing(extension) {
                Some(kind) => {
                    let doubt = if head.len() < 16 { "; it may be truncated" } else { "" };
                    return Err(invalid(format!("it does not start as {kind} file does{doubt}")));
                }
                None if is_named_raw => Self::Raw,
                None if text::is_recognised(head, may_be_raw || extension == "bin") => Self::Text,
                None => Self::Raw,
            },
        })
    }
}
