//! `allclose`: an absolute and a relative tolerance, with no quirks.

use super::{
    parameters::{check_tolerance, parameters},
    rule::{Bind, Rule, Tolerance},
};
use crate::{
    Criterion, Result, Value,
    dtype::hypot,
    scan::{Block, Pair, Precision, sweep},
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

    fn sweep(&self, block: &mut Block) -> Option<Mask> {
        Some(match block.exact_lanes()? {
            Precision::Single => sweep!(block, f32, pairs => self.reject_singles(pairs)),
            Precision::Double => sweep!(block, f64, pairs => {
                pairs.reject_unless(#[inline(always)] |a, e| self.within(a, e) | a.same_as(e, self.equal_nan))
            }),
        })
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(f64::MAX, &["atol", "rtol"])
    }
}

impl Allclose {
    /// In f64 lanes. Capping the bound rejects an infinity on either side.
    #[inline(always)]
    fn within<S: Simd, V: Lanes<S, Element = f64>>(&self, a: V, e: V) -> V::Mask {
        let (error, bound) = ((a - e).abs(), e.abs() * self.rtol + self.atol);
        error.simd_le(bound) & error.simd_le(f64::MAX)
    }

    /// Screens in f32, and decides again in f64 each group that the screen does not clear.
    #[inline(always)]
    fn reject_singles<S: Simd>(&self, pairs: Pairs<S, S::f32s>) -> Mask {
        // The margin covers the roundings of error and bound; the strict test covers subnormals.
        let under = |x: f64| ((x * (1.0 - 1e-6)) as f32).next_down().max(0.0);
        let (rtol, atol) = (under(self.rtol), under(self.atol));
        let mut rejected = pairs.reject_unless(
            #[inline(always)]
            |a, e| {
                (a - e).abs().simd_lt(e.abs().mul_add(rtol, atol)) | a.same_as(e, self.equal_nan)
            },
        );
        if rejected.any() {
            pairs.clear_in_f64(
                &mut rejected,
                #[inline(always)]
                |a, e| self.within(a, e),
            );
        }
        rejected
    }
}
