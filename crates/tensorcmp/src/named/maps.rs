//! Giving actual's tensors the names and shapes that the maps say.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::entry::{Derived, Entry, as_misfit};
use crate::{
    Error, Result,
    rules::{Arranged, Map, Names, Template},
};

/// The names that fit one template, by the numbers of its shared placeholders and then by that of
/// the stacked one, which is 0 if it has none.
struct Fitting<'m> {
    template: &'m Template,
    shared: Vec<&'m str>,
    places: HashMap<Vec<u64>, BTreeMap<u64, usize>>,
}

/// A number for each shared placeholder.
type Binding<'m> = BTreeMap<&'m str, u64>;

impl<'m> Fitting<'m> {
    fn new(template: &'m Template, stacked: Option<&str>, names: &Names) -> Self {
        let mut places = HashMap::<_, BTreeMap<_, _>>::new();
        let is_shared = |name: &&str| Some(*name) != stacked;
        for (place, numbers) in names.matching(template) {
            let (shared, layer): (Vec<_>, Vec<_>) =
                template.placeholders().zip(numbers).partition(|(name, _)| is_shared(name));
            let key = shared.into_iter().map(|(_, number)| number).collect();
            places.entry(key).or_default().insert(layer.first().map_or(0, |x| x.1), place);
        }
        Self { template, shared: template.placeholders().filter(is_shared).collect(), places }
    }

    fn layers(&self, binding: &Binding) -> Option<&BTreeMap<u64, usize>> {
        self.places.get(&Vec::from_iter(self.shared.iter().map(|name| binding[name])))
    }
}

/// Returns whether each map has applied to anything. All of them see the same names.
pub(super) fn apply<'a>(maps: &[&Map], [actual, expected]: [&mut Vec<Entry<'a>>; 2]) -> Vec<bool> {
    if maps.is_empty() {
        return Vec::new();
    }
    let names = [&*actual, &*expected].map(|side| Names::new(side.iter().map(|x| &x.name[..])));
    let mut outcome =
        Outcome { is_used: vec![false; actual.len()], made: Vec::new(), to_cut: Vec::new() };
    let (mut applies, mut ties) = (Vec::new(), Vec::new());
    for &map in maps {
        if map.is_tied {
            let place = |side: usize, name| Some(names[side].matching(name).first()?.0);
            let places = place(0, &map.actual[0]).zip(place(1, &map.expected[0]));
            applies.push(places.is_some());
            ties.extend(places.map(|places| (map, places)));
            continue;
        }
        let stacked = map.stacked();
        let fitting = |side: usize| {
            let templates = [&map.actual, &map.expected][side].iter();
            Vec::from_iter(templates.map(|own| Fitting::new(own, stacked[side], &names[side])))
        };
        let (fitting, before) = ([0, 1].map(fitting), outcome.made.len());
        for binding in bindings(map, &fitting[0][0]) {
            outcome.add(map, &binding, &fitting, [actual, expected]);
        }
        applies.push(outcome.made.len() > before);
    }
    ties.into_iter().for_each(|(map, places)| outcome.tie(map, places, actual, expected));
    let Outcome { is_used, made, to_cut } = outcome;
    for (place, map) in to_cut {
        // Each rank's tensors come this way.
        if !expected[place].is_final() {
            let cut = |view: &_| Arranged::one(&map.expected_steps, view).map_err(as_misfit);
            expected[place].derive(cut).is_final = true;
        }
    }
    let mut is_used = is_used.into_iter();
    actual.retain(|_| is_used.next() == Some(false));
    actual.extend(made);
    applies
}

fn bindings<'m>(map: &'m Map, first: &Fitting<'m>) -> BTreeSet<Binding<'m>> {
    let Some(count) = map.each.values().next().map(Vec::len) else {
        let binding = |key: &Vec<u64>| first.shared.iter().copied().zip(key.clone()).collect();
        return first.places.keys().map(binding).collect();
    };
    (0..count).map(|k| map.each.iter().map(|(name, all)| (&name[..], all[k])).collect()).collect()
}

struct Outcome<'a, 'm> {
    is_used: Vec<bool>,
    made: Vec<Entry<'a>>,
    /// The places in expected that a map has steps for.
    to_cut: Vec<(usize, &'m Map)>,
}

impl<'a, 'm> Outcome<'a, 'm> {
    /// The pair goes by the name of the tensor that has no other partner.
    fn tie(
        &mut self,
        map: &'m Map,
        (source, mut target): (usize, usize),
        actual: &[Entry<'a>],
        expected: &mut Vec<Entry<'a>>,
    ) {
        let mut entry = actual[source].clone();
        if self.is_used[source] || expected.iter().any(|other| other.own == entry.name) {
            entry.name = expected[target].name.clone();
        } else {
            self.is_used[source] = true;
            // An earlier rank may have made the copy.
            let known = expected.iter().position(|other| other.name == entry.name);
            let copy = Entry { name: entry.name.clone(), ..expected[target].clone() };
            target = known.unwrap_or(expected.len());
            expected.extend(known.is_none().then_some(copy));
        }
        let (steps, own) = (map.steps.as_deref().unwrap_or_default(), entry.own);
        let derived = entry.derive(|view| Arranged::one(steps, view).map_err(as_misfit));
        (derived.is_final, derived.source) = (map.steps.is_some(), Some(own.into()));
        self.made.push(entry);
        self.to_cut.extend((!map.expected_steps.is_empty()).then_some((target, map)));
    }

    /// A map does nothing unless actual has all that it names.
    fn add(
        &mut self,
        map: &'m Map,
        binding: &Binding,
        [sources, targets]: &[Vec<Fitting>; 2],
        [actual, expected]: [&[Entry<'a>]; 2],
    ) -> Option<()> {
        let row =
            |layer| sources.iter().map(|own| own.layers(binding)?.get(layer).copied()).collect();
        let places: Vec<Vec<usize>> =
            sources[0].layers(binding)?.keys().map(row).collect::<Option<_>>()?;
        places.iter().flatten().for_each(|&place| self.is_used[place] = true);
        let all = || places.iter().flatten().map(|&place| &actual[place]);
        let first = all().find(|entry| entry.view().is_err()).unwrap_or(&actual[places[0][0]]);

        let view = |&place: &usize| actual[place].view().cloned().map_err(Error::clone);
        let rows: Result<_> = places.iter().map(|row| row.iter().map(view).collect()).collect();
        let steps = map.steps.as_deref().unwrap_or_default();
        let arranged = rows.and_then(|rows| Arranged::by(steps, rows).map_err(as_misfit));

        let known = targets[0].layers(binding);
        let start = known.and_then(|layers| layers.keys().next().copied()).unwrap_or(0);
        let count = arranged.as_ref().map_or(known.map_or(1, BTreeMap::len), |own| own.rows.len());
        for (row, layer) in (0..count).zip(start..) {
            for (part, target) in targets.iter().enumerate() {
                let partner = target.layers(binding).and_then(|layers| layers.get(&layer).copied());
                let filled = || target.template.fill(|name| *binding.get(name).unwrap_or(&layer));
                let name = partner.map_or_else(|| filled().into(), |k| expected[k].name.clone());
                let view = arranged.as_ref().map(|own| own.rows[row][part].clone());
                let mut derived = Derived::new(view.map_err(Error::clone));
                derived.is_final = map.steps.is_some();
                derived.source = Some(listed(&Vec::from_iter(all().map(|entry| entry.own))));
                let cut_off = arranged.iter().flat_map(|own| &own.cut_off);
                derived.cut_off.extend(cut_off.map(|part| format!("{}{part}", first.own)));
                self.made.push(Entry { name, derived: Some(derived), ..*first });
                self.to_cut
                    .extend(partner.filter(|_| !map.expected_steps.is_empty()).zip(Some(map)));
            }
        }
        Some(())
    }
}

fn listed(names: &[&str]) -> String {
    match names {
        [first, _, _, _, .., last] => format!("{first} to {last}"),
        few => few.join(", "),
    }
}
