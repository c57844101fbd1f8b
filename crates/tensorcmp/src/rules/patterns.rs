//! Globs and renames.

use regex_lite::{Regex, escape};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{Error, ErrorCode, Result};

#[derive(Clone, Debug)]
pub(super) struct Glob {
    text: String,
    pub regex: Regex,
    /// If it has brackets, the regex in which they are no sets.
    pub as_written: Option<Regex>,
}

impl Glob {
    pub(super) fn new(text: &str) -> Result<Self> {
        let as_written = text.contains('[').then(|| Self::translate(text, false)).transpose()?;
        Ok(Self { text: text.into(), regex: Self::translate(text, true)?, as_written })
    }

    fn translate(text: &str, has_sets: bool) -> Result<Regex> {
        let refuse = |cause: &dyn ToString| misuse(format!("glob {text:?}: {}", cause.to_string()));
        let (mut regex, mut rest, mut depth) = (String::from("(?s)^"), text, 0);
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
            rest = &rest[len..];
        }
        if depth > 0 {
            return Err(refuse(&"a { is not closed"));
        }
        Regex::new(&(regex + "$")).map_err(|error| refuse(&error))
    }

    pub(super) fn text(&self) -> &str {
        &self.text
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
    pub regex: Regex,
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

    /// As [`Self::new`] takes them.
    pub(super) fn texts(&self) -> [&str; 2] {
        [self.regex.as_str(), &self.new]
    }

    pub(super) fn apply(&self, name: &str) -> String {
        self.regex.replace_all(name, &self.new).into_owned()
    }
}

/// A worker is sent the text, and compiles it anew.
impl Serialize for Glob {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        self.text.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        Self::new(&String::deserialize(from)?).map_err(D::Error::custom)
    }
}

impl Serialize for Rename {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        (self.regex.as_str(), &self.new).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Rename {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let (pattern, new) = <(String, String)>::deserialize(from)?;
        Ok(Self { regex: Regex::new(&pattern).map_err(D::Error::custom)?, new })
    }
}

pub(super) fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Usage, message)
}
