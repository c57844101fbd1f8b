//! `run`: the core's one entry, called so that Python's other threads and Ctrl-C keep working.

use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyDict, PyFloat, PyString, PyTuple},
};
use tensorcmp::{
    Error, ErrorCode, NamedTensors, Operands, Result, TensorView,
    unstable::{self, BatchRunner, Hooks, Inputs, Outcome},
};

use crate::{
    cluster::Link, errors::contained, input::Input, operands::operands, options::Options,
    report::Report, tensor::Tensor,
};

/// Up to this many elements, a comparison is over before another thread could use the lock.
const BRIEF_LEN: usize = 1 << 14;

/// The core's goals.
#[pyclass(frozen, eq, module = "tensorcmp._native", rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(PartialEq)]
pub(crate) enum Goal {
    Verdict,
    Assertion,
    Report,
    ElementVerdicts,
}

impl Goal {
    fn core(&self) -> unstable::Goal {
        match self {
            Self::Verdict => unstable::Goal::Verdict,
            Self::Assertion => unstable::Goal::Assertion,
            Self::Report => unstable::Goal::Report,
            Self::ElementVerdicts => unstable::Goal::ElementVerdicts,
        }
    }
}

enum Operand {
    Tensor(Py<Tensor>),
    Named(Py<Input>),
}

impl Operand {
    fn new(value: Bound<PyAny>) -> PyResult<Self> {
        Ok(match value.cast_into::<Tensor>() {
            Ok(tensor) => Self::Tensor(tensor.unbind()),
            Err(other) => Self::Named(other.into_inner().cast_into::<Input>()?.unbind()),
        })
    }

    /// `None` unless it is one small tensor on the host. Waiting for a device takes as long as the
    /// work that is queued on it.
    fn if_brief(&self) -> Option<&TensorView<'_>> {
        let Self::Tensor(tensor) = self else { return None };
        Some(tensor.get().view()).filter(|v| v.len() <= BRIEF_LEN && !tensor.get().is_on_device())
    }

    /// An extra that goes with single tensors may be a file of one.
    fn single(&self) -> Result<TensorView<'_>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.get().view().clone()),
            Self::Named(input) => input.get().only_tensor(),
        }
    }

    fn named(&self) -> Result<NamedTensors<'_>> {
        match self {
            Self::Named(input) => input.get().tensors(),
            Self::Tensor(_) => Err(Error::new(ErrorCode::Internal, "an operand has no names")),
        }
    }
}

/// Gives a `bool`, a `Report`, element verdicts, or `None` if `link` has deferred those.
#[pyfunction]
#[pyo3(signature = (options, given, goal, link = None, /))]
pub(crate) fn run<'py>(
    options: &Options,
    given: &Bound<'py, PyTuple>,
    goal: &Goal,
    link: Option<&Link>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, operands) = (given.py(), operands(given, Operand::new)?);
    let goal = goal.core();
    let outcome = match operands.try_map(|operand| operand.if_brief().ok_or(())) {
        Ok(views) if options.checks.functions.is_empty() => contained(|| {
            unstable::run(&options.core, &Hooks::default(), Inputs::Tensors(views), goal)
        }),
        _ => {
            let outcome = options.checks.raised().detached(py, |hooks| match operands.actual {
                Operand::Tensor(_) => on_tensors(&options.core, &hooks, &operands, goal),
                Operand::Named(_) => {
                    on_named(&options.core, &hooks, &operands, goal, link.and_then(Link::runner))
                }
            });
            link.map_or(Ok(()), Link::check).and(outcome)
        }
    };
    to_python(py, outcome?)
}

/// As [`run`], with no Python object in between, for two small arrays of NumPy's own types and no
/// keywords but tolerances that are floats. For any other call it does nothing, and gives `None`.
#[pyfunction]
#[pyo3(signature = (actual, expected, keywords, goal, /))]
pub(crate) fn run_briefly<'py>(
    actual: &Bound<'py, PyAny>,
    expected: &Bound<'py, PyAny>,
    keywords: &Bound<'py, PyDict>,
    goal: &Goal,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let mut options = crate::options::defaults()?;
    for (key, value) in keywords {
        match (key.cast::<PyString>()?.to_str()?, value.cast_exact::<PyFloat>()) {
            ("rtol", Ok(rtol)) => options.rtol = Some(rtol.value()),
            ("atol", Ok(atol)) => options.atol = Some(atol.value()),
            _ => return Ok(None),
        }
    }
    let brief = |array| {
        Tensor::of_buffer(array, None, false)
            .map(|own| own.filter(|own| own.view().len() <= BRIEF_LEN))
    };
    let Some(first) = brief(actual)? else { return Ok(None) };
    let Some(second) = brief(expected)? else { return Ok(None) };
    let inputs = Inputs::Tensors(Operands::of(first.view(), second.view()));
    let outcome = contained(|| unstable::run(&options, &Hooks::default(), inputs, goal.core()))?;
    to_python(actual.py(), outcome).map(Some)
}

fn to_python(py: Python<'_>, outcome: Outcome) -> PyResult<Bound<'_, PyAny>> {
    match outcome {
        Outcome::Verdict(agree) => agree.into_bound_py_any(py),
        Outcome::Report(report) => Report(*report).into_bound_py_any(py),
        Outcome::ElementVerdicts(shape, close) => Verdicts { close, shape }.into_bound_py_any(py),
        Outcome::Deferred => Ok(py.None().into_bound(py)),
    }
}

fn on_tensors(
    options: &unstable::Options,
    hooks: &Hooks,
    operands: &Operands<Operand>,
    goal: unstable::Goal,
) -> Result<Outcome> {
    let views = operands.try_map(Operand::single)?;
    unstable::run(options, hooks, Inputs::Tensors(views.each_ref()), goal)
}

/// An error is raised, unless a report is wanted and it is only that some tensors among others
/// cannot be read.
fn on_named(
    options: &unstable::Options,
    hooks: &Hooks,
    operands: &Operands<Operand>,
    goal: unstable::Goal,
    runner: Option<&dyn BatchRunner>,
) -> Result<Outcome> {
    let all = operands.try_map(Operand::named)?;
    let inputs = match runner {
        Some(runner) => Inputs::Batched(all.each_ref(), runner),
        None => Inputs::Named(all.each_ref()),
    };
    let is_unreadable = |error: &Error| {
        matches!(error.code(), ErrorCode::Io | ErrorCode::InvalidFile)
            || all.actual.unreadable().chain(all.expected.unreadable()).any(|(_, own)| own == error)
    };
    let outcome = unstable::run(options, hooks, inputs, goal)?;
    if let Outcome::Report(report) = &outcome
        && let Some(error) = &report.error
        && !(goal == unstable::Goal::Report && report.tensors.len() > 1 && is_unreadable(error))
    {
        return Err(error.clone());
    }
    Ok(outcome)
}

/// Element verdicts, which NumPy adopts without a copy.
#[pyclass(frozen, module = "tensorcmp._native")]
struct Verdicts {
    close: Vec<bool>,
    shape: Vec<usize>,
}

#[pymethods]
impl Verdicts {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|b1")?;
        interface.set_item("shape", PyTuple::new(py, &self.shape)?)?;
        // Writable, as Rust never looks at the elements again.
        interface.set_item("data", (self.close.as_ptr().expose_provenance(), false))?;
        Ok(interface)
    }
}
