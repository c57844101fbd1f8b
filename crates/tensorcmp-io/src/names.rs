//! The parts of a file's name.

use std::{borrow::Cow, path::Path};

pub(crate) fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// `x.txt.gz` holds `x.txt`.
fn unzipped(path: &Path) -> &Path {
    match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        true => Path::new(path.file_stem().unwrap_or_default()),
        false => path,
    }
}

/// `x.txt` and `x.txt.gz` are both `x`.
pub(crate) fn stem(path: &Path) -> Cow<'_, str> {
    unzipped(path).file_stem().unwrap_or_default().to_string_lossy()
}

/// In lower case. `x.txt` and `x.txt.gz` both have `txt`.
pub(crate) fn extension(path: &Path) -> String {
    unzipped(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
