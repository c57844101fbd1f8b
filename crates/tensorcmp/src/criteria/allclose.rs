//! `allclose`: an absolute and a relative tolerance, with no quirks.

use super::{
    complex::Bound,
    parameters::{check_tolerance, parameters},
    rule::{Bind, Pass, Rule, Tolerance},
    screen::Screen,
};
use crate::{
    Criterion, Result, Value,
    backend::{DeviceRule, RuleKind},
    dtype::hypot,
    scan::{Block, Pair, sweep},
    simd::*,
};

parameters! {
    /// `|a - e| <= atol + rtol |e|` with both finite, or `a = e`
    "allclose" =>
    /// It is evaluated in f64, and differences of integers are exact. Any two types may be paired.
    pub struct Allclose {
        /// The tolerance relative to expected.
        rtol: f64 = 0.0,
        /// The absolute tolerance.
        atol: f64 = 0.0,
        /// NaN matches NaN.
        equal_nan: bool = false,
    }
}

impl Bind for Allclose {
    type Rule = Self;

    fn validate(&self) -> Result<()> {
        check_tolerance("rtol", self.rtol).and(check_tolerance("atol", self.atol))
    }

    fn bind(&self, _: &Pair) -> Self {
        self.clone()
    }
}

impl Rule for Allclose {
    type Tally = ();

    fn criterion(&self) -> Criterion {
        self.clone().into()
    }

    fn close(&self, a: Value, e: Value) -> bool {
        if !(a.is_finite() && e.is_finite()) {
            return a.equals(e) || self.equal_nan && a.is_nan() && e.is_nan();
        }
        // Scaling first keeps the modulus of a huge complex number from overflowing.
        let relative = match e {
            Value::Complex(re, im) => hypot(self.rtol * re, self.rtol * im),
            real => self.rtol * real.magnitude(),
        };
        let bound = self.atol + relative;
        match a.distance(e) {
            Value::Int(error) => error <= bound as i128,
            error => error.real() <= bound.min(f64::MAX),
        }
    }

    fn screen(&self) -> Option<Screen> {
        Screen::new(self.rtol, self.atol)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        if block.has_parts() {
            let bound = Bound::Plain { rtol: self.rtol, atol: self.atol };
            return bound.clear(block, suspects, |a, e| self.close(a, e));
        }
        let precision = block.exact_lanes()?;
        sweep!(block, precision, pairs => self.clear(pairs, suspects));
        Some(())
    }

    fn on_device(&self, _: Pass) -> Option<DeviceRule> {
        Some(
            DeviceRule::new(RuleKind::Allclose)
                .reals([self.rtol, self.atol])
                .integers([self.equal_nan]),
        )
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(f64::MAX, &["atol", "rtol"])
    }
}

impl Allclose {
    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(&self, pairs: Pairs<S, V>, suspects: &mut Mask) {
        let Self { rtol, atol, equal_nan } = *self;
        // In f32, most pairs are plainly on one side of the bound, as long as that cannot overflow.
        let mut doubtful = if V::IS_SINGLE && rtol < 0.9 && atol < 1e37 {
            let [rtol, atol] = [V::all(pairs.simd, rtol), V::all(pairs.simd, atol)];
            let [relative, absolute] =
                [V::all(pairs.simd, 1e-6), V::all(pairs.simd, f32::MIN_POSITIVE.into())];
            pairs.clear_unless_in_doubt(
                suspects,
                #[inline(always)]
                |a, e| {
                    let (error, bound, equal) =
                        ((a - e).abs(), e.abs().mul_add(rtol, atol), a.simd_eq(e));
                    let in_doubt = (error - bound).abs().simd_le(bound.mul_add(relative, absolute));
                    [equal | error.simd_lt(bound), in_doubt & !equal]
                },
            )
        } else {
            std::mem::take(suspects)
        };
        pairs.clear_in_f64(
            &mut doubtful,
            #[inline(always)]
            |a, e| {
                let error = (a - e).abs();
                a.simd_eq(e) | error.simd_le(e.abs() * rtol + atol) & error.simd_le(f64::MAX)
            },
        );
        suspects.include(&doubtful);
        pairs.clear_nans(suspects, equal_nan);
    }
}
