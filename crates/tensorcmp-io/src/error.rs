//! The errors that readers share.

use std::io;

use tensorcmp::{Error, ErrorCode, Result};

pub(crate) const TRUNCATED: &str = "the file is truncated, as by an incomplete download";

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidFile, message)
}

pub(crate) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::UnsupportedDtype, message)
}

pub(crate) fn unreadable(error: io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot be read: {error}"))
}

/// `what` needs the file to be `needed` bytes long.
pub(crate) fn truncated(what: &str, needed: u128, len: usize) -> Error {
    invalid(format!("{TRUNCATED}: {what} ends at byte {needed}, but the file has {len} bytes"))
}

/// For a file that lacks the magic number of its format. `kind` is such as "a GGUF".
pub(crate) fn wrong_start(kind: &str, file: &[u8]) -> Error {
    let doubt = if file.len() < 16 { "; it may be truncated" } else { "" };
    invalid(format!("it does not start as {kind} file does{doubt}"))
}

pub(crate) fn locate(error: Error, file: &str, tensor: &str) -> Error {
    match tensor {
        "" => error.at(file),
        _ => error.at(format_args!("{file}: tensor {tensor:?}")),
    }
}

/// Enough of a file's text for a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const MAX_LEN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MAX_LEN)]);
    format!("{start}{}", if text.len() > MAX_LEN { "…" } else { "" })
}

/// A name must be UTF-8: with bad bytes replaced, two that differ could pair.
pub(crate) fn utf8_name(bytes: &[u8]) -> Result<&str> {
    let shown = || bytes[..bytes.len().min(60)].escape_ascii();
    str::from_utf8(bytes).map_err(|_| invalid(format!("the name \"{}\" is not UTF-8", shown())))
}
