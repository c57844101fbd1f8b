//! `xla`: the kernel of XLA's BufferComparator.

use super::{parameters::parameters, parts::*};
use crate::{
    CriterionReport, DType, Fields, Result, Value,
    backend::{DeviceRule, Magnitude, RuleKind, Tolerance},
    dtype::FloatFormat,
    report::Traits,
    scan::{Block, Entry, Pair, Working, sweep},
    screen::{Screen, complex},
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
    working: Working,
    tolerance: f32,
    is_float: bool,
    clamps_infinity: bool,
    rounds_elements: bool,
}

impl Bind for Xla {
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        require_support(dtypes, |dtype| !matches!(dtype, DType::Tf32 | DType::F8UE4M3))?;
        require_same_type(dtypes)
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let dtype = pair.dtypes()[0];
        let rule = XlaRule {
            params: self.clone(),
            working: if dtype.part() == DType::F64 { Working::Double } else { Working::Single },
            // Upstream asks whether the ratio exceeds the tolerance, and nothing exceeds NaN.
            tolerance: if self.tolerance.is_nan() { f32::INFINITY } else { self.tolerance as f32 },
            is_float: !dtype.is_integer(),
            clamps_infinity: !dtype.is_integer() && dtype.bits() <= 16,
            rounds_elements: dtype.is_integer() && !dtype.fits_f32(),
        };
        Parts::of_elements(rule)
            .upstream(Traits { may_accept_shared_nan: true, ..Traits::relative(self.tolerance) })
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
    fn clear<S: Simd, V: Lanes<S>>(&self, pairs: Pairs<S, V>, suspects: &mut BitSet) {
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

impl ElementRule for XlaRule {
    fn close(&self, a: Value, e: Value) -> bool {
        let ([a_re, a_im], [e_re, e_im]) = (a.parts(), e.parts());
        self.close_parts(a_re, e_re) && (!a.is_complex() || self.close_parts(a_im, e_im))
    }

    /// Integers that f32 rounds can end up further apart than they are.
    fn screen(&self) -> Option<Screen> {
        let tolerance = f64::from(self.tolerance);
        Screen::new(tolerance, tolerance).filter(|_| !self.rounds_elements)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            return complex::by_parts(block, suspects, |part, suspects| self.sweep(part, suspects));
        }
        block.has_lanes().then(|| sweep!(block, self.working, pairs => self.clear(pairs, suspects)))
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule::new(RuleKind::Xla).reals([self.tolerance])
    }

    fn conclude(&self, evidence: &Evidence, report: &mut CriterionReport) -> Conclusion {
        let row = |Entry { index, actual, expected, .. }| {
            Fields::default()
                .with("flat_index", index)
                .with("index", evidence.pair.unravel(index))
                .with("actual", actual)
                .with("expected", expected)
        };
        if self.params.verbose {
            let first = evidence.pair.gather(evidence.first_rejected).into_iter().map(row);
            report.figures.set("first_mismatches", first.collect::<Vec<_>>());
        }
        Conclusion::needing_no_change(evidence.largest_share)
    }

    fn tolerance(&self) -> Option<Tolerance> {
        let tolerance = f64::from(self.tolerance);
        Some(Tolerance { magnitude: Magnitude::Larger, ..Tolerance::plain(tolerance, tolerance) })
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(2.1, &["tolerance"])
    }
}
