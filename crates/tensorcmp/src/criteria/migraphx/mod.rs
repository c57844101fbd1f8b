//! `migraphx`: MIGraphX's `verify_args`.

mod figures;
mod squares;

use figures::Landmarks;
pub(crate) use figures::MaxDiffAfter;
use squares::Squares;

use serde::{Deserialize, Serialize};

use super::{
    TwoDigitStep,
    parameters::{invalid, parameters},
    parts::*,
};
use crate::{
    CriterionReport, DType, Fields, Result, Value, Warning,
    backend::{DeviceRule, RuleKind, TallyKind, Tolerance},
    report::Traits,
    scan::{Block, Pair, Working, sweep},
    screen::Screen,
    simd::*,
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

#[derive(Clone)]
struct MigraphxRule {
    params: Migraphx,
    rms_tol: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct MigraphxTally {
    squares: Squares,
    landmarks: Landmarks,
}

impl Bind for Migraphx {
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

    fn bind(&mut self, pair: &Pair) -> Parts {
        let rms_tol = match self.tolerance {
            Some(multiple) => in_epsilons(multiple, pair.dtypes()[0]),
            None => *self.rms_tol.get_or_insert(DEFAULT_RMS_TOL),
        };
        let rule = MigraphxRule { params: self.clone(), rms_tol };
        let scope = Scope::TensorBesideElements { enforced: self.allclose };
        let traits = Traits {
            promises_small_error: true,
            rejects_shared_infinity: true,
            ..Traits::default()
        };
        Parts { tensor: erased(rule.clone()), scope, ..Parts::of_elements(rule) }.upstream(traits)
    }
}

fn in_epsilons(multiple: u64, dtype: DType) -> f64 {
    let epsilon = match dtype {
        // Upstream's limits for this type are those of its 4-bit-exponent sibling.
        DType::F8E5M2Fnuz => 0.125,
        _ => dtype.float_format().map_or(0.0, |format| format.epsilon()),
    };
    epsilon * if dtype == DType::F64 { multiple as f64 } else { f64::from(multiple as f32) }
}

impl ElementRule for MigraphxRule {
    fn close(&self, a: Value, e: Value) -> bool {
        (a.real() - e.real()).abs() < self.params.atol + self.params.rtol * e.real().abs()
    }

    /// The test is strict, so even equal values need some `atol`.
    fn screen(&self) -> Option<Screen> {
        let Migraphx { atol, rtol, .. } = self.params;
        Screen::new(rtol, atol).filter(|_| atol > 0.0 && rtol.is_finite())
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        let Migraphx { atol, rtol, .. } = self.params;
        let working = Working::holding(block.dtypes());
        block
            .has_lanes()
            .then(|| sweep!(block, working, pairs => clear(pairs, suspects, atol, rtol)))
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule::new(RuleKind::Migraphx).reals([self.params.rtol, self.params.atol])
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(Tolerance::plain(self.params.rtol, self.params.atol))
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, &["atol", "rtol"])
    }
}

impl TensorRule for MigraphxRule {
    type Tally = MigraphxTally;

    fn add(&self, tally: &mut MigraphxTally, block: &mut Block, depth: Depth) {
        let squares = Squares::of(block);
        if depth == Depth::Report {
            tally.landmarks.add(block, &squares);
        }
        tally.squares.merge(&squares);
    }

    fn merge(&self, tally: &mut MigraphxTally, other: MigraphxTally) {
        tally.squares.merge(&other.squares);
        tally.landmarks.merge(&other.landmarks);
    }

    fn on_device(&self, _: Depth) -> Option<(TallyKind, DeviceRule)> {
        Some((TallyKind::MigraphxFigures, ElementRule::on_device(self)))
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<MigraphxTally> {
        let ([sum, ..], [max_diff, actual, expected, ..]) =
            (gathered.total.sums, gathered.total.maxima);
        let squares = Squares { sum, max_diff, sizes: [actual, expected] };
        Ok(MigraphxTally { squares, landmarks: Landmarks::from_device(gathered)? })
    }

    fn holds(&self, tally: &MigraphxTally, evidence: &Evidence) -> bool {
        tally.squares.rms_error(evidence.compared) <= self.rms_tol
    }

    fn conclude(
        &self,
        tally: &MigraphxTally,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) -> Conclusion {
        tally.landmarks.describe(
            &tally.squares,
            self.rms_tol,
            self.params.allclose,
            evidence,
            report,
        );
        let (given, defaults) = (&self.params, Migraphx::new());
        if !given.allclose && (given.atol, given.rtol) != (defaults.atol, defaults.rtol) {
            let message = "migraphx ignores atol and rtol without allclose=true".into();
            report.warnings.push(Warning { code: "upstream_quirk", message });
        }
        let error = tally.squares.rms_error(evidence.compared);
        let raised = |rms_tol: f64| {
            Fields::default().with("tolerance", None::<u64>).with("rms_tol", rms_tol)
        };
        Conclusion {
            margin: share(error, self.rms_tol),
            relaxed: if error <= self.rms_tol {
                Some(Fields::default())
            } else {
                TwoDigitStep::round_up(error).map(raised)
            },
        }
    }
}

#[inline(always)]
fn clear<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, suspects: &mut BitSet, atol: f64, rtol: f64) {
    pairs.clear_in_f64(
        suspects,
        #[inline(always)]
        |a, e| (a - e).abs().simd_lt(e.abs() * rtol + atol),
    );
}
