//! Rules made ready for the names of two inputs, so that each name meets only those that concern it.

use std::collections::HashSet;

use super::{
    NameRule, Rules,
    pattern_set::PatternSet,
    patterns::{Glob, misuse},
};
use crate::Result;

/// Each rename works on the result of the last, so a few could make a name of any length.
const MAX_RENAMED_LEN: usize = 1 << 16;

pub(crate) struct Matcher<'r> {
    pub rules: &'r Rules,
    only: PatternSet<'r>,
    ignore: PatternSet<'r>,
    renames: PatternSet<'r>,
    /// The globs of every rule for a name, and the rule that each belongs to.
    by_name: PatternSet<'r>,
    owners: Vec<usize>,
    spelled_out: HashSet<&'r str>,
}

impl<'r> Matcher<'r> {
    pub(crate) fn new<'n>(rules: &'r Rules, names: impl Iterator<Item = &'n str> + Clone) -> Self {
        let owned = rules.by_name.iter().enumerate();
        let (owners, globs): (_, Vec<_>) =
            owned.flat_map(|(k, rule)| rule.globs.iter().map(move |glob| (k, glob))).unzip();
        Self {
            rules,
            only: settle(rules.only.iter().collect(), names.clone()),
            ignore: settle(rules.ignore.iter().collect(), names.clone()),
            renames: PatternSet::new(rules.renames.iter().map(|rename| &rename.regex)),
            by_name: settle(globs, names),
            owners,
            spelled_out: rules.only.iter().map(Glob::text).collect(),
        }
    }

    /// `None` if no rename matches.
    pub(crate) fn renamed(&self, name: &str) -> Result<Option<String>> {
        let (mut new, mut first) = (None::<String>, 0);
        loop {
            let current = new.as_deref().unwrap_or(name);
            let Some(number) = self.renames.matches(current, first).next() else { break };
            let next = self.rules.renames[number].apply(current);
            if next.len() > MAX_RENAMED_LEN.max(name.len()) {
                let limit = MAX_RENAMED_LEN;
                return Err(misuse(format!("renames make {name:?} longer than {limit} bytes")));
            }
            (new, first) = (Some(next), number + 1);
        }
        Ok(new)
    }

    pub(crate) fn has_only(&self) -> bool {
        !self.rules.only.is_empty()
    }

    /// Whether `only` spells out this very name.
    pub(crate) fn asks_for(&self, name: &str) -> bool {
        self.spelled_out.contains(name)
    }

    /// `names` are those that one pair goes by.
    pub(crate) fn selects(&self, names: &[&str]) -> bool {
        let any_in =
            |set: &PatternSet| names.iter().any(|name| set.matches(name, 0).next().is_some());
        (self.rules.only.is_empty() || any_in(&self.only)) && !any_in(&self.ignore)
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        self.ignore.matches(name, 0).next().is_some()
    }

    /// The first glob of `only` that matches none of these.
    pub(crate) fn idle_only<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<&'r str> {
        let used = used(&self.only, self.rules.only.len(), names);
        used.iter().position(|is_used| !is_used).map(|k| self.rules.only[k].text())
    }

    /// The first rule that must match one of these names, and matches none.
    pub(crate) fn idle_rule<'n>(
        &self,
        names: impl Iterator<Item = &'n str>,
    ) -> Option<&'r NameRule> {
        let rules = &self.rules.by_name;
        let count = if rules.first()?.must_match { self.owners.len() } else { 0 };
        let owners = used(&self.by_name, count, names).into_iter().zip(&self.owners);
        owners.filter(|(is_used, _)| !is_used).map(|(_, &k)| &rules[k]).find(|rule| rule.must_match)
    }

    /// In the order that they were given.
    pub(crate) fn rules_for(&self, names: &[&str]) -> Vec<&'r NameRule> {
        let globs = names.iter().flat_map(|name| self.by_name.matches(name, 0));
        let mut numbers: Vec<_> = globs.map(|glob| self.owners[glob]).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|k| &self.rules.by_name[k]).collect()
    }
}

impl Rules {
    /// Those of the names that are selected. It is an error if a glob of `only` matches none.
    pub(crate) fn select(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        let matcher = Matcher::new(self, names.iter().map(String::as_str));
        if let Some(glob) = matcher.idle_only(names.iter().map(String::as_str)) {
            let example = names.last().map_or("", String::as_str);
            let cause = format!("a glob must match a whole name, such as {example:?}");
            return Err(misuse(format!("nothing matches {glob:?}; {cause}")));
        }
        names.retain(|name| matcher.selects(&[name]));
        Ok(names)
    }
}

/// `*[1]` is meant for `out[1]` if there is such a name, and must then not take `fc1` too.
fn settle<'r, 'n>(globs: Vec<&'r Glob>, names: impl Iterator<Item = &'n str>) -> PatternSet<'r> {
    let literal: Vec<_> = globs.iter().filter_map(|glob| glob.as_written.as_ref()).collect();
    let count = literal.len();
    let mut used = used(&PatternSet::new(literal), count, names).into_iter();
    PatternSet::new(globs.into_iter().map(|glob| {
        glob.as_written.as_ref().filter(|_| used.next() == Some(true)).unwrap_or(&glob.regex)
    }))
}

/// For each of a set's `count` patterns, whether it matches any of the names.
fn used<'n>(set: &PatternSet, count: usize, names: impl Iterator<Item = &'n str>) -> Vec<bool> {
    let mut used = vec![false; count];
    let names = names.take_while(|_| count > 0);
    names.for_each(|name| set.matches(name, 0).for_each(|k| used[k] = true));
    used
}
