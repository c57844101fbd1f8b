//! What the verdict pass and the report pass gather, wherever they run.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};

use super::worst::Worst;
use crate::{
    Criterion, Result, Warning,
    criteria::{
        Rule,
        parts::{AnyTally, Depth, Evidence, Ruling},
    },
    lines::RowTotals,
    measure::Measures,
    scan::{Block, Pair, sweep},
    simd::*,
    wire::{decode, encode, protocol_error},
};

/// How many of each rule's first rejections are kept. XLA and oneDNN both print this many.
pub(super) const FIRST_KEPT: usize = 10;

/// With no more than this, a closer look at a large tensor need not read all of it again.
pub(super) const FEW_MISMATCHES: usize = 1 << 14;

/// A tensor of up to this many elements is quick to read again, so its mismatches are not listed.
pub(super) const REREAD_UP_TO: usize = 1 << 24;

#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The selected elements.
    pub(super) compared: u64,
    pub(super) rules: Vec<RuleSummary>,
    /// The elements that are rejected by a rule that counts mismatches. Only in a report.
    pub(super) mismatches: u64,
    /// Their indices in a large tensor in local memory, as long as they are few.
    #[serde(skip)]
    pub(super) few_mismatches: Vec<usize>,
    pub(super) measures: Measures,
    pub(super) worst: Worst,
    /// The device that made it.
    #[serde(skip)]
    pub(super) device: Option<&'static str>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct RuleSummary {
    pub rejected: u64,
    /// Those among them with a NaN or an infinity, which are never allowed.
    pub rejected_non_finite: u64,
    pub first_rejected: Vec<usize>,
    pub largest_share: f64,
    pub lines: RowTotals,
    #[serde(skip)]
    pub tally: Option<AnyTally>,
    /// Made when it is first asked for, once the summary is of all the elements.
    #[serde(skip)]
    pub ruling: OnceCell<Box<Ruling>>,
}

/// The bound criteria, as a worker is sent them.
pub(crate) fn criteria(rules: &[Rule]) -> Vec<&Criterion> {
    rules.iter().map(|rule| &rule.criterion).collect()
}

/// Whether a device's kernels can run them all.
pub(super) fn suit_a_device(rules: &[Rule]) -> bool {
    !rules.iter().any(|rule| rule.parts.traits.needs_host)
}

impl Summary {
    pub(super) fn new(rules: &[Rule], depth: Depth) -> Self {
        let start = |rule: &Rule| RuleSummary {
            lines: RowTotals::new(depth == Depth::Report),
            tally: rule.parts.tensor.as_ref().map(|tensor| tensor.start()),
            ..RuleSummary::default()
        };
        let (rules, measures, worst) =
            (rules.iter().map(start).collect(), Measures::default(), Worst::default());
        Self {
            compared: 0,
            rules,
            mismatches: 0,
            few_mismatches: Vec::new(),
            measures,
            worst,
            device: None,
        }
    }

    pub(super) fn merge(&mut self, other: Self, rules: &[Rule], pair: &Pair) {
        self.compared += other.compared;
        self.mismatches += other.mismatches;
        self.few_mismatches.extend(other.few_mismatches);
        self.few_mismatches.truncate(FEW_MISMATCHES);
        self.measures.merge(&other.measures);
        self.worst.merge(other.worst);
        for ((rule, own), other) in rules.iter().zip(&mut self.rules).zip(other.rules) {
            own.merge(other, rule, pair);
        }
    }

    /// Each rule knows the type of its own tally.
    pub(super) fn pack(&self, rules: &[Rule]) -> Vec<u8> {
        let pack = |(rule, own): (&Rule, &RuleSummary)| {
            Some(rule.parts.tensor.as_ref()?.pack(own.tally.as_ref()?))
        };
        encode(&(self, Vec::from_iter(rules.iter().zip(&self.rules).map(pack))))
    }

    pub(super) fn unpack(bytes: &[u8], rules: &[Rule]) -> Result<Self> {
        let (mut summary, tallies): (Self, Vec<Option<Vec<u8>>>) = decode(bytes)?;
        if [summary.rules.len(), tallies.len()] != [rules.len(); 2] {
            return Err(protocol_error());
        }
        for ((rule, own), bytes) in rules.iter().zip(&mut summary.rules).zip(tallies) {
            let unpacked =
                rule.parts.tensor.as_ref().map(|tensor| tensor.unpack(&bytes.unwrap_or_default()));
            own.tally = unpacked.transpose()?;
        }
        Ok(summary)
    }

    /// `pair` must be as the `k`-th rule reads it.
    pub(super) fn evidence<'a>(&'a self, k: usize, pair: &'a Pair<'a>) -> Evidence<'a> {
        let RuleSummary { rejected, ref first_rejected, largest_share, .. } = self.rules[k];
        Evidence {
            pair,
            compared: self.compared,
            rejected,
            first_rejected,
            largest_share,
            measures: &self.measures,
        }
    }

    /// That of the `k`-th rule's part for lines. The summary must be of all the elements.
    pub(super) fn ruling(
        &self,
        k: usize,
        rule: &Rule,
        pair: &Pair,
        depth: Depth,
    ) -> Option<&Ruling> {
        let (own, lines) = (&self.rules[k], rule.parts.lines.as_ref()?);
        let judge =
            || Box::new(lines.judge(&own.lines, &self.evidence(k, &rule.view(pair)), depth));
        Some(own.ruling.get_or_init(judge))
    }

    /// Those of the rules for the whole tensor. The summary must be of all the elements.
    pub(super) fn tally_warnings(&self, rules: &[Rule]) -> impl Iterator<Item = Warning> {
        let warning = |(rule, own): (&Rule, &RuleSummary)| {
            rule.parts.tensor.as_ref()?.warning(own.tally.as_ref()?)
        };
        rules.iter().zip(&self.rules).filter_map(warning)
    }

    /// Whether every part of the `k`-th rule holds. The summary must be of all the elements.
    pub(super) fn holds(&self, k: usize, rule: &Rule, pair: &Pair, depth: Depth) -> bool {
        let (own, view) = (&self.rules[k], &rule.view(pair));
        let evidence = &self.evidence(k, view);
        let tensor = rule.parts.tensor.as_ref().zip(own.tally.as_ref());
        self.compared == 0
            || !own.has_failed(rule, self.compared)
                && self.ruling(k, rule, pair, depth).is_none_or(|ruling| !ruling.fails)
                && tensor.is_none_or(|(tensor, tally)| tensor.holds(tally, evidence))
    }
}

impl RuleSummary {
    /// Adds a block, as the rule reads it, and gives the elements that count against it.
    #[inline]
    pub(super) fn add(&mut self, rule: &Rule, block: &mut Block, depth: Depth) -> Option<BitSet> {
        if let Some(lines) = &rule.parts.lines {
            lines.reduction().add(&mut self.lines, block, rule.screen);
            if let Some((role, reduction)) = lines.of_extra() {
                let totals = self.lines.of_extra.get_or_insert_default();
                block.led_by(role, |block| reduction.add(totals, block, None));
            }
        }
        if let (Some(tensor), Some(tally)) = (&rule.parts.tensor, &mut self.tally) {
            tensor.add(tally, block, depth);
        }
        let rejected = rule.enforced().and_then(|_| rule.reject_in_view(block))?;
        self.rejected += rejected.count() as u64;
        let room = FIRST_KEPT - self.first_rejected.len();
        self.first_rejected.extend(rejected.iter().take(room).map(|k| block.start() + k));
        if rule.parts.allow > 0.0 {
            self.rejected_non_finite += count_non_finite(block, rejected);
        }
        Some(rejected)
    }

    fn merge(&mut self, mut other: Self, rule: &Rule, pair: &Pair) {
        self.rejected += other.rejected;
        self.rejected_non_finite += other.rejected_non_finite;
        self.first_rejected.extend(other.first_rejected);
        self.first_rejected.sort_unstable();
        self.first_rejected.truncate(FIRST_KEPT);
        self.largest_share = self.largest_share.max(other.largest_share);
        if let Some(lines) = &rule.parts.lines {
            if let Some(((role, reduction), more)) =
                lines.of_extra().zip(other.lines.of_extra.take())
            {
                reduction.merge(
                    self.lines.of_extra.get_or_insert_default(),
                    *more,
                    &pair.led_by(role),
                );
            }
            lines.reduction().merge(&mut self.lines, other.lines, &rule.view(pair));
        }
        if let (Some(tensor), Some(own), Some(other)) =
            (&rule.parts.tensor, &mut self.tally, other.tally)
        {
            tensor.merge(own, other);
        }
    }

    /// Whether failure is certain, if no more than `compared` elements are selected in all.
    pub(super) fn has_failed(&self, rule: &Rule, compared: u64) -> bool {
        self.rejects_too_many(rule, compared) || self.lines.has_failed()
    }

    pub(super) fn rejects_too_many(&self, rule: &Rule, compared: u64) -> bool {
        // As a quotient, 29 of 100 is just 0.29.
        self.rejected > 0
            && (self.rejected_non_finite > 0
                || self.rejected as f64 / compared as f64 > rule.parts.allow)
    }
}

fn count_non_finite(block: &mut Block, mut among: BitSet) -> u64 {
    match block.exact_lanes() {
        Some(working) => sweep!(block, working, pairs => clear_finite(pairs, &mut among)),
        None => {
            among.retain(|k| !matches!(block.values(k), (a, e) if a.is_finite() && e.is_finite()))
        }
    }
    among.count() as u64
}

#[inline(always)]
fn clear_finite<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, among: &mut BitSet) {
    pairs.clear(among, inlined!(|a: V, e: V| a.finite() & e.finite()));
}
