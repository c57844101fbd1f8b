//! A second hearing, for a rule that judges by a cheap bound first and looks closer at what fails.
//!
//! A few rejected elements are put to the rule. Only if it takes one back are all of them listed,
//! and the pass is then run again with the rule as it has amended itself.

use std::{ops::ControlFlow, slice};

use super::{Rules, conclusion::FIRST_KEPT, device::OnDevice};
use crate::{
    Criterion, Result,
    cluster::{Assignment, Errand, Kind},
    criteria::{
        SentRules,
        rule::{AnyRule, Pass},
    },
    scan::{Block, Fold, Pair},
    wire::Wire,
};

/// With more rejections than this, they all stand.
const MOST_HEARD: usize = 1 << 18;

type Amended = Option<Vec<Box<dyn AnyRule>>>;

/// The rules to run the pass with again, if a rule takes back one of its `witnesses`. These are
/// given as the rule's number and some of its rejections, in rising order.
pub(super) fn hear<'a>(
    pair: &Pair,
    rules: &Rules,
    witnesses: impl IntoIterator<Item = (usize, &'a [usize])>,
) -> Result<Amended> {
    let mut witnesses = witnesses.into_iter().filter(|(_, indices)| !indices.is_empty());
    if !witnesses.any(|(k, indices)| rules[k].reconsider(pair, indices).is_some()) {
        return pair.if_read(None);
    }
    amend(pair, rules, |_, _| true)
}

/// As [`hear`], before a pass that keeps no witnesses.
pub(crate) fn hear_first(pair: &Pair, rules: &Rules) -> Result<Amended> {
    amend(pair, rules, |rule, all| {
        rule.reconsider(pair, &all[..all.len().min(FIRST_KEPT)]).is_some()
    })
}

fn amend(
    pair: &Pair,
    rules: &Rules,
    has_grounds: impl Fn(&dyn AnyRule, &[usize]) -> bool,
) -> Result<Amended> {
    let mut amended = Vec::new();
    for rule in rules {
        let all = if rule.may_reconsider() { rejections(pair, rule)? } else { Vec::new() };
        let is_heard = (1..=MOST_HEARD).contains(&all.len()) && has_grounds(&**rule, &all);
        amended.push(is_heard.then(|| rule.reconsider(pair, &all)).flatten());
    }
    pair.if_read(amended.iter().any(Option::is_some).then(|| {
        let criteria = amended.into_iter().zip(rules);
        criteria.map(|(new, old)| new.unwrap_or_else(|| old.criterion()).bind(pair)).collect()
    }))
}

/// In rising order. It stops once there are more than [`MOST_HEARD`].
#[expect(clippy::borrowed_box, reason = "the passes take a slice of boxes")]
fn rejections(pair: &Pair, rule: &Box<dyn AnyRule>) -> Result<Vec<usize>> {
    let rules = slice::from_ref(rule);
    let mut indices = match OnDevice::new(pair, rules, Pass::Verdict) {
        Some(on_device) => on_device.rejections(MOST_HEARD)?,
        None => pair.scan_anywhere(&ListPass(rules)),
    };
    indices.sort_unstable();
    pair.if_read(indices)
}

struct ListPass<'a>(&'a Rules);

impl Fold for ListPass<'_> {
    type Summary = Vec<usize>;

    fn start(&self) -> Vec<usize> {
        Vec::new()
    }

    fn add(&self, indices: &mut Vec<usize>, block: &mut Block) -> ControlFlow<()> {
        let start = block.start();
        for rejected in self.0.iter().filter_map(|rule| rule.reject(block)) {
            indices.extend(rejected.iter().map(|k| start + k));
        }
        if indices.len() > MOST_HEARD { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn merge(&self, indices: &mut Vec<usize>, other: Vec<usize>) {
        indices.extend(other);
        indices.truncate(MOST_HEARD + 1);
    }
}

impl Errand for ListPass<'_> {
    const KIND: Kind = Kind::Rejections;
    const ROUNDS: bool = false;

    fn brief(&self) -> impl Wire {
        SentRules::of(self.0)
    }
}

pub(crate) fn serve_rejections(assignment: &Assignment, own: &[Criterion]) -> Result<Vec<u8>> {
    assignment.answer(&ListPass(&SentRules::bind(assignment, own)?))
}
