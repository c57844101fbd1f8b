//! Globs and renames.

use std::borrow::Cow;

use regex_lite::{Regex, escape};

use crate::{Error, ErrorCode, Result};

#[derive(Clone, Debug)]
pub(in crate::named) struct Glob {
    text: String,
    regex: Regex,
    /// If it has brackets, the regex in which they are no sets.
    as_written: Option<Regex>,
    /// The longest stretch that every match contains. It spares most names the regex.
    literal: String,
}

impl Glob {
    pub(super) fn new(text: &str) -> Result<Self> {
        let (regex, literal) = Self::translate(text, true)?;
        let as_written = text.contains('[').then(|| Self::translate(text, false)).transpose()?;
        Ok(Self {
            text: text.into(),
            regex,
            as_written: as_written.map(|(regex, _)| regex),
            literal,
        })
    }

    /// `*[1]` is meant for `out[1]` if there is such a name, and must then not take `fc1` too.
    pub(super) fn settle<'n>(&mut self, mut names: impl Iterator<Item = &'n str>) {
        if let Some(regex) =
            self.as_written.take().filter(|regex| names.any(|name| regex.is_match(name)))
        {
            self.regex = regex;
        }
    }

    /// The regex, and the longest stretch that every match contains.
    fn translate(text: &str, has_sets: bool) -> Result<(Regex, String)> {
        let refuse = |cause: &dyn ToString| misuse(format!("glob {text:?}: {}", cause.to_string()));
        let (mut regex, mut literals) = (String::from("(?s)^"), vec![String::new()]);
        let (mut rest, mut depth) = (text, 0);
        while let Some(first) = rest.chars().next() {
            let (mut len, mut literal) = (first.len_utf8(), None);
            match (first, rest[len..].chars().next()) {
                ('*', _) => regex += ".*",
                ('?', _) => regex += ".",
                ('[', _) if let Some(end) = rest.find(']') => {
                    len = end + 1;
                    // Names have brackets too, as in `h[0].mlp`, so they also match themselves.
                    let set = character_set(&rest[1..end]).filter(|_| has_sets);
                    let set = set.map(|set| set + "|").unwrap_or_default();
                    regex += &format!("(?:{set}{})", escape(&rest[..len]).replace(r"\*", ".*"));
                }
                ('{', _) => (regex, depth) = (regex + "(?:", depth + 1),
                (',', _) if depth > 0 => regex += "|",
                ('}', _) if depth > 0 => (regex, depth) = (regex + ")", depth - 1),
                ('\\', Some(next)) => (len, literal) = (1 + next.len_utf8(), Some(next)),
                _ => literal = Some(first),
            }
            regex.extend(literal.map(|c| escape(&c.to_string())));
            match (literal, literals.last_mut()) {
                (Some(c), Some(last)) if depth == 0 => last.push(c),
                _ => literals.push(String::new()),
            }
            rest = &rest[len..];
        }
        if depth > 0 {
            return Err(refuse(&"a { is not closed"));
        }
        let regex = Regex::new(&(regex + "$")).map_err(|error| refuse(&error))?;
        let literal = literals.into_iter().max_by_key(String::len).unwrap_or_default();
        Ok((regex, literal))
    }

    pub(in crate::named) fn text(&self) -> &str {
        &self.text
    }

    pub(in crate::named) fn matches(&self, name: &str) -> bool {
        name.contains(&self.literal) && self.regex.is_match(name)
    }
}

/// What is between a glob's brackets as a regex, if it is a set of characters.
fn character_set(inside: &str) -> Option<String> {
    let (negation, members) = inside.strip_prefix(['!', '^']).map_or(("", inside), |m| ("^", m));
    let set = format!("[{negation}{}]", escape(members).replace(r"\-", "-"));
    Regex::new(&set).is_ok().then_some(set)
}

#[derive(Clone, Debug)]
pub(super) struct Rename {
    regex: Regex,
    new: String,
}

impl Rename {
    pub(super) fn new(pattern: &str, new: &str) -> Result<Self> {
        let refuse = |cause: String| misuse(format!("rename {pattern:?}: {cause}"));
        if pattern.is_empty() {
            return Err(refuse("it is empty; ^ matches the start of a name".into()));
        }
        let regex = Regex::new(pattern).map_err(|error| refuse(error.to_string()))?;
        // Left to itself, the library reads `$1_x` as one group, and one that is absent as nothing.
        let groups = Regex::new(r"\$\$|[$\\](\d+)|\$\{(\w+)\}|\\g<(\w+)>|\$(\w+)");
        let mut unknown = None;
        let new =
            groups.expect("a valid regex").replace_all(new, |found: &regex_lite::Captures| {
                let Some(group) = found.iter().skip(1).flatten().next().map(|name| name.as_str())
                else {
                    return "$$".to_owned();
                };
                let is_number = group.parse().is_ok_and(|k: usize| k < regex.captures_len());
                if !is_number && !regex.capture_names().any(|name| name == Some(group)) {
                    unknown = Some(group.to_owned());
                }
                format!("${{{group}}}")
            });
        match unknown {
            Some(group) => Err(refuse(format!("it has no group {group}"))),
            None => Ok(Self { new: new.into_owned(), regex }),
        }
    }

    /// `None` if it does not match.
    pub(super) fn apply(&self, name: &str) -> Option<String> {
        match self.regex.replace_all(name, &self.new) {
            Cow::Borrowed(_) => None,
            Cow::Owned(new) => Some(new),
        }
    }
}

pub(super) fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Usage, message)
}
