//! The report pass: counts, metrics, the worst elements and the tightest tolerances, in one scan.

use std::{ops::ControlFlow, sync::OnceLock};

use super::{
    Rules, appeal,
    conclusion::{FIRST_KEPT, Inquiry, RuleSummary, Summary, conclude},
    device::OnDevice,
    tightest::{Need, Search},
    worst::Worst,
};
use crate::{
    Criterion, Result, TensorReport,
    cluster::{Assignment, Errand, Kind, Packed},
    criteria::{
        SentRules,
        rule::{Pass, Scope},
    },
    measure::Measures,
    scan::{Block, Fold, Pair},
    simd::Mask,
    wire::Wire,
};

pub(crate) fn report(pair: &Pair, rules: &Rules, blank: TensorReport) -> Result<TensorReport> {
    if let Some(on_device) = OnDevice::new(pair, rules, Pass::Report) {
        return on_device.report(blank);
    }
    let pass = ReportPass::new(pair, rules);
    let Progress { summary, worst, .. } = pair.scan_anywhere(&pass);
    if let Some(amended) = appeal::hear(pair, rules, summary.witnesses())? {
        return report(pair, &amended, blank);
    }
    let blank = TensorReport { device: Some("cpu"), ..blank };
    conclude(pair, rules, &summary, &(pass, worst), blank)
}

struct ReportPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    /// For each rule, set up at its first rejection.
    searches: Vec<OnceLock<Vec<Search>>>,
}

struct Progress {
    summary: Summary,
    worst: Worst,
    /// For each rule, and each of its searches. Empty until there is a rejection.
    needs: Vec<Vec<Need>>,
}

impl Fold for ReportPass<'_> {
    type Summary = Progress;

    fn start(&self) -> Progress {
        let start = |tally| RuleSummary { tally, rejected: 0, first_rejected: Vec::new() };
        let rules = self.rules.iter().map(|rule| start(rule.new_tally())).collect();
        let summary = Summary { rules, mismatches: 0, measures: Measures::default() };
        Progress { summary, worst: Worst::default(), needs: Vec::new() }
    }

    fn add(&self, progress: &mut Progress, block: &mut Block) -> ControlFlow<()> {
        let Progress { summary, worst, needs } = progress;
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
                needs.resize(self.rules.len(), Vec::new());
                needs[k].resize(searches.len(), Need::Nothing);
                searches.iter().zip(&mut needs[k]).for_each(|(s, need)| s.admit(block, need));
            }
        }
        summary.mismatches += mismatches.as_ref().map_or(0, Mask::count) as u64;
        worst.add(block, mismatches.as_ref(), largest_error);
        ControlFlow::Continue(())
    }

    fn merge(&self, progress: &mut Progress, other: Progress) {
        progress.worst.merge(other.worst);
        let (summary, other) = (&mut progress.summary, other.summary);
        summary.mismatches += other.mismatches;
        summary.measures.merge(&other.measures);
        for ((rule, own), other) in self.rules.iter().zip(&mut summary.rules).zip(other.rules) {
            rule.merge(&mut own.tally, other.tally, self.pair);
            own.rejected += other.rejected;
            own.first_rejected.extend(other.first_rejected);
            own.first_rejected.sort_unstable();
            own.first_rejected.truncate(FIRST_KEPT);
        }
    }
}

impl<'a> ReportPass<'a> {
    fn new(pair: &'a Pair<'a>, rules: &'a Rules) -> Self {
        Self { pair, rules, searches: rules.iter().map(|_| OnceLock::new()).collect() }
    }

    fn searches(&self, k: usize) -> &[Search] {
        self.searches[k].get_or_init(|| Search::all(&*self.rules[k]))
    }
}

/// The scan has already done nearly all of this.
impl Inquiry for (ReportPass<'_>, Worst) {
    fn worst(&self) -> Result<Vec<usize>> {
        let (pass, worst) = self;
        Ok(worst.indices(pass.pair))
    }

    fn loosened(&self, rule: usize, relaxed: &Criterion) -> Result<Vec<Criterion>> {
        let (pass, _) = self;
        Ok(pass.searches(rule).iter().filter_map(|search| search.result(relaxed)).collect())
    }
}

impl Errand for ReportPass<'_> {
    const KIND: Kind = Kind::Report;

    fn brief(&self) -> impl Wire {
        SentRules::of(self.rules)
    }
}

pub(crate) fn serve_report(assignment: &Assignment, own: &[Criterion]) -> Result<Vec<u8>> {
    assignment.answer(&ReportPass::new(assignment.pair, &SentRules::bind(assignment, own)?))
}

/// What the worker's searches have found travels along, and is handed to the client's.
impl Packed<ReportPass<'_>> for Progress {
    fn pack(&self, pass: &ReportPass, out: &mut Vec<u8>) {
        let Summary { rules, mismatches, measures } = &self.summary;
        for (k, RuleSummary { tally, rejected, first_rejected }) in rules.iter().enumerate() {
            pass.rules[k].write_tally(tally, out);
            rejected.write(out);
            first_rejected.write(out);
            pass.searches(k).iter().for_each(|search| search.write(out));
        }
        mismatches.write(out);
        measures.write(out);
        self.worst.write(out);
    }

    fn unpack(pass: &ReportPass, bytes: &mut &[u8]) -> Option<Self> {
        let mut rules = Vec::new();
        for (k, rule) in pass.rules.iter().enumerate() {
            let (tally, (rejected, first_rejected)) = (rule.read_tally(bytes)?, Wire::read(bytes)?);
            pass.searches(k).iter().try_for_each(|search| search.absorb(bytes, pass.pair))?;
            rules.push(RuleSummary { tally, rejected, first_rejected });
        }
        let (mismatches, (measures, worst)) = Wire::read(bytes)?;
        Some(Self { summary: Summary { rules, mismatches, measures }, worst, needs: Vec::new() })
    }
}
