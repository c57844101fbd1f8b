//! Settling all that is not a pair of tensors: each thing agrees, fails, or is listed as not compared.

use std::collections::BTreeMap;

use super::{NamedTensors, attributes::KeptAttribute, entry::Notes, natural_key};
use crate::{
    Error, NotCompared, Result, Side, TensorReport, Verdict, report::UNCOMMON, rules::Matcher,
    scan::Hardware,
};

#[derive(Default)]
pub(super) struct Accounts {
    /// For the attributes on which the inputs disagree.
    pub failures: Vec<TensorReport>,
    pub not_compared: Vec<NotCompared>,
}

/// Why one input may lack what the other has under `name`, if it may: the file that this lies in
/// has a counterpart, which is not in the one format that has a place for it.
pub(super) fn excuse(
    name: &str,
    only_in: Option<&str>,
    [owner, lacking]: [&NamedTensors; 2],
) -> Option<String> {
    let only_in = only_in?;
    let ends = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
    let mut around = ends.filter_map(|end| owner.formats.get_key_value(&name[..end]));
    let holder = around.clone().find(|(_, formats)| formats.contains(&only_in));
    let (prefix, _) = holder.or_else(|| around.next_back())?;
    // Tensors in memory have no format.
    let has_no_place =
        lacking.formats.is_empty() || !lacking.formats.get(prefix)?.contains(&only_in);
    has_no_place.then(|| "the other input's format has no place for it".into())
}

pub(super) fn settle(
    inputs: [&NamedTensors; 2],
    rules: &Matcher,
    notes: &Notes,
    hardware: Hardware,
) -> Result<Accounts> {
    let mut accounts = Accounts { not_compared: notes.excused.clone(), ..Accounts::default() };
    let settings = notes.settings.iter().filter(|(name, _)| rules.selects(&[name]));
    accounts.failures.extend(settings.filter_map(|(_, failure)| failure.clone()));
    let [actual, expected] = inputs;
    let mut pairs: BTreeMap<String, (&str, [Option<&KeptAttribute>; 2])> = BTreeMap::new();
    for (own, attribute) in &actual.attributes {
        // If two would share a new name, one keeps its old one, so that neither is lost.
        let is_free =
            |new: &String| !pairs.contains_key(new) && !actual.attributes.contains_key(&new[..]);
        let name = rules.renamed(own)?.filter(is_free).unwrap_or_else(|| own.to_string());
        pairs.insert(name, (own, [Some(attribute), None]));
    }
    for (name, attribute) in &expected.attributes {
        pairs.entry(name.to_string()).or_insert((name, [None; 2])).1[1] = Some(attribute);
    }
    for (name, (own, sides)) in &pairs {
        if notes.settings.iter().any(|(settled, _)| settled == own) {
            continue;
        }
        let is_file = sides.iter().flatten().any(|attribute| attribute.value.cause().is_some());
        // A file also goes by its path without the extension, and by the folders that it is in.
        let cuts = name.rfind('.').into_iter().chain(name.match_indices('/').map(|(at, _)| at));
        let others = cuts.filter(|_| is_file).map(|end| &name[..end]);
        if rules.selects(&Vec::from_iter([name, *own].into_iter().chain(others))) {
            accounts.add([name, own], *sides, inputs, rules, hardware)?;
        }
    }
    for (input, side) in inputs.into_iter().zip([Side::Actual, Side::Expected]) {
        let selected = input.passed_over.iter().filter(|(name, _)| rules.selects(&[name]));
        selected.for_each(|(name, reason)| accounts.pass_over(name, reason.clone(), side));
    }
    accounts.not_compared.sort_by_cached_key(|x| (natural_key(&x.name), x.reason.clone()));
    accounts.not_compared.dedup_by(|later, kept| {
        let is_same = later.name == kept.name && later.reason == kept.reason;
        if is_same && later.side != kept.side {
            kept.side = Side::Both;
        }
        is_same
    });
    Ok(accounts)
}

impl Accounts {
    fn add(
        &mut self,
        [name, own]: [&str; 2],
        sides: [Option<&KeptAttribute>; 2],
        [actual, expected]: [&NamedTensors; 2],
        rules: &Matcher,
        hardware: Hardware,
    ) -> Result<()> {
        let cause = sides.iter().flatten().find_map(|attribute| attribute.value.cause());
        let (verdict, message) = match sides {
            [Some(a), Some(e)] => match a.value.difference(&e.value, hardware)? {
                Some(difference) => (Verdict::Fail, difference),
                None if cause.is_none() => return Ok(()),
                None => {
                    let reason = "it cannot be read as tensors, but is the same byte for byte";
                    self.pass_over(name, reason.into(), Side::Both);
                    return Ok(());
                }
            },
            [Some(lone), None]
                if let Some(reason) = excuse(own, lone.only_in, [actual, expected]) =>
            {
                self.pass_over(name, reason, Side::Actual);
                return Ok(());
            }
            [None, Some(lone)]
                if let Some(reason) = excuse(name, lone.only_in, [expected, actual]) =>
            {
                self.pass_over(name, reason, Side::Expected);
                return Ok(());
            }
            [own, None] | [own @ None, _] if rules.rules.common => {
                let side = if own.is_some() { Side::Actual } else { Side::Expected };
                self.pass_over(name, UNCOMMON.into(), side);
                return Ok(());
            }
            [Some(_), None] => {
                (Verdict::Unexpected, format!("unexpected: not in {}", expected.source))
            }
            [None, _] => (Verdict::Missing, format!("missing from {}", actual.source)),
        };
        let [a, e] = sides.map(|side| side?.value.numbers());
        let blank = TensorReport { expected_shape: None, ..TensorReport::new(name, a, e) };
        self.failures.push(match cause {
            Some(cause) => {
                let state = if verdict == Verdict::Fail { &message } else { UNCOMMON };
                let folder = name.split_once('/').map(|(top, _)| format!(", or all of {top:?}"));
                let message = format!(
                    "{cause}; {state}. To leave it out, --ignore {name:?}{}",
                    folder.unwrap_or_default()
                );
                TensorReport { error: Some(Error::new(cause.code, message)), ..blank }
            }
            None => TensorReport { verdict, message: Some(message), ..blank },
        });
        Ok(())
    }

    fn pass_over(&mut self, name: &str, reason: String, side: Side) {
        self.not_compared.push(NotCompared { name: name.into(), reason, side });
    }

    pub(super) fn first_error(&self) -> Option<Error> {
        self.failures.iter().find_map(|failure| failure.error.clone())
    }
}
