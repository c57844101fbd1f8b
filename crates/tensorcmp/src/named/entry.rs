//! One input's tensors on their way to their partners.

use std::borrow::Cow;

use super::{Member, NamedTensors, model_inputs::is_model_input};
use crate::{
    Error, ErrorCode, NotCompared, Pattern, Result, Suggestion, TensorReport, TensorView, Verdict,
    rules::{Arranged, Map, Matcher, NameRule, Sharding, steps_of},
};

/// A tensor under the name that it is to be paired by.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub name: Cow<'a, str>,
    /// Its name in its input.
    pub own: &'a str,
    pub member: &'a Member<'a>,
    pub derived: Option<Box<Derived<'a>>>,
}

/// What a rule, a conversion or the ranks have made of a tensor.
#[derive(Clone)]
pub(super) struct Derived<'a> {
    /// An error of the code `ShapeMismatch` is the pair's failure.
    pub view: Result<TensorView<'a>>,
    /// Whether it has had all its steps.
    pub is_final: bool,
    /// The tensors of its input that it is made of.
    pub source: Option<String>,
    /// The parts of those that were sliced away, as they would be indexed.
    pub cut_off: Vec<String>,
    pub ranks: Option<Ranks<'a>>,
}

/// How a tensor was put together from the ranks.
#[derive(Clone)]
pub(super) enum Ranks<'a> {
    /// Each part comes with its rank's number.
    Shared(Sharding, Vec<(u64, TensorView<'a>)>),
    /// These ranks should have what another has, and do not. The view is the first one's, and it
    /// is compared with that other's.
    Astray(Vec<u64>, (u64, TensorView<'a>)),
}

/// What pairing has learnt besides the pairs.
#[derive(Default)]
pub(super) struct Notes {
    pub patterns: Vec<Pattern>,
    pub suggestions: Vec<Suggestion>,
    /// Tensors that one input may lack.
    pub excused: Vec<NotCompared>,
    /// What was checked besides the tensors, such as a model's settings, each with its failure.
    pub settings: Vec<(String, Option<TensorReport>)>,
    /// The maps that pairing by content has found.
    pub found: Vec<Map>,
}

impl Notes {
    /// With a message, the check has failed.
    pub(super) fn settle(&mut self, name: String, message: Option<String>) {
        let failure = message.map(|message| TensorReport {
            verdict: Verdict::Fail,
            message: Some(message),
            ..TensorReport::new(&name, None, None)
        });
        self.settings.push((name, failure));
    }
}

impl<'a> Derived<'a> {
    pub(super) fn new(view: Result<TensorView<'a>>) -> Box<Self> {
        Box::new(Self { view, is_final: false, source: None, cut_off: Vec::new(), ranks: None })
    }
}

/// Shapes that some steps do not fit are a difference between the inputs, and no misuse.
pub(super) fn as_misfit(error: Error) -> Error {
    match error.code {
        ErrorCode::InvalidLayout => {
            Error::new(ErrorCode::ShapeMismatch, format!("shape mismatch: {error}"))
        }
        _ => error,
    }
}

impl<'a> Entry<'a> {
    pub(super) fn all(tensors: &'a NamedTensors<'a>) -> Vec<Self> {
        let entry =
            |(own, member): (&'a str, _)| Self { name: own.into(), own, member, derived: None };
        let mut all =
            Vec::from_iter(tensors.members.iter().map(|(own, member)| entry((own, member))));
        all.sort_unstable_by_key(|entry| entry.own);
        all
    }

    pub(super) fn rename(&mut self, rules: &Matcher) -> Result<()> {
        if let Some(new) =
            rules.renamed(self.own)?.filter(|_| !is_model_input(self.own, self.member))
        {
            self.name = new.into();
        }
        Ok(())
    }

    pub(super) fn view(&self) -> std::result::Result<&TensorView<'a>, &Error> {
        self.derived.as_ref().map_or(&self.member.tensor, |derived| &derived.view).as_ref()
    }

    pub(super) fn is_final(&self) -> bool {
        self.derived.as_ref().is_some_and(|derived| derived.is_final)
    }

    /// Puts another view in the place of the one that it has, unless that is an error.
    pub(super) fn derive(
        &mut self,
        make: impl FnOnce(&TensorView<'a>) -> Result<(TensorView<'a>, Vec<String>)>,
    ) -> &mut Derived<'a> {
        let made = self.view().map_err(Error::clone).and_then(make);
        let cut_off = made.iter().flat_map(|(_, cut_off)| cut_off);
        let cut_off: Vec<_> = cut_off.map(|part| format!("{}{part}", self.own)).collect();
        let view = made.map(|(view, _)| view);
        let derived = self.derived.get_or_insert_with(|| Derived::new(view.clone()));
        derived.view = view;
        derived.cut_off.extend(cut_off);
        derived
    }

    /// Takes the steps of the rules for its name, unless it has had others.
    pub(super) fn arrange(&mut self, rules: &[&NameRule]) {
        if let Some(steps) = steps_of(rules).filter(|_| !self.is_final()) {
            self.derive(|view| Arranged::one(&steps, view)).is_final = true;
        }
    }
}
