//! The report pass on a device: one scan for a pass, and further looks only after a failure.

use std::{ops::ControlFlow, slice};

use super::OnDevice;
use crate::{
    Criterion, Result, TensorReport,
    backend::{Goal, Job, Scanned},
    criteria::rule::{AnyRule, Pass, Scope},
    engine::{
        appeal,
        conclusion::{FIRST_KEPT, Inquiry, RuleSummary, Summary, conclude},
        report,
        tightest::Search,
        worst::Podium,
    },
    measure::{largest_severity, severity},
    scan::Precision,
};

/// What the scans found, for the questions that remain.
struct Found<'a> {
    on_device: &'a OnDevice<'a>,
    /// The scan that measured.
    scanned: Scanned,
    /// Empty if there is no mismatch.
    worst_mismatches: Vec<usize>,
}

impl OnDevice<'_> {
    pub(in crate::engine) fn report(&self, blank: TensorReport) -> Result<TensorReport> {
        let (counting, forms) = self.forms_where(|scope| scope == Scope::Elements);
        let counted = self.resident.job(&forms);
        // A lone rule shares the scan that measures. With several, that scan finds the mismatches.
        let is_lone = self.rules.len() == 1;
        let (measures, scanned) =
            self.measure(&if is_lone { self.own_job(0) } else { counted.clone() })?;
        let asks_caller = forms.iter().any(|form| form.asks_caller);

        let mut summary = Summary { rules: Vec::new(), mismatches: 0, measures };
        for (k, rule) in self.rules.iter().enumerate() {
            let needs_own_scan = !is_lone && rule.scope() != Scope::Metrics;
            let own_scan =
                needs_own_scan.then(|| self.scan(&self.own_job(k), Goal::Count)).transpose()?;
            let is_counted_here =
                rule.scope().judges_elements() && !(asks_caller && counting.contains(&k));
            summary.rules.push(self.summarise(
                k,
                own_scan.as_ref().unwrap_or(&scanned),
                is_counted_here,
            )?);
        }
        if let Some(amended) = appeal::hear(self.pair, self.rules, summary.witnesses())? {
            return report(self.pair, &amended, blank);
        }
        let worst_mismatches = match (asks_caller, counted.judges) {
            (true, _) => self.recount(&counting, &counted, &scanned, &mut summary)?,
            (false, true) => {
                summary.mismatches = scanned.total().rejected as u64;
                let tiles = scanned.judgements.iter().enumerate().filter(|(_, t)| t.rejected > 0.0);
                self.worst_in(&counted, tiles.map(|(n, tile)| (tile.worst, scanned.tile(n))))?
            }
            (false, false) => Vec::new(),
        };
        let found = Found { on_device: self, scanned, worst_mismatches };
        let blank = TensorReport { device: Some(self.resident.device.name()), ..blank };
        conclude(self.pair, self.rules, &summary, &found, blank)
    }

    fn summarise(
        &self,
        k: usize,
        scanned: &Scanned,
        takes_rejections: bool,
    ) -> Result<RuleSummary> {
        let tally = self.tally(k, scanned)?;
        if !takes_rejections {
            return Ok(RuleSummary { tally, rejected: 0, first_rejected: Vec::new() });
        }
        let first_rejected = self.first_rejected(&self.own_job(k), scanned)?;
        Ok(RuleSummary { tally, rejected: scanned.total().rejected as u64, first_rejected })
    }

    /// Puts the device's rejections to the `counting` rules again, now with the caller's check.
    /// Returns the worst of those that stand.
    fn recount(
        &self,
        counting: &[usize],
        job: &Job,
        scanned: &Scanned,
        summary: &mut Summary,
    ) -> Result<Vec<usize>> {
        let (mut podium, precision) = (Podium::default(), Precision::holding(self.pair.dtypes()));
        let _ = self.visit_rejected(job, scanned, |index, a, e| {
            let mut is_mismatch = false;
            for &k in counting.iter().filter(|&&k| !self.rules[k].accepts(index, a, e)) {
                let own = &mut summary.rules[k];
                own.rejected += 1;
                if own.first_rejected.len() < FIRST_KEPT {
                    own.first_rejected.push(index);
                }
                is_mismatch = true;
            }
            if is_mismatch {
                summary.mismatches += 1;
                podium.offer(severity(a, e, precision), index);
            }
            ControlFlow::Continue(())
        })?;
        Ok(podium.indices())
    }

    fn accepts_every_element(&self, rule: &dyn AnyRule) -> Result<bool> {
        let form =
            rule.on_device(Pass::Verdict).expect("it is a looser twin of one that has a form");
        let job = self.resident.job(slice::from_ref(&form));
        Ok(!self.rejects_any(rule, &job, &self.scan_for_verdict(&job)?)?)
    }
}

impl Inquiry for Found<'_> {
    fn worst(&self) -> Result<Vec<usize>> {
        if !self.worst_mismatches.is_empty() {
            return Ok(self.worst_mismatches.clone());
        }
        let OnDevice { pair, resident, .. } = self.on_device;
        let severities =
            self.scanned.measures.iter().map(|tile| largest_severity(tile, pair.dtypes()));
        let tiles = severities.enumerate().map(|(n, severity)| (severity, self.scanned.tile(n)));
        self.on_device.worst_in(&resident.job(&[]), tiles.filter(|(severity, _)| *severity > 0.0))
    }

    fn loosened(&self, rule: usize, relaxed: &Criterion) -> Result<Vec<Criterion>> {
        let OnDevice { pair, rules, .. } = self.on_device;
        // Each try on the device is a pass over both tensors. The worst elements rule most out.
        let witnesses: Vec<_> = pair.gather(&self.worst()?).collect();
        let mut loosened = Vec::new();
        for search in Search::all(&*rules[rule]) {
            search.admit_by(pair, |rule| {
                Ok(witnesses.iter().all(|&(at, a, e)| rule.accepts(at, a, e)))
            })?;
            search.admit_by(pair, |rule| self.on_device.accepts_every_element(rule))?;
            loosened.extend(search.result(relaxed));
        }
        Ok(loosened)
    }
}
