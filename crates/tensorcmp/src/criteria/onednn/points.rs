//! Point-to-point mode, and the mistrust of tensors that are mostly zero.

use super::{Onednn, OnednnElement, compare_extreme_values, operands::Operands};
use crate::{
    CriterionReport, DType, Fields, Warning,
    backend::{DeviceRule, Judgement, RuleKind},
    criteria::rule::Evidence,
    report::{Brief, Count},
    scan::{Block, sweep},
    simd::*,
    wire::wire,
};

/// At or below this magnitude of `exp`, the threshold is absolute.
const SMALL: f32 = 1e-5;
/// Above this, an element-wise post-op is allowed a relative error.
const LARGE: f32 = 1e5;
/// An integer may round either way if the reference is within this of half-way.
const NEAR_HALF: f32 = 9e-6;
/// An allowance that nothing is within.
const NEVER: f32 = -1.0;

/// The flags, boiled down to what each allows.
pub(super) struct Points {
    operands: Operands,
    nans_ok: bool,
    accepts_everything: bool,
    allowed_diff: f32,
    allowed_rel: f32,
    allowed_rel_if_large: f32,
    allows_off_by_one: bool,
}

impl Points {
    pub(super) fn new(params: &Onednn, operands: Operands) -> Self {
        let (dtype, eps) = (operands.dtype, operands.epsilon());
        let eltwise =
            params.has_eltwise_post_op || params.has_exp_post_op || params.has_nonnegative_post_op;
        let nans_ok = params.op_output_has_nans
            || params.has_exp_post_op
            || matches!(dtype, DType::F16 | DType::F8E5M2 | DType::F8E4M3Fn);
        let allow = |flag: bool, at_least: f32| if flag { eps.max(at_least) } else { NEVER };
        let fpmath_eps = if dtype == DType::F32 { half::bf16::EPSILON.to_f32() } else { 0.0 };
        Self {
            operands,
            nans_ok,
            accepts_everything: params.has_comparison_post_op && nans_ok,
            allowed_diff: allow(eltwise, 2e-5).max(allow(params.allow_reduced_fpmath, fpmath_eps)),
            allowed_rel: allow(params.has_exp_post_op, 5e-6).max(allow(params.has_dst_scale, 1e-5)),
            allowed_rel_if_large: allow(eltwise, 5e-6),
            allows_off_by_one: params.has_prim_ref && eltwise,
        }
    }

    pub(super) fn accepts(&self, element: &OnednnElement) -> bool {
        self.accepts_outright(element) || self.makes_allowance(element)
    }

    /// The tests that upstream makes before it asks the caller's check.
    pub(super) fn accepts_outright(&self, element: &OnednnElement) -> bool {
        let OnednnElement { exp, got, diff, rel, threshold, .. } = *element;
        diff == 0.0
            || (if exp.abs() > SMALL { rel } else { diff }) <= threshold
            || self.nans_ok && compare_extreme_values(exp, got)
            || self.operands.is_exempt(element)
    }

    /// The tests that it makes after.
    pub(super) fn makes_allowance(&self, element: &OnednnElement) -> bool {
        let OnednnElement { raw, exp, got, diff, rel, .. } = *element;
        let (low, high) = (raw.floor(), raw.ceil());
        let rounded_other_way = ((low + 0.5) - raw).abs() < NEAR_HALF
            && [(low, high), (high, low)].contains(&(exp, got));
        let off_by_one = self.allows_off_by_one && (raw - got).abs() == 1.0;
        self.accepts_everything
            || diff <= self.allowed_diff
            || rel <= self.allowed_rel
            || rel <= self.allowed_rel_if_large && exp.abs() > LARGE
            || self.operands.is_integer() && (rounded_other_way || off_by_one)
    }

    pub(super) fn on_device(&self) -> DeviceRule {
        let Operands { threshold, flushes, allows_saturation, .. } = self.operands;
        DeviceRule::new(RuleKind::Onednn)
            .reals([threshold, self.allowed_diff, self.allowed_rel, self.allowed_rel_if_large])
            .integers([flushes, allows_saturation])
            .integers([self.nans_ok, self.accepts_everything, self.allows_off_by_one])
    }

    /// [`Self::accepts_outright`] in vectors, if the block has them.
    pub(super) fn clear_outright(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        block
            .has_lanes()
            .then(|| sweep!(block, f32, pairs => self.clear_outright_lanes(pairs, suspects)))
    }

    /// [`Self::makes_allowance`] in vectors.
    pub(super) fn clear_allowed(&self, block: &mut Block, suspects: &mut Mask) {
        if self.accepts_everything {
            *suspects = Mask::default();
        } else if self.operands.is_integer() || self.allowed_diff.max(self.allowed_rel) > NEVER {
            sweep!(block, f32, pairs => self.clear_allowed_lanes(pairs, suspects));
        }
    }

    #[inline(always)]
    fn clear_outright_lanes<S: Simd>(&self, pairs: Pairs<S, S::f32s>, suspects: &mut Mask) {
        let nans_ok = S::mask32s::splat(pairs.simd, self.nans_ok);
        self.operands.specialised(
            #[inline(always)]
            |operands| {
                pairs.clear(
                    suspects,
                    #[inline(always)]
                    |a, e| {
                        let lanes = operands.elements(a, e);
                        let size = lanes.exp.abs();
                        let error = size
                            .simd_gt(SMALL)
                            .select(operands.flush_lanes(lanes.diff / size), lanes.diff);
                        let excused = if operands.is_integer() {
                            operands.exempt_lanes(&lanes)
                        } else {
                            nans_ok & lanes.exp.same_as(lanes.got)
                        };
                        lanes.diff.simd_eq(0.0) | error.simd_le(operands.threshold) | excused
                    },
                );
            },
        );
    }

    #[inline(always)]
    fn clear_allowed_lanes<S: Simd>(&self, pairs: Pairs<S, S::f32s>, suspects: &mut Mask) {
        let operands = self.operands;
        pairs.clear(
            suspects,
            #[inline(always)]
            |a, e| {
                let lanes = operands.elements(a, e);
                let (raw, exp, got, rel) =
                    (lanes.raw, lanes.exp, lanes.got, operands.rel_lanes(&lanes));
                let allowed = lanes.diff.simd_le(self.allowed_diff)
                    | rel.simd_le(self.allowed_rel)
                    | rel.simd_le(self.allowed_rel_if_large) & exp.abs().simd_gt(LARGE);
                if !operands.is_integer() {
                    return allowed;
                }
                let (low, high) = (raw.floor(), raw.ceil());
                let either_way = exp.min(got).simd_eq(low) & exp.max(got).simd_eq(high);
                let allowed = allowed | ((low + 0.5) - raw).abs().simd_lt(NEAR_HALF) & either_way;
                if self.allows_off_by_one {
                    allowed | (raw - got).abs().simd_eq(1.0)
                } else {
                    allowed
                }
            },
        );
    }
}

/// What is reported about all elements, accepted or not. The maxima pass over NaN.
#[derive(Default)]
pub(super) struct Seen {
    zeros: u64,
    max_diff: f32,
    max_rel: f32,
}

wire! { Seen { zeros, max_diff, max_rel } }

impl From<&Judgement> for Seen {
    fn from(total: &Judgement) -> Self {
        let ([zeros, ..], [max_diff, max_rel, ..]) = (total.sums, total.maxima.map(|x| x as f32));
        Self { zeros: zeros as u64, max_diff, max_rel }
    }
}

impl Seen {
    pub(super) fn of(block: &mut Block, operands: &Operands) -> Self {
        if block.has_lanes() {
            let seen = sweep!(block, f32, pairs => operands.specialised(#[inline(always)] |operands| Self::of_lanes(pairs, operands)));
            return Self { zeros: seen.zeros - block.padding() as u64, ..seen };
        }
        let mut seen = Self::default();
        for OnednnElement { got, diff, rel, .. } in
            block.all_values().map(|(a, e)| operands.element(0, a, e))
        {
            seen.merge(&Self { zeros: u64::from(got == 0.0), max_diff: diff, max_rel: rel });
        }
        seen
    }

    #[inline(always)]
    fn of_lanes<S: Simd, V: Lanes<S, Element = f32>>(
        pairs: Pairs<S, V>,
        operands: Operands,
    ) -> Self {
        let mut zeros = Counter::<S, V>::new(pairs.simd);
        let [mut max_diff, mut max_rel] = [V::all(pairs.simd, 0.0); 2];
        pairs.for_each(
            #[inline(always)]
            |a, e| {
                let lanes = operands.elements(a, e);
                zeros.add(lanes.got.simd_eq(0.0));
                max_diff = max_diff.raised_to(lanes.diff);
                max_rel = max_rel.raised_to(operands.rel_lanes(&lanes));
            },
        );
        Self {
            zeros: zeros.total(),
            max_diff: max_diff.reduce_max(),
            max_rel: max_rel.reduce_max(),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.zeros += other.zeros;
        self.max_diff = self.max_diff.max(other.max_diff);
        self.max_rel = self.max_rel.max(other.max_rel);
    }

    pub(super) fn describe(
        &self,
        params: &Onednn,
        operands: &Operands,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) {
        let total = evidence.pair.len();
        let share = 100.0 * self.zeros as f32 / total as f32;
        let limit = match params.zero_trust_percent as f32 {
            30.0 if operands.dtype == DType::U8 || params.has_nonnegative_post_op => 65.0,
            given => given,
        };
        let error = |(flat, a, e)| {
            let OnednnElement { raw, exp, got, diff, rel, .. } = operands.element(flat, a, e);
            let place = Fields::default()
                .with("flat_index", flat)
                .with("index", evidence.pair.actual.unravel(flat));
            place
                .with("raw", raw)
                .with("exp", exp)
                .with("got", got)
                .with("diff", diff)
                .with("rel", rel)
        };
        report.figures = Fields::default()
            .with("errors", evidence.rejected)
            .with("total", total)
            .with("zeros", self.zeros)
            .with("zero_percent", (total > 0).then_some(share))
            .with("zero_trust_limit", limit)
            .with("max_diff", self.max_diff)
            .with("max_rel_diff", self.max_rel)
            .with(
                "first_mismatches",
                evidence.pair.gather(evidence.first_rejected).map(error).collect::<Vec<_>>(),
            );

        if !report.passed {
            let [diff, rel] = [self.max_diff, self.max_rel].map(|x| Brief(x.into(), 6));
            report
                .notes
                .push(format!("over all elements, max_diff is {diff} and max_rel_diff is {rel}"));
        } else if total >= 10 && share > limit {
            let (zeros, total, share) =
                (Count(self.zeros), Count(total as u64), Brief(share.into(), 4));
            let label =
                params.label.as_ref().map(|label| format!("[{label}] ")).unwrap_or_default();
            let message = format!(
                "{label}{zeros} of {total} values in actual are zero: {share}%, over the limit of {limit}%"
            );
            report.state = Some("mistrusted");
            report.warnings.push(Warning { code: "mistrusted", message });
        }
    }
}
