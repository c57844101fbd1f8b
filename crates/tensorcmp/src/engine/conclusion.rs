//! From a summary of both tensors to their report, wherever the summary was made.

use super::Rules;
use crate::{
    Criterion, Result, TensorReport, Value, Verdict, Warning, WorstElement,
    criteria::{
        Allclose, Rung,
        rule::{AnyRule, AnyTally, Evidence, Scope},
    },
    measure::Measures,
    scan::Pair,
};

/// How many of each rule's first rejections are kept. XLA and oneDNN both print this many.
pub(super) const FIRST_KEPT: usize = 10;

pub(super) struct Summary {
    pub rules: Vec<RuleSummary>,
    /// The elements that some rule of [`Scope::Elements`] rejects.
    pub mismatches: u64,
    pub measures: Measures,
}

impl Summary {
    /// Each rule's number, and its first rejections.
    pub(super) fn witnesses(&self) -> impl Iterator<Item = (usize, &[usize])> {
        self.rules.iter().map(|own| &own.first_rejected[..]).enumerate()
    }
}

pub(super) struct RuleSummary {
    pub tally: AnyTally,
    pub rejected: u64,
    pub first_rejected: Vec<usize>,
}

/// What a report needs beyond the summary, and only at times.
pub(super) trait Inquiry {
    /// The indices of the worst mismatches or, if there are none, of the largest errors.
    fn worst(&self) -> Result<Vec<usize>>;

    /// `relaxed`, with each tolerance of a rule in turn raised until its elements all pass.
    fn loosened(&self, rule: usize, relaxed: &Criterion) -> Result<Vec<Criterion>>;
}

pub(super) fn conclude(
    pair: &Pair,
    rules: &Rules,
    summary: &Summary,
    inquiry: &dyn Inquiry,
    mut report: TensorReport,
) -> Result<TensorReport> {
    for (k, (rule, own)) in rules.iter().zip(&summary.rules).enumerate() {
        let RuleSummary { tally, rejected, first_rejected } = own;
        let evidence =
            Evidence { pair, rejected: *rejected, first_rejected, measures: &summary.measures };
        let passed = pair.len() == 0 || *rejected == 0 && rule.holds(tally, &evidence);
        let mut entry = rule.criterion().report(passed);
        rule.describe(tally, &evidence, &mut entry);
        if !passed {
            let loosened = |relaxed: &_| inquiry.loosened(k, relaxed);
            let criteria = tightest(&**rule, tally, &evidence, loosened)?;
            entry.tightest = criteria.iter().map(Criterion::to_string).collect();
        }
        report.criteria.push(entry);
    }
    let passed = report.criteria.iter().all(|criterion| criterion.passed);
    report.verdict = if passed { Verdict::Pass } else { Verdict::Fail };
    let counting = rules.iter().filter(|rule| rule.scope() == Scope::Elements).count();
    report.mismatches = (counting > 0).then_some(summary.mismatches);
    report.metrics = Some(summary.measures.metrics());
    report.non_finite = Some(summary.measures.non_finite());
    if !passed || counting < rules.len() {
        report.worst = elements(pair, &inquiry.worst()?);
    }
    report.warnings = report.criteria.iter_mut().flat_map(|c| c.warnings.drain(..)).collect();
    if pair.len() == 0 {
        let message = "the tensors have no elements, so nothing was compared".into();
        report.warnings.push(Warning { code: "empty", message });
    }
    pair.if_read(report)
}

fn elements(pair: &Pair, indices: &[usize]) -> Vec<WorstElement> {
    let element = |(flat, actual, expected): (usize, Value, Value)| WorstElement {
        index: pair.actual.unravel(flat),
        actual,
        expected,
        error: actual.distance(expected),
    };
    pair.gather(indices).map(element).collect()
}

/// Criteria that would pass: the rule's own kind if that can be done, or else a plain `atol`.
fn tightest(
    rule: &dyn AnyRule,
    tally: &AnyTally,
    evidence: &Evidence,
    loosened: impl FnOnce(&Criterion) -> Result<Vec<Criterion>>,
) -> Result<Vec<Criterion>> {
    let non_finite = evidence.measures.non_finite();
    if non_finite.unmatched > 0 {
        return Ok(Vec::new());
    }
    let own_kind = match rule.relaxed(tally, evidence) {
        Some(relaxed) if evidence.rejected > 0 && !rule.tolerances().is_empty() => {
            loosened(&relaxed)?
        }
        relaxed => relaxed.into_iter().collect(),
    };
    if !own_kind.is_empty() {
        return Ok(own_kind);
    }
    let atol = match evidence.measures.metrics().max_abs_error {
        // The largest error may have been rounded down to an f32.
        Some(Value::Real(error)) => error * (1.0 + f64::from(f32::EPSILON)),
        Some(exact) if !exact.equals(exact.real().into()) => exact.real().next_up(),
        error => error.map_or(0.0, Value::real),
    };
    let plain = |atol| Allclose::new().atol(atol).equal_nan(non_finite.actual_nan > 0).into();
    Ok(Rung::round_up(atol).map(plain).into_iter().collect())
}
