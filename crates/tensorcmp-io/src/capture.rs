//! Captures: snapshots of a run, which also hold the order in which their tensors were computed.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde_json::json;
use tensorcmp::{
    DType, Error, ErrorCode, NamedTensors, Result, TensorView,
    unstable::{MODEL_INPUT, Source, ViewExt},
};

use crate::{
    destination::{Destination, unwritable},
    safetensors::metadata::{self, Kind},
    snapshot,
};

/// Writes a run's tensors as they are computed, so that they need not fit in memory together.
///
/// A comparison with such a file follows their order, and names the first that differs. The file
/// appears in [`Self::finish`], whole, or not at all. It replaces no file of tensors but an
/// earlier capture.
pub struct Recorder {
    path: PathBuf,
    /// A file that has no name, beside the one to come.
    spool: Arc<Spool>,
    tensors: NamedTensors<'static>,
    order: Vec<String>,
    gaps: BTreeMap<String, String>,
}

struct Spool(Mutex<File>);

impl Spool {
    fn at(&self, position: SeekFrom) -> io::Result<(MutexGuard<'_, File>, u64)> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(position).map(|offset| (file, offset))
    }
}

struct Spooled {
    spool: Arc<Spool>,
    start: u64,
    dtype: DType,
}

impl Source for Spooled {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        let position = SeekFrom::Start(self.start + (range.start * self.dtype.size()) as u64);
        let read = self.spool.at(position).and_then(|(mut file, _)| file.read_exact(codes));
        read.map_err(|error| Error::new(ErrorCode::Io, error.to_string()))
    }
}

impl Recorder {
    /// Begins a capture. It is an error now if the file could not be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let spool = Destination::new(path, Kind::Capture)
            .and_then(|destination| tempfile::tempfile_in(destination.folder()));
        let spool = Arc::new(Spool(Mutex::new(spool.map_err(|error| unwritable(path, &error))?)));
        let tensors = NamedTensors::new(path.display().to_string());
        Ok(Self { path: path.into(), spool, tensors, order: Vec::new(), gaps: BTreeMap::new() })
    }

    /// Adds the next tensor, under a name that is not yet taken.
    pub fn record(&mut self, name: &str, tensor: &TensorView) -> Result<()> {
        let failed = |error| unwritable(&self.path, &error);
        let (mut file, start) = self.spool.at(SeekFrom::End(0)).map_err(failed)?;
        tensor.chunks().try_for_each(|codes| file.write_all(&codes?).map_err(failed))?;
        let (spool, dtype) = (Arc::clone(&self.spool), tensor.dtype());
        let source = Arc::new(Spooled { spool, start, dtype });
        self.tensors.insert(name, TensorView::from_source(source, dtype, tensor.shape())?)?;
        self.order.push(name.into());
        Ok(())
    }

    /// Notes an output that cannot be recorded, and why. Reports list it under `not_compared`.
    pub fn record_gap(&mut self, name: &str, cause: &str) {
        self.gaps.insert(name.into(), cause.into());
    }

    /// Writes the file. Having recorded nothing, or only the model's inputs, is an error.
    pub fn finish(mut self) -> Result<()> {
        if self.order.iter().all(|name| name.starts_with(MODEL_INPUT)) {
            let error = Error::new(ErrorCode::Usage, "nothing was captured; did the model run?");
            return Err(error.at(self.path.display()));
        }
        self.tensors.set_order(&self.order);
        let [order, gaps] = [json!(self.order), json!(self.gaps)].map(|json| json.to_string());
        let mut more = vec![metadata::CAPTURE, (metadata::ORDER, &order)];
        more.extend((!self.gaps.is_empty()).then_some((metadata::GAPS, &gaps[..])));
        snapshot::save(&self.path, Kind::Capture, &self.tensors, &more)
    }
}
