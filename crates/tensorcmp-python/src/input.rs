//! `Input`: one operand of a comparison of named tensors.

use std::{path::PathBuf, sync::atomic::Ordering};

use pyo3::prelude::*;
use tensorcmp::{Error, ErrorCode, NamedTensors, Result, TensorView};
use tensorcmp_io::{
    Hints, TensorFile,
    unstable::{agrees_with_hint, hints_with_dtype_advice, with_interrupt},
};

use crate::{errors::contained, signals::abandoned_on_signal, tensor::Tensor};

#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Input(Contents);

enum Contents {
    Leaves { source: String, leaves: Vec<(String, Py<Tensor>)>, names_matter: bool },
    File { file: TensorFile, hints: Box<Hints>, names_matter: bool },
}

/// What the caller says about a file, as `tensorcmp._files` passes it on.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Description {
    format: Option<String>,
    dtype: Option<String>,
    shape: Option<Vec<usize>>,
    layout: Option<String>,
    dtype_advice: String,
}

impl Description {
    fn into_hints(self) -> Result<Hints> {
        let mut hints = hints_with_dtype_advice(self.dtype_advice);
        hints.dtype = self.dtype.as_deref().map(str::parse).transpose()?;
        (hints.format, hints.shape, hints.layout) = (self.format, self.shape, self.layout);
        Ok(hints)
    }
}

impl Input {
    pub(crate) fn tensors(&self) -> Result<NamedTensors<'_>> {
        match &self.0 {
            Contents::Leaves { source, leaves, names_matter } => {
                let mut tensors = NamedTensors::new(source).names_matter(*names_matter);
                for (name, tensor) in leaves {
                    tensors
                        .insert(name, tensor.get().view().clone())
                        .map_err(|error| error.at(source))?;
                }
                Ok(tensors)
            }
            Contents::File { file, names_matter, .. } => {
                Ok(file.tensors()?.names_matter(*names_matter))
            }
        }
    }

    pub(crate) fn only_tensor(&self) -> Result<TensorView<'_>> {
        let tensors = self.tensors()?;
        if let Some((_, error)) = tensors.unreadable().next() {
            return Err(error.clone());
        }
        match tensors.iter().collect::<Vec<_>>()[..] {
            [(_, tensor)] => Ok(tensor.clone()),
            ref all => {
                let count = all.len();
                let message =
                    format!("it has {count} tensors, but actual and expected are one each");
                Err(Error::new(ErrorCode::Usage, message).at(tensors.source()))
            }
        }
    }
}

#[pymethods]
impl Input {
    #[staticmethod]
    #[pyo3(signature = (source, leaves, *, names_matter = true))]
    fn of_leaves(source: String, leaves: Vec<(String, Py<Tensor>)>, names_matter: bool) -> Self {
        Self(Contents::Leaves { source, leaves, names_matter })
    }

    #[staticmethod]
    #[pyo3(signature = (path, description = None, *, names_matter = false))]
    fn of_file(
        py: Python,
        path: PathBuf,
        description: Option<Description>,
        names_matter: bool,
    ) -> PyResult<Self> {
        abandoned_on_signal(py, move |is_abandoned| {
            let hints = description.map(Description::into_hints).transpose();
            let hints = hints.map_err(|error| error.at(path.display()))?.unwrap_or_default();
            let hints = with_interrupt(hints, move || is_abandoned.load(Ordering::Relaxed));
            let file = TensorFile::open(&path, &hints)?;
            Ok(Self(Contents::File { file, hints: Box::new(hints), names_matter }))
        })
    }

    /// Whether this is a file that was read with its hint for a property, or says the same itself.
    fn agrees_on(&self, property: &str) -> PyResult<bool> {
        let Contents::File { file, hints, .. } = &self.0 else { return Ok(false) };
        contained(|| agrees_with_hint(file, hints, property))
    }

    fn save_snapshot(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| contained(|| tensorcmp_io::save_snapshot(path, &self.tensors()?)))
    }
}
