//! Whether zeros or another constant would pass, found by running the criteria on them.

use super::glance::*;
use crate::{
    DType, Operands, Role, TensorReport, TensorView, Value,
    criteria::Rule,
    diagnosis::{codes::encode, input::median},
    engine,
    report::Brief,
    scan::{Entry, Pair},
};

/// Runs the criteria with a constant in actual's place.
pub(super) struct Trial<'a> {
    pair: &'a Pair<'a>,
    rules: &'a [Rule],
    pub glance: Vec<Entry>,
    /// The largest `rel_l2` that passes, if a criterion has said so.
    rel_l2_limit: Option<f64>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(pair: &'a Pair<'a>, rules: &'a [Rule], report: &TensorReport) -> Self {
        // A rule for the whole tensor cannot stop early, so it gets a fairer sample to fail on.
        let is_whole = rules.iter().all(|rule| rule.enforced().is_none());
        Self {
            pair,
            rules,
            rel_l2_limit: report.detectable().map(|[whole, _]| whole),
            glance: sample(pair, if is_whole { SAMPLE_LEN } else { GLANCE_LEN }),
        }
    }

    pub(super) fn passes(&self, constant: Value) -> bool {
        let own = self.pair.dtypes()[0];
        let nearest = own
            .float_format()
            .map_or(constant.real().round(), |format| constant.rounded_to(format))
            .into();
        let Some(code) = bytes_of(own, &[nearest]) else { return false };
        let Ok(constants) = TensorView::constant(&code, own, self.pair.shape()) else {
            return false;
        };
        could_pass(self.rules, &self.glance, |_| nearest)
            && self.passes_as_a_whole(nearest, &code).unwrap_or(true)
            && engine::verdict(&self.pair.with_actual(&constants), self.rules)
    }

    /// Whether the glance leaves a constant a chance under rules for the whole tensor, if it can tell.
    fn passes_as_a_whole(&self, constant: Value, code: &[u8]) -> Option<bool> {
        let values = self.glance.iter().map(|entry| entry.expected);
        if let Some(limit) = self.rel_l2_limit {
            return Some(is_within(&self.glance, constant, 2.0 * limit));
        }
        // The pair that is made of the glance has no extras to bind a rule to.
        self.rules.iter().all(|rule| rule.criterion.needs().is_empty()).then_some(())?;
        let [own, other] = self.pair.dtypes();
        let sampled = (self.glance.len() == SAMPLE_LEN)
            .then(|| bytes_of(other, &values.collect::<Vec<_>>()))??;
        let expected = &TensorView::builder(&sampled, other, &[SAMPLE_LEN]).build().ok()?;
        let actual = &TensorView::constant(code, own, &[SAMPLE_LEN]).ok()?;
        let pair = &self.pair.with_operands(Operands::of(actual, expected));
        let rules: Vec<_> =
            self.rules.iter().map(|rule| Rule::bind(rule.criterion.clone(), pair)).collect();
        Some(engine::verdict(pair, &rules))
    }

    /// `known_to_vary` is for a tensor that is constant but for elements that a sample may miss.
    pub(super) fn passing_constant(&self, known_to_vary: bool) -> Option<Value> {
        constants(&self.glance)
            .into_iter()
            .find(|&constant| could_pass(self.rules, &self.glance, |_| constant))?;
        let entries = &sample(self.pair, 4 * SAMPLE_LEN);
        let [low, high] = range(entries);
        (varies(entries, &self.pair.dtypes()) || low == high && known_to_vary).then_some(())?;
        let mut constants = constants(entries).to_vec();
        constants.dedup();
        constants.into_iter().find(|&constant| {
            could_pass(self.rules, entries, |_| constant) && self.passes(constant)
        })
    }

    pub(super) fn zeros_message(&self) -> String {
        let sizes =
            sample(self.pair, SAMPLE_LEN).into_iter().map(|entry| entry.expected.magnitude());
        let typical = median(sizes.filter(|&size| size > 0.0).collect());
        let size = typical.map(|size| format!(", which are typically {}", Brief(size.into(), 2)));
        format!(
            "all zeros would pass too: the tolerance is larger than expected's values{}",
            size.unwrap_or_default()
        )
    }

    pub(super) fn constant_message(&self, constant: Value, outcome: &str) -> String {
        let [low, high] = range(&sample(self.pair, 4 * SAMPLE_LEN));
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
pub(super) fn zeros_miss_only(pair: &Pair, rules: &[Rule], infinities: u64) -> bool {
    let (glance, zero) = (sample(pair, GLANCE_LEN), Value::Int(0));
    let has_a_chance = |entry: &Entry| !entry.expected.is_finite() || accepts(rules, zero, entry);
    let Some(first) =
        glance.first().filter(|_| judge_elements_alone(rules) && glance.iter().all(has_a_chance))
    else {
        return false;
    };
    let Some(code) = bytes_of(pair.dtypes()[0], &[zero]) else { return false };
    let Ok(zeros) = &TensorView::constant(&code, pair.dtypes()[0], pair.shape()) else {
        return false;
    };
    let mut report = TensorReport::new("", Some(zeros), None);
    engine::report(&pair.with_actual(zeros), rules, &mut report);
    let takes_infinity =
        accepts(rules, zero, &Entry { expected: f64::NEG_INFINITY.into(), ..*first });
    report.mismatches == Some(if takes_infinity { 0 } else { infinities })
}

/// Whether an update that did nothing would pass.
pub(super) fn unchanged_would_pass(pair: &Pair, rules: &[Rule]) -> bool {
    let Some(before) = pair.extra(Role::Before) else { return false };
    let pair = &pair.with_actual(before);
    // It need not have actual's type, so the rules are bound to it anew.
    let takes_it = |rule: &Rule| rule.criterion.check_types(pair.dtypes()).is_ok();
    let rebound = rules.iter().map(|rule| Rule::bind(rule.criterion.clone(), pair));
    rules.iter().all(takes_it) && engine::verdict(pair, &Vec::from_iter(rebound))
}
