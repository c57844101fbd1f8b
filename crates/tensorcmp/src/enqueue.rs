//! A comparison that a device makes by itself, with nothing for the host to conclude.

use std::slice;

use crate::{
    Comparison, Criterion, Error, ErrorCode, Result, TensorView,
    backend::Job,
    criteria::rule::{Pass, Scope},
    judge::shape_mismatch,
};

/// Gives `enqueue` the job whose verdict is that of `criterion`, or `None` if the tensors are empty.
///
/// No element is read, so the criterion must decide each one from its parameters alone.
pub fn with_element_job(
    actual: &TensorView,
    expected: &TensorView,
    criterion: &Criterion,
    enqueue: impl FnOnce(Option<&Job>) -> Result<()>,
) -> Result<()> {
    let needs_the_host = || {
        let message = format!(
            "{} needs the host; use a rule with explicit tolerances that judges each element, \
             such as allclose or paddle",
            criterion.name()
        );
        Error::new(ErrorCode::InvalidCriterion, message)
    };
    Comparison::new().on_pair(actual, expected, None, |_, pair| {
        if let Some(message) = shape_mismatch(pair) {
            return Err(Error::new(ErrorCode::ShapeMismatch, message));
        }
        criterion.check_types(pair.dtypes())?;
        // Binding these would read the tensors.
        if matches!(criterion, Criterion::Auto(_) | Criterion::Baseline(_)) {
            return Err(needs_the_host());
        }
        let rule = criterion.bind(pair);
        let form = rule.on_device(Pass::Verdict);
        let form = form.filter(|form| rule.scope() == Scope::Elements && !form.asks_caller);
        let form = form.ok_or_else(needs_the_host)?;
        match pair.resident() {
            Some(resident) => enqueue(Some(&resident.job(slice::from_ref(&form)))),
            None if pair.len() == 0 => enqueue(None),
            None => Err(Error::new(ErrorCode::Usage, "both tensors must be on one device")),
        }
    })
}
