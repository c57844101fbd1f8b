//! `Recorder`: the file that `capture` writes.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use pyo3::prelude::*;
use tensorcmp::{Error, ErrorCode};

use crate::{errors::contained, tensor::Tensor};

#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Recorder(Mutex<Option<tensorcmp_io::Recorder>>);

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, Option<tensorcmp_io::Recorder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn ended() -> Error {
    Error::new(ErrorCode::Usage, "the capture has ended")
}

#[pymethods]
impl Recorder {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        contained(|| Ok(Self(Mutex::new(Some(tensorcmp_io::Recorder::create(path)?)))))
    }

    fn record(&self, py: Python, name: &str, tensor: &Tensor) -> PyResult<()> {
        py.detach(|| {
            contained(|| self.lock().as_mut().ok_or_else(ended)?.record(name, tensor.view()))
        })
    }

    fn record_gap(&self, py: Python, name: &str, cause: &str) -> PyResult<()> {
        py.detach(|| {
            contained(|| {
                self.lock().as_mut().ok_or_else(ended)?.record_gap(name, cause);
                Ok(())
            })
        })
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        py.detach(|| contained(|| self.lock().take().ok_or_else(ended)?.finish()))
    }

    /// Frees the disk now, as a traceback can keep this object for long.
    fn discard(&self, py: Python) {
        py.detach(|| drop(self.lock().take()));
    }
}
