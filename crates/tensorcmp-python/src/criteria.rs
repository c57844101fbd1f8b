//! Criteria as Python gives them, and their definitions for the classes that are generated.

use pyo3::{prelude::*, types::PyString};
use tensorcmp::{
    Criterion, IntoCriterion,
    criteria::OnednnElement,
    unstable::{Check, CriterionExt, OnednnExt},
};

use crate::{errors::contained, signals::Raised};

/// A criterion's text, further settings that need no quoting, and oneDNN's own check.
type Spec = (String, Vec<(String, String)>, Option<Py<PyAny>>);

/// The checks in Python that the criteria of one comparison call.
#[derive(Default)]
pub(crate) struct Checks {
    /// Each at its number.
    pub functions: Vec<Py<PyAny>>,
    /// The first exception from any of them, which ends the comparison.
    raised: Option<Raised>,
}

impl Checks {
    pub(crate) fn add(&mut self, py: Python, function: Py<PyAny>) -> Check {
        self.functions.push(function.clone_ref(py));
        let raised = self.raised.get_or_insert_default().clone();
        Check::new(move |element: &OnednnElement| {
            let OnednnElement { dtype, index, raw, exp, got, diff, rel, threshold, .. } = *element;
            let arguments = (dtype.name(), index, raw, exp, got, diff, rel, threshold);
            let answer = || Python::attach(|py| function.bind(py).call1(arguments)?.is_truthy());
            !raised.is_set() && raised.keep(answer()) == Some(true)
        })
    }

    /// Where their exceptions are kept.
    pub(crate) fn raised(&self) -> Raised {
        self.raised.clone().unwrap_or_default()
    }
}

/// From one criterion's text, or a list of [`Spec`]. Their checks are added to `checks`.
pub(crate) fn criteria(value: &Bound<PyAny>, checks: &mut Checks) -> PyResult<Vec<Criterion>> {
    if let Ok(text) = value.cast::<PyString>() {
        let text = text.to_str()?;
        return contained(|| Ok(vec![text.parse()?]));
    }
    let criterion = |(text, settings, check): Spec| {
        let mut criterion: Criterion = text.parse()?;
        settings.iter().try_for_each(|(key, value)| criterion.set(key, value))?;
        Ok(match (criterion, check) {
            (Criterion::Onednn(onednn), Some(check)) => {
                let number = checks.functions.len();
                onednn.numbered_check(number, checks.add(value.py(), check)).into()
            }
            (criterion, _) => criterion,
        })
    };
    let specs: Vec<Spec> = value.extract()?;
    contained(|| specs.into_iter().map(criterion).collect())
}

/// Raises if a criterion's parameters are wrong whatever the tensors.
#[pyfunction]
pub(crate) fn check_criteria(specs: &Bound<PyAny>) -> PyResult<()> {
    let all = criteria(specs, &mut Checks::default())?;
    contained(|| all.into_iter().try_for_each(|criterion| criterion.into_criterion().map(drop)))
}

/// A name and a rule, and each parameter's key, kind and help.
type Definition = (&'static str, String, Vec<(&'static str, &'static str, Option<String>)>);

#[pyfunction]
pub(crate) fn criterion_definitions() -> Vec<Definition> {
    let define = |criterion: Criterion| {
        let parameters = criterion.parameters().iter();
        let parameters = parameters.map(|p| (p.key, p.kind, criterion.help(p.key))).collect();
        (criterion.name(), criterion.rule(), parameters)
    };
    Criterion::all().map(define).collect()
}
