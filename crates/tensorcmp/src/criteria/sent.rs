//! Bound rules, in a form from which a worker binds the same ones without reading an element.

use super::{Criterion, LargeRows, rule::AnyRule};
use crate::{
    Result,
    cluster::Assignment,
    wire::{garbled, wire},
};

pub(crate) struct SentRules(Vec<Sent>);

struct Sent {
    name: String,
    /// With every number that binding chose.
    params: Vec<(String, String)>,
    /// What a baseline's own rows are needed for happens on the client.
    baseline_scale: Option<f64>,
    large_rows: Option<LargeRows>,
    /// A caller's check has no text form, so the worker's comparison must have it too.
    has_check: bool,
}

wire! { SentRules { 0 } }
wire! { Sent { name, params, baseline_scale, large_rows, has_check } }

impl SentRules {
    pub(crate) fn of(rules: &[Box<dyn AnyRule>]) -> Self {
        Self(rules.iter().map(|rule| Sent::of(&rule.criterion())).collect())
    }

    /// `own` are the worker's criteria, for what an order cannot carry.
    pub(crate) fn bind(
        assignment: &Assignment,
        own: &[Criterion],
    ) -> Result<Vec<Box<dyn AnyRule>>> {
        assignment.brief::<Self>()?.bound(assignment, own)
    }

    pub(crate) fn bound(
        &self,
        assignment: &Assignment,
        own: &[Criterion],
    ) -> Result<Vec<Box<dyn AnyRule>>> {
        let bind =
            |(k, sent): (usize, &Sent)| Ok(sent.criterion(own.get(k))?.bind(assignment.pair));
        self.0.iter().enumerate().map(bind).collect()
    }
}

impl Sent {
    fn of(criterion: &Criterion) -> Self {
        let params = criterion.params().without_nulls();
        Self {
            name: criterion.name().into(),
            params: params.iter().map(|(key, value)| (key.into(), value.to_string())).collect(),
            baseline_scale: match criterion {
                Criterion::Baseline(baseline) => baseline.scale(),
                _ => None,
            },
            large_rows: match criterion {
                Criterion::Auto(auto) => auto.large_rows().cloned(),
                _ => None,
            },
            has_check: has_check(criterion),
        }
    }

    /// `given` is the worker's own criterion in the same place.
    fn criterion(&self, given: Option<&Criterion>) -> Result<Criterion> {
        let mut criterion = match self.has_check {
            true => given.filter(|given| has_check(given)).ok_or_else(garbled)?.clone(),
            false => self.name.parse()?,
        };
        self.params.iter().try_for_each(|(key, value)| criterion.set(key, value))?;
        Ok(match (criterion, self.baseline_scale, &self.large_rows) {
            (Criterion::Baseline(baseline), Some(scale), _) => baseline.only_tallying(scale).into(),
            (Criterion::Auto(auto), _, Some(rows)) => auto.with_large_rows(rows.clone()).into(),
            (criterion, ..) => criterion,
        })
    }
}

fn has_check(criterion: &Criterion) -> bool {
    matches!(criterion, Criterion::Onednn(onednn) if onednn.has_check())
}
