//! A rule that says which of actual's tensors make up which of expected's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{patterns::misuse, steps::Step, template::Template};
use crate::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Map {
    pub actual: Vec<Template>,
    pub expected: Vec<Template>,
    /// With none at all, the map only renames.
    pub steps: Option<Vec<Step>>,
    pub expected_steps: Vec<Step>,
    /// The numbers that the placeholders take together, unless they take all that there are.
    pub each: BTreeMap<String, Vec<u64>>,
    /// One of its two tensors has another partner too, as a tied weight has.
    pub is_tied: bool,
    /// For the person who reads a saved file.
    pub note: Option<String>,
}

const STACKS: &str = "a placeholder that only actual has goes with a stack step, \
    and one that only expected has goes with unstack";

fn placeholders(side: &[Template]) -> BTreeSet<&str> {
    side.iter().flat_map(Template::placeholders).collect()
}

impl Map {
    /// For actual and for expected, the placeholder that only it has: that of the stacked layers.
    pub(crate) fn stacked(&self) -> [Option<&str>; 2] {
        let [actual, expected] = [&self.actual, &self.expected].map(|side| placeholders(side));
        [(&actual, &expected), (&expected, &actual)].map(|(own, other)| {
            own.difference(other).copied().find(|&name| !self.each.contains_key(name))
        })
    }

    /// The placeholders that are not [`Self::stacked`].
    pub(crate) fn shared(&self) -> Vec<&str> {
        let mut all = &placeholders(&self.actual) | &placeholders(&self.expected);
        let stacked = self.stacked();
        all.retain(|&name| !stacked.contains(&Some(name)));
        all.into_iter().collect()
    }

    /// Refuses a map whose steps cannot lead from the one list of names to the other.
    pub(super) fn check(&self) -> Result<()> {
        let (shared, stacked) = (self.shared(), self.stacked());
        let is_one = |side: &[Template]| side.len() == 1 && placeholders(side).is_empty();
        let is_plain = self.steps.iter().flatten().all(Step::keeps_to_one);
        if self.is_tied && !(is_plain && is_one(&self.actual) && is_one(&self.expected)) {
            return Err(misuse("a tied map has one tensor on each side, and no placeholder"));
        }
        for (side, stacked) in [&self.actual, &self.expected].into_iter().zip(stacked) {
            let needed = shared.iter().copied().filter(|_| self.each.is_empty()).chain(stacked);
            for name in needed {
                if let Some(lacking) = side.iter().find(|x| x.placeholders().all(|own| own != name))
                {
                    return Err(misuse(format!("\"{lacking}\" lacks the placeholder {{{name}}}")));
                }
            }
        }
        let lengths = BTreeSet::from_iter(self.each.values().map(Vec::len));
        if !self.each.is_empty() && (lengths.len() > 1 || !self.each.keys().eq(&shared)) {
            return Err(misuse("each needs a list for every placeholder, all of one length"));
        }
        let (mut parts, mut is_unstacked) = (self.actual.len(), stacked[0].is_some());
        for step in self.steps.iter().flatten() {
            match step {
                Step::Split { sizes, .. } if parts == 1 => parts = sizes.len(),
                Step::Split { .. } => {
                    return Err(misuse("several tensors must be joined before a split"));
                }
                Step::Join(_) => parts = 1,
                Step::Unstack(_) if !is_unstacked => is_unstacked = true,
                Step::Stack(_) if is_unstacked => is_unstacked = false,
                Step::Unstack(_) | Step::Stack(_) => return Err(misuse(STACKS)),
                Step::Transpose(_) | Step::Reshape(_) | Step::Slice { .. } => {}
            }
        }
        if parts != self.expected.len() {
            let names = self.expected.len();
            return Err(misuse(format!(
                "the steps leave {parts} tensors for {names} names in expected; join or split them"
            )));
        }
        match is_unstacked == stacked[1].is_some() && stacked.contains(&None) {
            true => Ok(()),
            false => Err(misuse(STACKS)),
        }
    }

    pub(crate) fn title(&self) -> String {
        format!("the map from {}", self.actual[0])
    }
}
