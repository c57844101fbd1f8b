//! The verdict pass, which stops as soon as the answer is certain.

use std::ops::ControlFlow;

use super::{Rules, device::OnDevice};
use crate::{
    Result,
    criteria::rule::{AnyTally, Evidence, Pass, Scope},
    measure::Measures,
    scan::{Block, Fold, Pair},
};

pub(crate) fn verdict(pair: &Pair, rules: &Rules) -> Result<bool> {
    if pair.len() == 0 {
        return Ok(true);
    }
    if let Some(on_device) = OnDevice::new(pair, rules, Pass::Verdict) {
        return on_device.verdict();
    }
    let needs_metrics = rules.iter().any(|rule| rule.scope() == Scope::Metrics);
    let summary = pair.scan(&VerdictPass { pair, rules, needs_metrics });
    let evidence = Evidence { pair, rejected: 0, first_rejected: &[], measures: &summary.measures };
    let mut tallies = rules.iter().zip(&summary.tallies);
    pair.if_read(!summary.failed && tallies.all(|(rule, tally)| rule.holds(tally, &evidence)))
}

struct VerdictPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a Rules,
    needs_metrics: bool,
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
