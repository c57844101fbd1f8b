//! The tensors of one input, by name.

use std::{collections::BTreeMap, num::NonZero};

use indexmap::{IndexMap, IndexSet};

use super::attributes::{Attribute, KeptAttribute};
use crate::{Error, ErrorCode, Result, Role, TensorView};

/// The tensors of one input, such as a file.
#[derive(Clone, Debug)]
pub struct NamedTensors<'a> {
    pub(super) source: String,
    /// In the order of insertion, which depends on the format and must decide nothing.
    pub(super) members: IndexMap<Box<str>, Member<'a>>,
    pub(super) attributes: BTreeMap<Box<str>, KeptAttribute<'a>>,
    /// The name of each thing that holds no results, and how that is known.
    pub(crate) passed_over: Vec<(String, String)>,
    /// Those of the files and folders that it was read from, by the prefix of the names in each.
    pub(super) formats: BTreeMap<Box<str>, Vec<&'static str>>,
    /// Those that [`Member::only_in`] refers to.
    sole_formats: IndexSet<&'static str>,
    pub(super) names_matter: bool,
    /// Set for a GGUF file, and empty if that names none.
    pub(super) architecture: Option<Box<str>>,
    /// The text of a model's `config.json`.
    pub(super) config: Option<Box<str>>,
    /// The names of an ONNX model's outputs.
    pub(super) outputs: Vec<String>,
    /// An extra that comes along with these tensors, as expected.
    pub(crate) attached: Option<(Role, Box<Self>)>,
}

/// What an input has under one name. There may be a million of them, so it is kept small.
#[derive(Clone, Debug)]
pub(crate) struct Member<'a> {
    pub tensor: Result<TensorView<'a>>,
    /// Its place in the recorded order of execution.
    pub step: Option<NonZero<u32>>,
    /// An index for [`NamedTensors::only_in`].
    pub only_in: Option<u16>,
}

impl<'a> NamedTensors<'a> {
    /// No tensors yet. Messages call the input `source`.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            members: IndexMap::new(),
            attributes: BTreeMap::new(),
            passed_over: Vec::new(),
            formats: BTreeMap::new(),
            sole_formats: IndexSet::new(),
            names_matter: false,
            architecture: None,
            config: None,
            outputs: Vec::new(),
            attached: None,
        }
    }

    /// Two inputs of one tensor each are paired whatever their names, unless both say that their
    /// names matter. A file's one name is often an accident; a dictionary's key is not.
    #[must_use]
    pub fn names_matter(self, names_matter: bool) -> Self {
        Self { names_matter, ..self }
    }

    /// Adds a tensor. A name that is taken is an error, as one of the two would go unchecked.
    pub fn insert(&mut self, name: impl Into<String>, tensor: TensorView<'a>) -> Result<()> {
        self.add(name.into(), Ok(tensor), None)
    }

    /// Adds a tensor that cannot be read. A comparison reports `error` for it, as it is, and goes
    /// on with the rest.
    pub fn insert_unreadable(&mut self, name: impl Into<String>, error: Error) -> Result<()> {
        self.add(name.into(), Err(error), None)
    }

    /// `only_in` is the one format that has a place for it, if no other has.
    pub(crate) fn add(
        &mut self,
        name: String,
        tensor: Result<TensorView<'a>>,
        only_in: Option<&'static str>,
    ) -> Result<()> {
        if self.members.contains_key(&name[..]) {
            return Err(Error::new(ErrorCode::Usage, format!("two tensors are named {name:?}")));
        }
        let only_in = only_in.and_then(|own| self.sole_formats.insert_full(own).0.try_into().ok());
        self.members.insert(name.into(), Member { tensor, step: None, only_in });
        Ok(())
    }

    /// Records the order in which the tensors inserted so far were computed. Reports follow it,
    /// and name the first divergence. Other names are passed over.
    pub fn set_order(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        self.members.values_mut().for_each(|member| member.step = None);
        for (step, name) in (1..u32::MAX).zip(names) {
            if let Some(member) = self.members.get_mut(name.as_ref()) {
                member.step = member.step.or(NonZero::new(step));
            }
        }
    }

    pub(crate) fn reserve(&mut self, tensors: usize) {
        self.members.reserve_exact(tensors);
    }

    /// The one format that has a place for a member, as only a checkpoint has for its epoch. An
    /// input in any other format may lack it.
    pub(super) fn only_in(&self, member: &Member) -> Option<&'static str> {
        self.sole_formats.get_index(member.only_in?.into()).copied()
    }

    /// Says that the names with this prefix, which is empty or ends in `/`, were read from `format`.
    pub(crate) fn note_format(&mut self, prefix: &str, format: &'static str) {
        let formats = self.formats.entry(prefix.into()).or_default();
        if !formats.contains(&format) {
            formats.push(format);
        }
    }

    /// Says what model the tensors are of: a GGUF file's architecture, a folder's config, and a
    /// graph's outputs.
    pub(crate) fn describe_model(
        &mut self,
        architecture: Option<&str>,
        config: Option<&str>,
        outputs: &[String],
    ) {
        (self.architecture, self.config) = (architecture.map(Box::from), config.map(Box::from));
        self.outputs = outputs.to_vec();
    }

    /// Adds what is no tensor, but must agree with the other input all the same.
    pub(crate) fn insert_attribute(
        &mut self,
        name: &str,
        value: Attribute<'a>,
        only_in: Option<&'static str>,
    ) -> Result<()> {
        match self.attributes.insert(name.into(), KeptAttribute { value, only_in }) {
            Some(_) => Err(Error::new(ErrorCode::Usage, format!("two values are named {name:?}"))),
            None => Ok(()),
        }
    }

    /// Notes something that is known to hold no results, for a report's `not_compared`.
    pub(crate) fn pass_over(&mut self, name: &str, reason: &str) {
        self.passed_over.push((name.into(), reason.into()));
    }

    /// What messages call this input.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The tensor with this name, if it can be read.
    pub fn get(&self, name: &str) -> Option<&TensorView<'a>> {
        self.members.get(name)?.tensor.as_ref().ok()
    }

    /// Each tensor that can be read, in the recorded order or else in natural order, where `h.2`
    /// comes before `h.10`.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &TensorView<'a>)> {
        self.in_order().filter_map(|(name, member)| Some((name, member.tensor.as_ref().ok()?)))
    }

    /// The tensors that [`Self::iter`] leaves out, and then any files in no known format, each
    /// with the cause.
    pub fn unreadable(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.faulty().chain(self.unknown())
    }

    pub(crate) fn faulty(&self) -> impl Iterator<Item = (&str, &Error)> {
        let faulty = self.by_name(|member| member.tensor.is_err());
        faulty.filter_map(|(name, member)| Some((name, member.tensor.as_ref().err()?)))
    }

    pub(crate) fn unknown(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.attributes
            .iter()
            .filter_map(|(name, attribute)| Some((&name[..], attribute.value.cause()?)))
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member<'a>> {
        self.members.get(name)
    }

    pub(super) fn lone(&self) -> Option<(&str, &Member<'a>)> {
        let (name, member) = self.members.first().filter(|_| self.members.len() == 1)?;
        Some((name, member))
    }

    pub(super) fn by_name(
        &self,
        is_wanted: impl Fn(&Member) -> bool,
    ) -> impl Iterator<Item = (&str, &Member<'a>)> {
        let wanted = self.members.iter().filter(|(_, member)| is_wanted(member));
        let mut members = Vec::from_iter(wanted.map(|(name, member)| (&name[..], member)));
        members.sort_unstable_by_key(|&(name, _)| name);
        members.into_iter()
    }

    fn in_order(&self) -> impl Iterator<Item = (&str, &Member<'a>)> {
        let mut members = Vec::from_iter(self.by_name(|_| true));
        members.sort_by_cached_key(|(name, m)| {
            (m.step.unwrap_or(NonZero::<u32>::MAX), natural_key(name))
        });
        members.into_iter()
    }
}

/// Orders runs of digits by their value, however long they are, and before any other text.
pub(super) fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 16);
    for run in name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.push(0);
            key.extend((digits.len() as u32).to_be_bytes());
            key.extend(digits);
        } else {
            key.extend(run);
        }
    }
    key
}
