//! `allclose`: an absolute and a relative tolerance, with no quirks.

use super::{
    parameters::{check_allow, check_tolerance, parameters},
    parts::*,
};
use crate::{
    CriterionReport, Result, Role, Value,
    backend::{DeviceRule, RuleKind, Tolerance},
    dtype::hypot,
    scan::{Block, Entry, Pair, Working, sweep},
    screen::{Screen, complex::Bound},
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
        /// The share of the elements that may fail. It never excuses a NaN or an infinity.
        allow: f64,
    }
}

impl Bind for Allclose {
    const TAKES: &[Role] = &[Role::Atol, Role::Before];

    fn validate(&self) -> Result<()> {
        check_tolerance("rtol", self.rtol).and(check_tolerance("atol", self.atol))?;
        check_allow(self.allow)
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let parts = match pair.extra(Role::Atol) {
            Some(_) => {
                self.atol = 0.0;
                Parts::of_elements(EachAtol(self.clone()))
            }
            None => Parts::of_elements(self.clone()),
        };
        parts.allowing(self.allow)
    }
}

impl ElementRule for Allclose {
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
            error => error.real() <= bound && error.is_finite(),
        }
    }

    fn screen(&self) -> Option<Screen> {
        Screen::new(self.rtol, self.atol)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            let bound = Bound::Plain { rtol: self.rtol, atol: self.atol };
            return bound.clear(block, suspects, |a, e| self.close(a, e));
        }
        let working = block.exact_lanes()?;
        sweep!(block, working, pairs => self.clear(pairs, suspects));
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule::new(RuleKind::Allclose).reals([self.rtol, self.atol]).integers([self.equal_nan])
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(Tolerance::plain(self.rtol, self.atol))
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, &["atol", "rtol"])
    }
}

impl Allclose {
    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(&self, pairs: Pairs<S, V>, suspects: &mut BitSet) {
        let Self { rtol, atol, equal_nan, .. } = *self;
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

/// With a tolerance for each element in place of `atol`. One that is negative or NaN rejects even
/// equal floats, which is how those are found.
struct EachAtol(Allclose);

impl ElementRule for EachAtol {
    fn close(&self, a: Value, e: Value) -> bool {
        self.0.close(a, e)
    }

    fn accepts(&self, entry: &Entry) -> bool {
        Allclose { atol: entry.atol.unwrap_or(0.0), ..self.0 }.close(entry.actual, entry.expected)
    }

    fn looks_beyond_values(&self) -> bool {
        true
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.exact_lanes().is_some() {
            let (atols, cpu, rtol) = (block.extra(Role::Atol)?, block.cpu(), self.0.rtol);
            let ([actual, expected], _) = block.lanes(Working::Double);
            dispatch!(cpu, simd => clear_finite(simd, [actual, expected, atols], rtol, suspects));
        }
        suspects.retain(|k| !self.accepts(&block.entry(k)));
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule { takes_tolerances: true, ..self.0.on_device() }
    }

    fn tolerance(&self) -> Option<Tolerance> {
        self.0.tolerance()
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, &["rtol"])
    }

    fn conclude(&self, evidence: &Evidence, report: &mut CriterionReport) -> Conclusion {
        report.origin = Some("with an atol for each element".into());
        self.0.conclude(evidence, report)
    }
}

/// Takes the bytes of actual, expected and the tolerances, in f64.
#[inline(always)]
fn clear_finite<S: Simd>(simd: S, operands: [&[u8]; 3], rtol: f64, suspects: &mut BitSet) {
    for (group, word) in suspects.words.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
        for lane in (0..GROUP).step_by(S::f64s::LEN) {
            let load = inlined!(|operand: usize| -> S::f64s {
                let bytes = &operands[operand][8 * (group * GROUP + lane)..];
                S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast()
            });
            let (error, bound) = ((load(0) - load(1)).abs(), load(1).abs() * rtol + load(2));
            *word &= !((error.simd_le(bound) & error.finite()).to_bitmask() << lane);
        }
    }
}
