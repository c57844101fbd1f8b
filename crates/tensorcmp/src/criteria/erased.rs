//! Any [`Rule`] as an [`AnyRule`], and the order in which its forms are tried on a block.

use std::ops::ControlFlow;

use super::{
    rule::{AnyRule, AnyTally, Evidence, Gathered, Pass, Rule, Scope, Tolerance},
    screen::Screen,
    tables::Tables,
};
use crate::{
    Criterion, CriterionReport, Result, Value,
    backend::DeviceRule,
    scan::{Block, Pair},
    simd::Mask,
    wire::Wire,
};

pub(super) fn erase(rule: impl Rule) -> Box<dyn AnyRule> {
    Box::new(Erased { rule, tables: Tables::default() })
}

struct Erased<R> {
    rule: R,
    tables: Tables,
}

const OWN_TALLY: &str = "a rule is given only the tallies that it made";

impl<R: Rule> AnyRule for Erased<R> {
    fn criterion(&self) -> Criterion {
        self.rule.criterion()
    }

    fn scope(&self) -> Scope {
        self.rule.scope()
    }

    fn rejects(&self, actual: Value, expected: Value) -> bool {
        self.rule.scope().judges_elements() && !self.rule.close(actual, expected)
    }

    fn reject(&self, block: &mut Block) -> Option<Mask> {
        let Self { rule, tables } = self;
        let close = |a, e| rule.close(a, e);
        if !rule.looks_beyond_values()
            && let Some(rejected) = tables.reject_nibbles(block, close)
        {
            return rejected.any().then_some(rejected);
        }
        let mut suspects = match rule.screen().filter(|_| block.has_lanes()) {
            Some(screen) => screen.suspects(block)?,
            None => Mask::filled(block.len()),
        };
        if rule.sweep(block, &mut suspects).is_none() {
            tables.clear(block, &mut suspects, close);
        }
        suspects.any().then_some(suspects)
    }

    fn accepts(&self, index: usize, actual: Value, expected: Value) -> bool {
        self.rule.accepts(index, actual, expected)
    }

    fn may_reconsider(&self) -> bool {
        self.rule.may_reconsider()
    }

    fn reconsider(&self, pair: &Pair, rejected: &[usize]) -> Option<Criterion> {
        self.rule.reconsider(pair, rejected)
    }

    fn on_device(&self, pass: Pass) -> Option<DeviceRule> {
        let screen = self.rule.screen().map(Screen::lifted);
        self.rule.on_device(pass).map(|form| DeviceRule { screen, ..form })
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<AnyTally> {
        Ok(Box::new(self.rule.tally_from_device(gathered)?))
    }

    fn new_tally(&self) -> AnyTally {
        Box::new(R::Tally::default())
    }

    fn write_tally(&self, tally: &AnyTally, out: &mut Vec<u8>) {
        R::Tally::write(tally.downcast_ref().expect(OWN_TALLY), out);
    }

    fn read_tally(&self, bytes: &mut &[u8]) -> Option<AnyTally> {
        Some(Box::new(R::Tally::read(bytes)?))
    }

    fn tally(&self, tally: &mut AnyTally, block: &mut Block, pass: Pass) -> ControlFlow<()> {
        self.rule.tally(tally.downcast_mut().expect(OWN_TALLY), block, pass)
    }

    fn merge(&self, tally: &mut AnyTally, other: AnyTally, pair: &Pair) {
        let other = *other.downcast().expect(OWN_TALLY);
        self.rule.merge(tally.downcast_mut().expect(OWN_TALLY), other, pair);
    }

    fn holds(&self, tally: &AnyTally, evidence: &Evidence) -> bool {
        self.rule.holds(tally.downcast_ref().expect(OWN_TALLY), evidence)
    }

    fn describe(&self, tally: &AnyTally, evidence: &Evidence, report: &mut CriterionReport) {
        self.rule.describe(tally.downcast_ref().expect(OWN_TALLY), evidence, report);
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        self.rule.tolerances()
    }

    fn relaxed(&self, tally: &AnyTally, evidence: &Evidence) -> Option<Criterion> {
        self.rule.relaxed(tally.downcast_ref().expect(OWN_TALLY), evidence)
    }
}
