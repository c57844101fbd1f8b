//! A second hearing, for a rule that judges by a cheap bound first and looks closer at what fails.
//!
//! A few rejected elements are put to the rule. Only if it takes one back are all of them listed,
//! and the pass is then run again with the rule as it has amended itself.

use std::{ops::ControlFlow, slice};

use serde::Serialize;

use super::{
    device::OnDevice,
    summary::{FIRST_KEPT, criteria},
};
use crate::{
    Result,
    criteria::Rule,
    dispatch::{Pass, RemotePass, Resident, sent_as_it_is},
    scan::{Block, Fold, Pair},
};

/// With more rejections than this, they all stand.
const MOST_HEARD: usize = 1 << 18;

/// The rules to run the pass with again, if a rule takes back one of its `witnesses`. These are
/// given as the rule's number and some of its rejections, in rising order.
pub(super) fn hear<'a>(
    pair: &Pair,
    rules: &[Rule],
    witnesses: impl IntoIterator<Item = (usize, &'a [usize])>,
) -> Option<Vec<Rule>> {
    let mut witnesses = witnesses.into_iter().filter(|(_, indices)| !indices.is_empty());
    witnesses.find_map(|(k, indices)| rules[k].reconsider(pair, indices))?;
    amend(pair, rules, |_, _| true)
}

/// As [`hear`], before a pass that keeps no witnesses.
pub(super) fn hear_first(pair: &Pair, rules: &[Rule]) -> Option<Vec<Rule>> {
    amend(pair, rules, |rule, all| {
        rule.reconsider(pair, &all[..all.len().min(FIRST_KEPT)]).is_some()
    })
}

fn amend(
    pair: &Pair,
    rules: &[Rule],
    has_grounds: impl Fn(&Rule, &[usize]) -> bool,
) -> Option<Vec<Rule>> {
    let amended = Vec::from_iter(rules.iter().map(|rule| {
        let all = rule.parts.may_reconsider.then(|| rejections(pair, rule, MOST_HEARD))?;
        let is_heard = (1..=MOST_HEARD).contains(&all.len()) && has_grounds(rule, &all);
        is_heard.then(|| rule.reconsider(pair, &all))?
    }));
    amended.iter().any(Option::is_some).then(|| {
        let criteria = amended.into_iter().zip(rules);
        criteria
            .map(|(new, old)| Rule::bind(new.unwrap_or_else(|| old.criterion.clone()), pair))
            .collect()
    })
}

/// In rising order. If there are more than `most`, it is any list that is longer than that.
pub(super) fn rejections(pair: &Pair, rule: &Rule, most: usize) -> Vec<usize> {
    let mut indices = pair.run(&RejectionsPass { rules: slice::from_ref(rule), most });
    indices.sort_unstable();
    indices
}

pub(crate) struct RejectionsPass<'a> {
    /// There is one.
    pub rules: &'a [Rule],
    pub most: usize,
}

impl Fold for RejectionsPass<'_> {
    type Summary = Vec<usize>;

    fn start(&self) -> Vec<usize> {
        Vec::new()
    }

    fn add(&self, indices: &mut Vec<usize>, block: &mut Block) -> ControlFlow<()> {
        let start = block.start();
        for rejected in self.rules.iter().filter_map(|rule| rule.reject(block)) {
            indices.extend(rejected.iter().map(|k| start + k));
        }
        if indices.len() > self.most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn merge(&self, indices: &mut Vec<usize>, other: Vec<usize>) {
        indices.extend(other);
        indices.truncate(self.most + 1);
    }
}

impl Pass for RejectionsPass<'_> {
    const ROUNDS: bool = false;

    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::Rejections { rules: criteria(self.rules), most: self.most }
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<Vec<usize>>> {
        Some(OnDevice::new(resident, self.rules)?.rejections(self.most))
    }
}
