//! Which tensor of actual goes with which of expected, and in what order.

use super::{Member, NamedTensors, natural_key};
use crate::{Error, ErrorCode, Result};

/// One name, and what each input has under it.
pub(super) struct Pairing<'a> {
    pub name: &'a str,
    pub actual: Option<&'a Member<'a>>,
    pub expected: Option<&'a Member<'a>>,
}

/// Pairs by name, in the recorded order or else in natural order.
pub(super) fn pair_up<'a>(
    actual: &'a NamedTensors,
    expected: &'a NamedTensors,
) -> Result<Vec<Pairing<'a>>> {
    let (ours, theirs) = (&actual.members, &expected.members);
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
    let step = |side: Option<&Member>| side.and_then(|member| member.step).unwrap_or(usize::MAX);
    pairings.sort_by_cached_key(|p| (step(p.actual), step(p.expected), natural_key(p.name)));
    Ok(pairings)
}
