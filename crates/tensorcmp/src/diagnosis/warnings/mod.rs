//! Why a pass may prove little.
//!
//! A glance at a few elements nearly always shows that there is no need for a [`Trial`].

mod trial;

use trial::{Trial, zeros_miss_only};

use crate::{
    Criterion, DType, Result, TensorReport, TensorView, Value, Warning,
    criteria::{
        mask_ceiling,
        rule::{AnyRule, Scope},
    },
    report::{Brief, Count},
    scan::{Pair, spread},
};

const GLANCE_LEN: usize = 24;
const SAMPLE_LEN: usize = 1024;

/// Up to this length, a report is cheap enough to be made on the chance of a rare warning.
const SHORT_LEN: usize = 1 << 18;

const UPSTREAM: [&str; 7] = ["xla", "onednn", "cutlass", "paddle", "migraphx", "numpy", "torch"];

type Rules = [Box<dyn AnyRule>];

/// Whether the report on a passing pair could well have a warning. It reads only a few elements.
pub(crate) fn may_warn(
    pair: &Pair,
    baseline: Option<&TensorView>,
    criteria: &[Criterion],
    rules: &Rules,
) -> bool {
    let glance = sample(pair.expected, GLANCE_LEN);
    let nan = Value::Real(f64::NAN);
    let is_lenient = criteria.iter().any(|criterion| UPSTREAM.contains(&criterion.name()))
        || accepts(rules, nan, nan);
    let would_pass = |constant: Value| glance.iter().all(|&e| accepts(rules, constant, e));
    pair.len() == 0
        || same_buffer(pair, baseline).is_some()
        || is_lenient && pair.len() <= SHORT_LEN
        || glance.iter().any(|value| is_suspect(*value))
        || glance.iter().all(|value| !value.is_finite())
        || would_pass(Value::Int(0))
        || masks_hide_zeros(pair, rules, &glance)
        || constants(&glance).into_iter().any(would_pass)
            && (varies(&glance, &pair.dtypes()) || flattened(pair, &glance).is_some())
}

/// The warnings that a passing report still lacks.
pub(crate) fn warnings(
    pair: &Pair,
    baseline: Option<&TensorView>,
    rules: &Rules,
    report: &TensorReport,
) -> Result<Vec<Warning>> {
    let (Some(metrics), Some(counts), 1..) = (report.metrics, report.non_finite, pair.len()) else {
        return Ok(Vec::new());
    };
    let mut warnings = Vec::new();
    let mut warn = |code, message: Option<String>| {
        warnings.extend(message.map(|message| Warning { code, message }));
    };
    warn("same_buffer", same_buffer(pair, baseline).map(String::from));
    warn("upstream_quirk", quirk(report));
    warn("non_finite", non_finite(pair, report));
    if [GLANCE_LEN, 4 * SAMPLE_LEN]
        .into_iter()
        .all(|len| masks_hide_zeros(pair, rules, &sample(pair.expected, len)))
    {
        let message = "judging by a sample, zeros would pass too wherever expected is not masked";
        warn("zeros_would_pass", Some(message.into()));
        return Ok(warnings);
    }
    if counts.any() {
        let is_open = counts.all_match(false)
            && metrics.snr_db.is_some()
            && metrics.rel_l2 != Some(f64::INFINITY);
        if is_open && zeros_miss_only(pair, rules, counts.expected_inf)? {
            warn(
                "zeros_would_pass",
                Some("zeros would pass too wherever expected is finite".into()),
            );
        }
        return Ok(warnings);
    }
    // These are what the metrics come to when expected is all zero.
    let (both_zero, expected_zero) =
        (metrics.snr_db.is_none(), metrics.rel_l2 == Some(f64::INFINITY));
    if both_zero {
        let message = "both tensors are all zero, which they also are if neither was written";
        warn("all_zero", Some(message.into()));
    } else if !expected_zero {
        let trial = Trial::new(pair, rules, report);
        if trial.passes(Value::Int(0))? {
            warn("zeros_would_pass", Some(trial.zeros_message()));
        } else if let Some(constant) =
            flattened(pair, &trial.glance).filter(|_| metrics.pearson.is_none())
        {
            warn(
                "constant_would_pass",
                Some(trial.constant_message(constant, "is what actual holds, and it passes")),
            );
        } else if let Some(constant) = trial.passing_constant(metrics.pearson.is_some())? {
            warn("constant_would_pass", Some(trial.constant_message(constant, "would pass too")));
        }
    }
    Ok(warnings)
}

fn same_buffer(pair: &Pair, baseline: Option<&TensorView>) -> Option<&'static str> {
    if pair.actual.is_same_as(pair.expected) {
        return Some("actual and expected are the same memory, so they could not have differed");
    }
    baseline
        .is_some_and(|baseline| pair.actual.is_same_as(baseline))
        .then_some("actual and the baseline are the same memory, so any error would have passed")
}

fn sample(view: &TensorView, len: usize) -> Vec<Value> {
    view.gather(&spread(view.len(), len, 0))
}

/// Whether no rule rejects this one element. A rule for the whole tensor rejects none.
fn accepts(rules: &Rules, actual: Value, expected: Value) -> bool {
    !rules.iter().any(|rule| rule.rejects(actual, expected))
}

/// Whether, of these values of expected, only the attention masks tell zeros from a right answer.
fn masks_hide_zeros(pair: &Pair, rules: &Rules, values: &[Value]) -> bool {
    let ceiling = mask_ceiling(pair.dtypes());
    let is_mask = |e: &&Value| !e.is_complex() && e.real() <= ceiling;
    let live = || values.iter().filter(|e| !is_mask(e));
    live().all(|&e| accepts(rules, Value::Int(0), e))
        && live().any(|e| e.magnitude() > 0.0)
        && values.iter().filter(is_mask).any(|&e| !accepts(rules, Value::Int(0), e))
        && judge_elements_alone(rules)
}

/// `auto` has a test of rows too, and finds its scale among the values that are no masks.
fn judge_elements_alone(rules: &Rules) -> bool {
    let is_auto = |criterion| matches!(criterion, Criterion::Auto(_));
    rules.iter().all(|rule| rule.scope() == Scope::Elements && !is_auto(rule.criterion()))
}

/// A NaN, or an infinity that is no mask.
fn is_suspect(value: Value) -> bool {
    !value.is_finite() && value != Value::Real(f64::NEG_INFINITY)
}

fn range(values: &[Value]) -> [f64; 2] {
    let reals = values.iter().map(|value| value.real());
    reals.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)])
}

/// Whether values differ by more than the rounding of one constant would.
fn varies(values: &[Value], dtypes: &[DType]) -> bool {
    let ([low, high], formats) = (range(values), dtypes.iter().filter_map(|t| t.float_format()));
    let fine = formats.filter(|format| format.mantissa_bits >= 7);
    let epsilon = fine.map(|format| format.epsilon()).fold(0.0, f64::max);
    high - low > 4.0 * epsilon * high.abs().max(low.abs())
}

/// The one value in a glance at actual, if these values of expected span over a step of its type.
fn flattened(pair: &Pair, values: &[Value]) -> Option<Value> {
    let ([actual, expected], [low, high]) = (pair.dtypes(), range(values));
    let step = actual.float_format()?.epsilon() * high.abs().max(low.abs());
    let own = (high - low > step && varies(values, &[expected]))
        .then(|| sample(pair.actual, GLANCE_LEN))?;
    (own.len() >= 8 && own.iter().all(|value| *value == own[0])).then_some(own[0])
}

/// The constants nearest to all of some values: absolutely, relatively, and on average.
fn constants(values: &[Value]) -> [Value; 3] {
    let [low, high] = range(values);
    let middle = low.midpoint(high);
    let harmonic = if low * high > 0.0 { low / middle * high } else { middle };
    let mean = values.iter().map(|value| value.real() / values.len() as f64).sum();
    [middle, harmonic, mean].map(Value::Real)
}

/// Masks of −Inf beside finite values are no cause for doubt.
fn non_finite(pair: &Pair, report: &TensorReport) -> Option<String> {
    let counts = report.non_finite.filter(|counts| counts.unmatched == 0)?;
    let of_all =
        |count| format!("{} of {}", Count(count), Count(report.elements).of("element", "elements"));
    if report.metrics?.max_abs_error.is_none() {
        Some("no element is finite, so no numbers were compared".into())
    } else if counts.expected_nan > 0 {
        Some(format!(
            "both sides are NaN in {}, where a shared fault would go unseen",
            of_all(counts.expected_nan)
        ))
    } else if counts.expected_inf > 0
        && sample(pair.expected, 4 * SAMPLE_LEN).into_iter().any(is_suspect)
    {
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
    let upstream = report.criteria.iter().find(|criterion| UPSTREAM.contains(&criterion.name))?;
    let (name, unmatched) = (upstream.name, report.non_finite?.unmatched);
    if unmatched > 0 {
        let count = Count(unmatched).of("element", "elements");
        return Some(format!(
            "{name} passes, as upstream does, although a NaN or an infinity is on one side \
             only in {count}"
        ));
    }
    // These have an absolute tolerance, under which any relative error can be meant.
    let is_absolute = matches!(name, "numpy" | "torch" | "paddle");
    let tolerances =
        ["tolerance", "threshold", "epsilon", "rms_tol"].map(|key| upstream.params.get(key));
    let is_loose = name != "migraphx"
        && tolerances.into_iter().flatten().any(|field| field.as_f64() > Some(0.2));
    let rel_l2 = report.metrics?.rel_l2.filter(|rel_l2| (0.5..f64::INFINITY).contains(rel_l2))?;
    (!is_absolute && !is_loose).then(|| {
        format!("{name} passes, as upstream does, although rel_l2 is {}", Brief(rel_l2.into(), 2))
    })
}
