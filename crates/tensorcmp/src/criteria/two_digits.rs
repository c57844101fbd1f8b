//! The ladder of positive numbers with two significant digits, on which tolerances are suggested.

use serde::{Deserialize, Serialize};

/// Step 0 is 10, step 1 is 11, step 90 is 100, and step −1 is 9.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TwoDigitStep(pub i32);

impl TwoDigitStep {
    const PER_DECADE: i32 = 90;
    const LOWEST: Self = Self(-324 * Self::PER_DECADE);

    /// The lowest step that is at least `x`, which must not be NaN.
    pub(crate) fn at_least(x: f64) -> Self {
        if x <= Self::LOWEST.value() {
            return Self::LOWEST;
        }
        // The logarithm lands a few steps short, whatever its rounding.
        let log = x.min(f64::MAX).log10();
        let leading = 10_f64.powf(log - log.floor() + 1.0) as i32;
        let mut step = Self((log.floor() as i32 - 1) * Self::PER_DECADE + leading - 12);
        while step.value() < x {
            step.0 += 1;
        }
        step
    }

    /// The highest step that is at most `x`, which must be positive.
    pub(crate) fn at_most(x: f64) -> Self {
        Self(Self::at_least(x.next_up()).0 - 1)
    }

    /// The f64 nearest to the decimal, which is what pasting it back gives.
    pub(crate) fn value(self) -> f64 {
        let (decade, step) =
            (self.0.div_euclid(Self::PER_DECADE), self.0.rem_euclid(Self::PER_DECADE));
        format!("{}e{decade}", 10 + step).parse().expect("two integers make a number")
    }

    /// A non-negative `x` rounded up to two significant digits, if that is finite.
    pub(crate) fn round_up(x: f64) -> Option<f64> {
        let rounded = if x > 0.0 { Self::at_least(x).value() } else { x };
        rounded.is_finite().then_some(rounded)
    }
}

#[cfg(test)]
mod tests {
    use super::TwoDigitStep;

    #[test]
    fn rounds_up_to_two_digits() {
        let cases =
            [(0.0, 0.0), (0.5, 0.5), (0.501, 0.51), (9.91, 10.0), (1e-7, 1e-7), (1234.0, 1300.0)];
        for (x, rounded) in cases {
            assert_eq!(TwoDigitStep::round_up(x), Some(rounded));
        }
        for hopeless in [f64::NAN, f64::INFINITY, f64::MAX] {
            assert_eq!(TwoDigitStep::round_up(hopeless), None);
        }
    }

    #[test]
    fn every_step_is_found_again() {
        for step in
            (-300 * TwoDigitStep::PER_DECADE..300 * TwoDigitStep::PER_DECADE).map(TwoDigitStep)
        {
            assert_eq!(TwoDigitStep::at_least(step.value()), step);
            assert_eq!(TwoDigitStep::at_least(step.value().next_up()), TwoDigitStep(step.0 + 1));
        }
    }
}
