//! An array that Python brings to the host a piece at a time, from a device that we cannot read.

use std::{ops::Range, panic::RefUnwindSafe, sync::Arc};

use pyo3::{
    exceptions::PyKeyboardInterrupt,
    prelude::*,
    types::{PyList, PySlice},
};
use tensorcmp::{
    Error, ErrorCode, Result, TensorView,
    unstable::{Source, ViewExt},
};

use crate::{errors::contained, tensor::Tensor};

/// `fetch` brings part of the flattened array to the host as a `Tensor`. It is given a slice, or a
/// list of indices.
#[pyfunction]
pub(crate) fn tensor_in_pieces(
    fetch: Py<PyAny>,
    dtype: &str,
    shape: Vec<usize>,
) -> PyResult<Tensor> {
    contained(|| TensorView::from_source(Arc::new(Pieces(fetch)), dtype.parse()?, &shape))
        .map(Tensor::of_source)
}

/// The function that fetches.
struct Pieces(Py<PyAny>);

/// We only call it, so a panic leaves nothing of ours half done.
impl RefUnwindSafe for Pieces {}

impl Pieces {
    fn fetch<'py>(
        &self,
        py: Python<'py>,
        part: PyResult<Bound<'py, PyAny>>,
        codes: &mut [u8],
    ) -> Result<()> {
        let failure = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorCode::Device,
                format!("the array could not be copied to the host: {cause}"),
            )
        };
        let fetched =
            part.and_then(|part| Ok(self.0.bind(py).call1((part,))?.cast_into::<Tensor>()?));
        let piece =
            fetched.map_err(|error| match error.is_instance_of::<PyKeyboardInterrupt>(py) {
                true => Error::new(ErrorCode::Interrupted, "interrupted"),
                false => failure(&error),
            })?;
        let view = piece.get().view();
        if view.len() * view.dtype().size() != codes.len() {
            return Err(failure(&"a piece of it came with another size"));
        }
        let mut rest = codes;
        view.chunks().try_for_each(|chunk| {
            let chunk = chunk?;
            rest.split_off_mut(..chunk.len())
                .expect("the size was checked")
                .copy_from_slice(&chunk);
            Ok(())
        })
    }
}

impl Source for Pieces {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        Python::attach(|py| {
            let part = PySlice::new(py, range.start as isize, range.end as isize, 1);
            self.fetch(py, Ok(part.into_any()), codes)
        })
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        Python::attach(|py| self.fetch(py, PyList::new(py, indices).map(Bound::into_any), codes))
    }

    fn is_remote(&self) -> bool {
        true
    }
}
