//! Which of the tolerances that would pass are worth offering.

use std::cell::LazyCell;

use crate::{
    Criterion, Value,
    backend::Fills,
    criteria::Rule,
    scan::{Entry, Pair},
};

/// Those among some bound criteria under which zeros in actual's place would be far from passing.
pub(super) fn stricter_than_zeros(
    criteria: Vec<Criterion>,
    rel_l2: Option<f64>,
    pair: &Pair,
) -> Vec<String> {
    // Two tensors of wide integers are ids or counts, between which a distance means nothing.
    if pair.dtypes().iter().all(|dtype| dtype.is_integer() && dtype.bits() >= 32) {
        return Vec::new();
    }
    let sample = LazyCell::new(|| pair.expected_alone().sample(256));
    let rejects_zeros = |rule: &Rule| match rule.enforced() {
        Some(_) => {
            let fills = Fills::masks(pair.dtypes());
            let live = sample.iter().filter(|entry| fills.live(entry.expected).is_some());
            let rejects =
                |entry: &&Entry| rule.rejects(&Entry { actual: Value::Int(0), ..**entry });
            let allowed = (rule.parts.allow + 0.25) * live.clone().count() as f64;
            // Where zeros are the right answer, nothing is wrong with their passing.
            live.clone().next().is_none() || live.filter(rejects).count() as f64 > allowed
        }
        None => rel_l2.is_none_or(|rel_l2| rel_l2 < 0.5),
    };
    criteria
        .into_iter()
        .filter(|own| rejects_zeros(&Rule::bind(own.clone(), pair)))
        .map(|own| own.to_string())
        .collect()
}
