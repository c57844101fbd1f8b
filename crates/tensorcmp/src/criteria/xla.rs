//! `xla`: the kernel of XLA's BufferComparator.

use super::{
    complex,
    parameters::parameters,
    rule::{Bind, Evidence, Pass, Rule, Tolerance, require_same_type, require_support},
    screen::Screen,
};
use crate::{
    Criterion, CriterionReport, DType, Fields, Result, Value,
    backend::{DeviceRule, RuleKind},
    dtype::FloatFormat,
    scan::{Block, Pair, Precision, sweep},
    simd::*,
};

parameters! {
    /// `|a - e| / (max(|a|, |e|) + 1) <= tolerance`, or both NaN
    "xla" =>
    /// The verdict of the kernel in XLA's `BufferComparator`. Everything but f64 is computed in
    /// f32, and infinities of 16- and 8-bit floats count as ±65504.
    pub struct Xla {
        /// The largest ratio that agrees. It is rounded to f32.
        tolerance: f64 = 0.1,
        /// Report the first ten mismatches.
        verbose: bool = true,
    }
}

const F16_MAX: f64 = 65504.0;

pub(crate) struct XlaRule {
    params: Xla,
    working: Precision,
    tolerance: f32,
    is_float: bool,
    clamps_infinity: bool,
    rounds_elements: bool,
}

impl Bind for Xla {
    type Rule = XlaRule;

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        require_support(dtypes, |dtype| !matches!(dtype, DType::Tf32 | DType::F8UE4M3))?;
        require_same_type(dtypes)
    }

    fn bind(&self, pair: &Pair) -> XlaRule {
        let dtype = pair.actual.dtype();
        XlaRule {
            params: self.clone(),
            working: if dtype.part() == DType::F64 { Precision::Double } else { Precision::Single },
            // Upstream asks whether the ratio exceeds the tolerance, and nothing exceeds NaN.
            tolerance: if self.tolerance.is_nan() { f32::INFINITY } else { self.tolerance as f32 },
            is_float: !dtype.is_integer(),
            clamps_infinity: !dtype.is_integer() && dtype.bits() <= 16,
            rounds_elements: dtype.is_integer() && !dtype.fits_f32(),
        }
    }
}

impl XlaRule {
    fn close_parts(&self, a: Value, e: Value) -> bool {
        let working = self.working.format();
        let [a, e] = [a, e].map(|value| match value.rounded_to(working) {
            x if x.is_infinite() && self.clamps_infinity => F16_MAX.copysign(x),
            x => x,
        });
        if self.is_float && (a == e || a.is_nan() && e.is_nan()) {
            return true;
        }
        let ratio = working.round(a - e).abs() / working.round(a.abs().max(e.abs()) + 1.0);
        ratio as f32 <= self.tolerance
    }

    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(&self, pairs: Pairs<S, V>, suspects: &mut Mask) {
        let tolerance = V::all(pairs.simd, self.largest_ratio(V::Element::FORMAT));
        match (self.is_float, self.clamps_infinity) {
            (false, _) => pairs.clear(
                suspects,
                #[inline(always)]
                |a, e| ratio(a, e).simd_le(tolerance),
            ),
            (true, false) => pairs.clear(
                suspects,
                #[inline(always)]
                |a, e| ratio(a, e).simd_le(tolerance) | a.same_as(e),
            ),
            (true, true) => pairs.clear(
                suspects,
                #[inline(always)]
                |a, e| {
                    let (a, e) = (clamped(a), clamped(e));
                    ratio(a, e).simd_le(tolerance) | a.same_as(e)
                },
            ),
        }
    }

    /// The largest ratio in `working` that is within the tolerance once rounded to f32.
    fn largest_ratio(&self, working: FloatFormat) -> f64 {
        let tolerance = f64::from(self.tolerance);
        if working == FloatFormat::F32 || tolerance.is_infinite() {
            return tolerance;
        }
        // A ratio is at most 2 or infinite, so the gap above the largest f32 does not matter.
        let halfway = tolerance.midpoint(self.tolerance.next_up().min(f32::MAX).into());
        if halfway as f32 <= self.tolerance { halfway } else { halfway.next_down() }
    }
}

#[inline(always)]
fn ratio<S: Simd, V: Lanes<S>>(a: V, e: V) -> V {
    (a - e).abs() / (a.abs().max(e.abs()) + V::all(a.token(), 1.0))
}

#[inline(always)]
fn clamped<S: Simd, V: Lanes<S>>(x: V) -> V {
    x.abs().simd_eq(V::Element::INFINITY).select(V::all(x.token(), F16_MAX).copysign(x), x)
}

impl Rule for XlaRule {
    type Tally = ();

    fn criterion(&self) -> Criterion {
        self.params.clone().into()
    }

    fn close(&self, a: Value, e: Value) -> bool {
        let ([a_re, a_im], [e_re, e_im]) = (a.parts(), e.parts());
        self.close_parts(a_re, e_re) && (!a.is_complex() || self.close_parts(a_im, e_im))
    }

    /// Integers that f32 rounds can end up further apart than they are.
    fn screen(&self) -> Option<Screen> {
        let tolerance = f64::from(self.tolerance);
        Screen::new(tolerance, tolerance).filter(|_| !self.rounds_elements)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        if block.has_parts() {
            return complex::by_parts(block, suspects, |part, suspects| self.sweep(part, suspects));
        }
        block.has_lanes().then(|| sweep!(block, self.working, pairs => self.clear(pairs, suspects)))
    }

    fn on_device(&self, _: Pass) -> Option<DeviceRule> {
        Some(DeviceRule::new(RuleKind::Xla).reals([self.tolerance]))
    }

    fn describe(&self, (): &(), evidence: &Evidence, report: &mut CriterionReport) {
        if !self.params.verbose {
            return;
        }
        let row = |(flat, a, e): (usize, Value, Value)| {
            let index = evidence.pair.actual.unravel(flat);
            Fields::default()
                .with("flat_index", flat)
                .with("index", index)
                .with("actual", a)
                .with("expected", e)
        };
        report.figures.set(
            "first_mismatches",
            evidence.pair.gather(evidence.first_rejected).map(row).collect::<Vec<_>>(),
        );
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(2.1, &["tolerance"])
    }
}
