//! What would pair the names that found no partner. The work is linear in the number of names.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{
    model_inputs::Calls,
    pairing::{Pairing, Pairings},
};
use crate::{
    Operands, Report, Rules, Suggestion, TensorView, case::Case, criteria::Exact, goal::Goal,
    options::Options, report::Count, scan::Hardware,
};

/// The most parts of a name, between dots or slashes, that a prefix may have.
const PREFIX_PARTS: usize = 4;
const MOST_PREFIXES: usize = 3;
/// Each costs a reading of two tensors.
const MOST_CONTENT_CHECKS: usize = 100;
const FINGERPRINT_SAMPLES: usize = 16;

/// A tensor, with 0 for actual's and 1 for expected's.
#[derive(Clone, Copy)]
struct Named<'a> {
    side: usize,
    name: &'a str,
    tensor: &'a TensorView<'a>,
}

pub(super) fn suggest(
    pairings: &Pairings,
    calls: &Calls,
    report: &Report,
    hardware: Hardware,
) -> Vec<Suggestion> {
    let rules = pairings.rules.rules;
    let Pairings { selected: pairings, optional, .. } = pairings;
    let alone = pairings.iter().filter(|pairing| pairing.members().count() < 2);
    let mut unpaired: Vec<_> = alone.flat_map(sides).collect();
    let mut suggestions: Vec<_> =
        std::iter::from_fn(|| take_prefix(&mut unpaired)).take(MOST_PREFIXES).collect();
    suggestions.extend(content(&unpaired).filter(|_| !rules.by_content && !rules.ranks));
    let shapes: HashSet<_> = unpaired.iter().map(|named| named.tensor.shape()).collect();
    let candidates =
        pairings.iter().flat_map(sides).filter(|named| shapes.contains(named.tensor.shape()));
    suggestions.extend(same_content(&unpaired, candidates, hardware));
    suggestions.extend(transposes(pairings));
    suggestions.extend(padding(calls, report));
    suggestions.extend(unused_rules(pairings, rules));
    suggestions.extend(optional.first().map(|first| {
        let count = Count(optional.len() as u64).of("output", "outputs");
        let message =
            format!("ignored {count} that a module returns in some runs only, such as {first}");
        Suggestion { code: "optional_output", message }
    }));
    suggestions
}

/// For names that are too many to mend one by one.
fn content(unpaired: &[Named]) -> Option<Suggestion> {
    const MANY: usize = 4;
    let are_many = |side| unpaired.iter().filter(|named| named.side == side).count() >= MANY;
    let message = "--pair content would pair the unpaired by their shapes and values";
    (are_many(0) && are_many(1)).then(|| Suggestion { code: "content", message: message.into() })
}

/// For a failure in a padded batch that was compared with no mask.
fn padding(calls: &Calls, report: &Report) -> Option<Suggestion> {
    const KEYWORD: &str = "attention_mask";
    let is_masked =
        report.tensors.iter().any(|tensor| tensor.compared.is_some_and(|n| n < tensor.elements));
    let mask = calls.inputs(KEYWORD).next()?.tensor.as_ref().ok()?;
    let is_padded =
        || mask.dtype().is_integer() && mask.values(0..mask.len()).any(|flag| flag.real() == 0.0);
    (report.summary.different > 0
        && report.differing_inputs.is_empty()
        && !is_masked
        && is_padded())
    .then(|| {
        let message = format!("the batch is padded; --where {KEYWORD} leaves the padding out");
        Suggestion { code: "padding", message }
    })
}

fn sides<'a>(pairing: &'a Pairing) -> impl Iterator<Item = Named<'a>> {
    let views = pairing.views().into_iter().enumerate();
    views.filter_map(|(side, view)| Some(Named { side, name: &pairing.name, tensor: view? }))
}

/// Each way to cut a name into a prefix and the rest, shortest prefix first.
fn cuts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends = name.match_indices(['.', '/']).map(|(at, _)| at + 1).take(PREFIX_PARTS);
    [0].into_iter().chain(ends).map(|end| name.split_at(end))
}

/// The change of prefix that pairs the most names, which it takes out of `unpaired`.
fn take_prefix(unpaired: &mut Vec<Named>) -> Option<Suggestion> {
    let of_side = |side| unpaired.iter().filter(move |named| named.side == side);
    // An ending that several names share, such as `weight`, says nothing.
    let mut prefixes = HashMap::new();
    for (prefix, rest) in of_side(1).flat_map(|named| cuts(named.name)) {
        prefixes.entry(rest).and_modify(|known| *known = None).or_insert(Some(prefix));
    }
    let mut votes = HashMap::<_, usize>::new();
    for named in of_side(0) {
        let change = |(old, rest)| Some((old, (*prefixes.get(rest)?)?));
        if let Some(change) = cuts(named.name).find_map(change) {
            *votes.entry(change).or_default() += 1;
        }
    }
    let ((old, new), _) = votes.into_iter().max_by_key(|&(change, n)| (n, Reverse(change)))?;
    let endings = |side, prefix| {
        let names = of_side(side).filter_map(|named| named.name.strip_prefix(prefix));
        names.collect::<HashSet<_>>()
    };
    let shared = &endings(0, old) & &endings(1, new);
    // One name with another start, such as `fc.weight` for `head.weight`, is likely a coincidence.
    if shared.len() == 1 && !old.is_empty() && !new.is_empty() {
        return None;
    }
    unpaired.retain(|named| {
        !named.name.strip_prefix([old, new][named.side]).is_some_and(|rest| shared.contains(rest))
    });
    let cause = match (old, new) {
        (_, "") => format!("actual's names have the attribute prefix {old:?}"),
        ("", _) => format!("actual's names lack the prefix {new:?}"),
        _ => format!("actual's names have the prefix {old:?} for {new:?}"),
    };
    let (flag, count) = (rename(old, "", new), Count(shared.len() as u64));
    Some(Suggestion { code: "prefix", message: format!("{cause}: {flag} would pair {count}") })
}

/// The flag that replaces a start of a name, ready for a shell. `end` follows the regex.
fn rename(old: &str, end: &str, new: &str) -> String {
    let (old, new) = (regex_lite::escape(old), new.replace('$', "$$"));
    format!("--rename {}", quoted(&format!("^{old}{end}={new}")))
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Equal for tensors of equal values. Also says whether they look constant.
fn fingerprint(tensor: &TensorView) -> (u64, bool) {
    let indices = (0..FINGERPRINT_SAMPLES.min(tensor.len()))
        .map(|k| k * tensor.len().div_ceil(FINGERPRINT_SAMPLES) % tensor.len());
    let samples = tensor.gather(&Vec::from_iter(indices));
    let samples: Vec<_> = samples.iter().map(|value| (value.real() + 0.0).to_bits()).collect();
    let mut hasher = DefaultHasher::new();
    (tensor.shape(), &samples).hash(&mut hasher);
    (hasher.finish(), samples.iter().all(|&sample| sample == samples[0]))
}

fn same_content<'a>(
    unpaired: &[Named<'a>],
    candidates: impl Iterator<Item = Named<'a>>,
    hardware: Hardware,
) -> Vec<Suggestion> {
    /// Enough for a tensor, its twins on both sides, and a sign that there are more.
    const MOST_ALIKE: usize = 8;
    let mut alike = HashMap::<_, Vec<Named>>::new();
    for candidate in candidates.filter(|candidate| !candidate.tensor.is_empty()) {
        let group = alike.entry(fingerprint(candidate.tensor)).or_default();
        group.extend((group.len() < MOST_ALIKE).then_some(candidate));
    }
    let exact =
        &Options { criteria: vec![Exact::new().equal_nan(true).into()], ..Options::default() };
    // The names that have no partner, nor one from an earlier suggestion.
    let mut free: HashSet<_> = unpaired.iter().map(|named| named.name).collect();
    let (mut suggestions, mut checks) = (Vec::new(), 0);
    for own in unpaired {
        if checks >= MOST_CONTENT_CHECKS || !free.contains(own.name) {
            continue;
        }
        let key @ (_, is_constant) = fingerprint(own.tensor);
        let mut twins: Vec<_> = (alike.get(&key).into_iter().flatten())
            .filter(|twin| !free.contains(twin.name) || twin.side != own.side)
            .collect();
        // Many biases are all zero, with nothing else in common.
        if is_constant && twins.iter().any(|twin| twin.name != twins[0].name) {
            continue;
        }
        twins.sort_by_key(|twin| !free.contains(twin.name));
        let Some(twin) = twins.into_iter().find(|twin| {
            checks += 1;
            let case = Case::alone(exact, Operands::of(own.tensor, twin.tensor), Goal::Verdict);
            case.and_then(|case| case.passes(hardware, Goal::Verdict)) == Ok(true)
        }) else {
            continue;
        };
        let remedy = if !free.remove(twin.name) {
            format!(", as tied weights do: --ignore {}", quoted(own.name))
        } else {
            free.remove(own.name);
            let (actual, expected) = if own.side == 0 { (own, twin) } else { (twin, own) };
            format!(": {}", rename(actual.name, "$", expected.name))
        };
        let message = format!("{} has the same content as {}{remedy}", own.name, twin.name);
        suggestions.push(Suggestion { code: "same_content", message });
    }
    suggestions
}

fn transposes(pairings: &[Pairing]) -> Option<Suggestion> {
    let mut reversed = pairings.iter().filter(|pairing| {
        let [Some(a), Some(e)] = pairing.views().map(|view| view.map(TensorView::shape)) else {
            return false;
        };
        a != e && a.iter().rev().eq(e)
    });
    let first = &reversed.next()?.name;
    let others = match reversed.count() {
        0 => " has".into(),
        more => format!(" and {} more have", Count(more as u64)),
    };
    let message =
        format!("{first}{others} the axes reversed: a rule in --config can set transpose = true");
    Some(Suggestion { code: "transpose", message })
}

fn unused_rules(pairings: &[Pairing], rules: &Rules) -> impl Iterator<Item = Suggestion> {
    let used: HashSet<_> =
        pairings.iter().flat_map(|p| &p.rules).map(|&rule| std::ptr::from_ref(rule)).collect();
    let unused =
        rules.by_name.iter().filter(move |&rule| !used.contains(&std::ptr::from_ref(rule)));
    unused.map(|rule| Suggestion {
        code: "unused_rule",
        message: format!("{} matches no tensor", rule.title()),
    })
}
