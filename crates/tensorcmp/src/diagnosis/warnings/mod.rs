//! Why a pass may prove little.
//!
//! A glance at a few elements nearly always shows that there is no need for a [`Trial`].

mod glance;
mod trial;

use glance::*;
use trial::{Trial, unchanged_would_pass, zeros_miss_only};

use crate::{
    Role, TensorReport, Value, Warning,
    criteria::Rule,
    report::{Brief, Count},
    scan::{Entry, Pair},
};

/// Up to this length, a report is cheap enough to be made on the chance of a rare warning.
const SHORT_LEN: usize = 1 << 18;

/// Whether the report on a passing pair could well have a warning. It reads only a few elements.
pub(crate) fn may_warn(pair: &Pair, rules: &[Rule]) -> bool {
    let glance = &sample(pair, GLANCE_LEN);
    let Some(first) = glance.first() else { return true };
    let tries_constants = tries_constants(rules);
    let nan = Value::Real(f64::NAN);
    let is_lenient = rules.iter().any(|rule| rule.parts.traits.is_upstream)
        || tries_constants && accepts(rules, nan, &Entry { expected: nan, ..*first });
    let limit = rules.iter().find_map(|rule| rule.parts.lines.as_ref()?.most_relative_error());
    let would_pass = |constant: Value| {
        tries_constants
            && could_pass(rules, glance, |_| constant)
            && limit.is_none_or(|limit| is_within(glance, constant, 4.0 * limit))
    };
    // A glance sees only part of the range.
    let may_vary = || {
        glance.iter().any(|entry| entry.expected != first.expected)
            && varies(&sample(pair, 4 * SAMPLE_LEN), &pair.dtypes())
    };
    same_buffer(pair).is_some()
        || is_lenient && pair.len() <= SHORT_LEN
        || glance.iter().any(is_suspect)
        || glance.iter().all(|entry| !entry.expected.is_finite())
        || glance.iter().all(|entry| entry.expected.magnitude() == 0.0) && !tries_constants
        || would_pass(Value::Int(0))
        || tries_constants && masks_hide_zeros(pair, rules, glance)
        || pair.extra(Role::Before).is_some()
            && could_pass(rules, glance, |entry| entry.before.unwrap_or(nan))
        || constants(glance).into_iter().any(would_pass)
            && (may_vary() || flattened(pair, glance).is_some())
}

/// The warnings that a passing report still lacks.
pub(crate) fn warnings(pair: &Pair, rules: &[Rule], report: &TensorReport) -> Vec<Warning> {
    let (Some(metrics), Some(counts), Some(1..)) =
        (report.metrics, report.non_finite, report.compared)
    else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    let mut warn = |code, message: Option<String>| {
        warnings.extend(message.map(|message| Warning { code, message }));
    };
    warn("same_buffer", same_buffer(pair));
    warn("upstream_quirk", quirk(report));
    warn("non_finite", non_finite(pair, report));
    if unchanged_would_pass(pair, rules) {
        let message =
            "before would pass too: expected's change is lost in the tolerance or in rounding";
        warn("unchanged_would_pass", Some(message.into()));
    }
    if tries_constants(rules)
        && [GLANCE_LEN, 4 * SAMPLE_LEN]
            .into_iter()
            .all(|len| masks_hide_zeros(pair, rules, &sample(pair, len)))
    {
        let message = "judging by a sample, zeros would pass too wherever expected is not masked";
        warn("zeros_would_pass", Some(message.into()));
        return warnings;
    }
    if counts.any() {
        let is_open = counts.all_match(false)
            && metrics.snr_db.is_some()
            && metrics.rel_l2 != Some(f64::INFINITY);
        if is_open && zeros_miss_only(pair, rules, counts.expected_inf) {
            warn(
                "zeros_would_pass",
                Some("zeros would pass too wherever expected is finite".into()),
            );
        }
        return warnings;
    }
    // These are what the metrics come to when expected is all zero.
    let (both_zero, expected_zero) =
        (metrics.snr_db.is_none(), metrics.rel_l2 == Some(f64::INFINITY));
    if both_zero && !rules.iter().any(|rule| rule.parts.traits.compares_indices) {
        let message = "both tensors are all zero, which they also are if neither was written";
        warn("all_zero", Some(message.into()));
    } else if !both_zero && !expected_zero && tries_constants(rules) {
        let trial = Trial::new(pair, rules, report);
        if trial.passes(Value::Int(0)) {
            warn("zeros_would_pass", Some(trial.zeros_message()));
        } else if let Some(constant) =
            flattened(pair, &trial.glance).filter(|_| metrics.pearson.is_none())
        {
            warn(
                "constant_would_pass",
                Some(trial.constant_message(constant, "is what actual holds, and it passes")),
            );
        } else if let Some(constant) = trial.passing_constant(metrics.pearson.is_some()) {
            warn("constant_would_pass", Some(trial.constant_message(constant, "would pass too")));
        }
    }
    warnings
}

fn tries_constants(rules: &[Rule]) -> bool {
    !rules.iter().any(|rule| rule.parts.traits.gives_own_warnings)
}

fn same_buffer(pair: &Pair) -> Option<String> {
    let operands = pair.operands();
    if operands.actual.is_same_as(operands.expected) {
        return Some(
            "actual and expected are the same memory, so they could not have differed".into(),
        );
    }
    operands.extras().find_map(|(role, view)| {
        let (noun, loss) = (role.demands().noun, role.demands().if_same_as_actual?);
        operands
            .actual
            .is_same_as(view)
            .then(|| format!("actual and {noun} are the same memory, so {loss}"))
    })
}

/// Masks of −Inf beside finite values are no cause for doubt.
fn non_finite(pair: &Pair, report: &TensorReport) -> Option<String> {
    let counts = report.non_finite.filter(|counts| counts.unmatched == 0)?;
    let compared = report.compared?;
    let of_all =
        |count| format!("{} of {}", Count(count), Count(compared).of("element", "elements"));
    if report.metrics?.max_abs_error.is_none() {
        Some("no element is finite, so no numbers were compared".into())
    } else if counts.expected_nan > 0 {
        Some(format!(
            "both sides are NaN in {}, where a shared fault would go unseen",
            of_all(counts.expected_nan)
        ))
    } else if counts.expected_inf > 0 && sample(pair, 4 * SAMPLE_LEN).iter().any(is_suspect) {
        Some(format!(
            "both sides are infinite in {}, as if both overflowed",
            of_all(counts.expected_inf)
        ))
    } else {
        None
    }
}

/// What an upstream rule let through although none of its tolerances asks for that.
fn quirk(report: &TensorReport) -> Option<String> {
    let upstream = report.criteria.iter().find(|criterion| criterion.traits.is_upstream)?;
    let (name, unmatched) = (upstream.name, report.non_finite?.unmatched);
    if unmatched > 0 {
        let count = Count(unmatched).of("element", "elements");
        return Some(format!(
            "{name} passes, as upstream does, although a NaN or an infinity is on one side \
             only in {count}"
        ));
    }
    let rel_l2 = report.metrics?.rel_l2.filter(|rel_l2| (0.5..f64::INFINITY).contains(rel_l2))?;
    upstream.traits.promises_small_error.then(|| {
        format!("{name} passes, as upstream does, although rel_l2 is {}", Brief(rel_l2.into(), 2))
    })
}
