//! The rounds of the search, and the choice among candidates.

use std::collections::{HashMap, HashSet};

use super::{
    align,
    candidate::Candidate,
    group::{Group, Item, Named},
    habits, index,
    link::Link,
    trial::{self, Kin, stem},
    words::is_embedding,
};
use crate::{
    Result, TensorView,
    named::{
        entry::{Entry, Notes},
        model_inputs::is_model_input,
        natural_key,
    },
    rules::{Matcher, Names, steps_of},
    scan::Hardware,
};

/// Each settles one tier of candidates, or those that lost their parts to better ones.
const MOST_ROUNDS: usize = 12;

/// T5 has three names for its embedding, besides its output layer.
const MOST_EMBEDDINGS: usize = 8;

const UNSUPPORTED: &str =
    "no values agree, so the shapes and the likeness of the names have decided";

/// Adds maps for what is not yet paired to `notes`. `all` are the names that maps will meet.
pub(in crate::named) fn find_maps(
    entries: &[Vec<Entry>; 2],
    all: &[Names; 2],
    rules: &Matcher,
    hardware: Hardware,
    notes: &mut Notes,
) -> Result<()> {
    let by_name = entries
        .each_ref()
        .map(|side| HashMap::<_, _>::from_iter(side.iter().map(|x| (&x.name[..], x))));
    let (mut free, mut paired) = ([Vec::new(), Vec::new()], Vec::new());
    for side in 0..2 {
        for (entry, view) in entries[side].iter().filter_map(|entry| Some((entry, open(entry)?))) {
            match by_name[1 - side].get(&entry.name[..]) {
                None if entry.member.only_in.is_none() => free[side].push((&entry.name[..], view)),
                Some(partner)
                    if side == 0
                        && steps_of(&rules.rules_for(&[&entry.name, entry.own])).is_none() =>
                {
                    paired.extend(open(partner).map(|other| (&entry.name[..], [view, other])));
                }
                _ => {}
            }
        }
    }
    let open = [0, 1].map(|side| {
        let namesakes = paired.iter().map(|&(name, views)| (name, views[side]));
        Vec::from_iter(free[side].iter().copied().chain(namesakes))
    });
    let mut search = Search { free, links: Vec::new(), kin: Kin::new() };
    search.rearrange_namesakes(&paired, hardware)?;
    let groups = search.groups();
    search.take(align::candidates(&groups, &index::hits(&groups, hardware)?));
    search.try_the_rest(|own| own.score.agreeing > 0.0, hardware)?;
    let ties = search.ties(&open, hardware)?;
    // A guess must not hide a tensor behind a name that is ignored.
    search.try_the_rest(|own| !own.names().any(|(_, name)| rules.ignores(name)), hardware)?;
    let mut links = search.links;
    habits::hold_partners_to_their_names(&mut links);
    habits::hold_squares_to_the_rest(&mut links);
    links.extend(ties);
    links.retain(|link| !link.changes_nothing());
    links.sort_by_cached_key(|link| natural_key(link.names[1][0][0]));
    for (map, pattern) in links.iter().flat_map(|link| link.maps(all)) {
        notes.found.push(map);
        notes.patterns.push(pattern);
    }
    Ok(())
}

/// Its view, unless something else has a say in its pairing.
fn open<'e, 'a>(entry: &'e Entry<'a>) -> Option<&'e TensorView<'a>> {
    let is_open = entry.derived.is_none() && !is_model_input(entry.own, entry.member);
    entry.view().ok().filter(|view| is_open && !view.is_empty())
}

struct Search<'n> {
    free: [Vec<Named<'n>>; 2],
    links: Vec<Link<'n>>,
    kin: Kin<'n>,
}

impl<'n> Search<'n> {
    fn groups(&self) -> [Vec<Group<'n>>; 2] {
        self.free.each_ref().map(|own| Group::all(own.iter().copied()))
    }

    fn try_the_rest(
        &mut self,
        allows: impl Fn(&Candidate) -> bool,
        hardware: Hardware,
    ) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            let mut groups = self.groups();
            let stacks = [0, 1].map(|side| trial::stacks(&groups[side], &groups[1 - side]));
            groups.iter_mut().zip(stacks).for_each(|(own, stacks)| own.extend(stacks));
            let mut candidates = trial::candidates(&groups, &self.kin, hardware)?;
            candidates.retain(&allows);
            let Some(tier) = candidates.iter().map(|own| own.score.tier()).max() else { break };
            candidates.retain(|own| own.score.tier() == tier);
            self.take(candidates);
        }
        Ok(())
    }

    /// One side may store its embedding twice, for its output layer. Both copies then get the other
    /// side's one. No other tensor is taken for a copy, since a port may have lost it.
    fn ties(&mut self, open: &[Vec<Named<'n>>; 2], hardware: Hardware) -> Result<Vec<Link<'n>>> {
        let is_matrix = |(_, view): &Named| view.shape().len() == 2;
        let is_table = |(name, _): &&Named| is_embedding(name);
        let mut ties = Vec::<Link>::new();
        for side in 0..2 {
            let spare = Vec::from_iter(self.free[side].iter().copied().filter(is_matrix));
            let free = HashSet::<_>::from_iter(self.free[1 - side].iter().map(|own| own.0));
            let is_taken =
                |own: &Named| !spare.is_empty() && is_matrix(own) && !free.contains(own.0);
            let taken = Vec::from_iter(open[1 - side].iter().copied().filter(is_taken));
            let [own, other] = [&spare, &taken]
                .map(|all| Vec::from_iter(all.iter().filter(is_table).take(MOST_EMBEDDINGS)));
            let pairs = own.iter().flat_map(|&x| taken.iter().map(move |y| [*x, *y]));
            let mut tied = HashSet::new();
            for mut pair in pairs.chain(other.iter().flat_map(|&y| spare.iter().map(|x| [*x, *y])))
            {
                hardware.go_on()?;
                let name = pair[0].0;
                pair.swap(0, side);
                let [actual, expected] = pair.map(|own| Group::all([own].into_iter()).remove(0));
                let found = trial::namesakes([&actual, &expected]).filter(|x| x.score.is_telling);
                if let Some(found) = found.filter(|_| tied.insert(name)) {
                    let mut link = Link::of(&found);
                    link.is_tied = true;
                    ties.push(link);
                }
            }
            self.free[side].retain(|(name, _)| !tied.contains(name));
        }
        Ok(ties)
    }

    /// Tensors keep the partners that their names give them, but may need steps. A square one is
    /// looked at only if others show that the port transposes.
    fn rearrange_namesakes(
        &mut self,
        paired: &[(&'n str, [&'n TensorView<'n>; 2])],
        hardware: Hardware,
    ) -> Result<()> {
        let shapes = || paired.iter().map(|(_, views)| views.map(|view| view.shape()));
        let transposes = shapes().any(|[x, y]| x != y && x.iter().rev().eq(y));
        let partners =
            HashMap::<_, _>::from_iter(paired.iter().map(|&(name, [_, other])| (name, other)));
        for own in Group::all(paired.iter().map(|&(name, [own, _])| (name, own))) {
            hardware.go_on()?;
            let is_open = |item: &Item| {
                item.view.shape() != partners[item.name].shape()
                    || transposes && item.view.shape().len() == 2
            };
            if own.items.iter().any(is_open) {
                let partner = |item: &Item<'n>| {
                    Item::new(item.name, item.numbers.clone(), partners[item.name].clone())
                };
                let items = own.items.iter().map(partner).collect();
                let other = Group { items, family: String::new(), stack: None };
                self.links.extend(trial::namesakes([&own, &other]).as_ref().map(Link::of));
            }
        }
        Ok(())
    }

    /// The best first, each unless another has taken one of its tensors.
    fn take(&mut self, mut candidates: Vec<Candidate<'_, 'n>>) {
        candidates.sort_by(|x, y| x.score.rank(&y.score).then(x.parts.len().cmp(&y.parts.len())));
        candidates.iter_mut().for_each(habits::hold_parts_to_the_name);
        let (mut owners, mut losers) = (HashMap::new(), Vec::new());
        for candidate in &candidates {
            if candidate.names().any(|name| owners.contains_key(&name)) {
                losers.push(candidate);
                continue;
            }
            owners.extend(candidate.names().map(|name| (name, self.links.len())));
            let mut link = Link::of(candidate);
            link.note = (candidate.score.agreeing == 0.0).then(|| UNSUPPORTED.into()).or(link.note);
            for k in 0..link.names[0][0].len() {
                let stems = |side: usize| {
                    link.names[side].iter().map(move |names| stem(names[k])).enumerate()
                };
                self.kin.extend(
                    stems(0).flat_map(|(i, x)| stems(1).map(move |(j, y)| ([x, y], i + j))),
                );
            }
            self.links.push(link);
        }
        for loser in losers {
            let firsts = loser.columns().map(|columns| columns[0].item(0).name);
            for side in 0..2 {
                let Some(link) = owners.get(&(side, firsts[side])).map(|&k| &mut self.links[k])
                else {
                    continue;
                };
                let (rival, theirs) = (firsts[1 - side], &link.names[1 - side]);
                if link.note.is_none()
                    && link.score.ties_with(&loser.score)
                    && theirs.iter().all(|own| own[0] != rival)
                {
                    link.note = Some(trial::indistinct(theirs[0][0], rival));
                }
            }
        }
        for (side, free) in self.free.iter_mut().enumerate() {
            free.retain(|&(name, _)| !owners.contains_key(&(side, name)));
        }
    }
}
