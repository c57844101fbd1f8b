//! Named tensors, and how those of two inputs are paired.

use std::collections::BTreeMap;

use crate::{Error, ErrorCode, Result, TensorView};

/// The tensors of one input, such as a file.
#[derive(Clone, Debug)]
pub struct NamedTensors<'a> {
    source: String,
    tensors: BTreeMap<String, TensorView<'a>>,
    names_matter: bool,
}

impl<'a> NamedTensors<'a> {
    /// No tensors yet. Messages call the input `source`.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), tensors: BTreeMap::new(), names_matter: false }
    }

    /// Two inputs of one tensor each are paired whatever their names, unless both say that their
    /// names matter. A file's one name is often an accident; a dictionary's key is not.
    #[must_use]
    pub fn names_matter(self, names_matter: bool) -> Self {
        Self { names_matter, ..self }
    }

    /// Adds a tensor. A name that is taken is an error, as one of the two would go unchecked.
    pub fn insert(&mut self, name: impl Into<String>, tensor: TensorView<'a>) -> Result<()> {
        let name = name.into();
        if self.tensors.contains_key(&name) {
            return Err(Error::new(ErrorCode::Usage, format!("two tensors are named {name:?}")));
        }
        self.tensors.insert(name, tensor);
        Ok(())
    }

    /// What messages call this input.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Option<&TensorView<'a>> {
        self.tensors.get(name)
    }

    /// Each name with its tensor, in natural order: `h.2` comes before `h.10`.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &TensorView<'a>)> {
        let mut tensors: Vec<_> =
            self.tensors.iter().map(|(name, view)| (&name[..], view)).collect();
        tensors.sort_by_cached_key(|(name, _)| natural_key(name));
        tensors.into_iter()
    }
}

/// One name, and what each input has under it.
pub(crate) struct Pairing<'a> {
    pub name: &'a str,
    pub actual: Option<&'a TensorView<'a>>,
    pub expected: Option<&'a TensorView<'a>>,
}

/// Pairs by name, in natural order.
pub(crate) fn pair_up<'a>(
    actual: &'a NamedTensors,
    expected: &'a NamedTensors,
) -> Result<Vec<Pairing<'a>>> {
    let (ours, theirs) = (&actual.tensors, &expected.tensors);
    if ours.is_empty() && theirs.is_empty() {
        let message = format!("neither {} nor {} holds a tensor", actual.source, expected.source);
        return Err(Error::new(ErrorCode::NothingToCompare, message));
    }
    let by_position =
        ours.len() == 1 && theirs.len() == 1 && !(actual.names_matter && expected.names_matter);
    if let Some((name, only)) = ours.first_key_value().filter(|_| by_position) {
        return Ok(vec![Pairing { name, actual: Some(only), expected: theirs.values().next() }]);
    }
    let names = ours.keys().chain(theirs.keys().filter(|&name| !ours.contains_key(name)));
    let mut pairings: Vec<_> = names
        .map(|name| Pairing { name, actual: ours.get(name), expected: theirs.get(name) })
        .collect();
    pairings.sort_by_cached_key(|pairing| natural_key(pairing.name));
    Ok(pairings)
}

/// Orders runs of digits by their value, however long they are.
fn natural_key(name: &str) -> Vec<(bool, usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit());
    runs.map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits)
        }
        false => (true, 0, run),
    })
    .collect()
}
