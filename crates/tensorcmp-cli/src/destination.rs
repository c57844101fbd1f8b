//! What a report's path leads to, and how to write there without destroying anything.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Write},
    path::{self, Path, PathBuf},
};

use tempfile::NamedTempFile;
use tensorcmp_io::unstable::{DRAFT_PREFIX, holds_report};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Where a process finds its own descriptors, and where `/dev/stdout` leads.
const DESCRIPTOR_FOLDERS: [&str; 3] = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"];

pub(crate) struct Destination {
    given: PathBuf,
    /// With its links followed, even if they lead to no file yet.
    real: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It is replaced, whole or not at all.
    File,
    /// A pipe, a terminal or the like.
    Stream,
    /// One that the caller has opened for us, whatever it leads to.
    Descriptor(i32),
}

impl Destination {
    /// It opens nothing, so that a descriptor of our own is never taken for the caller's.
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let real = follow_links(path)?;
        let kind = match (descriptor(&real), fs::metadata(path)) {
            (Some(number), found) => found.map(|_| Kind::Descriptor(number))?,
            (None, Ok(found)) if platform::is_stream(&found) => Kind::Stream,
            (None, _) => Kind::File,
        };
        Ok(Self { given: path.into(), real, kind })
    }

    /// Whether `path` leads here too, by any spelling or link.
    pub(crate) fn is_at(&self, path: &Path) -> bool {
        let is_same_file = match [&*self.given, path].map(fs::metadata) {
            [Ok(own), Ok(other)] => own.is_file() && platform::are_the_same(&own, &other),
            _ => false,
        };
        is_same_file || follow_links(path).is_ok_and(|real| real == self.real)
    }

    /// Whether a report here and one there would spoil each other.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            // A shell may well join two of them, as with `2>&1`.
            (Kind::Descriptor(own), Kind::Descriptor(other)) => own == other,
            _ => self.is_at(&other.given) && self.real != Path::new("/dev/null"),
        }
    }

    pub(crate) fn holds_file(&self) -> bool {
        self.kind == Kind::File && self.real.is_file()
    }

    pub(crate) fn holds_report(&self) -> bool {
        self.holds_file() && holds_report(&self.real) == Ok(true)
    }

    /// Finds out whether a file can be put here, and leaves no trace.
    pub(crate) fn probe(&self) -> io::Result<()> {
        match self.kind {
            Kind::File => self.draft(self.replaceable()?.as_ref()).map(drop),
            Kind::Stream | Kind::Descriptor(_) => Ok(()),
        }
    }

    pub(crate) fn write(&self, text: &str) -> io::Result<()> {
        let mut stream = match self.kind {
            Kind::File => return self.replace(text),
            Kind::Stream => File::options().append(true).open(&self.given)?,
            Kind::Descriptor(number) => platform::duplicate(number)?,
        };
        match stream.write_all(text.as_bytes()) {
            // As for the text, a reader that has seen enough changes nothing.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }

    /// Gets rid of a report that could not be replaced, as on a full disk.
    pub(crate) fn discard(&self) {
        if self.holds_report() && fs::remove_file(&self.real).is_err() {
            // A folder may be read-only, and the file in it not. After this, nothing is left to try.
            let _ = File::create(&self.real);
        }
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let earlier = self.replaceable()?;
        let mut draft = self.draft(earlier.as_ref())?;
        draft.write_all(text.as_bytes())?;
        match earlier {
            Some(_) => draft.persist(&self.real)?,
            None => draft.persist_noclobber(&self.real)?,
        };
        Ok(())
    }

    /// The file that is here, if any. It is [`ErrorKind::AlreadyExists`] if that must be kept.
    fn replaceable(&self) -> io::Result<Option<Metadata>> {
        let found = match fs::metadata(&self.real) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        if found.is_dir() {
            Err(ErrorKind::IsADirectory.into())
        } else if found.is_file() && (found.len() == 0 || self.holds_report()) {
            Ok(Some(found))
        } else {
            Err(ErrorKind::AlreadyExists.into())
        }
    }

    fn draft(&self, earlier: Option<&Metadata>) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        // Those of any new file, less the umask; a temporary one would be private.
        #[cfg(unix)]
        if earlier.is_none() {
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        let draft = builder.prefix(DRAFT_PREFIX).tempfile_in(self.real.with_file_name("."))?;
        if let Some(earlier) = earlier {
            platform::copy_owner(earlier, draft.as_file());
            draft.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(draft)
    }
}

/// It stops at a descriptor, which looks like a link to its file but also has a place in it.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let ends_in_slash = path.to_string_lossy().ends_with(path::is_separator);
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), ends_in_slash)
        else {
            return Err(ErrorKind::IsADirectory.into());
        };
        let real = folder.canonicalize()?.join(name);
        match real.read_link() {
            Ok(target) if descriptor(&real).is_none() => path = real.with_file_name(target),
            _ => return Ok(real),
        }
    }
    path.canonicalize()
}

fn descriptor(real: &Path) -> Option<i32> {
    let number = real.file_name()?.to_str()?.parse().ok()?;
    let mut folders = DESCRIPTOR_FOLDERS.iter().flat_map(fs::canonicalize);
    folders.any(|folder| Some(&*folder) == real.parent()).then_some(number)
}

#[cfg(unix)]
mod platform {
    use std::{
        fs::{File, Metadata},
        io,
        os::{
            fd::BorrowedFd,
            unix::fs::{FileTypeExt, MetadataExt, fchown},
        },
    };

    pub(super) fn is_stream(found: &Metadata) -> bool {
        found.file_type().is_fifo() || found.file_type().is_char_device()
    }

    pub(super) fn are_the_same(x: &Metadata, y: &Metadata) -> bool {
        (x.dev(), x.ino()) == (y.dev(), y.ino())
    }

    /// As far as this user may: the mode of a file means little under another group.
    pub(super) fn copy_owner(from: &Metadata, to: &File) {
        let _ = fchown(to, None, Some(from.gid()));
        let _ = fchown(to, Some(from.uid()), None);
    }

    /// Opening it again by its name would lose its place in the file, and could write to a file
    /// that the caller opened only to read.
    #[expect(unsafe_code)]
    pub(super) fn duplicate(number: i32) -> io::Result<File> {
        // SAFETY: it was open before this run opened anything, so it is the caller's, and nothing
        // here closes it.
        unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned().map(File::from)
    }
}

#[cfg(not(unix))]
mod platform {
    use std::{
        fs::{File, Metadata},
        io,
    };

    pub(super) fn is_stream(found: &Metadata) -> bool {
        !found.is_file() && !found.is_dir()
    }

    pub(super) fn are_the_same(_: &Metadata, _: &Metadata) -> bool {
        false
    }

    pub(super) fn copy_owner(_: &Metadata, _: &File) {}

    pub(super) fn duplicate(_: i32) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
