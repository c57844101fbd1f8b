//! The assertion for tests.

use crate::{AsTensor, Comparison, IntoCriterion};

/// Panics with a report unless `actual` agrees with `expected`.
///
/// Both are borrowed, and may be anything that is [`AsTensor`]. A third argument gives a
/// criterion, typed or as text, and the default is [`Auto`](crate::criteria::Auto). Named
/// tolerances choose [`Allclose`](crate::criteria::Allclose); `equal_nan` alone does not.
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
    ($actual:expr, $expected:expr $(,)?) => {
        $crate::assert_close!($actual, $expected, $crate::criteria::Auto::new())
    };
    ($actual:expr, $expected:expr, equal_nan = $value:expr $(,)?) => {
        $crate::assert_close!($actual, $expected, $crate::criteria::Auto::new().equal_nan($value))
    };
    ($actual:expr, $expected:expr, $($key:ident = $value:expr),+ $(,)?) => {
        $crate::assert_close!($actual, $expected, $crate::criteria::Allclose::new()$(.$key($value))+)
    };
    ($actual:expr, $expected:expr, $criterion:expr $(,)?) => {
        $crate::unstable::assert_close(&$actual, &$expected, $criterion, [stringify!($actual), stringify!($expected)])
    };
}

/// The body of [`assert_close!`].
#[track_caller]
pub fn assert_close(
    actual: impl AsTensor,
    expected: impl AsTensor,
    criterion: impl IntoCriterion,
    [left, right]: [&str; 2],
) {
    let failure = Comparison::new().criterion(criterion).and_then(|comparison| {
        let agree = comparison.allclose(&actual, &expected)?;
        (!agree).then(|| comparison.compare(&actual, &expected)).transpose()
    });
    match failure {
        Ok(None) => {}
        Ok(Some(report)) => panic!("`{left}` is not close to `{right}`\n{report}"),
        Err(error) => panic!("cannot compare `{left}` with `{right}`: {error}"),
    }
}
