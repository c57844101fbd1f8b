//! Names with placeholders for their numbers, such as `h.{n}.mlp.weight`.

use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};

use super::patterns::misuse;
use crate::Result;

/// A name's runs of digits, and the words before, between and after them.
pub(crate) struct Cut<'n> {
    pub words: Vec<&'n str>,
    pub digits: Vec<&'n str>,
}

impl<'n> Cut<'n> {
    pub(crate) fn of(name: &'n str) -> Self {
        /// TOML has no larger integers.
        const MOST_DIGITS: usize = 18;
        let (mut words, mut digits, mut start, mut end) = (Vec::new(), Vec::new(), 0, 0);
        for run in name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit()) {
            if run[0].is_ascii_digit() && run.len() <= MOST_DIGITS {
                words.push(&name[start..end]);
                start = end + run.len();
                digits.push(&name[end..start]);
            }
            end += run.len();
        }
        words.push(&name[start..]);
        Self { words, digits }
    }

    /// Where in the name a run of digits starts.
    pub(crate) fn start(&self, place: usize) -> usize {
        self.words[..=place].iter().chain(&self.digits[..place]).map(|part| part.len()).sum()
    }

    pub(crate) fn number(&self, place: usize) -> u64 {
        self.digits[place].parse().expect("it is a short run of digits")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Slot {
    Digits(String),
    Placeholder(String),
}

/// There is one more word than there are slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Template {
    words: Vec<String>,
    slots: Vec<Slot>,
}

impl Template {
    /// `{{` and `}}` are braces.
    pub(crate) fn new(text: &str) -> Result<Self> {
        let refuse = |cause| Err(misuse(format!("name {text:?}: {cause}")));
        let (mut sample, mut placeholders, mut rest) = (String::new(), Vec::new(), text);
        while let Some(at) = rest.find(['{', '}']) {
            sample += &rest[..at];
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                sample += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let inside = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let is_word = |word: &str| {
                word.starts_with(char::is_alphabetic) && word.chars().all(char::is_alphanumeric)
            };
            let Some((name, after)) = inside.filter(|(name, _)| is_word(name)) else {
                return refuse("a placeholder is a word in braces, as in {n}; {{ is a brace");
            };
            let is_digit = |c: char| c.is_ascii_digit();
            if sample.ends_with(is_digit) || after.starts_with(is_digit) {
                return refuse("a placeholder stands for a whole number, so no digit may touch it");
            }
            placeholders.push((sample.len(), name));
            sample += "0";
            rest = after;
        }
        sample += rest;
        let cut = Cut::of(&sample);
        let at = |k| placeholders.iter().find(|(start, _)| *start == cut.start(k));
        Ok(Self::of(&cut, |k| at(k).map(|(_, name)| (*name).into())))
    }

    /// A name, with the placeholder that `of_number` gives for each of its numbers in turn.
    pub(crate) fn of(name: &Cut, mut of_number: impl FnMut(usize) -> Option<String>) -> Self {
        let slot = |(k, &digits): (usize, &&str)| {
            of_number(k).map_or_else(|| Slot::Digits(digits.into()), Slot::Placeholder)
        };
        let slots = name.digits.iter().enumerate().map(slot).collect();
        Self { words: name.words.iter().map(|&word| word.into()).collect(), slots }
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &str> + Clone {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Placeholder(name) => Some(&name[..]),
            Slot::Digits(_) => None,
        })
    }

    pub(crate) fn fill(&self, number: impl Fn(&str) -> u64) -> String {
        self.spell(str::to_owned, |name| number(name).to_string())
    }

    fn spell(&self, word: impl Fn(&str) -> String, placeholder: impl Fn(&str) -> String) -> String {
        let slots = self.slots.iter().map(|slot| match slot {
            Slot::Digits(digits) => digits.clone(),
            Slot::Placeholder(name) => placeholder(name),
        });
        let slots = slots.chain([String::new()]);
        self.words.iter().zip(slots).flat_map(|(own, slot)| [word(own), slot]).collect()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |word: &str| word.replace('{', "{{").replace('}', "}}");
        f.write_str(&self.spell(word, |name| format!("{{{name}}}")))
    }
}

/// Names, kept so that a template meets only those with its words.
pub(crate) struct Names<'n> {
    cuts: Vec<Cut<'n>>,
    by_name: HashMap<&'n str, usize>,
    by_words: HashMap<Vec<&'n str>, Vec<usize>>,
}

impl<'n> Names<'n> {
    pub(crate) fn new(names: impl Iterator<Item = &'n str>) -> Self {
        let (mut cuts, mut by_name, mut by_words) = (Vec::new(), HashMap::new(), HashMap::new());
        for (k, name) in names.enumerate() {
            let cut = Cut::of(name);
            by_name.insert(name, k);
            by_words.entry(cut.words.clone()).or_insert_with(Vec::new).push(k);
            cuts.push(cut);
        }
        Self { cuts, by_name, by_words }
    }

    /// The place of each name that fits, with a number for each of [`Template::placeholders`].
    pub(crate) fn matching(&self, template: &Template) -> Vec<(usize, Vec<u64>)> {
        if template.placeholders().next().is_none() {
            let place = self.by_name.get(&template.fill(|_| 0)[..]);
            return Vec::from_iter(place.map(|&k| (k, Vec::new())));
        }
        let by_words: &HashMap<Vec<&str>, _> = &self.by_words;
        let words = Vec::from_iter(template.words.iter().map(String::as_str));
        let fit = |&place: &usize| {
            let (cut, mut numbers) = (&self.cuts[place], Vec::new());
            for (k, slot) in template.slots.iter().enumerate() {
                match slot {
                    Slot::Digits(digits) => (digits == cut.digits[k]).then_some(())?,
                    Slot::Placeholder(_) => numbers.push(cut.number(k)),
                }
            }
            let bound = || template.placeholders().zip(&numbers);
            let agree = bound().all(|x| bound().all(|y| x.0 != y.0 || x.1 == y.1));
            agree.then_some((place, numbers))
        };
        by_words.get(&words).into_iter().flatten().filter_map(fit).collect()
    }
}
