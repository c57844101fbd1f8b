//! Bringing both inputs' tensors to the names and shapes under which they are paired.

use super::{
    NamedTensors,
    content::find_maps,
    entry::{Entry, Notes},
    gguf::undo_conversion,
    maps, ranks,
};
use crate::{
    Error, ErrorCode, Result, Suggestion,
    rules::{Map, Matcher, Names},
    scan::Hardware,
};

/// Actual's entries and expected's. Renames come first, then maps, and then a GGUF file's conversion.
pub(super) fn prepare<'a>(
    inputs: [&'a NamedTensors<'a>; 2],
    rules: &Matcher,
    hardware: Hardware,
) -> Result<([Vec<Entry<'a>>; 2], Notes)> {
    if rules.rules.ranks {
        return from_ranks(inputs, rules, hardware);
    }
    let renamed = [renamed(Entry::all(inputs[0]), rules)?, Entry::all(inputs[1])];
    let mapped = |[mut actual, mut expected]: [Vec<Entry<'a>>; 2], found: &[Map]| {
        let (all, mut notes) =
            (Vec::from_iter(rules.rules.maps.iter().chain(found)), Notes::default());
        let applies = maps::apply(&all, [&mut actual, &mut expected]);
        notes.suggestions.extend(unused(rules, &applies));
        undo_conversion(inputs, [&mut actual, &mut expected], rules, &mut notes);
        ([actual, expected], notes)
    };
    if !rules.rules.by_content {
        return Ok(mapped(renamed, &[]));
    }
    let names = renamed.each_ref().map(|side| Names::new(side.iter().map(|entry| &entry.name[..])));
    let (entries, mut searched) = mapped(renamed.clone(), &[]);
    find_maps(&entries, &names, rules, hardware, &mut searched)?;
    // It starts again, just as a run with the saved rules would.
    let (entries, notes) = mapped(renamed, &searched.found);
    Ok((entries, Notes { patterns: searched.patterns, found: searched.found, ..notes }))
}

fn from_ranks<'a>(
    [actual, expected]: [&'a NamedTensors<'a>; 2],
    rules: &Matcher,
    hardware: Hardware,
) -> Result<([Vec<Entry<'a>>; 2], Notes)> {
    if rules.rules.by_content {
        let message =
            "ranks are joined by name, so they cannot be paired by content; give renames or maps";
        return Err(Error::new(ErrorCode::Usage, message));
    }
    let (all, mut notes) = (Vec::from_iter(&rules.rules.maps), Notes::default());
    let (mut wanted, mut applies, mut ranks) =
        (Entry::all(expected), vec![false; all.len()], Vec::new());
    for (number, entries) in ranks::separate(actual, expected)? {
        let mut entries = renamed(entries, rules)?;
        let here = maps::apply(&all, [&mut entries, &mut wanted]);
        applies.iter_mut().zip(here).for_each(|(anywhere, here)| *anywhere |= here);
        ranks.push((number, entries));
    }
    notes.suggestions.extend(unused(rules, &applies));
    Ok(([ranks::join(ranks, &wanted, rules, hardware, &mut notes)?, wanted], notes))
}

fn renamed<'a>(mut entries: Vec<Entry<'a>>, rules: &Matcher) -> Result<Vec<Entry<'a>>> {
    entries.iter_mut().try_for_each(|entry| entry.rename(rules)).map(|()| entries)
}

fn unused(rules: &Matcher, applies: &[bool]) -> impl Iterator<Item = Suggestion> {
    let idle = rules.rules.maps.iter().zip(applies).filter(|(_, applies)| !**applies);
    idle.map(|(map, _)| Suggestion {
        code: "unused_rule",
        message: format!("{} matches no tensor", map.title()),
    })
}
