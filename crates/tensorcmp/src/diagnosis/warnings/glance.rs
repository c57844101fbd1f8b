//! What a few elements of expected show about the constants that could pass.

use crate::{
    DType, Value,
    backend::Fills,
    criteria::Rule,
    scan::{Entry, Pair},
};

pub(super) const GLANCE_LEN: usize = 24;
pub(super) const SAMPLE_LEN: usize = 1024;

/// Some selected entries. Actual is not read.
pub(super) fn sample(pair: &Pair, len: usize) -> Vec<Entry> {
    pair.expected_alone().sample(len)
}

/// Whether no rule rejects this one element with `actual` in its place. A rule for the whole tensor
/// rejects none.
pub(super) fn accepts(rules: &[Rule], actual: Value, entry: &Entry) -> bool {
    !rules.iter().any(|rule| rule.rejects(&Entry { actual, ..*entry }))
}

/// Whether a tensor of which these are a sample could pass, with `actual` giving its values.
pub(super) fn could_pass(
    rules: &[Rule],
    sample: &[Entry],
    actual: impl Fn(&Entry) -> Value,
) -> bool {
    rules.iter().all(|rule| {
        // A sample can have well over its share of the elements that are allowed to fail.
        let allowed = if rule.parts.allow > 0.0 {
            2.0 * rule.parts.allow * sample.len() as f64 + 1.0
        } else {
            0.0
        };
        let mut rejected =
            sample.iter().filter(|entry| rule.rejects(&Entry { actual: actual(entry), ..**entry }));
        rejected.nth(allowed as usize).is_none()
    })
}

/// Whether a constant has no more than this `rel_l2` in a sample.
pub(super) fn is_within(sample: &[Entry], constant: Value, rel_l2: f64) -> bool {
    let norm = |origin| {
        sample.iter().map(|entry| entry.expected.distance(origin).real()).fold(0.0, f64::hypot)
    };
    norm(constant) <= rel_l2 * norm(Value::Int(0))
}

/// Whether, of these entries, only the attention masks tell zeros from a right answer.
pub(super) fn masks_hide_zeros(pair: &Pair, rules: &[Rule], sample: &[Entry]) -> bool {
    let masks = Fills::masks(pair.dtypes());
    let is_mask = |entry: &&Entry| masks.cover(entry.expected) && entry.expected.real() < 0.0;
    let live = || sample.iter().filter(|entry| !is_mask(entry));
    judge_elements_alone(rules)
        && live().all(|entry| accepts(rules, Value::Int(0), entry))
        && live().any(|entry| entry.expected.magnitude() > 0.0)
        && sample.iter().filter(is_mask).any(|entry| !accepts(rules, Value::Int(0), entry))
}

pub(super) fn judge_elements_alone(rules: &[Rule]) -> bool {
    rules.iter().all(|rule| rule.counts_mismatches() && rule.parts.lines.is_none())
}

/// A NaN, or an infinity that is no attention mask.
pub(super) fn is_suspect(entry: &Entry) -> bool {
    !entry.expected.is_finite() && entry.expected != Value::Real(f64::NEG_INFINITY)
}

pub(super) fn range(sample: &[Entry]) -> [f64; 2] {
    let reals = sample.iter().map(|entry| entry.expected.real());
    reals.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)])
}

/// Whether expected varies by more than the rounding of one constant would.
pub(super) fn varies(sample: &[Entry], dtypes: &[DType]) -> bool {
    let ([low, high], formats) = (range(sample), dtypes.iter().filter_map(|t| t.float_format()));
    let fine = formats.filter(|format| format.mantissa_bits >= 7);
    let epsilon = fine.map(|format| format.epsilon()).fold(0.0, f64::max);
    high - low > 4.0 * epsilon * high.abs().max(low.abs())
}

/// The one value in a glance at actual, if expected spans over a step of its type in this sample.
pub(super) fn flattened(pair: &Pair, sample: &[Entry]) -> Option<Value> {
    let ([actual, expected], [low, high]) = (pair.dtypes(), range(sample));
    let step = actual.float_format()?.epsilon() * high.abs().max(low.abs());
    let own =
        (high - low > step && varies(sample, &[expected])).then(|| pair.sample(GLANCE_LEN))?;
    (own.len() >= 8 && own.iter().all(|entry| entry.actual == own[0].actual)).then(|| own[0].actual)
}

/// The constants nearest to all of expected in a sample: absolutely, relatively, and on average.
pub(super) fn constants(sample: &[Entry]) -> [Value; 3] {
    let [low, high] = range(sample);
    let middle = low.midpoint(high);
    let harmonic = if low * high > 0.0 { low / middle * high } else { middle };
    let mean = sample.iter().map(|entry| entry.expected.real() / sample.len() as f64).sum();
    [middle, harmonic, mean].map(Value::Real)
}
