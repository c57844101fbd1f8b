//! Which tensor of actual goes with which of expected, and in what order.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use thin_vec::ThinVec;

use super::{
    Member, NamedTensors,
    accounts::excuse,
    awq,
    entry::{Derived, Entry, Notes, Ranks},
    model_inputs::is_model_input,
    natural_key, partners,
};
use crate::{
    Error, ErrorCode, NotCompared, Result, Side, TensorView,
    report::UNCOMMON,
    rules::{Matcher, NameRule},
    scan::Hardware,
};

/// One name, and what each input has under it.
#[derive(Clone)]
pub(super) struct Pairing<'a> {
    pub name: Cow<'a, str>,
    pub actual: Option<&'a Member<'a>>,
    pub expected: Option<&'a Member<'a>>,
    pub rules: ThinVec<&'a NameRule>,
    /// Few have any. So a pairing fits in an entry's memory, which a list of them takes over.
    changes: Option<Box<Changes<'a>>>,
}

#[derive(Clone, Default)]
struct Changes<'a> {
    /// The pair's other name, if it has two: actual's own, or else expected's.
    alias: Option<&'a str>,
    /// What is compared in the place of actual, and of expected.
    derived: [Option<Box<Derived<'a>>>; 2],
}

pub(super) struct Pairings<'a> {
    /// In the recorded order, or else in natural order.
    pub selected: Vec<Pairing<'a>>,
    pub ignored: usize,
    /// How many names only one input has, if those do not fail.
    pub uncommon: usize,
    pub rules: &'a Matcher<'a>,
    /// The names among those ignored that are optional outputs.
    pub optional: Vec<Cow<'a, str>>,
    /// Its `excused` are all that is left out, other than by `only` and `ignore`.
    pub notes: Notes,
}

impl<'a> Pairings<'a> {
    pub(super) fn of(selected: Vec<Pairing<'a>>, rules: &'a Matcher<'a>) -> Self {
        let (ignored, uncommon, optional, notes) = Default::default();
        Self { selected, ignored, uncommon, rules, optional, notes }
    }
}

impl<'a> Pairing<'a> {
    /// At least one of the two is there.
    fn new(entries: [Option<Entry<'a>>; 2]) -> Self {
        let name = entries.iter().flatten().next().expect("a name is some tensor's").name.clone();
        let alias = entries.iter().flatten().map(|entry| entry.own).find(|&own| own != name);
        let [actual, expected] = entries.each_ref().map(|entry| Some(entry.as_ref()?.member));
        let derived = entries.map(|entry| entry?.derived);
        let is_changed = alias.is_some() || derived.iter().any(Option::is_some);
        let changes = is_changed.then(|| Box::new(Changes { alias, derived }));
        Self { name, actual, expected, rules: ThinVec::new(), changes }
    }

    fn alias(&self) -> Option<&'a str> {
        self.changes.as_ref()?.alias
    }

    pub(super) fn derived(&self, side: usize) -> Option<&Derived<'a>> {
        self.changes.as_ref()?.derived[side].as_deref()
    }

    fn take_derived(&mut self, side: usize) -> Option<Box<Derived<'a>>> {
        self.changes.as_mut()?.derived[side].take()
    }

    pub(super) fn names(&self) -> Vec<&str> {
        [&self.name[..]].into_iter().chain(self.alias()).collect()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &'a Member<'a>> {
        self.actual.into_iter().chain(self.expected)
    }

    /// Those of actual and expected that are there and can be read.
    pub(super) fn views(&self) -> [Option<&TensorView<'a>>; 2] {
        let view = |side: usize| self.tensor(side)?.as_ref().ok();
        match self.ranks() {
            Some(Ranks::Astray(_, (_, replica))) => [view(0), Some(replica)],
            _ => [view(0), view(1)],
        }
    }

    fn tensor(&self, side: usize) -> Option<&Result<TensorView<'a>>> {
        let stored = [self.actual, self.expected][side].map(|member| &member.tensor);
        self.derived(side).map(|derived| &derived.view).or(stored)
    }

    /// Why a side that is there has no view.
    pub(super) fn fault(&self) -> Option<&Error> {
        (0..2).find_map(|side| self.tensor(side)?.as_ref().err())
    }

    pub(super) fn ranks(&self) -> Option<&Ranks<'a>> {
        self.derived(0)?.ranks.as_ref()
    }

    fn arrange(&mut self) {
        if let (Some(member), Some(_)) = (self.actual, self.expected) {
            let own = self.alias().unwrap_or("");
            let mut entry = Entry { name: own.into(), own, member, derived: self.take_derived(0) };
            entry.arrange(&self.rules);
            if entry.derived.is_some() {
                self.changes.get_or_insert_default().derived[0] = entry.derived;
            }
        }
    }

    /// The parts of its tensors that were sliced away.
    fn cut_off(&self) -> impl Iterator<Item = NotCompared> {
        let sides =
            [self.derived(0), self.derived(1)].into_iter().zip([Side::Actual, Side::Expected]);
        sides.flat_map(move |(derived, side)| {
            derived.into_iter().flat_map(|own| &own.cut_off).map(move |part| {
                let owner = if part.starts_with('[') { &self.name[..] } else { "" };
                NotCompared {
                    name: format!("{owner}{part}"),
                    reason: "it was sliced away".into(),
                    side,
                }
            })
        })
    }

    fn not_compared(&self, reason: String) -> NotCompared {
        let side = if self.actual.is_some() { Side::Actual } else { Side::Expected };
        NotCompared { name: self.name.to_string(), reason, side }
    }

    pub(super) fn is_model_input(&self) -> bool {
        self.members().any(|member| is_model_input(&self.name, member))
    }

    pub(super) fn is_recorded(&self) -> bool {
        self.members().any(|member| member.step.is_some())
    }
}

pub(super) fn pair_up<'a>(
    actual: &'a NamedTensors,
    expected: &'a NamedTensors,
    rules: &'a Matcher<'a>,
    hardware: Hardware,
) -> Result<Pairings<'a>> {
    let (mut entries, mut notes) = partners::prepare([actual, expected], rules, hardware)?;
    awq::fold_original([actual, expected], &mut entries, rules, hardware, &mut notes)?;
    let mut all = match_names(entries);
    let nothing = |what: String| {
        let message = format!("neither {} nor {} holds {what}", actual.source, expected.source);
        Error::new(ErrorCode::NothingToCompare, message)
    };
    let Some(example) = all.first().map(|pairing| pairing.name.clone()) else {
        let unknown = actual.unknown().chain(expected.unknown()).next();
        let more = "nothing else in the inputs can be read either, so --ignore would not help";
        let alone = |(_, cause): (_, &Error)| Error::new(cause.code, format!("{cause}; {more}"));
        return Err(unknown.map_or_else(|| nothing("a tensor".into()), alone));
    };
    let mut excused = take_excused(&mut all, [actual, expected], rules);
    excused.append(&mut notes.excused);
    if !(actual.names_matter && expected.names_matter || rules.rules.ranks) {
        pair_lone_tensors(&mut all);
    }
    let count = all.len() + excused.len();
    excused.retain(|excused| rules.selects(&[&excused.name]));
    let attributes =
        actual.attributes.keys().chain(expected.attributes.keys()).map(|name| &name[..]);
    let names = all.iter().flat_map(Pairing::names).chain(excused.iter().map(|x| &x.name[..]));
    if let Some(glob) = rules.idle_only(names.chain(attributes)) {
        return Err(nothing(format!(
            "a tensor that matches {glob:?}; a glob must match a whole name, such as {example:?}"
        )));
    }
    if let Some(rule) = rules.idle_rule(all.iter().flat_map(Pairing::names)) {
        let title = rule.title();
        return Err(nothing(format!(
            "a tensor that matches {title}; a glob must match a whole name, such as {example:?}"
        )));
    }
    all.retain(|pairing| rules.selects(&pairing.names()));
    let optional = take_optional_outputs(&mut all, rules);
    let reason = "only one side returns this further output of a module";
    excused.extend(optional.iter().map(|pairing| pairing.not_compared(reason.into())));
    let optional = optional.into_iter().map(|pairing| pairing.name).collect();
    refuse_collisions(&all).map_err(|error| error.at(&actual.source))?;
    let ignored = count - all.len();
    let is_lone = |pairing: &mut Pairing| rules.rules.common && pairing.members().count() == 1;
    let lone = all.extract_if(.., is_lone).map(|own| own.not_compared(UNCOMMON.into()));
    excused.extend(lone);
    let uncommon = count - ignored - all.len();
    // That two runs had the same inputs is no result.
    if all.iter().all(|pairing| pairing.is_model_input() && !rules.has_only()) {
        let what = if uncommon > 0 { "the other has too" } else { "is not ignored" };
        return Err(nothing(format!("a tensor that {what}")));
    }
    for pairing in &mut all {
        pairing.rules = rules.rules_for(&pairing.names()).into();
        pairing.arrange();
        excused.extend(pairing.cut_off());
    }
    let step =
        |side: Option<&Member>| side.and_then(|member| member.step).map_or(u32::MAX, u32::from);
    all.sort_by_cached_key(|p| (step(p.actual), step(p.expected), natural_key(&p.name)));
    Ok(Pairings {
        selected: all,
        ignored,
        uncommon,
        rules,
        optional,
        notes: Notes { excused, ..notes },
    })
}

fn match_names<'a>([actual, mut expected]: [Vec<Entry<'a>>; 2]) -> Vec<Pairing<'a>> {
    expected.sort_by(|x, y| x.name.cmp(&y.name));
    let mut is_taken = vec![false; expected.len()];
    let mut pair = |entry: Entry<'a>| {
        let place = expected.binary_search_by(|other| other.name.cmp(&entry.name)).ok();
        place.inspect(|&place| is_taken[place] = true);
        Pairing::new([Some(entry), place.map(|place| expected[place].clone())])
    };
    let mut pairings = Vec::from_iter(actual.into_iter().map(&mut pair));
    let missing = expected.into_iter().zip(is_taken).filter(|(_, is_taken)| !is_taken);
    pairings.extend(missing.map(|(entry, _)| Pairing::new([None, Some(entry)])));
    pairings
}

/// Leaves out what one input has, and the other's format has no place for.
fn take_excused(
    pairings: &mut Vec<Pairing>,
    [actual, expected]: [&NamedTensors; 2],
    rules: &Matcher,
) -> Vec<NotCompared> {
    let reason = |pairing: &Pairing| {
        let reason = match (pairing.actual, pairing.expected) {
            (None, _) | (_, None) if pairing.is_model_input() => {
                Some("only one capture has this input of the model".into())
            }
            (None, _) | (_, None)
                if !rules.rules.common
                    && is_idle(
                        &pairing.name,
                        if pairing.actual.is_some() { expected } else { actual },
                    ) =>
            {
                Some("the ONNX model has no output that comes from the pooler".into())
            }
            // Where there is nothing else, such numbers are the results.
            (Some(lone), None) if actual.members.len() > 1 => excuse(
                pairing.alias().unwrap_or(&pairing.name),
                actual.only_in(lone),
                [actual, expected],
            ),
            (None, Some(lone)) if expected.members.len() > 1 => {
                excuse(&pairing.name, expected.only_in(lone), [expected, actual])
            }
            _ => None,
        };
        reason.filter(|_| !rules.asks_for(&pairing.name))
    };
    let mut excused = Vec::new();
    pairings.retain(|pairing| match reason(pairing) {
        Some(reason) => {
            excused.push(pairing.not_compared(reason));
            false
        }
        None => true,
    });
    excused
}

/// An export leaves out what its outputs do not need. Only for an encoder's pooler do the names of
/// those outputs prove it, so any other weight that an export lacks is missing.
fn is_idle(name: &str, export: &NamedTensors) -> bool {
    const UNPOOLED: [&str; 3] = ["last_hidden_state", "token_embeddings", "sentence_embedding"];
    name.starts_with("pooler.")
        && !export.outputs.is_empty()
        && export.outputs.iter().all(|output| UNPOOLED.contains(&&output[..]))
}

/// If each input has one tensor, they are a pair whatever their names.
fn pair_lone_tensors(pairings: &mut Vec<Pairing>) {
    if let [actual @ Pairing { expected: None, .. }, expected @ Pairing { actual: None, .. }] =
        &mut pairings[..]
        && let Cow::Borrowed(name) = expected.name
    {
        let changes = actual.changes.get_or_insert_default();
        (actual.expected, changes.derived[1]) = (expected.expected, expected.take_derived(1));
        changes.alias.get_or_insert(name);
        pairings.pop();
    }
}

/// In a capture, `attn[1]` is a further output of `attn`. Whether a module returns one is its own
/// affair, as with the weights of attention, so long as the model's outputs are all there.
fn take_optional_outputs<'a>(pairings: &mut Vec<Pairing<'a>>, rules: &Matcher) -> Vec<Pairing<'a>> {
    let ran_on_both = |p: &&Pairing| p.members().filter(|m| m.step.is_some()).count() == 2;
    let mut modules: HashSet<_> =
        pairings.iter().filter(ran_on_both).map(|p| p.name.clone()).collect();
    modules.retain(|name| name.split('#').next() != Some("(model)"));
    let is_optional = |pairing: &mut Pairing| {
        let name = &pairing.name;
        name.split_once('[').is_some_and(|(module, _)| modules.contains(module))
            // An output that both sides have owes its gradient.
            && name.rsplit_once(".grad").is_none_or(|(output, _)| !modules.contains(output))
            && !rules.asks_for(name)
            && pairing.members().count() == 1
    };
    pairings.extract_if(.., is_optional).collect()
}

fn refuse_collisions(pairings: &[Pairing]) -> Result<()> {
    let mut seen = HashMap::with_capacity(pairings.len());
    for pairing @ Pairing { name, .. } in pairings {
        let own = pairing.alias().unwrap_or(name);
        if let Some(other) = seen.insert(&name[..], own) {
            let message = format!("{other:?} and {own:?} would both be named {name:?}");
            return Err(Error::new(ErrorCode::Usage, message));
        }
    }
    Ok(())
}
