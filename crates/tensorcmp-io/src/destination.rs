//! Where a snapshot, a capture or a rules file is written. A test chooses a snapshot's path by itself, so that
//! replaces only its own kind. A caller names a capture's, so that spares only other files of tensors.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, ErrorKind},
    path::{Path, PathBuf},
};

use tensorcmp::{Error, ErrorCode};

use crate::{hints::Hints, safetensors::metadata::Kind, tensor_file::TensorFile};

/// A path that holds nothing, or a file that may be replaced.
pub(crate) struct Destination {
    /// Past any link, so that the link is kept.
    path: PathBuf,
    /// Those of the file that is there.
    permissions: Option<Permissions>,
}

impl Destination {
    pub(crate) fn new(path: &Path, kind: Kind) -> io::Result<Self> {
        let is_guarded =
            || kind == Kind::Snapshot || TensorFile::open(path, &Hints::default()).is_ok();
        Self::replacing(path, &kind.to_string(), |file| {
            Kind::of(file) == Some(kind) || !is_guarded()
        })
    }

    /// `is_replaceable` is asked about a file that is not empty. `kind` is what it should be.
    pub(crate) fn replacing(
        path: &Path,
        kind: &str,
        is_replaceable: impl Fn(File) -> bool,
    ) -> io::Result<Self> {
        let earlier = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(Self { path: path.into(), permissions: None });
            }
            earlier => earlier?,
        };
        if earlier.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        // Opening a pipe could wait for ever.
        if !earlier.is_file() || earlier.len() > 0 && !is_replaceable(File::open(path)?) {
            let cause = format!("it exists and is not a {kind}; remove it if it is not wanted");
            return Err(io::Error::new(ErrorKind::AlreadyExists, cause));
        }
        Ok(Self { path: path.canonicalize()?, permissions: Some(earlier.permissions()) })
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.path.with_file_name(".")
    }

    /// The file appears whole or not at all.
    pub(crate) fn write(
        self,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<()> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut builder = tempfile::Builder::new();
        // Those of any new file, less the umask; a temporary one would be private.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.tempfile_in(self.folder())?;
        if let Some(permissions) = self.permissions {
            file.as_file().set_permissions(permissions)?;
        }
        let mut out = BufWriter::new(file.as_file());
        write(&mut out)?;
        out.into_inner()?.sync_all()?;
        file.persist(self.path)?;
        Ok(())
    }
}

pub(crate) fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot be written: {error}")).at(path.display())
}
