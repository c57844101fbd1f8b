//! A worker's end of a comparison on a cluster.

use std::ops::Range;

use pyo3::{prelude::*, types::PyTuple};
use tensorcmp::{
    Result,
    unstable::{self, Partition, Piece, ViewExt},
};

use crate::{
    criteria::Checks, errors::contained, input::Input, operands::operands, tensor::Tensor,
};

/// A range of row-major indices, or a range along each axis.
#[derive(FromPyObject)]
enum Bounds {
    Span((usize, usize)),
    Box(Vec<(usize, usize)>),
}

/// It serves a single task.
#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Worker {
    checks: Checks,
    numbered: Vec<unstable::Check>,
}

impl Worker {
    fn detached(
        &self,
        py: Python,
        work: impl FnOnce(unstable::Worker) -> Result<Vec<u8>> + Send,
    ) -> PyResult<Vec<u8>> {
        let checks = self.numbered.clone();
        self.checks.raised().detached(py, |hooks| work(unstable::Worker { checks, hooks }))
    }
}

#[pymethods]
impl Worker {
    /// From the client's `Options.checks`.
    #[new]
    fn new(py: Python, functions: Vec<Py<PyAny>>) -> Self {
        let mut checks = Checks::default();
        let numbered = functions.into_iter().map(|function| checks.add(py, function)).collect();
        Self { checks, numbered }
    }

    /// Each operand is some boxes, each after the coordinates of its first element.
    fn run_task(
        &self,
        py: Python,
        request: &[u8],
        partition: Bounds,
        operands: Vec<Vec<(Vec<usize>, Py<Tensor>)>>,
    ) -> PyResult<Vec<u8>> {
        fn piece((origin, tensor): &(Vec<usize>, Py<Tensor>)) -> Piece<'_> {
            Piece { origin: origin.clone(), tensor: tensor.get().view().clone() }
        }
        let range = |(start, end)| -> Range<usize> { start..end };
        let partition = match partition {
            Bounds::Span(span) => Partition::Span(range(span)),
            Bounds::Box(axes) => Partition::Box(axes.into_iter().map(range).collect()),
        };
        self.detached(py, |worker| {
            let pieces = operands.iter().map(|own| own.iter().map(piece).collect()).collect();
            worker.run_task(request, &partition, pieces)
        })
    }

    fn run_batch(&self, request: &[u8], given: &Bound<PyTuple>) -> PyResult<Vec<u8>> {
        let inputs = operands(given, |input| Ok(input.cast_into::<Input>()?.unbind()))?;
        self.detached(given.py(), |worker| {
            worker.run_batch(request, inputs.try_map(|input| input.get().tensors())?.each_ref())
        })
    }

    #[staticmethod]
    fn codes_at(tensor: &Tensor, indices: Vec<usize>) -> PyResult<Vec<u8>> {
        contained(|| tensor.view().codes_at(&indices))
    }
}
