//! The verdict pass, which stops as soon as the answer is certain.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{
    device::OnDevice,
    summary::{Summary, criteria, suit_a_device},
};
use crate::{
    Criterion, DType, Result, Role,
    criteria::{
        Allclose, Exact, Rule, Ulp,
        parts::{Depth, Scope},
    },
    dispatch::{Pass, RemotePass, Resident},
    scan::{Block, Fold, Pair, SurveyPlan},
};

pub(crate) fn verdict(pair: &Pair, rules: &[Rule]) -> bool {
    passes(pair, rules, Depth::Verdict)
}

/// It is also false if a rule has a warning of its own.
pub(crate) fn passes_beyond_doubt(pair: &Pair, rules: &[Rule]) -> bool {
    passes(pair, rules, Depth::Assertion)
}

fn passes(pair: &Pair, rules: &[Rule], depth: Depth) -> bool {
    let summary = pair.run(&VerdictPass::new(pair, rules));
    let numbered = || rules.iter().enumerate();
    let has_warning =
        |k: usize| summary.rules[k].ruling.get().is_some_and(|own| !own.warnings.is_empty());
    // After a certain failure, or a failed read, the summary lacks some elements.
    pair.check_reads().is_ok()
        && !numbered().any(|(k, rule)| summary.rules[k].has_failed(rule, pair.len() as u64))
        && numbered().all(|(k, rule)| summary.holds(k, rule, pair, depth) && !has_warning(k))
        && (depth == Depth::Verdict || summary.tally_warnings(rules).next().is_none())
        && !rules.iter().any(|rule| skips_the_update(pair, rule))
}

/// Whether actual is still `before` throughout, although expected, in actual's type, is not.
///
/// Each element could be a rounding away from that, but not every one of them.
pub(super) fn skips_the_update(pair: &Pair, rule: &Rule) -> bool {
    let demands_change = rule.parts.traits.demands_change;
    let Some(before) = pair.extra(Role::Before).filter(|_| demands_change) else { return false };
    let passes = |other, criterion: Criterion| {
        let pair = &pair.with_sides([pair.operands().actual, other]);
        verdict(pair, &[Rule::bind(criterion, pair)])
    };
    let rounds_often = matches!(pair.dtypes()[0], DType::F32 | DType::F64);
    let rounded = Ulp::new().max(if rounds_often { 4 } else { 0 }).equal_nan(true);
    passes(before, Exact::new().equal_nan(true).into())
        && !passes(pair.operands().expected, rounded.into())
}

/// The first element that `allclose` rejects, if there is one.
pub(crate) fn first_rejected(pair: &Pair, allclose: Allclose) -> Option<usize> {
    // A scan that is allowed everything does not stop early, and so finds the very first.
    let rules = &[Rule::bind(allclose.allow(1.0).into(), pair)];
    pair.run(&VerdictPass::new(pair, rules)).rules[0].first_rejected.first().copied()
}

pub(crate) struct VerdictPass<'a> {
    pair: &'a Pair<'a>,
    rules: &'a [Rule],
    needs_metrics: bool,
    /// A rule for lines asks of the metrics only which values are not finite.
    needs_non_finite: bool,
}

impl<'a> VerdictPass<'a> {
    pub(crate) fn new(pair: &'a Pair<'a>, rules: &'a [Rule]) -> Self {
        let mut measuring = rules.iter().filter(|rule| rule.parts.scope == Scope::Metrics);
        let needs_metrics = measuring.clone().any(|rule| rule.parts.lines.is_none());
        Self { pair, rules, needs_metrics, needs_non_finite: measuring.next().is_some() }
    }
}

impl Fold for VerdictPass<'_> {
    type Summary = Summary;

    fn start(&self) -> Summary {
        Summary::new(self.rules, Depth::Verdict)
    }

    fn add(&self, summary: &mut Summary, block: &mut Block) -> ControlFlow<()> {
        summary.compared += block.compared() as u64;
        for (rule, own) in self.rules.iter().zip(&mut summary.rules) {
            rule.with_view(block, |block| own.add(rule, block, Depth::Verdict).is_some());
            if own.has_failed(rule, self.pair.len() as u64) {
                return ControlFlow::Break(());
            }
        }
        if self.needs_metrics || self.needs_non_finite && block.survey().is_none() {
            summary.measures.add(block, SurveyPlan::default());
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, summary: &mut Summary, other: Summary) {
        summary.merge(other, self.rules, self.pair);
    }

    fn takes_long_blocks(&self) -> bool {
        self.rules.iter().all(|rule| rule.parts.reads_runs)
    }
}

impl Pass for VerdictPass<'_> {
    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::Verdict(criteria(self.rules))
    }

    fn pack(&self, summary: Summary) -> Vec<u8> {
        summary.pack(self.rules)
    }

    fn unpack(&self, bytes: &[u8]) -> Result<Summary> {
        Summary::unpack(bytes, self.rules)
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<Summary>> {
        suit_a_device(self.rules).then_some(())?;
        Some(OnDevice::new(resident, self.rules)?.verdict())
    }
}
