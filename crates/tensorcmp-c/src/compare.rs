//! The functions that compare.

use std::{ffi::c_char, ptr};

use tensorcmp::{
    AsTensor, Error, Operands, Result,
    criteria::compare_extreme_values,
    unstable::{Goal, Hooks, Inputs, Outcome, run},
};
use tensorcmp_cuda::unstable::clear_answer;

use crate::{
    Options, Report, Tensor,
    error::{recorded, recorded_if_failed},
    foreign::{check_pointer, misuse, optional_text, text},
    tensor::Input,
};

/// Reads the arguments that all kinds of comparison have, and compares.
unsafe fn outcome(
    [actual, expected]: [*const Tensor; 2],
    criteria: *const c_char,
    options: *const Options,
    goal: Goal,
) -> Result<Outcome> {
    // SAFETY: the caller's pointers last for the whole of its call.
    let (given, name) = unsafe {
        let given = Options::read_or_default(options)?;
        (given, optional_text(given.name, "name")?.unwrap_or_default())
    };
    let attempt = || {
        // SAFETY: as above.
        let (options, inputs) = unsafe {
            let options = given.for_engine(criteria)?;
            let mut inputs =
                Operands::of(Input::read(actual, "actual")?, Input::read(expected, "expected")?);
            for (role, tensor) in given.extras() {
                inputs = inputs.with(role, Input::read(tensor, role.name())?);
            }
            (options, inputs)
        };
        let views = inputs.try_map(Input::as_tensor)?;
        run(&options, &Hooks::default(), Inputs::Tensors(views.each_ref()), goal)
    };
    let locate =
        |error: Error| if name.is_empty() { error } else { error.at(format!("tensor {name:?}")) };
    let mut outcome = attempt().map_err(locate)?;
    if let Outcome::Report(report) = &mut outcome {
        report.tensors[0].name = name.into();
    }
    Ok(outcome)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_allclose(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
) -> bool {
    // SAFETY: the caller's promise.
    let verdict = || unsafe { outcome([actual, expected], criteria, options, Goal::Verdict) };
    matches!(recorded(verdict), Ok(Outcome::Verdict(true)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_compare(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
    report: *mut *mut Report,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe { hand_over(report, || outcome([actual, expected], criteria, options, Goal::Report)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_verify(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
    report: *mut *mut Report,
) -> bool {
    // SAFETY: the caller's promise.
    let assertion = || unsafe { outcome([actual, expected], criteria, options, Goal::Assertion) };
    // SAFETY: as above.
    unsafe { hand_over(report, || assertion().map(without_a_needless_report)) }
}

/// A glance can suspect a warning that the report then does not have.
fn without_a_needless_report(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Report(report) if report.passed() && report.tensors[0].warnings.is_empty() => {
            Outcome::Verdict(true)
        }
        other => other,
    }
}

/// Puts any report that `make` gives in `*report`, and says whether the tensors agree.
unsafe fn hand_over(report: *mut *mut Report, make: impl FnOnce() -> Result<Outcome>) -> bool {
    if recorded_if_failed(|| check_pointer(report, "report")).is_err() {
        return false;
    }
    let (passed, made) = match recorded(make) {
        Ok(Outcome::Report(made)) => (made.passed(), Report::leak(*made)),
        Ok(outcome) => (matches!(outcome, Outcome::Verdict(true)), ptr::null_mut()),
        Err(error) => (false, Report::leak(error.into())),
    };
    // SAFETY: the pointer was checked.
    unsafe { report.write(made) };
    passed
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_enqueue_allclose(
    actual: *const Tensor,
    expected: *const Tensor,
    criterion: *const c_char,
    answer: *mut bool,
) -> bool {
    // SAFETY: the caller's promise, which includes keeping device memory until the work is done.
    let enqueue = || unsafe {
        let actual = Input::read(actual, "actual")?;
        let stream = actual.stream.as_ref().ok_or_else(|| misuse("actual is not on a GPU"))?;
        check_pointer(answer, "answer")?;
        let answer = answer.addr() as u64;
        let rest = || match text(criterion, "criterion")? {
            several if several.contains(';') => {
                Err(misuse("an enqueued comparison takes just one criterion"))
            }
            criterion => Ok((Input::read(expected, "expected")?, criterion)),
        };
        let (expected, criterion) = rest().inspect_err(|_| clear_answer(stream, answer))?;
        stream.enqueue_allclose(&actual, &expected, criterion, answer)
    };
    recorded(enqueue).is_ok()
}

#[unsafe(no_mangle)]
pub extern "C" fn tensorcmp_compare_extreme_values(a: f32, b: f32) -> bool {
    compare_extreme_values(a, b)
}
