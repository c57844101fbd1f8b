//! The report pass: counts, metrics, the worst elements and the tightest tolerances, in one scan.

use std::{ops::ControlFlow, sync::OnceLock};

use super::{
    Rules,
    tightest::{Need, Search},
    worst::Worst,
};
use crate::{
    Criterion, CriterionReport, Result, TensorReport, Value, Verdict, Warning, WorstElement,
    criteria::{
        Allclose, Rung,
        rule::{AnyRule, AnyTally, Evidence, Pass, Scope},
    },
    measure::Measures,
    scan::{Block, Fold, Pair},
    simd::Mask,
};

/// How many of each rule's first rejections are kept. XLA and oneDNN both print this many.
const FIRST_KEPT: usize = 10;

pub(crate) fn report(pair: &Pair, rules: &Rules, mut report: TensorReport) -> Result<TensorReport> {
    let searches = rules.iter().map(|_| OnceLock::new()).collect();
    let pass = ReportPass { pair, rules, searches };
    let summary = pair.scan(&pass);

    report.criteria = (0..rules.len()).map(|k| pass.conclude(k, &summary)).collect();
    let passed = report.criteria.iter().all(|criterion| criterion.passed);
    report.verdict = if passed { Verdict::Pass } else { Verdict::Fail };
    let counts_elements = |rule: &dyn AnyRule| rule.scope() == Scope::Elements;
    report.mismatches =
        rules.iter().any(|rule| counts_elements(&**rule)).then_some(summary.mismatches);
    report.metrics = Some(summary.measures.metrics());
    report.non_finite = Some(summary.measures.non_finite());
    if !(passed && rules.iter().all(|rule| counts_elements(&**rule))) {
        report.worst = summary.worst.indices(pair).into_iter().map(|k| element(pair, k)).collect();
    }
    report.warnings = report.criteria.iter_mut().flat_map(|c| c.warnings.drain(..)).collect();
    if pair.len() == 0 {
        let message = "the tensors have no elements, so nothing was compared".into();
        report.warnings.push(Warning { code: "empty", message });
    }
    pair.if_read(report)
}

fn element(pair: &Pair, flat: usize) -> WorstElement {
    let (actual, expected) = pair.values(flat);
    WorstElement {
        index: pair.actual.unravel(flat),
        actual,
        expected,
        error: actual.distance(expected),
    }
}

struct ReportPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    /// For each rule, set up at its first rejection.
    searches: Vec<OnceLock<Vec<Search>>>,
}

struct Summary {
    rules: Vec<RuleSummary>,
    mismatches: u64,
    measures: Measures,
    worst: Worst,
}

struct RuleSummary {
    tally: AnyTally,
    rejected: u64,
    first_rejected: Vec<usize>,
    needs: Vec<Need>,
}

impl Fold for ReportPass<'_> {
    type Summary = Summary;

    fn start(&self) -> Summary {
        let start = |tally| RuleSummary {
            tally,
            rejected: 0,
            first_rejected: Vec::new(),
            needs: Vec::new(),
        };
        let rules = self.rules.iter().map(|rule| start(rule.new_tally())).collect();
        Summary { rules, mismatches: 0, measures: Measures::default(), worst: Worst::default() }
    }

    fn add(&self, summary: &mut Summary, block: &mut Block) -> ControlFlow<()> {
        let largest_error = summary.measures.add(block);
        let mut mismatches: Option<Mask> = None;
        for (k, (rule, own)) in self.rules.iter().zip(&mut summary.rules).enumerate() {
            // A report goes on past a failure.
            let _ = rule.tally(&mut own.tally, block, Pass::Report);
            let rejected = if rule.scope().judges_elements() { rule.reject(block) } else { None };
            let Some(rejected) = rejected else { continue };
            own.rejected += rejected.count() as u64;
            let room = FIRST_KEPT - own.first_rejected.len();
            own.first_rejected.extend(rejected.iter().take(room).map(|k| block.start() + k));
            if rule.scope() == Scope::Elements {
                mismatches.get_or_insert_default().include(&rejected);
            }
            // No tolerance is a remedy for a stray NaN or infinity.
            if summary.measures.non_finite().unmatched == 0 {
                let searches = self.searches(k);
                own.needs.resize(searches.len(), Need::Nothing);
                searches
                    .iter()
                    .zip(&mut own.needs)
                    .for_each(|(search, need)| search.admit(block, need));
            }
        }
        summary.mismatches += mismatches.as_ref().map_or(0, Mask::count) as u64;
        summary.worst.add(block, mismatches.as_ref(), largest_error);
        ControlFlow::Continue(())
    }

    fn merge(&self, summary: &mut Summary, other: Summary) {
        summary.mismatches += other.mismatches;
        summary.measures.merge(&other.measures);
        summary.worst.merge(other.worst);
        for ((rule, own), other) in self.rules.iter().zip(&mut summary.rules).zip(other.rules) {
            rule.merge(&mut own.tally, other.tally, self.pair);
            own.rejected += other.rejected;
            own.first_rejected.extend(other.first_rejected);
            own.first_rejected.sort_unstable();
            own.first_rejected.truncate(FIRST_KEPT);
        }
    }
}

impl ReportPass<'_> {
    fn searches(&self, k: usize) -> &[Search] {
        let rule = &self.rules[k];
        let search = |tolerance| Search::new(rule.criterion(), tolerance);
        self.searches[k].get_or_init(|| rule.tolerances().into_iter().map(search).collect())
    }

    fn conclude(&self, k: usize, summary: &Summary) -> CriterionReport {
        let (rule, RuleSummary { tally, rejected, first_rejected, .. }) =
            (&self.rules[k], &summary.rules[k]);
        let evidence = Evidence {
            pair: self.pair,
            rejected: *rejected,
            first_rejected,
            measures: &summary.measures,
        };
        let passed = self.pair.len() == 0 || *rejected == 0 && rule.holds(tally, &evidence);
        let mut report = CriterionReport::new(&rule.criterion(), passed);
        rule.describe(tally, &evidence, &mut report);
        if !passed {
            report.tightest =
                self.tightest(k, tally, &evidence).iter().map(Criterion::to_string).collect();
        }
        report
    }

    /// Criteria that would pass: the rule's own kind if that can be done, or else a plain `atol`.
    fn tightest(&self, k: usize, tally: &AnyTally, evidence: &Evidence) -> Vec<Criterion> {
        let non_finite = evidence.measures.non_finite();
        if non_finite.unmatched > 0 {
            return Vec::new();
        }
        let own_kind: Vec<_> = match self.rules[k].relaxed(tally, evidence) {
            Some(relaxed) if evidence.rejected > 0 && !self.searches(k).is_empty() => {
                self.searches(k).iter().filter_map(|search| search.result(&relaxed)).collect()
            }
            relaxed => relaxed.into_iter().collect(),
        };
        if !own_kind.is_empty() {
            return own_kind;
        }
        let atol = match evidence.measures.metrics().max_abs_error {
            // The largest error may have been rounded down to an f32.
            Some(Value::Real(error)) => error * (1.0 + f64::from(f32::EPSILON)),
            Some(exact) if !exact.equals(exact.real().into()) => exact.real().next_up(),
            error => error.map_or(0.0, Value::real),
        };
        let plain = |atol| Allclose::new().atol(atol).equal_nan(non_finite.actual_nan > 0).into();
        Rung::round_up(atol).map(plain).into_iter().collect()
    }
}
