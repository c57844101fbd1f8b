//! `migraphx`: MIGraphX's `verify_args`.

mod figures;
mod squares;

use std::ops::ControlFlow;

use figures::Landmarks;
pub(crate) use figures::serve_max_diff_after;
use squares::Squares;

use super::{
    Rung,
    parameters::{invalid, parameters},
    rule::{
        Bind, Evidence, Gathered, Pass, Rule, Scope, Tolerance, require_same_type, require_support,
    },
    screen::Screen,
};
use crate::{
    Criterion, CriterionReport, DType, Result, Value, Warning,
    backend::{DeviceRule, RuleKind, TallyKind},
    scan::{Block, Pair, Precision, sweep},
    simd::*,
    wire::wire,
};

parameters! {
    /// `rms(a - e) <= rms_tol max(|a|, |e|)` over the whole tensor;
    /// with `allclose`, also `|a - e| < atol + rtol |e|` everywhere
    "migraphx" =>
    /// The verdict of MIGraphX's `verify_args`. Any NaN or infinity fails, even against itself.
    pub struct Migraphx {
        /// The bound on the scaled RMS error: 0.001 unless this or `tolerance` is given.
        rms_tol: f64,
        /// Gives `rms_tol` as this multiple of the type's epsilon. Upstream's usual one is 80.
        tolerance: u64,
        /// Test each element as well.
        allclose: bool = false,
        /// The absolute tolerance of the `allclose` part.
        atol: f64 = 0.001,
        /// The relative tolerance of the `allclose` part.
        rtol: f64 = 0.001,
    }
}

const DEFAULT_RMS_TOL: f64 = 0.001;

pub(crate) struct MigraphxRule {
    params: Migraphx,
    rms_tol: f64,
}

#[derive(Default)]
pub(crate) struct MigraphxTally {
    squares: Squares,
    landmarks: Landmarks,
}

wire! { MigraphxTally { squares, landmarks } }

impl Bind for Migraphx {
    type Rule = MigraphxRule;

    fn validate(&self) -> Result<()> {
        match (self.rms_tol, self.tolerance) {
            (Some(_), Some(_)) => Err(invalid("give rms_tol or tolerance, not both")),
            _ => Ok(()),
        }
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{Bf16, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, F32, F64};
        require_support(dtypes, |dtype| {
            dtype.is_integer() && dtype.bits() >= 8
                || matches!(
                    dtype,
                    F64 | F32 | F16 | Bf16 | F8E4M3Fn | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz
                )
        })?;
        require_same_type(dtypes)
    }

    fn bind(&self, pair: &Pair) -> MigraphxRule {
        let Some(multiple) = self.tolerance else {
            let rms_tol = self.rms_tol.unwrap_or(DEFAULT_RMS_TOL);
            return MigraphxRule { params: self.clone().rms_tol(rms_tol), rms_tol };
        };
        let dtype = pair.actual.dtype();
        let epsilon = match dtype {
            // Upstream's limits for this type are those of its 4-bit-exponent sibling.
            DType::F8E5M2Fnuz => 0.125,
            _ => dtype.float_format().map_or(0.0, |format| format.epsilon()),
        };
        let multiple =
            if dtype == DType::F64 { multiple as f64 } else { f64::from(multiple as f32) };
        MigraphxRule { params: self.clone(), rms_tol: epsilon * multiple }
    }
}

impl Rule for MigraphxRule {
    type Tally = MigraphxTally;

    fn criterion(&self) -> Criterion {
        self.params.clone().into()
    }

    fn scope(&self) -> Scope {
        Scope::TensorBesideElements { enforced: self.params.allclose }
    }

    fn close(&self, a: Value, e: Value) -> bool {
        (a.real() - e.real()).abs() < self.params.atol + self.params.rtol * e.real().abs()
    }

    /// The test is strict, so even equal values need some `atol`.
    fn screen(&self) -> Option<Screen> {
        let Migraphx { atol, rtol, .. } = self.params;
        Screen::new(rtol, atol).filter(|_| atol > 0.0 && rtol.is_finite())
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        let Migraphx { atol, rtol, .. } = self.params;
        let precision = Precision::holding(block.pair().dtypes());
        block
            .has_lanes()
            .then(|| sweep!(block, precision, pairs => clear(pairs, suspects, atol, rtol)))
    }

    fn tally(&self, tally: &mut MigraphxTally, block: &mut Block, pass: Pass) -> ControlFlow<()> {
        let squares = Squares::of(block);
        if pass == Pass::Report {
            tally.landmarks.add(block, &squares);
        }
        tally.squares.merge(&squares);
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut MigraphxTally, other: MigraphxTally, _: &Pair) {
        tally.squares.merge(&other.squares);
        tally.landmarks.merge(&other.landmarks);
    }

    fn on_device(&self, _: Pass) -> Option<DeviceRule> {
        let form = DeviceRule::new(RuleKind::Migraphx).reals([self.params.rtol, self.params.atol]);
        Some(form.tallying(TallyKind::MigraphxFigures))
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<MigraphxTally> {
        let ([sum, ..], [max_diff, actual, expected, ..]) =
            (gathered.total.sums, gathered.total.maxima);
        let squares = Squares { sum, max_diff, sizes: [actual, expected] };
        Ok(MigraphxTally { squares, landmarks: Landmarks::from_device(gathered)? })
    }

    fn holds(&self, tally: &MigraphxTally, evidence: &Evidence) -> bool {
        tally.squares.rms_error(evidence.pair.len()) <= self.rms_tol
    }

    fn describe(&self, tally: &MigraphxTally, evidence: &Evidence, report: &mut CriterionReport) {
        figures::describe(self, tally, evidence, report);
        let (given, defaults) = (&self.params, Migraphx::new());
        if !given.allclose && (given.atol, given.rtol) != (defaults.atol, defaults.rtol) {
            let message = "migraphx ignores atol and rtol without allclose=true".into();
            report.warnings.push(Warning { code: "upstream_quirk", message });
        }
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(f64::MAX, if self.params.allclose { &["atol", "rtol"] } else { &[] })
    }

    fn relaxed(&self, tally: &MigraphxTally, evidence: &Evidence) -> Option<Criterion> {
        if self.holds(tally, evidence) {
            return Some(self.criterion());
        }
        let rms_tol = Rung::round_up(tally.squares.rms_error(evidence.pair.len()))?;
        Some(Migraphx { tolerance: None, ..self.params.clone() }.rms_tol(rms_tol).into())
    }
}

#[inline(always)]
fn clear<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, suspects: &mut Mask, atol: f64, rtol: f64) {
    pairs.clear_in_f64(
        suspects,
        #[inline(always)]
        |a, e| (a - e).abs().simd_lt(e.abs() * rtol + atol),
    );
}
