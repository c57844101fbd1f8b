//! The ladder of positive numbers with two significant digits, on which tolerances are suggested.

/// Rung 0 is 10, rung 1 is 11, rung 90 is 100, and rung −1 is 9.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rung(pub i32);

impl Rung {
    const PER_DECADE: i32 = 90;
    const LOWEST: Self = Self(-324 * Self::PER_DECADE);

    /// The lowest rung that is at least `x`, which must not be NaN.
    pub(crate) fn at_least(x: f64) -> Self {
        if x <= Self::LOWEST.value() {
            return Self::LOWEST;
        }
        // The logarithm lands a few rungs short, whatever its rounding.
        let log = x.min(f64::MAX).log10();
        let leading = 10_f64.powf(log - log.floor() + 1.0) as i32;
        let mut rung = Self((log.floor() as i32 - 1) * Self::PER_DECADE + leading - 12);
        while rung.value() < x {
            rung.0 += 1;
        }
        rung
    }

    /// The highest rung that is at most `x`, which must be positive.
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
    use super::Rung;

    #[test]
    fn rounds_up_to_two_digits() {
        let cases =
            [(0.0, 0.0), (0.5, 0.5), (0.501, 0.51), (9.91, 10.0), (1e-7, 1e-7), (1234.0, 1300.0)];
        for (x, rounded) in cases {
            assert_eq!(Rung::round_up(x), Some(rounded));
        }
        for hopeless in [f64::NAN, f64::INFINITY, f64::MAX] {
            assert_eq!(Rung::round_up(hopeless), None);
        }
    }

    #[test]
    fn every_rung_is_found_again() {
        for rung in (-300 * Rung::PER_DECADE..300 * Rung::PER_DECADE).map(Rung) {
            assert_eq!(Rung::at_least(rung.value()), rung);
            assert_eq!(Rung::at_least(rung.value().next_up()), Rung(rung.0 + 1));
        }
    }
}
