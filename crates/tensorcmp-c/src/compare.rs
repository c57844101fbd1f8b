//! The functions that compare.

use std::ffi::c_char;

use tensorcmp::{AsTensor, Comparison, Result, TensorView, criteria::compare_extreme_values};
use tensorcmp_cuda::unstable::clear_answer;

use crate::{
    Options, Report, Tensor,
    error::{recorded, recorded_if_failed},
    foreign::{check_pointer, misuse, optional_text, text},
    tensor::Input,
};

struct Call<'a> {
    comparison: Comparison,
    name: &'a str,
    actual: TensorView<'a>,
    expected: TensorView<'a>,
    baseline: Option<TensorView<'a>>,
}

/// Reads the arguments that both kinds of comparison have.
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
    let verdict = |Call { comparison, actual, expected, baseline, .. }: Call| match baseline {
        Some(baseline) => comparison.allclose_with_baseline(actual, expected, baseline),
        None => comparison.allclose(actual, expected),
    };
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
    if recorded_if_failed(|| check_pointer(report, "report")).is_err() {
        return false;
    }
    let compare = |Call { comparison, name, actual, expected, baseline }: Call| {
        let mut report = match baseline {
            Some(baseline) => comparison.compare_with_baseline(actual, expected, baseline),
            None => comparison.compare(actual, expected),
        }?;
        report.tensors[0].name = name.into();
        Ok(report)
    };
    // SAFETY: the caller's promise.
    let result = recorded(|| unsafe { with_call([actual, expected], criteria, options, compare) });
    let made = result.unwrap_or_else(tensorcmp::Report::from);
    let passed = made.passed();
    // SAFETY: the pointer was checked.
    unsafe { report.write(Report::leak(made)) };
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
