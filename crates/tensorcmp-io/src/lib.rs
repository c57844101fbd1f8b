//! Tensor files as checked views. A file is mapped, never loaded, and never changed.
//!
//! ```
//! use tensorcmp::Comparison;
//! use tensorcmp_io::{Hints, TensorFile};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let actual = TensorFile::open("examples/actual.safetensors", &Hints::default())?;
//! let expected = TensorFile::open("examples/expected.safetensors", &Hints::default())?;
//! let report = Comparison::new().compare_named(&actual.tensors()?, &expected.tensors()?)?;
//! assert!(!report.passed());
//! # Ok::<(), tensorcmp::Error>(())
//! ```

mod entry;
mod mapping;
mod npy;
mod raw;
mod safetensors;
mod snapshot;

use std::path::Path;

use entry::{Entry, invalid};
use mapping::Mapping;
pub use snapshot::save_snapshot;
use tensorcmp::{DType, Error, NamedTensors, Result};

/// What to assume about data that does not say: a raw file, or a `.npy` saved as void.
///
/// Other files take no notice of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hints {
    /// The element type. Sub-byte types are packed in a raw file, and a byte each in a `.npy`.
    pub dtype: Option<DType>,
    /// The shape. Without one, a raw file is one-dimensional.
    pub shape: Option<Vec<usize>>,
    /// A oneDNN layout tag. Without one, the data is row-major.
    pub layout: Option<String>,
}

/// An open file of tensors.
///
/// The file must not be shortened while this exists: reading a mapped page that is gone ends the
/// process with a signal.
pub struct TensorFile {
    source: String,
    mapping: Mapping,
    entries: Vec<Entry>,
}

impl TensorFile {
    /// Opens a file and reads its header. The format is told from the content first, and then
    /// from the name. Every error names the file.
    pub fn open(path: impl AsRef<Path>, hints: &Hints) -> Result<Self> {
        let path = path.as_ref();
        let source = path.display().to_string();
        let locate = |error: Error| error.at(&source);
        let mapping = Mapping::open(path).map_err(locate)?;
        let entries = read_entries(path, mapping.bytes(), hints).map_err(locate)?;
        Ok(Self { source, mapping, entries })
    }

    /// The tensors, each checked against its bytes. One that has no name takes the file's.
    pub fn tensors(&self) -> Result<NamedTensors<'_>> {
        let mut tensors = NamedTensors::new(&self.source);
        for entry in &self.entries {
            let locate =
                |error: Error| error.at(format_args!("{}: tensor {:?}", self.source, entry.name));
            tensors
                .insert(&entry.name, entry.view(self.mapping.bytes()).map_err(locate)?)
                .map_err(locate)?;
        }
        Ok(tensors)
    }

    /// Whether the [`Hints`] were needed to read this file.
    pub fn used_hints(&self) -> bool {
        self.entries.iter().any(|entry| entry.hinted)
    }
}

fn read_entries(path: &Path, bytes: &[u8], hints: &Hints) -> Result<Vec<Entry>> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_named =
        |extension| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    let is_empty_on_purpose = hints.shape.as_ref().is_some_and(|shape| shape.contains(&0));
    if bytes.is_empty() && !is_empty_on_purpose {
        Err(invalid("the file is empty"))
    } else if npy::is_recognised(bytes) {
        npy::read(&name, bytes, hints).map(|entry| vec![entry])
    } else if safetensors::is_recognised(bytes) || is_named("safetensors") {
        safetensors::read(bytes)
    } else if is_named("npy") {
        Err(invalid("it does not start as a .npy file does"))
    } else {
        raw::read(&name, bytes, hints).map(|entry| vec![entry])
    }
}
