//! `Input`: one side of a comparison of named tensors.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensorcmp::{NamedTensors, Result};
use tensorcmp_io::{Hints, TensorFile};

use crate::{errors::contained, tensor::Tensor};

#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Input(Contents);

enum Contents {
    Leaves { source: String, leaves: Vec<(String, Py<Tensor>)> },
    File { file: TensorFile, names_matter: bool },
}

impl Input {
    pub(crate) fn tensors(&self) -> Result<NamedTensors<'_>> {
        match &self.0 {
            Contents::Leaves { source, leaves } => {
                let mut tensors = NamedTensors::new(source).names_matter(true);
                for (name, tensor) in leaves {
                    tensors
                        .insert(name, tensor.get().view().clone())
                        .map_err(|error| error.at(source))?;
                }
                Ok(tensors)
            }
            Contents::File { file, names_matter } => {
                Ok(file.tensors()?.names_matter(*names_matter))
            }
        }
    }
}

#[pymethods]
impl Input {
    #[staticmethod]
    fn of_leaves(source: String, leaves: Vec<(String, Py<Tensor>)>) -> Self {
        Self(Contents::Leaves { source, leaves })
    }

    #[staticmethod]
    #[pyo3(signature = (path, names_matter = false))]
    fn of_file(py: Python, path: PathBuf, names_matter: bool) -> PyResult<Self> {
        let file = py.detach(|| contained(|| TensorFile::open(path, &Hints::default())))?;
        Ok(Self(Contents::File { file, names_matter }))
    }

    fn save_snapshot(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| contained(|| tensorcmp_io::save_snapshot(path, &self.tensors()?)))
    }
}
