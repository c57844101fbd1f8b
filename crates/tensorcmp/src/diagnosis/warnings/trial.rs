//! Whether zeros or another constant would pass, found by running the criteria on them.

use super::{
    GLANCE_LEN, Rules, SAMPLE_LEN, accepts, constants, judge_elements_alone, range, sample, varies,
};
use crate::{
    DType, Result, TensorReport, TensorView, Value,
    diagnosis::{codes::encode, subject::median},
    engine,
    report::Brief,
    scan::Pair,
};

/// Runs the criteria with a constant in actual's place.
pub(super) struct Trial<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    pub glance: Vec<Value>,
    /// Under `baseline`, the largest `rel_l2` that passes.
    baseline_limit: Option<f64>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(pair: &'a Pair<'a>, rules: &'a Rules, report: &TensorReport) -> Self {
        // A rule for the whole tensor cannot stop early, so it gets a fairer sample to fail on.
        let is_whole = !rules.iter().any(|rule| rule.scope().judges_elements());
        Self {
            pair,
            rules,
            baseline_limit: report.detectable().map(|[whole, _]| whole),
            glance: sample(pair.expected, if is_whole { SAMPLE_LEN } else { GLANCE_LEN }),
        }
    }

    pub(super) fn passes(&self, constant: Value) -> Result<bool> {
        let [own, other] = self.pair.dtypes();
        let nearest = own
            .float_format()
            .map_or(constant.real().round(), |format| constant.rounded_to(format));
        let Some(bytes) = bytes_of(own, &[nearest.into()]) else { return Ok(false) };
        if !self.glance.iter().all(|&e| accepts(self.rules, nearest.into(), e)) {
            return Ok(false);
        }
        let run = |expected: &TensorView, rules: Option<&Rules>| {
            let actual = &everywhere(&bytes, own, expected.shape())?;
            let pair = Pair { actual, expected, ..*self.pair };
            let rebound =
                || self.rules.iter().map(|rule| rule.criterion().bind(&pair)).collect::<Vec<_>>();
            rules.map_or_else(
                || engine::verdict(&pair, &rebound()),
                |rules| engine::verdict(&pair, rules),
            )
        };
        let has_a_chance = match (self.baseline_limit, self.glance.len()) {
            (Some(limit), _) => {
                let norm = |origin: Value| {
                    self.glance.iter().map(|e| e.distance(origin).real()).fold(0.0, f64::hypot)
                };
                norm(nearest.into()) <= 2.0 * limit * norm(Value::Int(0))
            }
            (None, SAMPLE_LEN) => match bytes_of(other, &self.glance) {
                Some(sampled) => {
                    run(&TensorView::builder(&sampled, other, &[SAMPLE_LEN]).build()?, None)?
                }
                None => true,
            },
            _ => true,
        };
        Ok(has_a_chance && run(self.pair.expected, Some(self.rules))?)
    }

    /// `known_to_vary` is for a tensor that is constant but for elements that a sample may miss.
    pub(super) fn passing_constant(&self, known_to_vary: bool) -> Result<Option<Value>> {
        let has_a_chance =
            |constant: &Value| self.glance.iter().all(|&e| accepts(self.rules, *constant, e));
        if !constants(&self.glance).iter().any(has_a_chance) {
            return Ok(None);
        }
        let values = sample(self.pair.expected, 4 * SAMPLE_LEN);
        let [low, high] = range(&values);
        if !(varies(&values, &self.pair.dtypes()) || low == high && known_to_vary) {
            return Ok(None);
        }
        let mut constants = constants(&values).to_vec();
        constants.dedup();
        for constant in constants {
            if values.iter().all(|&e| accepts(self.rules, constant, e)) && self.passes(constant)? {
                return Ok(Some(constant));
            }
        }
        Ok(None)
    }

    pub(super) fn zeros_message(&self) -> String {
        let sizes = sample(self.pair.expected, SAMPLE_LEN).into_iter().map(Value::magnitude);
        let typical = median(sizes.filter(|&size| size > 0.0).collect());
        let size = typical.map(|size| format!(", which are typically {}", Brief(size.into(), 2)));
        format!(
            "all zeros would pass too: the tolerance is larger than expected's values{}",
            size.unwrap_or_default()
        )
    }

    pub(super) fn constant_message(&self, constant: Value, outcome: &str) -> String {
        let [low, high] = range(&sample(self.pair.expected, 4 * SAMPLE_LEN));
        let digits =
            3 + (high.abs().max(low.abs()) / (high - low)).log10().clamp(0.0, 12.0) as usize;
        let [low, high, constant] = [low.into(), high.into(), constant].map(|x| Brief(x, digits));
        format!(
            "{constant} everywhere {outcome}: the tolerance covers expected's spread, \
             from about {low} to {high}"
        )
    }
}

/// `None` if the type lacks one of the values.
fn bytes_of(dtype: DType, values: &[Value]) -> Option<Vec<u8>> {
    let (mut bytes, part) = (Vec::new(), dtype.part());
    for value in
        values.iter().flat_map(|value| value.parts().into_iter().take(dtype.size() / part.size()))
    {
        bytes.extend(&encode(part, value.real())?.to_le_bytes()[..part.size()]);
    }
    Some(bytes)
}

/// Whether zeros in actual's place would fail at no more than expected's infinities.
pub(super) fn zeros_miss_only(pair: &Pair, rules: &Rules, infinities: u64) -> Result<bool> {
    let has_a_chance = |e: Value| !e.is_finite() || accepts(rules, Value::Int(0), e);
    if !(judge_elements_alone(rules)
        && sample(pair.expected, GLANCE_LEN).into_iter().all(has_a_chance))
    {
        return Ok(false);
    }
    let Some(zero) = bytes_of(pair.actual.dtype(), &[Value::Int(0)]) else { return Ok(false) };
    let zeros = &everywhere(&zero, pair.actual.dtype(), pair.expected.shape())?;
    let blank = TensorReport::new("", Some(zeros), Some(pair.expected));
    let mismatches = engine::report(&Pair { actual: zeros, ..*pair }, rules, blank)?.mismatches;
    let takes_infinity = accepts(rules, Value::Int(0), Value::Real(f64::NEG_INFINITY));
    Ok(mismatches == Some(if takes_infinity { 0 } else { infinities }))
}

/// A tensor that has one element's bytes at every index.
fn everywhere<'a>(bytes: &'a [u8], dtype: DType, shape: &[usize]) -> Result<TensorView<'a>> {
    TensorView::builder(bytes, dtype, shape).strides(0, &vec![0; shape.len()]).build()
}
