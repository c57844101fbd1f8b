//! Which tensor of actual goes with which of expected, and in what order.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use super::{Member, NamedTensors, accounts::excuse, model_inputs::is_model_input, natural_key};
use crate::{
    Error, ErrorCode, NotCompared, Result, Side, TensorView,
    rules::{Matcher, NameRule, arrange},
};

/// One name, and what each input has under it.
#[derive(Clone)]
pub(super) struct Pairing<'a> {
    pub name: Cow<'a, str>,
    /// The pair's other name, if it has two: actual's own, or that of a lone expected.
    pub alias: Option<&'a str>,
    pub actual: Option<&'a Member<'a>>,
    pub expected: Option<&'a Member<'a>>,
    pub rules: Vec<&'a NameRule>,
    /// Actual, if a rule transposes or reshapes it.
    pub arranged: Option<Box<Result<TensorView<'a>>>>,
}

pub(super) struct Pairings<'a> {
    /// In the recorded order, or else in natural order.
    pub selected: Vec<Pairing<'a>>,
    pub ignored: usize,
    pub rules: &'a Matcher<'a>,
    /// The names among those ignored that are optional outputs.
    pub optional: Vec<Cow<'a, str>>,
    /// Those among the ignored that no rule left out.
    pub excused: Vec<NotCompared>,
}

impl<'a> Pairing<'a> {
    fn new(name: impl Into<Cow<'a, str>>, sides: [Option<&'a Member<'a>>; 2]) -> Self {
        let [actual, expected] = sides;
        Self { name: name.into(), alias: None, actual, expected, rules: Vec::new(), arranged: None }
    }

    pub(super) fn names(&self) -> Vec<&str> {
        [&self.name[..]].into_iter().chain(self.alias).collect()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &'a Member<'a>> {
        self.actual.into_iter().chain(self.expected)
    }

    /// Those of actual and expected that are there and can be read.
    pub(super) fn views(&self) -> [Option<&TensorView<'a>>; 2] {
        let arranged = self.arranged.as_deref().and_then(|view| view.as_ref().ok());
        let view = |side: Option<&'a Member<'a>>| side?.tensor.as_ref().ok();
        [arranged.or(view(self.actual)), view(self.expected)]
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
) -> Result<Pairings<'a>> {
    let mut all = match_names(actual, expected, rules)?;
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
    if !(actual.names_matter && expected.names_matter) {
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
    // That two runs had the same inputs is no result.
    if all.iter().all(|pairing| pairing.is_model_input() && !rules.has_only()) {
        return Err(nothing("a tensor that is not ignored".into()));
    }
    refuse_collisions(&all).map_err(|error| error.at(&actual.source))?;
    for pairing in &mut all {
        pairing.rules = rules.rules_for(&pairing.names());
        if let (Some(Ok(tensor)), Some(_)) = (pairing.actual.map(|m| &m.tensor), pairing.expected) {
            pairing.arranged = arrange(tensor, &pairing.rules).map(Box::new);
        }
    }
    let step = |side: Option<&Member>| side.and_then(|member| member.step).unwrap_or(usize::MAX);
    all.sort_by_cached_key(|p| (step(p.actual), step(p.expected), natural_key(&p.name)));
    Ok(Pairings { ignored: count - all.len(), selected: all, rules, optional, excused })
}

fn match_names<'a>(
    actual: &'a NamedTensors,
    expected: &'a NamedTensors,
    rules: &Matcher,
) -> Result<Vec<Pairing<'a>>> {
    let mut pairings = (actual.members.iter())
        .map(|(own, member)| {
            let renamed = rules
                .renamed(own)?
                .filter(|new| new[..] != own[..] && !is_model_input(own, member));
            let alias = renamed.is_some().then_some(&own[..]);
            let name = renamed.map_or(Cow::from(&own[..]), Cow::from);
            let sides = [Some(&**member), expected.member(&name)];
            Ok(Pairing { alias, ..Pairing::new(name, sides) })
        })
        .collect::<Result<Vec<_>>>()?;
    let mut taken: Vec<_> = pairings.iter().map(|pairing| &pairing.name[..]).collect();
    taken.sort_unstable();
    let missing: Vec<_> = (expected.members.iter())
        .filter(|(name, _)| taken.binary_search(&&name[..]).is_err())
        .map(|(name, member)| Pairing::new(&name[..], [None, Some(member)]))
        .collect();
    pairings.extend(missing);
    Ok(pairings)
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
            // Where there is nothing else, such numbers are the results.
            (Some(lone), None) if actual.members.len() > 1 => {
                excuse(pairing.alias.unwrap_or(&pairing.name), lone.only_in, [actual, expected])
            }
            (None, Some(lone)) if expected.members.len() > 1 => {
                excuse(&pairing.name, lone.only_in, [expected, actual])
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

/// If each input has one tensor, they are a pair whatever their names.
fn pair_lone_tensors(pairings: &mut Vec<Pairing>) {
    if let [actual @ Pairing { expected: None, .. }, expected @ Pairing { actual: None, .. }] =
        &mut pairings[..]
        && let Cow::Borrowed(name) = expected.name
    {
        actual.expected = expected.expected;
        actual.alias = actual.alias.or(Some(name));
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
    for Pairing { name, alias, .. } in pairings {
        let own = alias.unwrap_or(name);
        if let Some(other) = seen.insert(&name[..], own) {
            let message = format!("{other:?} and {own:?} would both be named {name:?}");
            return Err(Error::new(ErrorCode::Usage, message));
        }
    }
    Ok(())
}
