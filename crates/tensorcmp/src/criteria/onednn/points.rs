//! Point-to-point mode, and the mistrust of tensors that are mostly zero.

use serde::{Deserialize, Serialize};

use super::{Onednn, OnednnElement, conversion::Conversion};
use crate::{
    CriterionReport, DType, Fields, Warning,
    backend::{DeviceRule, Judgement, RuleKind},
    criteria::parts::Evidence,
    report::{Brief, Count},
    scan::{Block, Entry, sweep},
    simd::*,
};

/// At or below this magnitude of `exp`, the threshold is absolute.
const SMALL: f32 = 1e-5;
/// Above this, an element-wise post-op is allowed a relative error.
const LARGE: f32 = 1e5;
/// An integer may round either way if the reference is within this of half-way.
const NEAR_HALF: f32 = 9e-6;
/// An allowance that nothing is within.
const NEVER: f32 = -1.0;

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

/// The flags, boiled down to what each allows.
#[derive(Clone)]
pub(super) struct Points {
    conversion: Conversion,
    nans_ok: bool,
    accepts_everything: bool,
    allowed_diff: f32,
    allowed_rel: f32,
    allowed_rel_if_large: f32,
    allows_off_by_one: bool,
}

impl Points {
    pub(super) fn new(params: &Onednn, conversion: Conversion) -> Self {
        let (dtype, eps) = (conversion.dtype, conversion.epsilon());
        let eltwise =
            params.has_eltwise_post_op || params.has_exp_post_op || params.has_nonnegative_post_op;
        let nans_ok = params.op_output_has_nans
            || params.has_exp_post_op
            || matches!(dtype, DType::F16 | DType::F8E5M2 | DType::F8E4M3Fn);
        let allow = |flag: bool, at_least: f32| if flag { eps.max(at_least) } else { NEVER };
        let fpmath_eps = if dtype == DType::F32 { half::bf16::EPSILON.to_f32() } else { 0.0 };
        Self {
            conversion,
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
            || self.conversion.is_exempt(element)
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
            || self.conversion.is_integer() && (rounded_other_way || off_by_one)
    }

    pub(super) fn on_device(&self) -> DeviceRule {
        let Conversion { threshold, flushes, allows_saturation, .. } = self.conversion;
        DeviceRule::new(RuleKind::Onednn)
            .reals([threshold, self.allowed_diff, self.allowed_rel, self.allowed_rel_if_large])
            .integers([flushes, allows_saturation])
            .integers([self.nans_ok, self.accepts_everything, self.allows_off_by_one])
    }

    /// [`Self::accepts_outright`] in vectors, if the block has them.
    pub(super) fn clear_outright(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        block
            .has_lanes()
            .then(|| sweep!(block, f32, pairs => self.clear_outright_lanes(pairs, suspects)))
    }

    /// [`Self::makes_allowance`] in vectors.
    pub(super) fn clear_allowed(&self, block: &mut Block, suspects: &mut BitSet) {
        if self.accepts_everything {
            *suspects = BitSet::default();
        } else if self.conversion.is_integer() || self.allowed_diff.max(self.allowed_rel) > NEVER {
            sweep!(block, f32, pairs => self.clear_allowed_lanes(pairs, suspects));
        }
    }

    #[inline(always)]
    fn clear_outright_lanes<S: Simd>(&self, pairs: Pairs<S, S::f32s>, suspects: &mut BitSet) {
        let nans_ok = S::mask32s::splat(pairs.simd, self.nans_ok);
        self.conversion.specialised(
            #[inline(always)]
            |conversion| {
                pairs.clear(
                    suspects,
                    #[inline(always)]
                    |a, e| {
                        let lanes = conversion.elements(a, e);
                        let size = lanes.exp.abs();
                        let error = size
                            .simd_gt(SMALL)
                            .select(conversion.flush_lanes(lanes.diff / size), lanes.diff);
                        let excused = if conversion.is_integer() {
                            conversion.exempt_lanes(&lanes)
                        } else {
                            nans_ok & lanes.exp.same_as(lanes.got)
                        };
                        lanes.diff.simd_eq(0.0) | error.simd_le(conversion.threshold) | excused
                    },
                );
            },
        );
    }

    #[inline(always)]
    fn clear_allowed_lanes<S: Simd>(&self, pairs: Pairs<S, S::f32s>, suspects: &mut BitSet) {
        let conversion = self.conversion;
        pairs.clear(
            suspects,
            #[inline(always)]
            |a, e| {
                let lanes = conversion.elements(a, e);
                let (raw, exp, got, rel) =
                    (lanes.raw, lanes.exp, lanes.got, conversion.rel_lanes(&lanes));
                let allowed = lanes.diff.simd_le(self.allowed_diff)
                    | rel.simd_le(self.allowed_rel)
                    | rel.simd_le(self.allowed_rel_if_large) & exp.abs().simd_gt(LARGE);
                if !conversion.is_integer() {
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
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    zeros: u64,
    max_diff: f32,
    max_rel: f32,
    /// The largest of what is held to the threshold.
    pub max_error: f32,
}

impl From<&Judgement> for Seen {
    fn from(total: &Judgement) -> Self {
        let ([zeros, ..], [max_diff, max_rel, max_error, ..]) =
            (total.sums, total.maxima.map(|x| x as f32));
        Self { zeros: zeros as u64, max_diff, max_rel, max_error }
    }
}

impl Seen {
    pub(super) fn of(block: &mut Block, conversion: &Conversion) -> Self {
        if block.has_lanes() {
            let seen = sweep!(block, f32, pairs => conversion.specialised(#[inline(always)] |conversion| Self::of_lanes(pairs, conversion)));
            let blanks = block.padding() + block.len() - block.compared();
            return Self { zeros: seen.zeros - blanks as u64, ..seen };
        }
        let mut seen = Self::default();
        for OnednnElement { exp, got, diff, rel, .. } in
            block.selected_values().map(|(a, e)| conversion.element(0, a, e))
        {
            let max_error = if exp.abs() > SMALL { rel } else { diff };
            seen.merge(&Self {
                zeros: u64::from(got == 0.0),
                max_diff: diff,
                max_rel: rel,
                max_error,
            });
        }
        seen
    }

    #[inline(always)]
    fn of_lanes<S: Simd, V: Lanes<S, Element = f32>>(
        pairs: Pairs<S, V>,
        conversion: Conversion,
    ) -> Self {
        let mut zeros = Counter::<S, V>::new(pairs.simd);
        let [mut max_diff, mut max_rel, mut max_error] = [V::all(pairs.simd, 0.0); 3];
        pairs.for_each(
            #[inline(always)]
            |a, e| {
                let lanes = conversion.elements(a, e);
                zeros.add(lanes.got.simd_eq(0.0));
                max_diff = max_diff.raised_to(lanes.diff);
                let rel = conversion.rel_lanes(&lanes);
                max_rel = max_rel.raised_to(rel);
                max_error =
                    max_error.raised_to(lanes.exp.abs().simd_gt(SMALL).select(rel, lanes.diff));
            },
        );
        Self {
            zeros: zeros.total(),
            max_diff: max_diff.reduce_max(),
            max_rel: max_rel.reduce_max(),
            max_error: max_error.reduce_max(),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.zeros += other.zeros;
        self.max_diff = self.max_diff.max(other.max_diff);
        self.max_rel = self.max_rel.max(other.max_rel);
        self.max_error = self.max_error.max(other.max_error);
    }

    pub(super) fn describe(
        &self,
        params: &Onednn,
        conversion: &Conversion,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) {
        let total = evidence.compared;
        let share = 100.0 * self.zeros as f32 / total as f32;
        let limit = match params.zero_trust_percent as f32 {
            30.0 if conversion.dtype == DType::U8 || params.has_nonnegative_post_op => 65.0,
            given => given,
        };
        let error = |Entry { index: flat, actual: a, expected: e, .. }| {
            let OnednnElement { raw, exp, got, diff, rel, .. } = conversion.element(flat, a, e);
            let place = Fields::default()
                .with("flat_index", flat)
                .with("index", evidence.pair.unravel(flat));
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
                evidence
                    .pair
                    .gather(evidence.first_rejected)
                    .into_iter()
                    .map(error)
                    .collect::<Vec<_>>(),
            );

        if !report.passed {
            let [diff, rel] = [self.max_diff, self.max_rel].map(|x| Brief(x.into(), 6));
            report
                .notes
                .push(format!("over all elements, max_diff is {diff} and max_rel_diff is {rel}"));
        } else if total >= 10 && share > limit {
            let (zeros, total, share) = (Count(self.zeros), Count(total), Brief(share.into(), 4));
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
