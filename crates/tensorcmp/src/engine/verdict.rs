//! The verdict pass, which stops as soon as the answer is certain.

use std::ops::ControlFlow;

use super::{Rules, appeal, device::OnDevice};
use crate::{
    Criterion, Result,
    cluster::{Assignment, Errand, Kind, Packed},
    criteria::{
        SentRules,
        rule::{AnyTally, Evidence, Pass, Scope},
    },
    measure::Measures,
    scan::{Block, Fold, Pair},
    wire::Wire,
};

/// What one pass finds.
pub(super) enum Ruling {
    Pass,
    /// Perhaps with the number of a rule, and an element that it rejected.
    Fail(Option<(usize, usize)>),
}

pub(crate) fn verdict(pair: &Pair, rules: &Rules) -> Result<bool> {
    if pair.len() == 0 {
        return Ok(true);
    }
    let ruling = match OnDevice::new(pair, rules, Pass::Verdict) {
        Some(on_device) => on_device.ruling()?,
        None => ruling(pair, rules),
    };
    match pair.if_read(ruling)? {
        Ruling::Pass => Ok(true),
        Ruling::Fail(None) => Ok(false),
        Ruling::Fail(Some((rule, index))) => {
            let amended = appeal::hear(pair, rules, [(rule, &[index][..])])?;
            amended.map_or(Ok(false), |rules| verdict(pair, &rules))
        }
    }
}

fn ruling(pair: &Pair, rules: &Rules) -> Ruling {
    let summary = pair.scan_anywhere(&VerdictPass::new(pair, rules));
    let evidence = Evidence { pair, rejected: 0, first_rejected: &[], measures: &summary.measures };
    let mut tallies = rules.iter().zip(&summary.tallies);
    let passes = !summary.failed && tallies.all(|(rule, tally)| rule.holds(tally, &evidence));
    if passes { Ruling::Pass } else { Ruling::Fail(summary.witness) }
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
    /// A rule, and an element that it rejected.
    witness: Option<(usize, usize)>,
    tallies: Vec<AnyTally>,
    measures: Measures,
}

impl Fold for VerdictPass<'_> {
    type Summary = Summary;

    fn start(&self) -> Summary {
        let tallies = self.rules.iter().map(|rule| rule.new_tally()).collect();
        Summary { failed: false, witness: None, tallies, measures: Measures::default() }
    }

    fn add(&self, summary: &mut Summary, block: &mut Block) -> ControlFlow<()> {
        for (k, (rule, tally)) in self.rules.iter().zip(&mut summary.tallies).enumerate() {
            summary.failed = rule.tally(tally, block, Pass::Verdict).is_break();
            if !summary.failed
                && rule.scope().judges_elements()
                && let Some(rejected) = rule.reject(block)
            {
                summary.failed = true;
                summary.witness = rejected.iter().next().map(|first| (k, block.start() + first));
            }
            if summary.failed {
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
        summary.witness = summary.witness.or(other.witness);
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

pub(crate) fn serve_verdict(assignment: &Assignment, own: &[Criterion]) -> Result<Vec<u8>> {
    assignment.answer(&VerdictPass::new(assignment.pair, &SentRules::bind(assignment, own)?))
}

impl Packed<VerdictPass<'_>> for Summary {
    fn pack(&self, pass: &VerdictPass, out: &mut Vec<u8>) {
        pass.rules.iter().zip(&self.tallies).for_each(|(rule, tally)| rule.write_tally(tally, out));
        (self.failed, self.witness).write(out);
        self.measures.write(out);
    }

    fn unpack(pass: &VerdictPass, bytes: &mut &[u8]) -> Option<Self> {
        let tallies =
            pass.rules.iter().map(|rule| rule.read_tally(bytes)).collect::<Option<_>>()?;
        let ((failed, witness), measures) = Wire::read(bytes)?;
        Some(Self { failed, witness, tallies, measures })
    }
}
