//! The tightest value of a tolerance at which every element passes.
//!
//! The rule itself is run with looser values, on each block that fails it, while the block is in
//! cache. So the answer holds under all of the rule's quirks, and no rule needs code for it.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    Criterion, Field,
    criteria::{
        Rung,
        rule::{AnyRule, Tolerance},
    },
    scan::{Block, Pair},
    wire::Wire,
};

/// What the blocks seen so far need. It only ever rises, so their order does not matter.
#[derive(Clone)]
pub(super) enum Need {
    Nothing,
    AtLeast(Rung, Arc<dyn AnyRule>),
    Hopeless,
}

pub(super) struct Search {
    criterion: Criterion,
    key: &'static str,
    lowest: Rung,
    highest: Rung,
    /// Shared, so that each tile starts from what the others have learnt.
    need: Mutex<Need>,
}

fn number(criterion: &Criterion, key: &str) -> f64 {
    criterion.params().get(key).and_then(Field::as_f64).unwrap_or(0.0).max(0.0)
}

impl Search {
    /// One for each of a rule's tolerances.
    pub(super) fn all(rule: &dyn AnyRule) -> Vec<Self> {
        let search = |tolerance| Self::new(rule.criterion(), tolerance);
        rule.tolerances().into_iter().map(search).collect()
    }

    fn new(criterion: Criterion, Tolerance { key, limit }: Tolerance) -> Self {
        let (lowest, highest) = (Rung::at_least(number(&criterion, key)), Rung::at_most(limit));
        Self { criterion, key, lowest, highest, need: Mutex::new(Need::Nothing) }
    }

    fn lock(&self) -> MutexGuard<'_, Need> {
        self.need.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `criterion` with this search's parameter raised to `value`.
    fn raised(&self, criterion: &Criterion, value: f64) -> Criterion {
        let mut raised = criterion.clone();
        let value = value.max(number(criterion, self.key));
        raised.set(self.key, &format!("{value:e}")).expect("a rule names its own parameters");
        raised
    }

    fn rule_at(&self, rung: Rung, pair: &Pair) -> Arc<dyn AnyRule> {
        self.raised(&self.criterion, rung.value()).bind(pair).into()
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
            Need::AtLeast(rung, _) => *rung,
            Need::Nothing => Rung(self.lowest.0 - 1),
        };
        let pair = block.pair();
        let passes = |rule: &dyn AnyRule| Ok::<_, Infallible>(rule.reject(block).is_none());
        let Ok(found) = self.first_passing(pair, failing, passes);
        *known = self.raise(found);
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
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let need = match *self.lock() {
            Need::Nothing => None,
            Need::AtLeast(rung, _) => Some(Some(rung.0)),
            Need::Hopeless => Some(None),
        };
        need.write(out);
    }

    pub(super) fn absorb(&self, bytes: &mut &[u8], pair: &Pair) -> Option<()> {
        if let Some(rung) = Option::<Option<i32>>::read(bytes)? {
            let at_least = |rung| Need::AtLeast(rung, self.rule_at(rung, pair));
            self.raise(rung.map(Rung).map_or(Need::Hopeless, at_least));
        }
        Some(())
    }

    /// Makes room for whatever `passes` tests a rule on.
    pub(super) fn admit_by(
        &self,
        pair: &Pair,
        passes: impl FnMut(&dyn AnyRule) -> crate::Result<bool>,
    ) -> crate::Result<()> {
        let mut need = self.lock();
        let least = match *need {
            Need::Hopeless => return Ok(()),
            Need::AtLeast(rung, _) => rung,
            Need::Nothing => self.lowest,
        };
        *need = self.first_passing(pair, Rung(least.0 - 1), passes)?;
        Ok(())
    }

    /// Gallops upwards from a rung that fails, then bisects.
    fn first_passing<E>(
        &self,
        pair: &Pair,
        mut failing: Rung,
        mut passes: impl FnMut(&dyn AnyRule) -> Result<bool, E>,
    ) -> Result<Need, E> {
        let (mut best, mut stride) = (Need::Hopeless, 1);
        loop {
            let rung = match best {
                Need::AtLeast(passing, _) => Rung(failing.0 + (passing.0 - failing.0) / 2),
                _ => Rung(failing.0 + stride).min(self.highest),
            };
            if rung <= failing {
                return Ok(best);
            }
            let rule = self.rule_at(rung, pair);
            if !passes(&*rule)? {
                (failing, stride) = (rung, stride.saturating_mul(4).min(1 << 16));
            } else {
                best = Need::AtLeast(rung, rule);
            }
        }
    }

    /// `relaxed`, loosened further for its elements, if this parameter can do that.
    pub(super) fn result(&self, relaxed: &Criterion) -> Option<Criterion> {
        let Need::AtLeast(rung, _) = *self.lock() else { return None };
        Some(self.raised(relaxed, rung.value()))
    }
}
