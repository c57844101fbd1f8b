//! A comparison that a device makes by itself, with nothing for the host to conclude.

use std::slice;

use crate::{
    Criterion, Error, ErrorCode, Operands, Result, TensorView, backend::Job, case::Case,
    criteria::Rule, dispatch::Resident, goal::Goal, hooks::Hooks, options::Options,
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
    if criterion.measures() {
        return Err(needs_the_host());
    }
    let options = &Options { criteria: vec![criterion.clone()], ..Options::default() };
    let case = Case::alone(options, Operands::of(actual, expected), Goal::Verdict)?;
    if actual.shape() != expected.shape() {
        return Err(Error::new(ErrorCode::ShapeMismatch, case.shape_mismatch()));
    }
    Hooks::default().with_hardware(options, |hardware| {
        case.with_pair(hardware, |pair| {
            let rule = Rule::bind(criterion.clone(), pair);
            let is_alone = rule.counts_mismatches() && rule.parts.allow == 0.0;
            let form = rule.on_device().filter(|form| is_alone && !form.needs_host_recheck);
            let form = form.ok_or_else(needs_the_host)?;
            match Resident::together(pair) {
                Some(resident) => enqueue(Some(&resident.job(slice::from_ref(&form)))),
                None if pair.len() == 0 => enqueue(None),
                None => Err(Error::new(ErrorCode::Usage, "both tensors must be on one device")),
            }
        })
    })
}
