//! Tensor files as checked views. A file is mapped, never loaded, and never changed.
//!
//! The formats are safetensors, NumPy's `.npy` and `.npz`, PyTorch's, GGUF, ONNX, HDF5, Zarr,
//! Paddle's, text, JSON and raw data. A sharded model, or any other folder of such files, is read as one input.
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
mod chunks;
mod config;
mod confine;
mod contents;
mod context;
mod cursor;
mod destination;
mod encode;
mod error;
mod folder;
mod ggml;
mod gguf;
mod gzip;
mod hdf5;
mod hints;
mod json;
mod limits;
mod mapping;
mod names;
mod npy;
mod onnx;
mod own_reports;
mod pickle;
mod quantized;
mod raw;
mod readers;
mod safetensors;
mod saved_rules;
mod shards;
mod snapshot;
mod source;
mod spill;
mod stored;
mod tensor_file;
mod text;
mod torch;
#[doc(hidden)]
pub mod unstable;
mod zarr;
mod zip;

pub use capture::Recorder;
pub use hints::Hints;
pub use snapshot::save_snapshot;
pub use tensor_file::TensorFile;
