//! `onednn`: benchdnn's `compare_t`. All of its arithmetic is in f32.

mod norm;
mod operands;
mod points;

use std::{fmt, ops::ControlFlow, panic::RefUnwindSafe, sync::Arc};

use norm::Norms;
use operands::Operands;
use points::{Points, Seen};

use super::{
    Rung,
    parameters::parameters,
    rule::{Bind, Evidence, Gathered, Pass, Rule, Scope, Tolerance, require_support},
    screen::Screen,
};
use crate::{
    Criterion, CriterionReport, DType, Result, Value,
    backend::{DeviceRule, TallyKind},
    scan::{Block, Pair},
    simd::Mask,
    wire::wire,
};

parameters! {
    /// `|a - e| <= threshold |e|`, or `<= threshold` where `|e| <= 1e-5`, with `e` rounded into
    /// actual's type; in norm mode, `l2(a - e) <= threshold l2(e)`
    "onednn" =>
    /// The verdict of benchdnn's `compare_t`, as of December 2023. The flags stand for the
    /// attributes of a primitive, and each admits some further elements.
    pub struct Onednn {
        /// The tolerance. It is rounded to f32.
        threshold: f64 = 0.0,
        /// Judge the whole tensor by its L2 norm, not point by point.
        norm: bool = false,
        /// A passing tensor is mistrusted if more than this share of it is zero.
        zero_trust_percent: f64 = 30.0,
        /// Matching NaNs and infinities are legal.
        op_output_has_nans: bool = false,
        /// There is an element-wise post-op.
        has_eltwise_post_op: bool = false,
        /// The reference came from an optimised kernel.
        has_prim_ref: bool = false,
        /// There is an `exp` post-op.
        has_exp_post_op: bool = false,
        /// There is an `abs` post-op, or a `relu`, `elu` or `clip` one with alpha 0.
        has_nonnegative_post_op: bool = false,
        /// There is a binary `min`, `max` or comparison post-op.
        has_comparison_post_op: bool = false,
        /// The destination has a scale.
        has_dst_scale: bool = false,
        /// An i32 may saturate just below 2^31, as it does on a CPU engine.
        allow_i32_saturation: bool = true,
        /// The engine is an NVIDIA GPU in the bf16 or tf32 fpmath mode.
        allow_reduced_fpmath: bool = false,
        /// Subnormal results become zero, as in the benchdnn program on x86-64.
        flush_subnormals: bool = false,
        /// Text for the report, such as `DST`.
        label: String [impl Into<String>],
        ; check: Option<Check>
    }
}

impl Onednn {
    /// Your own check, which upstream calls the driver check. It can only accept.
    ///
    /// It is asked, from any thread, about the elements that the threshold does not settle. Norm
    /// mode does not use it.
    ///
    /// ```
    /// use tensorcmp::{allclose, criteria::Onednn};
    ///
    /// let softmax = Onednn::new().threshold(1e-6).check(|element| element.diff < f32::EPSILON);
    /// assert!(allclose([0.001_000_05_f32], [0.001_f32], softmax)?);
    /// # Ok::<(), tensorcmp::Error>(())
    /// ```
    pub fn check(self, check: impl Fn(&OnednnElement) -> bool + Send + Sync + 'static) -> Self {
        Self { check: Some(Check(Arc::new(check))), ..self }
    }

    pub(crate) fn has_check(&self) -> bool {
        self.check.is_some()
    }
}

/// What [`Onednn::check`] is told about an element.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OnednnElement {
    /// Actual's type.
    pub dtype: DType,
    /// The row-major index.
    pub index: usize,
    /// The expected value.
    pub raw: f32,
    /// The expected value, rounded into actual's type.
    pub exp: f32,
    /// The actual value.
    pub got: f32,
    /// `|exp − got|`
    pub diff: f32,
    /// `diff / |exp|`, or `diff` where `exp` is zero or subnormal.
    pub rel: f32,
    /// The criterion's threshold.
    pub threshold: f32,
}

#[derive(Clone)]
struct Check(Arc<dyn Fn(&OnednnElement) -> bool + Send + Sync>);

/// We only call it, so a panic leaves nothing of ours half done.
impl RefUnwindSafe for Check {}
impl std::panic::UnwindSafe for Check {}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check(..)")
    }
}

/// benchdnn's test of extreme values: both are NaN, or both are the same infinity.
///
/// ```
/// use tensorcmp::criteria::compare_extreme_values;
///
/// assert!(compare_extreme_values(f32::NAN, -f32::NAN));
/// assert!(!compare_extreme_values(f32::INFINITY, f32::NEG_INFINITY));
/// assert!(!compare_extreme_values(1.0, 1.0));
/// ```
pub fn compare_extreme_values(a: f32, b: f32) -> bool {
    a.is_nan() && b.is_nan() || a.is_infinite() && a == b
}

pub(crate) struct OnednnRule {
    params: Onednn,
    operands: Operands,
    points: Points,
}

/// Only the one for the mode in use is filled.
#[derive(Default)]
pub(crate) struct OnednnTally {
    seen: Seen,
    norms: Norms,
}

wire! { OnednnTally { seen, norms } }

impl Bind for Onednn {
    type Rule = OnednnRule;

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{Bf16, F8E4M3Fn, F8E5M2, F16, F32, F64, I8, I32, U8};
        require_support(dtypes, |t| {
            matches!(t, F64 | F32 | F16 | Bf16 | F8E5M2 | F8E4M3Fn | I8 | U8 | I32)
        })
    }

    fn bind(&self, pair: &Pair) -> OnednnRule {
        let operands = Operands::new(self, pair.dtypes());
        OnednnRule { params: self.clone(), operands, points: Points::new(self, operands) }
    }
}

impl Rule for OnednnRule {
    type Tally = OnednnTally;

    fn criterion(&self) -> Criterion {
        self.params.clone().into()
    }

    fn scope(&self) -> Scope {
        if self.params.norm { Scope::Tensor } else { Scope::Elements }
    }

    fn close(&self, a: Value, e: Value) -> bool {
        self.points.accepts(&self.operands.element(0, a, e))
    }

    fn accepts(&self, index: usize, a: Value, e: Value) -> bool {
        let element = self.operands.element(index, a, e);
        self.points.accepts(&element)
            || self.params.check.as_ref().is_some_and(|Check(check)| check(&element))
    }

    fn looks_beyond_values(&self) -> bool {
        self.params.check.is_some()
    }

    fn screen(&self) -> Option<Screen> {
        self.operands.screen()
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        let element = |block: &Block, k| {
            let (a, e) = block.values(k);
            self.operands.element(block.start() + k, a, e)
        };
        let swept = self.points.clear_outright(block, suspects);
        let Some(Check(check)) = &self.params.check else {
            return swept.map(|()| self.points.clear_allowed(block, suspects));
        };
        suspects.retain(|k| {
            let element = element(block, k);
            !(self.points.accepts_outright(&element)
                || check(&element)
                || self.points.makes_allowance(&element))
        });
        Some(())
    }

    fn tally(&self, tally: &mut OnednnTally, block: &mut Block, pass: Pass) -> ControlFlow<()> {
        if self.params.norm {
            tally.norms.merge(&Norms::of(block, &self.operands, pass));
        } else if pass == Pass::Report {
            tally.seen.merge(&Seen::of(block, &self.operands));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut OnednnTally, other: OnednnTally, _: &Pair) {
        tally.seen.merge(&other.seen);
        tally.norms.merge(&other.norms);
    }

    fn on_device(&self, pass: Pass) -> Option<DeviceRule> {
        let tally = match (self.params.norm, pass) {
            (true, _) => TallyKind::OnednnNorms,
            (false, Pass::Report) => TallyKind::OnednnPoints,
            (false, Pass::Verdict) => TallyKind::None,
        };
        let asks_caller = self.params.check.is_some() && !self.params.norm;
        Some(DeviceRule { asks_caller, ..self.points.on_device().tallying(tally) })
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<OnednnTally> {
        Ok(match self.params.norm {
            true => OnednnTally { norms: Norms::from(&gathered.total), ..OnednnTally::default() },
            false => OnednnTally { seen: Seen::from(&gathered.total), ..OnednnTally::default() },
        })
    }

    fn holds(&self, tally: &OnednnTally, _: &Evidence) -> bool {
        !self.params.norm || tally.norms.rel_l2() <= self.operands.threshold
    }

    fn describe(&self, tally: &OnednnTally, evidence: &Evidence, report: &mut CriterionReport) {
        report.state = Some(if report.passed { "passed" } else { "failed" });
        if self.params.norm {
            tally.norms.describe(evidence.pair.len(), report);
        } else {
            tally.seen.describe(&self.params, &self.operands, evidence, report);
        }
        if let Some(label) = &self.params.label {
            report.notes.iter_mut().for_each(|note| *note = format!("[{label}] {note}"));
        }
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        // A search would put the same elements to the caller's check over and over.
        let searchable = !self.params.norm && self.params.check.is_none();
        Tolerance::up_to(f32::MAX.into(), if searchable { &["threshold"] } else { &[] })
    }

    fn relaxed(&self, tally: &OnednnTally, _: &Evidence) -> Option<Criterion> {
        if !self.params.norm {
            return self.params.check.is_none().then(|| self.criterion());
        }
        // The ratio is an f32, and the threshold will be rounded to one too.
        let ratio = tally.norms.rel_l2();
        let just_below =
            Rung::round_up(ratio.next_down().max(0.0).into()).filter(|&t| t as f32 >= ratio);
        let threshold = just_below.or(Rung::round_up(ratio.into()));
        Some(self.params.clone().threshold(threshold.filter(|_| ratio.is_finite())?).into())
    }
}
