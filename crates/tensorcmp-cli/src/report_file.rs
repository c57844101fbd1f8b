//! A file that a report is written to. It appears whole or not at all.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use tensorcmp::{Error, ErrorCode, Result};

pub(crate) struct ReportFile {
    /// With its links followed.
    path: PathBuf,
    /// `None` for a device or a pipe, which must be written to and not replaced.
    draft: Option<NamedTempFile>,
}

impl ReportFile {
    /// Finds out now, and not after a long run, whether the file can be written.
    pub(crate) fn create<'a>(
        path: &Path,
        mut inputs: impl Iterator<Item = &'a Path>,
    ) -> Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        if inputs.any(|input| input.canonicalize().is_ok_and(|input| input == target)) {
            let message = "it is an input, so the report cannot be written there";
            return Err(Error::new(ErrorCode::Usage, message).at(path.display()));
        }
        let mut builder = tempfile::Builder::new();
        // Those of any new file, less the umask; a temporary one would be private.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let draft = match fs::metadata(&target) {
            Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => Ok(None),
            _ => builder.tempfile_in(target.with_file_name(".")).map(Some),
        };
        Ok(Self { draft: draft.map_err(|error| unwritable(path, &error))?, path: target })
    }

    pub(crate) fn write(self, text: &str) -> Result<()> {
        let written = match self.draft {
            None => fs::write(&self.path, text),
            Some(mut draft) => draft.write_all(text.as_bytes()).and_then(|()| {
                draft.persist(&self.path).map(drop).map_err(|failure| failure.error)
            }),
        };
        written.map_err(|error| unwritable(&self.path, &error))
    }
}

/// The error's own text would name the temporary file.
fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot be written: {}", error.kind())).at(path.display())
}
