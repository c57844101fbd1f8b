//! The functions that compare.

use std::{ffi::c_char, ptr};

use tensorcmp::{
    AsTensor, Comparison, Result, TensorView, criteria::compare_extreme_values,
    unstable::ComparisonExt,
};
use tensorcmp_cuda::unstable::clear_answer;

use crate::{
    Options, Report, Tensor,
    error::{recorded, recorded_if_failed},
    foreign::{check_pointer, misuse, optional_text, text},
    tensor::Input,
};

struct Call<'a> {
    comparison: Comparison,
    is_strict: bool,
    name: &'a str,
    actual: TensorView<'a>,
    expected: TensorView<'a>,
    baseline: Option<TensorView<'a>>,
}

impl Call<'_> {
    fn verdict(&self) -> Result<bool> {
        let Self { comparison, actual, expected, .. } = self;
        match &self.baseline {
            Some(baseline) => comparison.allclose_with_baseline(actual, expected, baseline),
            None => comparison.allclose(actual, expected),
        }
    }

    fn report(&self) -> Result<tensorcmp::Report> {
        let Self { comparison, actual, expected, .. } = self;
        let mut report = match &self.baseline {
            Some(baseline) => comparison.compare_with_baseline(actual, expected, baseline),
            None => comparison.compare(actual, expected),
        }?;
        report.tensors[0].name = self.name.into();
        Ok(report)
    }

    /// The report, unless it would be of a pass with no warning.
    fn objection(self) -> Result<Option<tensorcmp::Report>> {
        // A strict verdict would take the report pass too, and so make it twice.
        let is_strict = self.is_strict;
        let call = Self { comparison: self.comparison.wary(), ..self };
        if !is_strict && call.verdict()? {
            return Ok(None);
        }
        let report = call.report()?;
        Ok((!report.passed() || !report.tensors[0].warnings.is_empty()).then_some(report))
    }
}

/// Reads the arguments that all kinds of comparison have.
unsafe fn with_call<T>(
    [actual, expected]: [*const Tensor; 2],
    criteria: *const c_char,
    options: *const Options,
    work: impl FnOnce(Call) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's pointers last for the whole of its call.
    let (options, name) = unsafe {
        let options = Options::read_or_default(options)?;
        (options, optional_text(options.name, "name")?.unwrap_or_default())
    };
    let attempt = || {
        // SAFETY: as above.
        let (comparison, actual, expected, baseline) = unsafe {
            (
                options.comparison(criteria)?,
                Input::read(actual, "actual")?,
                Input::read(expected, "expected")?,
                (!options.baseline.is_null()).then(|| Input::read(options.baseline, "baseline")),
            )
        };
        let baseline = baseline.transpose()?;
        work(Call {
            comparison,
            is_strict: options.strict != 0,
            name,
            actual: actual.as_tensor()?,
            expected: expected.as_tensor()?,
            baseline: baseline.as_ref().map(Input::as_tensor).transpose()?,
        })
    };
    attempt()
        .map_err(|error| if name.is_empty() { error } else { error.at(format!("tensor {name:?}")) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_allclose(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
) -> bool {
    let verdict = |call: Call| call.verdict();
    // SAFETY: the caller's promise.
    recorded(|| unsafe { with_call([actual, expected], criteria, options, verdict) }) == Ok(true)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_compare(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
    report: *mut *mut Report,
) -> bool {
    let compare = |call: Call| call.report().map(Some);
    // SAFETY: the caller's promise.
    unsafe { hand_over(report, || with_call([actual, expected], criteria, options, compare)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_verify(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: *const c_char,
    options: *const Options,
    report: *mut *mut Report,
) -> bool {
    let verify = |call: Call| call.objection();
    // SAFETY: the caller's promise.
    unsafe { hand_over(report, || with_call([actual, expected], criteria, options, verify)) }
}

/// Puts what `make` gives in `*report`, and says whether that is a pass, as no report is.
unsafe fn hand_over(
    report: *mut *mut Report,
    make: impl FnOnce() -> Result<Option<tensorcmp::Report>>,
) -> bool {
    if recorded_if_failed(|| check_pointer(report, "report")).is_err() {
        return false;
    }
    let made = recorded(make).unwrap_or_else(|error| Some(error.into()));
    let passed = made.as_ref().is_none_or(tensorcmp::Report::passed);
    // SAFETY: the pointer was checked.
    unsafe { report.write(made.map_or(ptr::null_mut(), Report::leak)) };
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
