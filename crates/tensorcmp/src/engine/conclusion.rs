//! From a summary of both tensors to their report, wherever the summary was made.

use std::{mem::take, slice};

use super::{
    device::OnDevice,
    offers::stricter_than_zeros,
    report::ReportPass,
    summary::Summary,
    verdict::{skips_the_update, verdict},
    worst::TopK,
};
use crate::{
    Criterion, CriterionReport, Fields, Metrics, Role, TensorReport, Value, Verdict, Warning,
    WorstElement,
    criteria::{
        Allclose, Rule, TwoDigitStep,
        parts::{Conclusion, Depth, Ruling, share},
    },
    dispatch::Resident,
    measure::{Measures, severity},
    scan::{Entry, Pair, Working},
};

/// Fills in a report, but for its diagnosis. If a large tensor has only a few mismatches, it gives
/// their indices, in rising order.
pub(crate) fn report(pair: &Pair, rules: &[Rule], report: &mut TensorReport) -> Vec<usize> {
    let pass = &ReportPass::new(pair, rules);
    let (summary, _) = &pair.run(pass);
    // The summary of a pass that broke down is none to conclude from.
    if pair.check_reads().is_err() {
        return Vec::new();
    }
    let scanned = Scanned { pair, pass, summary };
    report.criteria = rules.iter().enumerate().map(|(k, rule)| scanned.conclude(k, rule)).collect();
    let passed = report.criteria.iter().all(|criterion| criterion.passed);
    report.verdict = if passed { Verdict::Pass } else { Verdict::Fail };
    report.device = summary.device.or(Some("cpu"));
    report.compared = Some(summary.compared);
    let counting = rules.iter().filter(|rule| rule.counts_mismatches()).count();
    report.mismatches = (counting > 0).then_some(summary.mismatches);
    let metrics = summary.measures.metrics();
    report.metrics = Some(match pair.needs_ratios {
        true => metrics,
        false => Metrics { max_rel_error: None, max_ulp: None, ..metrics },
    });
    report.non_finite = Some(summary.measures.non_finite());
    let focus = Vec::from_iter(report.criteria.iter_mut().flat_map(|own| take(&mut own.focus)));
    if !passed || counting < rules.len() || summary.mismatches > 0 {
        let element = |Entry { index, actual, expected, .. }| WorstElement {
            index: pair.unravel(index),
            actual,
            expected,
            error: actual.distance(expected),
        };
        report.worst = scanned
            .worst_in_part(&focus)
            .unwrap_or_else(|| scanned.worst())
            .into_iter()
            .map(element)
            .collect();
    }
    report.warnings = report.criteria.iter_mut().flat_map(|c| c.warnings.drain(..)).collect();
    report.findings = report.criteria.iter_mut().flat_map(|c| take(&mut c.findings)).collect();
    if passed {
        report.warnings.extend(summary.tally_warnings(rules));
        let rulings = summary.rules.iter().filter_map(|own| own.ruling.get());
        for warning in rulings.flat_map(|ruling| &ruling.warnings) {
            let is_new = report.warnings.iter().all(|known| known.code != warning.code);
            report.warnings.extend(is_new.then(|| warning.clone()));
        }
    }
    if summary.compared == 0 {
        let cause = if pair.len() == 0 {
            "the tensors have no elements"
        } else {
            "the mask selects no element"
        };
        report
            .warnings
            .push(Warning { code: "empty", message: format!("{cause}, so nothing was compared") });
    }
    let mut few = summary.few_mismatches.clone();
    few.retain(|_| summary.few_mismatches.len() as u64 == summary.mismatches);
    few.sort_unstable();
    few
}

struct Scanned<'a> {
    pair: &'a Pair<'a>,
    pass: &'a ReportPass<'a>,
    summary: &'a Summary,
}

impl Scanned<'_> {
    /// The worst mismatches or, if there are none, the largest errors.
    fn worst(&self) -> Vec<Entry> {
        self.pair.gather(&self.summary.worst.indices(self.pair))
    }

    /// If only lines or blocks fail, the largest errors in one of them. Those of all may lie in
    /// others that pass.
    fn worst_in_part(&self, focus: &[usize]) -> Option<Vec<Entry>> {
        let rulings = self.summary.rules.iter().filter_map(|own| own.ruling.get());
        let mut all = rulings.map(|own| &own.focus[..]).chain([focus]);
        let focus = all.find(|own| !own.is_empty()).filter(|_| self.summary.mismatches == 0)?;
        let (mut top, working) = (TopK::default(), Working::holding(self.pair.dtypes()));
        let entries = self.pair.gather(focus);
        let severities = entries.iter().map(|x| (severity(x.actual, x.expected, working), x.index));
        severities.filter(|(own, _)| *own > 0.0).for_each(|(own, index)| top.offer(own, index));
        let find = |index| entries.iter().find(|entry| entry.index == index).copied();
        top.indices().into_iter().map(find).collect()
    }

    fn conclude(&self, k: usize, rule: &Rule) -> CriterionReport {
        let Self { pair, summary, .. } = *self;
        let holds = summary.holds(k, rule, pair, Depth::Report);
        let is_skipped = holds && skips_the_update(pair, rule);
        let mut report = rule.criterion.report(holds && !is_skipped, rule.parts.traits);
        let (own, view) = (&summary.rules[k], &rule.view(pair));
        let evidence = &summary.evidence(k, view);
        let tensor = rule.parts.tensor.as_ref().zip(own.tally.as_ref());
        let conclusions = [
            rule.enforced().map(|elements| {
                self.for_elements(k, rule, elements.conclude(evidence, &mut report))
            }),
            summary
                .ruling(k, rule, pair, Depth::Report)
                .map(|ruling| take_in(ruling, rule, &mut report)),
            tensor.map(|(tensor, tally)| tensor.conclude(tally, evidence, &mut report)),
        ];
        let conclusions = conclusions.iter().flatten();
        let margin = conclusions.clone().map(|part| part.margin).fold(0.0, f64::max);
        // Where a quirk or a special value decides, the margin still takes the verdict's side of 1.
        report.margin = Some(match report.passed {
            _ if summary.compared == 0 => 0.0,
            true => margin.min(1.0),
            false if margin > 1.0 && summary.measures.non_finite().unmatched == 0 => margin,
            false if is_skipped || summary.measures.non_finite().any() || margin == 0.0 => {
                f64::INFINITY
            }
            false => 1_f64.next_up(),
        });
        if rule.change.is_some() {
            let meaning =
                "where a and e are the changes from before, less the rounding of the result";
            report.formula = Some(format!("{}\n{meaning}", report.formula()).into());
        }
        if is_skipped {
            report.headline = Some("nothing was updated".into());
            report
                .notes
                .push("actual is still before in every element, although expected is not".into());
        } else if !report.passed {
            let changes: Option<Vec<_>> = conclusions.map(|part| part.relaxed.as_ref()).collect();
            let tightest = self.tightest(k, rule, changes);
            report.tightest = tightest.iter().map(Criterion::to_string).collect();
            report.offered = stricter_than_zeros(tightest, summary.measures.metrics().rel_l2, pair);
        }
        report
    }

    /// With an allowance, it is the allowance that gets used up.
    fn for_elements(&self, k: usize, rule: &Rule, own: Conclusion) -> Conclusion {
        let rejected = self.summary.rules[k].rejected as f64;
        match rule.parts.allow {
            0.0 => own,
            allow => {
                Conclusion { margin: share(rejected, self.summary.compared as f64) / allow, ..own }
            }
        }
    }

    /// Criteria that would pass: the rule's own kind if that can be done, or else a plain `atol`.
    fn tightest(&self, k: usize, rule: &Rule, changes: Option<Vec<&Fields>>) -> Vec<Criterion> {
        let (own, measures) = (&self.summary.rules[k], &self.summary.measures);
        if measures.non_finite().unmatched > 0 {
            return Vec::new();
        }
        let changed = |changes: &[&Fields]| {
            let mut criterion = rule.criterion.clone();
            let mut all = changes.iter().flat_map(|fields| fields.iter());
            all.try_for_each(|(key, value)| criterion.put(key, value)).ok().map(|()| criterion)
        };
        let mut own_kind = Vec::new();
        if let Some((changes, relaxed)) =
            changes.and_then(|changes| Some((changes.clone(), changed(&changes)?)))
        {
            if !own.rejects_too_many(rule, self.summary.compared) {
                own_kind.push(relaxed);
            } else if !self.pass.searches(k).is_empty() {
                own_kind.extend(self.loosened(k, &relaxed));
            } else if changes.iter().any(|fields| fields.iter().next().is_some()) {
                own_kind.push(relaxed);
            } else if rule.parts.allow > 0.0 && own.rejected_non_finite == 0 {
                let needed =
                    TwoDigitStep::round_up(own.rejected as f64 / self.summary.compared as f64);
                own_kind.extend(changed(&[&Fields::default().with("allow", needed)]));
            }
        }
        // A looser rule excuses fewer elements, and those then count against their lines.
        if rule.parts.allow > 0.0 && rule.parts.lines.is_some() {
            own_kind.retain(|own| verdict(self.pair, &[Rule::bind(own.clone(), self.pair)]));
        }
        // An `atol` in the text would give way to those of the elements.
        let has_plain_remedy = !rule.parts.traits.has_own_measure;
        if own_kind.is_empty() && has_plain_remedy && self.pair.extra(Role::Atol).is_none() {
            own_kind.extend(plain_atol(measures));
        }
        own_kind
    }

    /// `relaxed`, with each searchable parameter in turn raised until the elements all pass.
    fn loosened(&self, k: usize, relaxed: &Criterion) -> Vec<Criterion> {
        let (pair, searches) = (self.pair, self.pass.searches(k));
        // On the CPU, the scan has done the searching. On a device each try is a pass over both
        // tensors, and the worst elements rule most out.
        if self.summary.device.is_some() {
            let witnesses = self.worst();
            for search in searches {
                search.admit_by(pair, |rule| rule.rejected(&witnesses, pair).is_empty());
                search.admit_by(pair, |rule| !rejects_any_on_device(pair, rule));
            }
        }
        searches.iter().filter_map(|search| search.result(relaxed)).collect()
    }
}

fn rejects_any_on_device(pair: &Pair, rule: &Rule) -> bool {
    let ask = |resident| {
        pair.noting_failure(OnDevice::new(&resident, slice::from_ref(rule))?.rejects_any())
    };
    Resident::of(pair).and_then(ask).unwrap_or(true)
}

fn take_in(ruling: &Ruling, rule: &Rule, report: &mut CriterionReport) -> Conclusion {
    ruling.figures.iter().for_each(|(key, value)| report.figures.set(key, value.clone()));
    report.notes.extend_from_slice(&ruling.notes);
    report.headline = ruling.headline.clone();
    if let Some(lines) = rule.parts.lines.as_ref().filter(|_| !report.passed) {
        report.formula = Some(lines.formula(&report.formula()).into());
    }
    ruling.conclusion.clone()
}

fn plain_atol(measures: &Measures) -> Option<Criterion> {
    let atol = match measures.metrics().max_abs_error {
        // The largest error may have been rounded down to an f32.
        Some(Value::Real(error)) => error * (1.0 + f64::from(f32::EPSILON)),
        Some(exact) if !exact.equals(exact.real().into()) => exact.real().next_up(),
        error => error.map_or(0.0, Value::real),
    };
    let plain = Allclose::new().equal_nan(measures.non_finite().actual_nan > 0);
    Some(plain.atol(TwoDigitStep::round_up(atol)?).into())
}
