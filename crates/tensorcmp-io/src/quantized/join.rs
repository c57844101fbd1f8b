//! Replacing the entries for a tensor's parts with one entry for the tensor.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tensorcmp::{DType, Error, Result};

use crate::{
    contents::{Contents, Entry, Item},
    error::{invalid, locate},
    stored::{Scheme, Stored},
};

/// An input in any other format may lack what only quantisation needs, such as activations' scales.
const FORMAT: &str = "quantized";

pub(crate) struct Joiner<'a> {
    contents: &'a mut Contents,
    /// What messages call the input, unless its reader will say so.
    source: Option<&'a str>,
    places: HashMap<String, usize>,
    /// The names that two shards have.
    repeated: HashSet<String>,
    used: HashSet<usize>,
    joined: Vec<Entry>,
}

impl<'a> Joiner<'a> {
    pub(crate) fn new(contents: &'a mut Contents, source: Option<&'a str>) -> Self {
        let (mut places, mut repeated) = (HashMap::new(), HashSet::new());
        for (place, entry) in contents.entries.iter().enumerate() {
            if matches!(entry.item, Item::Tensor(_))
                && places.insert(entry.name.clone(), place).is_some()
            {
                repeated.insert(entry.name.clone());
            }
        }
        Self { contents, source, places, repeated, used: HashSet::new(), joined: Vec::new() }
    }

    /// What comes before `ending` in the names that have it, in the input's order.
    pub(crate) fn stems(&self, ending: &str) -> Vec<String> {
        let entries = self.contents.entries.iter().enumerate();
        let own = entries.filter(|(place, entry)| self.places.get(&entry.name) == Some(place));
        own.filter_map(|(_, entry)| Some(entry.name.strip_suffix(ending)?.into())).collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// Whether it is there, and is not yet part of a tensor.
    pub(crate) fn is_free(&self, name: &str) -> bool {
        self.places.get(name).is_some_and(|place| !self.used.contains(place))
    }

    pub(crate) fn stored(&self, name: &str) -> Option<&Stored> {
        self.contents.entries[*self.places.get(name)?].item.stored()
    }

    pub(crate) fn dtype(&self, name: &str) -> Option<DType> {
        Some(self.stored(name)?.dtype)
    }

    /// The first of `parts` are the codes, and the first `needed` must all be there.
    pub(crate) fn join(
        &mut self,
        name: &str,
        parts: &[String],
        needed: usize,
        scheme: Arc<dyn Scheme>,
    ) {
        let part = |(k, part): (usize, &String)| match self.places.get(part) {
            None if k < needed => Err(invalid(format!("it is quantised, but {part:?} is missing"))),
            None => Ok(None),
            Some(_) if self.repeated.contains(part) => {
                Err(invalid(format!("its part {part:?} is there twice")))
            }
            Some(&place) => match &self.contents.entries[place].item {
                Item::Tensor(stored) => stored.clone().map(Some),
                _ => Ok(None),
            },
        };
        let stored = parts.iter().enumerate().map(part).collect::<Result<Vec<_>>>();
        self.replace(name, parts, stored.map(|parts| Stored::joined(parts, scheme)));
    }

    /// For codes that cannot be read as values.
    pub(crate) fn refuse(&mut self, name: &str, error: Error) {
        self.replace(name, &[name.into()], Err(error));
    }

    fn replace(&mut self, name: &str, parts: &[String], stored: Result<Stored>) {
        self.used.extend(parts.iter().filter_map(|part| self.places.get(part)));
        let located = |error: Error| match self.source {
            Some(source) => locate(error, source, name),
            None => error,
        };
        let entry = Entry::new(name, Item::Tensor(stored.map_err(located)));
        self.joined.push(Entry { is_located: self.source.is_some(), ..entry });
    }

    /// `is_needed_only_here` says, of the other entries' names, which an original has no place for.
    pub(crate) fn finish(self, is_needed_only_here: impl Fn(&str) -> bool) -> Result<()> {
        let Self { contents, used, joined, .. } = self;
        let gone = HashSet::<_>::from_iter(used.iter().map(|&k| contents.entries[k].name.clone()));
        contents
            .entries
            .retain(|entry| !(gone.contains(&entry.name) && matches!(entry.item, Item::Tensor(_))));
        let extras = contents.entries.iter_mut().filter(|entry| is_needed_only_here(&entry.name));
        extras.for_each(|entry| entry.only_in = Some(FORMAT));
        contents.note_format(FORMAT);
        joined.into_iter().try_for_each(|entry| contents.push(entry))
    }
}
