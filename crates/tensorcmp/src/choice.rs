//! Which criteria a pair gets: its rule's, the caller's or a default.

use std::borrow::Cow;

use crate::{
    Comparison, Criterion, Error, ErrorCode, Result,
    criteria::Baseline,
    judge::Judge,
    named::{NameRule, Quantised},
};

/// What is known about a pair that bears on the choice of its criteria.
#[derive(Default)]
pub(crate) struct Hints<'a> {
    pub rule: Option<&'a NameRule>,
    pub has_baseline: bool,
    pub quantised: Option<&'a Quantised>,
}

impl Comparison {
    /// A rule for the name comes first, then the criteria given, and then the defaults.
    pub(crate) fn judge<'a>(&'a self, hints: Hints<'a>) -> Judge<'a> {
        let (mut criteria, origin) = match hints {
            Hints { rule: Some(rule), .. } => (Cow::from(&rule.criteria), Some(rule.title())),
            _ if !self.criteria.is_empty() => {
                return Judge { strict: self.strict, wary: self.wary, ..Judge::by(&self.criteria) };
            }
            _ if !self.rules.criteria.is_empty() => (Cow::from(&self.rules.criteria), None),
            Hints { has_baseline: true, .. } => (vec![Baseline::new().into()].into(), None),
            Hints { quantised: Some(Quantised { format, bound }), .. } => {
                (std::slice::from_ref(bound).into(), Some(format!("the bound for {format}")))
            }
            _ => (vec![Criterion::default()].into(), None),
        };
        if self.equal_nan {
            // A criterion that has no such switch stays as it is.
            criteria.to_mut().iter_mut().for_each(|c| drop(c.set("equal_nan", "true")));
        }
        Judge { criteria, origin, strict: self.strict, wary: self.wary, baseline: None }
    }

    /// Some criterion must use a baseline if there is one, or it would be ignored in silence.
    pub(crate) fn check_baseline(&self, has_baseline: bool) -> Result<()> {
        let rules = self.rules.by_name.iter().map(Some).chain([None]);
        let mut judges =
            rules.map(|rule| self.judge(Hints { rule, has_baseline, quantised: None }));
        let is_needed = judges.any(|judge| judge.needs_baseline());
        if is_needed == has_baseline { Ok(()) } else { Err(baseline_misuse(has_baseline)) }
    }
}

pub(crate) fn baseline_misuse(has_baseline: bool) -> Error {
    let message = match has_baseline {
        true => "there is a baseline, but no criterion that uses it; add the criterion baseline",
        false => "the criterion baseline needs a baseline: a trusted run at actual's precision",
    };
    Error::new(ErrorCode::Usage, message)
}
