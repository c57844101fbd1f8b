//! The verdict pass, which stops as soon as the answer is certain.

use std::ops::ControlFlow;

use super::{Rules, device::OnDevice};
use crate::{
    Result,
    cluster::{Assignment, Errand, Kind, Packed},
    criteria::{
        SentRules,
        rule::{AnyTally, Evidence, Pass, Scope},
    },
    measure::Measures,
    scan::{Block, Fold, Pair},
    wire::Wire,
};

pub(crate) fn verdict(pair: &Pair, rules: &Rules) -> Result<bool> {
    if pair.len() == 0 {
        return Ok(true);
    }
    if let Some(on_device) = OnDevice::new(pair, rules, Pass::Verdict) {
        return on_device.verdict();
    }
    let summary = pair.scan_anywhere(&VerdictPass::new(pair, rules));
    let evidence = Evidence { pair, rejected: 0, first_rejected: &[], measures: &summary.measures };
    let mut tallies = rules.iter().zip(&summary.tallies);
    pair.if_read(!summary.failed && tallies.all(|(rule, tally)| rule.holds(tally, &evidence)))
}

struct VerdictPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    needs_metrics: bool,
}

impl<'a> VerdictPass<'a> {
    fn new(pair: &'a Pair<'a>, rules: &'a Rules) -> Self {
        let needs_metrics = rules.iter().any(|rule| rule.scope() == Scope::Metrics);
        Self { pair, rules, needs_metrics }
    }
}

struct Summary {
    failed: bool,
    tallies: Vec<AnyTally>,
    measures: Measures,
}

impl Fold for VerdictPass<'_> {
    type Summary = Summary;

    fn start(&self) -> Summary {
        let tallies = self.rules.iter().map(|rule| rule.new_tally()).collect();
        Summary { failed: false, tallies, measures: Measures::default() }
    }

    fn add(&self, summary: &mut Summary, block: &mut Block) -> ControlFlow<()> {
        for (rule, tally) in self.rules.iter().zip(&mut summary.tallies) {
            if rule.tally(tally, block, Pass::Verdict).is_break()
                || rule.scope().judges_elements() && rule.reject(block).is_some()
            {
                summary.failed = true;
                return ControlFlow::Break(());
            }
        }
        if self.needs_metrics {
            summary.measures.add(block);
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, summary: &mut Summary, other: Summary) {
        summary.failed |= other.failed;
        summary.measures.merge(&other.measures);
        for ((rule, tally), other) in self.rules.iter().zip(&mut summary.tallies).zip(other.tallies)
        {
            rule.merge(tally, other, self.pair);
        }
    }
}

impl Errand for VerdictPass<'_> {
    const KIND: Kind = Kind::Verdict;

    fn brief(&self) -> impl Wire {
        SentRules::of(self.rules)
    }
}

pub(crate) fn serve_verdict(assignment: &Assignment) -> Result<Vec<u8>> {
    assignment.answer(&VerdictPass::new(assignment.pair, &SentRules::bind(assignment)?))
}

impl Packed<VerdictPass<'_>> for Summary {
    fn pack(&self, pass: &VerdictPass, out: &mut Vec<u8>) {
        pass.rules.iter().zip(&self.tallies).for_each(|(rule, tally)| rule.write_tally(tally, out));
        self.failed.write(out);
        self.measures.write(out);
    }

    fn unpack(pass: &VerdictPass, bytes: &mut &[u8]) -> Option<Self> {
        let tallies =
            pass.rules.iter().map(|rule| rule.read_tally(bytes)).collect::<Option<_>>()?;
        let (failed, measures) = Wire::read(bytes)?;
        Some(Self { failed, tallies, measures })
    }
}
