//! The assertion for tests.

use std::{
    cell::RefCell,
    collections::HashSet,
    io::{self, Write},
    panic::Location,
    thread,
};

use crate::{
    AsTensor, Comparison, Operands, Report, Result, Warning,
    comparison::sealed::Sealed,
    goal::{Goal, Outcome},
};

/// Panics with a report unless `actual` agrees with `expected`.
///
/// Both are borrowed, and may be anything that is [`AsTensor`]. A third argument gives a
/// criterion, typed or as text, and the default is that of a [`Comparison`]. Named
/// tolerances choose [`Allclose`](crate::criteria::Allclose); `equal_nan` alone does not.
///
/// A pass that proves little, as when both sides are all zero, prints its [`Warning`] on standard
/// error, where `cargo test` shows it although the test passes. In a loop, each is printed once.
///
/// ```
/// use half::bf16;
/// use tensorcmp::{assert_close, criteria::Ulp};
///
/// let expected = vec![0.1_f32, 0.2, 0.3];
/// let actual: Vec<bf16> = expected.iter().copied().map(bf16::from_f32).collect();
///
/// assert_close!(actual, expected);
/// assert_close!(actual, expected, rtol = 1e-2, atol = 1e-5);
/// assert_close!(actual, expected, Ulp::new().max(0));
/// assert_close!(actual[..2], expected[..2], "metric:min_cosine=0.9999");
/// ```
///
/// ```should_panic
/// tensorcmp::assert_close!([1.0, 2.0], [1.0, 2.5]);
/// ```
#[macro_export]
macro_rules! assert_close {
    (@under $comparison:expr, $actual:expr, $expected:expr) => {
        $crate::unstable::assert_close(&$actual, &$expected, $comparison, [stringify!($actual), stringify!($expected)])
    };
    ($actual:expr, $expected:expr $(,)?) => {
        $crate::assert_close!(@under $crate::Result::Ok($crate::Comparison::new()), $actual, $expected)
    };
    ($actual:expr, $expected:expr, equal_nan = $value:expr $(,)?) => {
        $crate::assert_close!(@under $crate::Result::Ok($crate::Comparison::new().equal_nan($value)), $actual, $expected)
    };
    ($actual:expr, $expected:expr, $($key:ident = $value:expr),+ $(,)?) => {
        $crate::assert_close!($actual, $expected, $crate::criteria::Allclose::new()$(.$key($value))+)
    };
    ($actual:expr, $expected:expr, $criterion:expr $(,)?) => {
        $crate::assert_close!(@under $crate::Comparison::new().criterion($criterion), $actual, $expected)
    };
}

/// The body of [`assert_close!`].
#[track_caller]
pub fn assert_close(
    actual: impl AsTensor,
    expected: impl AsTensor,
    comparison: Result<Comparison>,
    [left, right]: [&str; 2],
) {
    match comparison.and_then(|own| Operands::new(&actual, &expected).run(&own, Goal::Assertion)) {
        Ok(Outcome::Report(report)) if report.passed() => warn(&report, [left, right]),
        Ok(Outcome::Report(report)) => panic!("`{left}` is not close to `{right}`\n{report}"),
        Ok(_) => {}
        Err(error) => panic!("cannot compare `{left}` with `{right}`: {error}"),
    }
}

#[track_caller]
fn warn(report: &Report, [left, right]: [&str; 2]) {
    thread_local! {
        /// Each test has a thread of its own.
        static GIVEN: RefCell<HashSet<(&'static Location<'static>, &'static str)>> = RefCell::default();
    }
    let (place, thread) = (Location::caller(), thread::current());
    for Warning { code, message } in report.tensors.iter().flat_map(|tensor| &tensor.warnings) {
        // The set is gone if this is the destructor of another thread-local value.
        if GIVEN.try_with(|given| given.borrow_mut().insert((place, code))).unwrap_or(true) {
            let test = thread.name().map(|name| format!(" in {name}")).unwrap_or_default();
            let text = format!(
                "warning: `{left}` is close to `{right}`, but that proves little\n  \
                 {code}: {message}\n  at {place}{test}\n"
            );
            // The test harness captures `eprint!`, and drops what a passing test has printed.
            // A warning that cannot be written is no reason to fail.
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }
}
