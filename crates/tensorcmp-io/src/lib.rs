//! Tensor files as checked views. A file is mapped, never loaded, and never changed.
//!
//! The formats are safetensors, NumPy's `.npy` and `.npz`, PyTorch's, GGUF, ONNX, text and raw
//! data. A sharded model, or any other folder of such files, is read as one input.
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

mod capture;
mod cursor;
mod encode;
mod entry;
mod folder;
mod format;
mod gguf;
mod limits;
mod mapping;
mod npy;
mod onnx;
mod raw;
mod reading;
mod safetensors;
mod snapshot;
mod spill;
mod text;
mod torch;
#[doc(hidden)]
pub mod unstable;
mod zip;

use std::{collections::HashMap, fmt, path::Path, sync::Arc};

pub use capture::Recorder;
use entry::{Entry, Order, Stored};
use mapping::Mapping;
use reading::Reading;
pub use snapshot::save_snapshot;
use tensorcmp::{DType, Error, ErrorCode, NamedTensors, Result, TensorView, unstable::NamedExt};

/// What to assume about data that does not say: a raw file, text, or a `.npy` saved as void.
///
/// Other files take no notice of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hints {
    /// The element type. Sub-byte types are packed in a raw file, and a byte each in a `.npy`.
    /// Text is rounded to it.
    pub dtype: Option<DType>,
    /// The shape. Without one, a raw file is one-dimensional.
    pub shape: Option<Vec<usize>>,
    /// A oneDNN layout tag. Without one, the data is row-major.
    pub layout: Option<String>,
    /// How the user can give a `dtype`, to end the message for data that needs one.
    dtype_advice: Option<String>,
}

impl Hints {
    fn missing_dtype(&self, cause: &str) -> Error {
        let advice = self.dtype_advice.iter().map(String::as_str);
        let parts: Vec<_> = [cause].into_iter().chain(advice).collect();
        Error::new(ErrorCode::MissingDtype, parts.join("; "))
    }
}

/// An open input: a file of tensors with those that it refers to, or a folder.
///
/// If a file is cut short meanwhile, comparing its tensors is an error. To that end, on Unix, a
/// handler for SIGBUS is installed while any file is mapped. It passes on the faults of others.
pub struct TensorFile {
    source: String,
    entries: Vec<Entry>,
    /// Those that the entries lie in, by address.
    files: HashMap<usize, Arc<Mapping>>,
    spill: Arc<Mapping>,
    used_hints: bool,
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({:?})", self.source)
    }
}

impl TensorFile {
    /// Opens a file or a folder, and reads the headers. A format is told from the content first,
    /// and then from the name. Every error names the file.
    pub fn open(path: impl AsRef<Path>, hints: &Hints) -> Result<Self> {
        let (path, mut reading) = (path.as_ref(), Reading::new(hints));
        let source = path.display().to_string();
        let entries = match path.is_dir() {
            true => folder::read(path, &mut reading)?,
            false => reading.file(path)?.named_after(path),
        };
        let locate = |error: Error| error.at(&source);
        reading.check_limits(&entries).map_err(locate)?;
        let spill = Arc::new(reading.spill.finish(&source).map_err(locate)?);
        let files = entries.iter().filter_map(|entry| entry.tensor.as_ref().ok()?.file());
        let mut files: HashMap<_, _> =
            files.map(|file| (Arc::as_ptr(file).addr(), file.clone())).collect();
        files.shrink_to_fit();
        Ok(Self { source, entries, files, spill, used_hints: reading.used_hints })
    }

    /// The tensors, each checked against its bytes. One that has no name takes the file's, and one
    /// that cannot be read is listed with the cause.
    pub fn tensors(&self) -> Result<NamedTensors<'_>> {
        self.named(&self.entries)
    }

    fn named(&self, entries: &[Entry]) -> Result<NamedTensors<'_>> {
        let mut tensors = NamedTensors::new(&self.source);
        for Entry { name, tensor, is_plain, .. } in entries {
            let view = tensor.as_ref().map_err(Error::clone);
            let inserted = match view.and_then(|stored| self.view(name, stored)) {
                Ok(view) => tensors.insert(name, view),
                Err(error) => tensors.insert_unreadable(name, error),
            };
            inserted.map_err(|error| error.at(&self.source))?;
            if let Ok(Stored { order: Order::Quantised(format), .. }) = tensor {
                tensors.set_quantised(name, format.name, format.bound());
            }
            if *is_plain {
                tensors.set_plain(name);
            }
        }
        tensors.set_order(capture::order(entries));
        Ok(tensors)
    }

    fn view(&self, name: &str, stored: &Stored) -> Result<TensorView<'_>> {
        let file = stored.file().map_or(&self.spill, |file| &self.files[&Arc::as_ptr(file).addr()]);
        stored.view(file).map_err(|error| reading::locate(error, file.name(), name))
    }
}
