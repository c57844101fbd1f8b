//! The ranks of a tensor-parallel run, joined into the tensors that they share.

use std::collections::{BTreeMap, HashMap};

use super::{
    NamedTensors,
    entry::{Derived, Entry, Notes, Ranks, as_misfit},
    natural_key,
    sample::Sample,
};
use crate::{
    Criterion, Error, ErrorCode, Operands, Pattern, Result, TensorView,
    case::Case,
    criteria::Exact,
    goal::Goal,
    options::Options,
    rules::{Arranged, Cut, Matcher, Sharding, Step, Template, steps},
    scan::Hardware,
};

pub(super) const SAMPLE_SIDE: usize = 32;

/// The most heads of Q that share one of K and V.
const MOST_GROUPED: usize = 16;

/// A rank's number, and its tensors under their names there.
pub(super) type Rank<'a> = (u64, Vec<Entry<'a>>);

/// Parts actual's tensors by the start of their names, which is a file's or a container's key.
pub(super) fn separate<'a>(
    actual: &'a NamedTensors<'a>,
    expected: &'a NamedTensors<'a>,
) -> Result<Vec<Rank<'a>>> {
    let refuse = |cause: String| Err(Error::new(ErrorCode::Usage, cause).at(&actual.source));
    let is_files =
        !actual.formats.is_empty() || actual.members.keys().all(|name| name.contains('/'));
    let mut ranks = BTreeMap::<_, (&str, Vec<_>)>::new();
    for entry in Entry::all(actual) {
        let name = entry.own;
        let ends_start = |c| if is_files { c == '/' } else { c == '.' || c == '[' };
        let (start, rest) = match name.char_indices().skip(1).find(|&(_, c)| ends_start(c)) {
            Some((at, '[')) => name.split_at(at),
            Some((at, _)) => (&name[..at], &name[at + 1..]),
            None => (name, ""),
        };
        let entry = Entry { name: rest.into(), own: rest, ..entry };
        ranks.entry((natural_key(start), start)).or_insert((start, Vec::new())).1.push(entry);
    }
    // As with any two inputs of one tensor each, their names are likely an accident.
    if let Some((only, _)) = expected.lone().filter(|_| actual.members.len() == ranks.len()) {
        let entries = ranks.values_mut().flat_map(|(_, entries)| entries);
        let names_matter = actual.names_matter && expected.names_matter;
        for entry in entries.filter(|entry| entry.own.is_empty() || !names_matter) {
            (entry.name, entry.own) = (only.into(), only);
        }
    }
    let cuts: Vec<_> = ranks.values().map(|(start, _)| Cut::of(start)).collect();
    let starts = || ranks.values().map(|(start, _)| *start).take(3).collect::<Vec<_>>().join(", ");
    let Some(first) = cuts
        .first()
        .filter(|x| !x.digits.is_empty() && cuts.iter().all(|own| own.words == x.words))
    else {
        return refuse(format!(
            "ranks needs a file for each rank, with names that differ only in its number, \
             but finds {}",
            starts()
        ));
    };
    let varies = |&place: &usize| cuts.iter().any(|own| own.digits[place] != first.digits[place]);
    let numbers: Vec<_> = match (0..first.digits.len()).filter(varies).collect::<Vec<_>>()[..] {
        [] => vec![0],
        [place] => cuts.iter().map(|own| own.number(place)).collect(),
        _ => {
            return refuse(format!(
                "the names of its ranks differ in more than one number: {}",
                starts()
            ));
        }
    };
    if let Some(gap) = numbers.windows(2).find(|pair| pair[1] != pair[0] + 1) {
        return refuse(format!("rank {} is missing", gap[0] + 1));
    }
    Ok(numbers.into_iter().zip(ranks.into_values().map(|(_, entries)| entries)).collect())
}

/// What the ranks have under one name.
struct Shared<'a, 'e> {
    parts: Vec<(u64, Entry<'a>)>,
    expected: Option<&'e TensorView<'a>>,
    stated: Option<Sharding>,
    /// The criteria of a rule for the name.
    criteria: Vec<Criterion>,
    /// What the shapes and values suggest.
    found: Option<Sharding>,
}

/// The layers of a model are all shared in one way, so each takes the way that most of them suggest.
pub(super) fn join<'a>(
    ranks: Vec<Rank<'a>>,
    expected: &[Entry<'a>],
    rules: &Matcher,
    hardware: Hardware,
    notes: &mut Notes,
) -> Result<Vec<Entry<'a>>> {
    let numbers: Vec<_> = ranks.iter().map(|(number, _)| *number).collect();
    let expected: HashMap<_, _> = expected.iter().map(|entry| (&entry.name[..], entry)).collect();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (number, entries) in ranks {
        entries
            .into_iter()
            .for_each(|x| by_name.entry(x.name.to_string()).or_default().push((number, x)));
    }
    let (mut layers, mut joined) = (BTreeMap::<_, Vec<Shared>>::new(), Vec::new());
    for (name, mut parts) in by_name {
        hardware.go_on()?;
        let names = [&name[..], parts[0].1.own];
        if !rules.selects(&names) || parts.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            // Two of one rank's names that have become one are refused later.
            let first = parts[0].0;
            joined.extend(
                parts.into_iter().filter(|x| x.0 == first || rules.selects(&names)).map(|x| x.1),
            );
            continue;
        }
        let own_rules = rules.rules_for(&names);
        parts.iter_mut().for_each(|(_, entry)| entry.arrange(&own_rules));
        let mut shared = Shared {
            parts,
            expected: expected.get(&name[..]).and_then(|entry| entry.view().ok()),
            stated: own_rules.iter().find_map(|rule| rule.sharding.clone()),
            criteria: own_rules
                .iter()
                .map(|x| x.criteria.clone())
                .find(|x| !x.is_empty())
                .unwrap_or_default(),
            found: None,
        };
        shared.found = shared.stated.clone().or_else(|| shared.suggest());
        let cut = Cut::of(&name);
        layers
            .entry(Template::of(&cut, |k| (k == 0).then(|| "n".into())).to_string())
            .or_default()
            .push(shared);
    }
    for (template, layers) in layers {
        let usual = usual_ways(&layers);
        let name =
            if let [only] = &layers[..] { only.parts[0].1.name.to_string() } else { template };
        let mut counts = BTreeMap::<_, u64>::new();
        for shared in layers {
            let way = shared
                .stated
                .clone()
                .or_else(|| Some(usual[&axis_of(shared.found.as_ref()?)].clone()));
            way.iter().for_each(|way| *counts.entry(in_words(way)).or_default() += 1);
            joined.push(shared.entry(way, &numbers, hardware)?);
        }
        notes.patterns.extend(counts.into_iter().map(|(step, count)| Pattern {
            origin: "ranks",
            actual: vec![name.clone()],
            expected: vec![name.clone()],
            steps: vec![step],
            count,
            note: None,
        }));
    }
    Ok(joined)
}

/// The shapes alone settle this much.
fn axis_of(way: &Sharding) -> Option<usize> {
    if let Sharding::Joined { axis, .. } = way { Some(*axis) } else { None }
}

/// In a tie, the plainer way is taken, under which the other layers fail.
fn usual_ways(layers: &[Shared]) -> HashMap<Option<usize>, Sharding> {
    let mut votes = HashMap::<_, usize>::new();
    layers
        .iter()
        .filter_map(|own| own.found.as_ref())
        .for_each(|way| *votes.entry(way).or_default() += 1);
    let intricacy = |way: &Sharding| match way {
        Sharding::Replicated => 0,
        Sharding::Summed => 1,
        Sharding::Joined { sizes, .. } => {
            sizes.iter().fold(sizes.len(), |x, y| x.saturating_add(*y))
        }
    };
    let mut votes = Vec::from_iter(votes);
    votes.sort_by_key(|&(way, count)| (count, usize::MAX - intricacy(way)));
    votes.into_iter().map(|(way, _)| (axis_of(way), way.clone())).collect()
}

fn in_words(way: &Sharding) -> String {
    match way {
        Sharding::Replicated => "replicated on the ranks".into(),
        Sharding::Summed => "sum the ranks".into(),
        Sharding::Joined { axis, sizes } if sizes.len() == 1 => {
            format!("join the ranks on axis {axis}")
        }
        Sharding::Joined { axis, sizes } => {
            format!("join the ranks on axis {axis}, in {} fused parts", sizes.len())
        }
    }
}

/// Each of the fused parts in turn, with every rank's piece of it.
pub(super) fn pieces<'a>(
    parts: &[(u64, TensorView<'a>)],
    axis: usize,
    sizes: &[usize],
) -> Result<Vec<(u64, TensorView<'a>)>> {
    let split: Vec<_> =
        parts.iter().map(|(_, part)| steps::split(part, axis, sizes)).collect::<Result<_>>()?;
    let fused =
        |k: usize| parts.iter().zip(&split).map(move |((rank, _), own)| (*rank, own[k].clone()));
    Ok((0..sizes.len()).flat_map(fused).collect())
}

fn concatenated<'a>(
    parts: &[(u64, TensorView<'a>)],
    axis: usize,
    sizes: &[usize],
) -> Result<TensorView<'a>> {
    steps::join(
        &Vec::from_iter(pieces(parts, axis, sizes)?.into_iter().map(|(_, piece)| piece)),
        axis,
    )
}

fn summed<'a>(parts: &[(u64, TensorView<'a>)]) -> Result<TensorView<'a>> {
    TensorView::summed(
        parts.iter().map(|(_, part)| part.clone()).collect(),
        0.0,
        parts[0].1.dtype(),
    )
}

fn misfit(cause: String) -> Error {
    Error::new(ErrorCode::ShapeMismatch, cause)
}

impl<'a> Shared<'a, '_> {
    fn views(&self) -> Result<Vec<(u64, TensorView<'a>)>> {
        self.parts
            .iter()
            .map(|(rank, entry)| Ok((*rank, entry.view().map_err(Error::clone)?.clone())))
            .collect()
    }

    fn suggest(&self) -> Option<Sharding> {
        let (parts, expected) = (self.views().ok()?, self.expected?);
        let mut axes = Vec::new();
        for (_, part) in &parts {
            (part.shape().len() == expected.shape().len()).then_some(())?;
            axes.extend(
                (0..part.shape().len()).filter(|&k| part.shape()[k] != expected.shape()[k]),
            );
        }
        let wanted = Sample::of(expected, SAMPLE_SIDE);
        let distance = |view: Result<TensorView>| {
            let view = view.ok().filter(|view| view.shape() == expected.shape());
            view.map_or(f64::INFINITY, |view| wanted.distance(&Sample::of(&view, SAMPLE_SIDE)))
        };
        let Some(&axis) = axes.first() else {
            let samples: Vec<_> =
                parts.iter().map(|(_, part)| Sample::of(part, SAMPLE_SIDE)).collect();
            let alone =
                samples.iter().map(|own| wanted.distance(own)).fold(f64::INFINITY, f64::min);
            let is_whole = samples.iter().any(|own| wanted.nearness(own).is_some());
            let are_alike = samples.iter().all(|own| samples[0].nearness(own).is_some());
            let are_equal = samples.iter().all(|own| own.values == samples[0].values);
            // Neither a replica that is zero nor replicas that are all too small may pass for a sum.
            let is_replicated =
                are_equal || (is_whole || are_alike) && alone <= 2.0 * distance(summed(&parts));
            return Some(if is_replicated { Sharding::Replicated } else { Sharding::Summed });
        };
        let plain = distance(concatenated(&parts, axis, &[1]));
        // A gate with its up projection, or Q with K and V. Rounding alone calls for no search.
        let fusions = [vec![1, 1]].into_iter().chain((1..=MOST_GROUPED).map(|q| vec![q, 1, 1]));
        let fusions = fusions.take_while(|_| plain > wanted.norm_about(0.0) / 256.0);
        let fused = fusions.map(|sizes| (distance(concatenated(&parts, axis, &sizes)), sizes));
        let best = fused.filter(|own| own.0 < plain / 8.0).min_by(|x, y| x.0.total_cmp(&y.0));
        Some(Sharding::Joined { axis, sizes: best.map_or(vec![1], |(_, sizes)| sizes) })
    }

    fn entry(self, way: Option<Sharding>, ranks: &[u64], hardware: Hardware) -> Result<Entry<'a>> {
        let unreadable = self.parts.iter().find(|(_, entry)| entry.view().is_err());
        let mut entry = unreadable.unwrap_or(&self.parts[0]).1.clone();
        if unreadable.is_some() || self.expected.is_none() {
            return Ok(entry);
        }
        let mut derived = Derived::new(Err(misfit(String::new())));
        derived.view = self.put_together(way, ranks, hardware, &mut derived).map_err(as_misfit);
        hardware.go_on()?;
        if let Some(earlier) = entry.derived {
            derived.source = earlier.source;
            derived.cut_off.extend(earlier.cut_off);
        }
        derived.is_final = true;
        entry.derived = Some(derived);
        Ok(entry)
    }

    fn put_together(
        &self,
        way: Option<Sharding>,
        ranks: &[u64],
        hardware: Hardware,
        derived: &mut Derived<'a>,
    ) -> Result<TensorView<'a>> {
        let (parts, expected) = (self.views()?, self.expected.expect("it has a partner"));
        let lacking = ranks.iter().find(|&rank| parts.iter().all(|(own, _)| own != rank));
        if let Some(rank) = lacking.filter(|_| self.stated.is_none()) {
            return Err(misfit(format!(
                "rank {rank} lacks it; if that is meant, a rule can say how the ranks share it"
            )));
        }
        let shapes = || {
            let each: Vec<_> = parts
                .chunk_by(|x, y| x.1.shape() == y.1.shape())
                .map(|alike| match alike {
                    [(first, view), .., (last, _)] => {
                        format!("ranks {first} to {last} have {:?}", view.shape())
                    }
                    _ => format!("rank {} has {:?}", alike[0].0, alike[0].1.shape()),
                })
                .collect();
            misfit(format!(
                "shape mismatch: {}, and expected is {:?}",
                each.join(", "),
                expected.shape()
            ))
        };
        let way = way.ok_or_else(shapes)?;
        let axis = axis_of(&way);
        let fits = |(_, part): &(u64, TensorView)| {
            let mut extents = part.shape().iter().zip(expected.shape()).enumerate();
            part.shape().len() == expected.shape().len()
                && extents.all(|(k, (x, y))| x == y || Some(k) == axis)
        };
        if !parts.iter().all(fits) || axis.is_some_and(|axis| axis >= expected.shape().len()) {
            return Err(shapes());
        }
        let total = |parts: &[(u64, TensorView)], axis: usize| {
            parts.iter().map(|x| x.1.shape()[axis]).sum::<usize>()
        };
        let is_even = parts.iter().all(|x| x.1.shape() == parts[0].1.shape());
        // With fewer heads of K and V than ranks, neighbouring ranks have the same.
        let copies = match axis {
            None if way == Sharding::Summed => 1,
            None => parts.len(),
            Some(axis) => {
                let (total, wanted) = (total(&parts, axis), expected.shape()[axis].max(1));
                Some(total / wanted)
                    .filter(|&n| {
                        is_even && n > 0 && total == n * wanted && parts.len().is_multiple_of(n)
                    })
                    .unwrap_or(1)
            }
        };
        for replicas in parts.chunks(copies) {
            if let Some((astray, model)) = self.astray(replicas, hardware)? {
                derived.ranks =
                    Some(Ranks::Astray(astray.iter().map(|(rank, _)| *rank).collect(), model));
                return Ok(astray[0].1.clone());
            }
        }
        let distinct: Vec<_> = parts.iter().step_by(copies).cloned().collect();
        let view = match way {
            Sharding::Replicated => distinct[0].1.clone(),
            Sharding::Summed => summed(&distinct)?,
            Sharding::Joined { axis, ref sizes } => {
                let (whole, wanted) =
                    (concatenated(&distinct, axis, sizes)?, expected.shape()[axis]);
                // A vocabulary is padded so that the ranks can share it evenly.
                let padding = total(&distinct, axis).checked_sub(wanted);
                padding
                    .filter(|&n| {
                        n == 0 || is_even && sizes.len() == 1 && n < distinct[0].1.shape()[axis]
                    })
                    .ok_or_else(shapes)?;
                let (view, cut_off) =
                    Arranged::one(&[Step::Slice { axis, start: 0, stop: Some(wanted) }], &whole)?;
                derived
                    .cut_off
                    .extend(cut_off.iter().map(|part| format!("{}{part}", self.parts[0].1.own)));
                view
            }
        };
        derived.ranks = Some(Ranks::Shared(way, if axis.is_some() { distinct } else { parts }));
        Ok(view)
    }

    /// The replicas that differ from the one that is most likely right, and that one.
    #[expect(clippy::type_complexity)]
    fn astray(
        &self,
        replicas: &[(u64, TensorView<'a>)],
        hardware: Hardware,
    ) -> Result<Option<(Vec<(u64, TensorView<'a>)>, (u64, TensorView<'a>))>> {
        let exact = || vec![Exact::new().equal_nan(true).into()];
        let criteria = if self.criteria.is_empty() { exact() } else { self.criteria.clone() };
        let (strict, usual) = (Options { criteria, ..Options::default() }, Options::default());
        let passes = |options, x: &TensorView<'a>, y: &TensorView<'a>| {
            Case::alone(options, Operands::of(x, y), Goal::Verdict)?.passes(hardware, Goal::Verdict)
        };
        let mut camps: Vec<Vec<(u64, TensorView)>> = Vec::new();
        'replicas: for replica in replicas {
            for camp in &mut camps {
                if passes(&strict, &replica.1, &camp[0].1)? {
                    camp.push(replica.clone());
                    continue 'replicas;
                }
            }
            camps.push(vec![replica.clone()]);
        }
        if camps.len() == 1 {
            return Ok(None);
        }
        let is_right = |view| self.expected.is_some_and(|x| passes(&usual, view, x) == Ok(true));
        let best =
            (0..camps.len()).rev().max_by_key(|&k| (is_right(&camps[k][0].1), camps[k].len()));
        let model = camps.remove(best.unwrap_or(0)).swap_remove(0);
        let mut astray = camps.concat();
        astray.sort_by_key(|(rank, _)| *rank);
        Ok(Some((astray, model)))
    }
}
