//! The tightest value of a tolerance at which every element passes.
//!
//! The rule itself is run with looser values, on each block that fails it, while the block is in
//! cache. So the answer holds under all of the rule's quirks, and no rule needs code for it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::{
    Criterion, Field,
    criteria::{Rule, TwoDigitStep, parts::Searchable},
    scan::{Block, Pair},
};

/// What the blocks seen so far need. It only ever rises, so their order does not matter.
#[derive(Clone)]
pub(crate) enum Need {
    Nothing,
    AtLeast(TwoDigitStep, Arc<Rule>),
    Hopeless,
}

/// A [`Need`] as it travels from a worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Found {
    Nothing,
    AtLeast(TwoDigitStep),
    Hopeless,
}

pub(super) struct Search {
    criterion: Criterion,
    key: &'static str,
    lowest: TwoDigitStep,
    highest: TwoDigitStep,
    /// Shared, so that each tile starts from what the others have learnt.
    need: Mutex<Need>,
}

fn number(criterion: &Criterion, key: &str) -> f64 {
    criterion.params().get(key).and_then(Field::as_f64).unwrap_or(0.0).max(0.0)
}

impl Search {
    /// One for each of a rule's tolerances.
    pub(super) fn all(rule: &Rule) -> Vec<Self> {
        let searchable = rule.enforced().map(|elements| elements.searchable()).unwrap_or_default();
        searchable.into_iter().map(|own| Self::new(rule.criterion.clone(), own)).collect()
    }

    fn new(criterion: Criterion, Searchable { key, limit }: Searchable) -> Self {
        let (lowest, highest) =
            (TwoDigitStep::at_least(number(&criterion, key)), TwoDigitStep::at_most(limit));
        Self { criterion, key, lowest, highest, need: Mutex::new(Need::Nothing) }
    }

    fn lock(&self) -> MutexGuard<'_, Need> {
        self.need.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `criterion` with this search's parameter raised to `value`.
    fn raised(&self, criterion: &Criterion, value: f64) -> Criterion {
        let mut raised = criterion.clone();
        let value = value.max(number(criterion, self.key));
        raised.put(self.key, &value.into()).expect("a rule names its own parameters");
        raised
    }

    fn rule_at(&self, step: TwoDigitStep, pair: &Pair) -> Arc<Rule> {
        Arc::new(Rule::bind(self.raised(&self.criterion, step.value()), pair))
    }

    /// Makes room for a block that the original rule rejects. `known` is the caller's copy of the
    /// need, which saves taking the lock for every block.
    pub(super) fn admit(&self, block: &mut Block, known: &mut Need) {
        if matches!(known, Need::Nothing) {
            *known = self.lock().clone();
        }
        let failing = match known {
            Need::Hopeless => return,
            Need::AtLeast(_, rule) if rule.reject(block).is_none() => return,
            Need::AtLeast(step, _) => *step,
            Need::Nothing => TwoDigitStep(self.lowest.0 - 1),
        };
        let pair = block.pair();
        *known = self.raise(self.first_passing(pair, failing, |rule| rule.reject(block).is_none()));
    }

    /// The shared need, once it is at least `found`.
    fn raise(&self, found: Need) -> Need {
        let mut shared = self.lock();
        match (&*shared, &found) {
            (Need::Hopeless, _) => {}
            (Need::AtLeast(old, _), Need::AtLeast(new, _)) if old >= new => {}
            _ => *shared = found,
        }
        shared.clone()
    }

    /// The need, for another machine's search to [`Self::absorb`].
    pub(super) fn found(&self) -> Found {
        match *self.lock() {
            Need::Nothing => Found::Nothing,
            Need::AtLeast(step, _) => Found::AtLeast(step),
            Need::Hopeless => Found::Hopeless,
        }
    }

    pub(super) fn absorb(&self, found: Found, pair: &Pair) {
        self.raise(match found {
            Found::Nothing => return,
            Found::AtLeast(step) => Need::AtLeast(step, self.rule_at(step, pair)),
            Found::Hopeless => Need::Hopeless,
        });
    }

    /// Makes room for whatever `passes` tests a rule on.
    pub(super) fn admit_by(&self, pair: &Pair, passes: impl FnMut(&Rule) -> bool) {
        let mut need = self.lock();
        let least = match *need {
            Need::Hopeless => return,
            Need::AtLeast(step, _) => step,
            Need::Nothing => self.lowest,
        };
        *need = self.first_passing(pair, TwoDigitStep(least.0 - 1), passes);
    }

    /// Gallops upwards from a step that fails, then bisects.
    fn first_passing(
        &self,
        pair: &Pair,
        mut failing: TwoDigitStep,
        mut passes: impl FnMut(&Rule) -> bool,
    ) -> Need {
        let (mut best, mut stride) = (Need::Hopeless, 1);
        loop {
            let step = match best {
                Need::AtLeast(passing, _) => TwoDigitStep(failing.0 + (passing.0 - failing.0) / 2),
                _ => TwoDigitStep(failing.0 + stride).min(self.highest),
            };
            if step <= failing {
                return best;
            }
            let rule = self.rule_at(step, pair);
            if !passes(&rule) {
                (failing, stride) = (step, stride.saturating_mul(4).min(1 << 16));
            } else {
                best = Need::AtLeast(step, rule);
            }
        }
    }

    /// `relaxed`, loosened further for its elements, if this parameter can do that.
    pub(super) fn result(&self, relaxed: &Criterion) -> Option<Criterion> {
        let Need::AtLeast(step, _) = *self.lock() else { return None };
        Some(self.raised(relaxed, step.value()))
    }
}
