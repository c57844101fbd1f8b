//! The verdict and the report: one scan for a pass, and further looks only after a failure.

use std::ops::ControlFlow;

use super::{OnDevice, jobs::OwnScan};
use crate::{
    Result,
    backend::{Job, Reduction, ScanKind, Scanned, Strips, TallyKind},
    criteria::{
        Rule,
        parts::{Depth, Gathered, Scope},
    },
    engine::{
        summary::{FIRST_KEPT, REREAD_UP_TO, RuleSummary, Summary},
        worst::TopK,
    },
    measure::{Measures, largest_severity, severity},
    scan::{Entry, Pair, Working},
};

impl OnDevice<'_> {
    pub(in crate::engine) fn verdict(&self) -> Result<Summary> {
        let (mut summary, len) =
            (Summary::new(self.rules, Depth::Verdict), self.resident.pair.len() as u64);
        for (rule, own) in self.rules.iter().zip(&mut summary.rules) {
            let scan = OwnScan::new(rule, Depth::Verdict);
            let job = &scan.job(rule, self.resident);
            if let Some(compared) = self.clear_by_strips(own, rule, job)? {
                summary.compared = compared;
                continue;
            }
            // A rejection that may yet be allowed or overruled must not stop the scan.
            let may_stop = rule.parts.allow == 0.0 && !scan.needs_host_recheck();
            let scanned;
            if rule.parts.scope == Scope::Metrics {
                (summary.measures, scanned) = self.measure(job)?;
            } else {
                scanned =
                    self.scan(job, if may_stop { ScanKind::Verdict } else { ScanKind::Count })?;
            }
            if scan.needs_host_recheck() {
                self.visit_rejected(job, &scanned, |entry| {
                    own.recheck(rule, entry, self.resident.pair);
                    if own.has_failed(rule, len) {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                })?;
            } else if scanned.total.rejected > 0.0 {
                self.take_rejections(own, job, &scanned, !may_stop)?;
            }
            summary.compared = scanned.total.compared as u64;
            if !own.has_failed(rule, len) {
                self.take_tallies(own, rule, job, &scanned)?;
            }
            if own.has_failed(rule, len) {
                break;
            }
        }
        Ok(summary)
    }

    pub(in crate::engine) fn report(&self) -> Result<Summary> {
        let mut summary = Summary::new(self.rules, Depth::Report);
        summary.device = Some(self.resident.device.name());
        let scans: Vec<_> =
            self.rules.iter().map(|rule| OwnScan::new(rule, Depth::Report)).collect();
        let forms = &self.forms(Rule::counts_mismatches);
        let counted = &self.resident.job(forms);
        let rechecks = forms.iter().any(|form| form.needs_host_recheck);

        // A lone rule shares the scan that measures. With several, that scan finds the mismatches.
        let lone = if let [scan] = &scans[..] {
            Some(scan.job(&self.rules[0], self.resident))
        } else {
            None
        };
        let (mut scanned, in_strips);
        ((summary.measures, scanned), in_strips) = match &lone {
            Some(job) => self.measure_with_columns(&mut summary.rules[0], &self.rules[0], job)?,
            None => (self.measure(counted)?, false),
        };
        summary.compared = scanned.total.compared as u64;
        for ((rule, scan), own) in self.rules.iter().zip(&scans).zip(&mut summary.rules) {
            let job = &scan.job(rule, self.resident);
            let needs_own_scan = lone.is_none() && rule.parts.scope != Scope::Metrics;
            let own_scan = needs_own_scan.then(|| self.measure(job)).transpose()?;
            let scanned = own_scan.as_ref().map_or(&scanned, |(_, own)| own);
            if job.judges {
                own.largest_share = scanned.total.margin;
                if !(rechecks && rule.counts_mismatches()) {
                    self.take_rejections(own, job, scanned, true)?;
                }
            }
            self.take_tallies(own, rule, job, scanned)?;
        }

        let mut worst = Vec::new();
        if rechecks {
            worst = self.recount(counted, &scanned, &mut summary)?;
        } else if counted.judges {
            summary.mismatches = scanned.total.rejected as u64;
            let severities =
                scanned.judgements.iter().map(|tile| (tile.rejected > 0.0).then_some(tile.worst));
            worst = self.worst_in(counted, &scanned, severities)?;
        }
        if self.resident.pair.len() > REREAD_UP_TO && summary.mismatches == worst.len() as u64 {
            summary.few_mismatches.clone_from(&worst);
        }
        let is_plain_pass = |(k, rule): (usize, &Rule)| {
            rule.counts_mismatches()
                && rule.change.is_none()
                && summary.holds(k, rule, self.resident.pair, Depth::Report)
        };
        if worst.is_empty() && !self.rules.iter().enumerate().all(is_plain_pass) {
            if in_strips {
                (_, scanned) = self.measure(lone.as_ref().unwrap_or(counted))?;
            }
            let dtypes = self.resident.pair.dtypes();
            let severities = scanned
                .measures
                .iter()
                .map(|tile| Some(largest_severity(tile, dtypes)).filter(|&x| x > 0.0));
            worst = self.worst_in(&self.resident.job(&[]), &scanned, severities)?;
        }
        summary.worst.known = Some(worst);
        Ok(summary)
    }

    /// The selected elements, if the rule's elements and rows pass in a reading that sums its
    /// columns too. Those are kept in any case.
    fn clear_by_strips(
        &self,
        own: &mut RuleSummary,
        rule: &Rule,
        job: &Job,
    ) -> Result<Option<u64>> {
        let Some(columns) = self.columns_for_strips(rule) else { return Ok(None) };
        Ok(self.resident.device.scan_strips(job, columns)?.and_then(|strips| {
            own.lines.columns = strips.columns;
            strips.found
        }))
    }

    /// As [`Self::measure`], but in a reading that sums the rule's columns too, if the device has one
    /// for this job. It says whether the tiles are then strips, in which no element can be found.
    fn measure_with_columns(
        &self,
        own: &mut RuleSummary,
        rule: &Rule,
        job: &Job,
    ) -> Result<((Measures, Scanned), bool)> {
        let (device, mut columns, mut in_strips) =
            (self.resident.device, self.columns_for_strips(rule), false);
        self.resident.pair.hardware.go_on()?;
        let measured = Measures::on_device(job, |kind| {
            let strips = columns.map(|own| device.measure_strips(job, own, kind)).transpose()?;
            if let Some(Strips { found, columns: listed }) = strips.flatten() {
                own.lines.columns = listed;
                in_strips = found.total.rejected == 0.0;
                if in_strips {
                    return Ok(found);
                }
            }
            (columns, in_strips) = (None, false);
            device.scan(job, kind)
        })?;
        Ok((measured, in_strips))
    }

    fn columns_for_strips(&self, rule: &Rule) -> Option<Reduction> {
        let asks_no_more = rule.counts_mismatches() && rule.parts.tensor.is_none();
        rule.parts.lines.as_ref().filter(|_| asks_no_more)?.columns(self.resident.pair)
    }

    fn take_rejections(
        &self,
        own: &mut RuleSummary,
        job: &Job,
        scanned: &Scanned,
        finds_first: bool,
    ) -> Result<()> {
        let total = scanned.total;
        (own.rejected, own.rejected_non_finite) =
            (total.rejected as u64, total.rejected_non_finite as u64);
        if finds_first {
            own.first_rejected = self.first_rejected(job, scanned)?;
        }
        Ok(())
    }

    fn take_tallies(
        &self,
        own: &mut RuleSummary,
        rule: &Rule,
        job: &Job,
        scanned: &Scanned,
    ) -> Result<()> {
        let total = scanned.total;
        if let Some(tensor) = &rule.parts.tensor {
            let (device, pair) = (self.resident.device, self.resident.pair);
            let gathered = Gathered { total, device, job: job.clone(), pair };
            own.tally = Some(tensor.tally_from_device(&gathered)?);
        }
        let Some(reduction) = rule.parts.lines.as_ref().map(|lines| lines.reduction()) else {
            return Ok(());
        };
        let (pair, totals) = (&rule.view(self.resident.pair), &mut own.lines);
        match job.tally {
            TallyKind::Rows => reduction.add_scanned(totals, scanned, self.resident, pair),
            _ => reduction.add_on_device(totals, self.resident, pair),
        }
    }

    /// Puts the device's rejections to the rules that count mismatches again, now on the host.
    /// Returns the worst of those that stand.
    fn recount(&self, job: &Job, scanned: &Scanned, summary: &mut Summary) -> Result<Vec<usize>> {
        let (mut top, working) = (TopK::default(), Working::holding(self.resident.pair.dtypes()));
        self.visit_rejected(job, scanned, |entry| {
            let counting = self
                .rules
                .iter()
                .zip(&mut summary.rules)
                .filter(|(rule, _)| rule.counts_mismatches());
            if counting.fold(false, |stands, (rule, own)| {
                own.recheck(rule, entry, self.resident.pair) | stands
            }) {
                summary.mismatches += 1;
                top.offer(severity(entry.actual, entry.expected, working), entry.index);
            }
            ControlFlow::Continue(())
        })?;
        Ok(top.indices())
    }
}

impl RuleSummary {
    /// Counts an element if the rule rejects it, and says whether it does.
    fn recheck(&mut self, rule: &Rule, entry: &Entry, pair: &Pair) -> bool {
        let is_rejected = !rule.rejected(&[*entry], pair).is_empty();
        if is_rejected {
            self.rejected += 1;
            self.rejected_non_finite +=
                u64::from(!(entry.actual.is_finite() && entry.expected.is_finite()));
            self.first_rejected
                .extend((self.first_rejected.len() < FIRST_KEPT).then_some(entry.index));
        }
        is_rejected
    }
}
