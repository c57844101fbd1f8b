//! `Comparison`: the passes, run so that Python's other threads and Ctrl-C keep working.

use std::{borrow::Cow, sync::Arc};

use pyo3::{prelude::*, types::PyDict};
use tensorcmp::{
    Criterion, Detail, Error, ErrorCode, NamedTensors, Result, Rules, TensorView,
    criteria::OnednnElement,
    unstable::{ClusterExt, ComparisonExt},
};

use crate::{
    cluster::Workers,
    errors::{contained, raise},
    input::Input,
    report::Report,
    signals::Raised,
    tensor::Tensor,
};

/// Up to this many elements, a comparison is over before another thread could use the lock.
const BRIEF_LEN: usize = 1 << 14;

/// Beyond this many elements, an assertion does not wait for the pass that draws a failure.
const MOST_DRAWN_IN_ASSERTION: usize = 1 << 24;

/// A criterion's text, further settings that need no quoting, and oneDNN's own check.
type Spec = (String, Vec<(String, String)>, Option<Py<PyAny>>);

/// One that calls Python serves a single comparison; any other may be kept.
#[pyclass(frozen, module = "tensorcmp._native")]
#[derive(Clone)]
pub(crate) struct Comparison {
    inner: tensorcmp::Comparison,
    /// If there is a check in Python, the first exception from it. That ends the comparison.
    raised: Option<Raised>,
    /// A cluster that holds some of the tensors or, with `deals`, opens the files for itself.
    workers: Option<Arc<Workers>>,
    deals: bool,
}

#[derive(FromPyObject)]
enum Operand<'py> {
    Tensor(Bound<'py, Tensor>),
    Named(Bound<'py, Input>),
}

#[pymethods]
impl Comparison {
    #[new]
    fn new(
        specs: Vec<Spec>,
        rtol: Option<f64>,
        atol: Option<f64>,
        equal_nan: Option<bool>,
        strict: bool,
        threads: usize,
    ) -> PyResult<Self> {
        let mut raised = None;
        let [rtol, atol] = [rtol, atol].map(|tolerance| tolerance.map(|x| format!("{x:e}")));
        let inner = contained(|| {
            let criteria = specs
                .into_iter()
                .map(|spec| criterion(spec, &mut raised))
                .collect::<Result<_>>()?;
            let settings = tensorcmp::Comparison::new().strict(strict).threads(threads);
            settings.criteria_with_shorthands(criteria, rtol.as_deref(), atol.as_deref(), equal_nan)
        })?;
        Ok(Self { inner, raised, workers: None, deals: false })
    }

    /// `config` is the name and the text of a rules file.
    fn with_rules(
        &self,
        config: Option<(String, String)>,
        only: Vec<String>,
        ignore: Vec<String>,
        renames: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let rules = contained(|| {
            let read = |(name, text): (_, String)| Rules::from_toml(&text).map_err(|e| e.at(name));
            let rules = config.map_or(Ok(Rules::new()), read)?;
            let rules = only.iter().try_fold(rules, |rules, glob| rules.only(glob))?;
            let rules = ignore.iter().try_fold(rules, |rules, glob| rules.ignore(glob))?;
            renames.iter().try_fold(rules, |rules, (regex, new)| rules.rename(regex, new))
        })?;
        Ok(Self { inner: self.inner.clone().rules(rules), ..self.clone() })
    }

    /// If `wary`, it is also false where the report could have a warning.
    #[pyo3(signature = (actual, expected, baseline = None, *, wary = false))]
    fn allclose(
        &self,
        py: Python,
        actual: Operand,
        expected: Operand,
        baseline: Option<Operand>,
        wary: bool,
    ) -> PyResult<bool> {
        fn choose(c: &tensorcmp::Comparison, wary: bool) -> Cow<'_, tensorcmp::Comparison> {
            if wary { Cow::Owned(c.clone().wary()) } else { Cow::Borrowed(c) }
        }
        self.either_way(
            py,
            (&actual, &expected, baseline.as_ref()),
            |c, a, e, b| match b {
                None => choose(c, wary).allclose(a, e),
                Some(b) => choose(c, wary).allclose_with_baseline(a, e, b),
            },
            |c, a, e| match self.dealer() {
                None => choose(c, wary).allclose_named(a, e),
                Some(dealer) => choose(c, wary).allclose_dealt(a, e, dealer),
            },
        )
    }

    /// An error is raised, unless it is only that some tensors among others cannot be read.
    #[pyo3(signature = (actual, expected, baseline = None, *, for_assertion = false))]
    fn compare(
        &self,
        py: Python,
        actual: Operand,
        expected: Operand,
        baseline: Option<Operand>,
        for_assertion: bool,
    ) -> PyResult<Report> {
        let on_tensors =
            |c: &tensorcmp::Comparison, a: &TensorView, e: &TensorView, b: Option<&TensorView>| {
                let undrawn = (for_assertion && a.len() > MOST_DRAWN_IN_ASSERTION)
                    .then(|| c.clone().detail(Detail::Findings));
                let c = undrawn.as_ref().unwrap_or(c);
                b.map_or_else(|| c.compare(a, e), |b| c.compare_with_baseline(a, e, b))
            };
        let on_named = |c: &tensorcmp::Comparison, a: &NamedTensors, e: &NamedTensors| {
            let report = self
                .dealer()
                .map_or_else(|| c.compare_named(a, e), |d| c.compare_dealt(a, e, d))?;
            let is_unreadable = |error: &Error| {
                matches!(error.code(), ErrorCode::Io | ErrorCode::InvalidFile)
                    || a.unreadable().chain(e.unreadable()).any(|(_, own)| own == error)
            };
            match &report.error {
                Some(error) if report.tensors.len() == 1 || !is_unreadable(error) => {
                    Err(error.clone())
                }
                _ => Ok(report),
            }
        };
        self.either_way(py, (&actual, &expected, baseline.as_ref()), on_tensors, on_named)
            .map(Report)
    }

    fn isclose(&self, py: Python, actual: Operand, expected: Operand) -> PyResult<Mask> {
        let mask = |c: &tensorcmp::Comparison, a: &TensorView, e: &TensorView| {
            Ok(Mask { close: c.isclose(a, e)?, shape: a.shape().into() })
        };
        self.either_way(
            py,
            (&actual, &expected, None),
            |c, a, e, _| mask(c, a, e),
            |c, a, e| mask(c, lone(a)?, lone(e)?),
        )
    }
}

impl Comparison {
    pub(crate) fn on(&self, workers: Arc<Workers>, deals: bool) -> Self {
        Self { workers: Some(workers), deals, ..self.clone() }
    }

    fn dealer(&self) -> Option<&Workers> {
        self.workers.as_deref().filter(|_| self.deals)
    }

    fn either_way<T: Send>(
        &self,
        py: Python,
        operands: (&Operand, &Operand, Option<&Operand>),
        on_tensors: impl FnOnce(
            &tensorcmp::Comparison,
            &TensorView,
            &TensorView,
            Option<&TensorView>,
        ) -> Result<T>
        + Send,
        on_named: impl FnOnce(&tensorcmp::Comparison, &NamedTensors, &NamedTensors) -> Result<T> + Send,
    ) -> PyResult<T> {
        use Operand::{Named, Tensor};
        match operands {
            (Tensor(actual), Tensor(expected), third @ (None | Some(Tensor(_)))) => {
                // Waiting for a device takes as long as the work that is queued on it.
                let waits = actual.get().is_on_device()
                    || expected.get().is_on_device()
                    || matches!(third, Some(Tensor(b)) if b.get().is_on_device());
                let (actual, expected) = (actual.get().view(), expected.get().view());
                let baseline =
                    if let Some(Tensor(b)) = third { Some(b.get().view()) } else { None };
                if actual.len() <= BRIEF_LEN && self.raised.is_none() && !waits {
                    return contained(|| on_tensors(&self.inner, actual, expected, baseline));
                }
                self.detached(py, |comparison| on_tensors(comparison, actual, expected, baseline))
            }
            (Named(actual), Named(expected), third @ (None | Some(Named(_)))) => {
                let (actual, expected) = (actual.get(), expected.get());
                let baseline = if let Some(Named(b)) = third { Some(b.get()) } else { None };
                self.detached(py, |comparison| {
                    let (actual, mut expected) = (actual.tensors()?, expected.tensors()?);
                    if let Some(baseline) = baseline {
                        expected = expected.with_baseline(baseline.tensors()?);
                    }
                    on_named(comparison, &actual, &expected)
                })
            }
            _ => {
                Err(raise(Error::new(ErrorCode::Usage, "all sides must be tensors, or all named")))
            }
        }
    }

    pub(crate) fn detached<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&tensorcmp::Comparison) -> Result<T> + Send,
    ) -> PyResult<T> {
        // An exception from a signal handler is kept in the same place.
        let raised = self.raised.clone().unwrap_or_default();
        let comparison = self.inner.clone().stop_if(raised.watch_signals());
        let result = py.detach(|| contained(|| work(&comparison)));
        self.workers.iter().try_for_each(|workers| workers.check())?;
        raised.or(py, result)
    }
}

fn criterion((text, settings, check): Spec, raised: &mut Option<Raised>) -> Result<Criterion> {
    let mut criterion: Criterion = text.parse()?;
    settings.iter().try_for_each(|(key, value)| criterion.set(key, value))?;
    let (Criterion::Onednn(onednn), Some(check)) = (&criterion, check) else {
        return Ok(criterion);
    };
    let raised = raised.get_or_insert_default().clone();
    let ask = move |element: &OnednnElement| {
        let OnednnElement { dtype, index, raw, exp, got, diff, rel, threshold, .. } = *element;
        let arguments = (dtype.name(), index, raw, exp, got, diff, rel, threshold);
        let answer = || Python::attach(|py| check.bind(py).call1(arguments)?.is_truthy());
        !raised.is_set() && raised.keep(answer()) == Some(true)
    };
    Ok(onednn.clone().check(ask).into())
}

fn lone<'a>(tensors: &'a NamedTensors) -> Result<&'a TensorView<'a>> {
    if let Some((_, error)) = tensors.unreadable().next() {
        return Err(error.clone());
    }
    match tensors.iter().collect::<Vec<_>>()[..] {
        [(_, tensor)] => Ok(tensor),
        ref all => Err(Error::new(
            ErrorCode::Usage,
            format!("isclose takes one tensor a side, but {} has {}", tensors.source(), all.len()),
        )),
    }
}

/// Element verdicts, which NumPy adopts without a copy.
#[pyclass(frozen, module = "tensorcmp._native")]
struct Mask {
    close: Vec<bool>,
    shape: Vec<usize>,
}

#[pymethods]
impl Mask {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|b1")?;
        interface.set_item("shape", pyo3::types::PyTuple::new(py, &self.shape)?)?;
        // Writable, as Rust never looks at the elements again.
        interface.set_item("data", (self.close.as_ptr().expose_provenance(), false))?;
        Ok(interface)
    }
}
