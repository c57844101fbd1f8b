//! `ulp`: distance in steps of actual's type.

use super::{
    parameters::{check_allow, parameters},
    parts::*,
};
use crate::{
    CriterionReport, DType, Fields, Result, Value,
    backend::{DeviceRule, RuleKind},
    scan::{Block, Pair, sweep},
    screen::{Screen, complex},
    simd::*,
};

parameters! {
    /// `a` is at most `max` steps of its own type from `e` rounded to nearest-even into that type
    "ulp" =>
    /// With `max` 0 it asks whether actual is the correctly rounded cast of expected. An infinity
    /// matches only itself, after the rounding. Complex numbers are judged part by part.
    pub struct Ulp {
        /// The most steps allowed.
        max: u64 = 0,
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// The share of the elements that may fail. It never excuses a NaN or an infinity.
        allow: f64,
    }
}

pub(crate) struct UlpRule {
    params: Ulp,
    dtype: DType,
}

impl Bind for Ulp {
    fn validate(&self) -> Result<()> {
        check_allow(self.allow)
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        Parts::of_elements(UlpRule { params: self.clone(), dtype: pair.dtypes()[0] })
            .allowing(self.allow)
    }
}

impl ElementRule for UlpRule {
    fn close(&self, a: Value, e: Value) -> bool {
        if a.is_nan() || e.is_nan() {
            return self.params.equal_nan && a.is_nan() && e.is_nan();
        }
        let parts = if a.is_complex() || e.is_complex() { 2 } else { 1 };
        a.parts().into_iter().zip(e.parts()).take(parts).all(|(a, e)| {
            if a.is_finite() && e.is_finite() {
                let steps = self.dtype.steps(a, e);
                return matches!(steps, Value::Int(steps) if steps <= self.params.max.into());
            }
            self.dtype.float_format().is_some_and(|format| a.real() == e.rounded_to(format))
        })
    }

    /// Floats are seldom equal, and their sweep is quick.
    fn screen(&self) -> Option<Screen> {
        Screen::new(0.0, 0.0).filter(|_| !self.dtype.float_format().is_some_and(|f| f.has_zero()))
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            complex::by_parts(block, suspects, |part, suspects| self.sweep(part, suspects))?;
            // A NaN in one part may yet match a NaN in the other.
            return (!self.params.equal_nan).then_some(());
        }
        let working = block.exact_lanes()?;
        let Some(format) = self.dtype.float_format() else {
            // Below this, no difference of integers can round into the allowed range.
            let max =
                (self.params.max < 1 << f32::MANTISSA_DIGITS).then_some(self.params.max as f64)?;
            sweep!(block, working, pairs => clear_integers(pairs, suspects, max));
            return Some(());
        };
        let rounder = format.has_zero().then(|| Rounder::new(format, Overflow::Infinity))?;
        sweep!(block, working, pairs => clear_floats(pairs, suspects, rounder, &self.params));
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        let Ulp { max, equal_nan, .. } = self.params;
        DeviceRule::new(RuleKind::Ulp).integers([max, equal_nan.into()])
    }

    fn conclude(&self, evidence: &Evidence, _: &mut CriterionReport) -> Conclusion {
        let steps = evidence.measures.metrics().max_ulp.unwrap_or(Value::Int(0));
        let enough = if let Value::Int(steps) = steps { u64::try_from(steps).ok() } else { None };
        let only_steps_failed = evidence.measures.non_finite().all_match(self.params.equal_nan);
        Conclusion {
            margin: share(steps.real(), self.params.max as f64),
            relaxed: enough
                .filter(|_| only_steps_failed)
                .map(|max| Fields::default().with("max", max)),
        }
    }
}

#[inline(always)]
fn clear_integers<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, suspects: &mut BitSet, max: f64) {
    let max = V::all(pairs.simd, max);
    pairs.clear(
        suspects,
        #[inline(always)]
        |a, e| (a - e.round_ties_even()).abs().simd_le(max),
    );
}

#[inline(always)]
fn clear_floats<S: Simd, V: Lanes<S>>(
    pairs: Pairs<S, V>,
    suspects: &mut BitSet,
    rounder: Rounder,
    params: &Ulp,
) {
    let max =
        V::Element::bits(if V::IS_SINGLE { params.max.min(u32::MAX.into()) } else { params.max });
    rounder.specialised::<V::Element, _>(
        #[inline(always)]
        |rounder| {
            pairs.clear(
                suspects,
                #[inline(always)]
                |a, e| {
                    let nearest = rounder.magnitude(e.abs());
                    let near =
                        rounder.steps(a, nearest, e).simd_le(max) & a.finite() & nearest.finite();
                    near | a.simd_eq(nearest.copysign(e))
                },
            );
        },
    );
    pairs.clear_nans(suspects, params.equal_nan);
}
