//! Trying the groups that are left against each other, in each way that their shapes allow.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    candidate::{Along, Candidate, Score, held_shape, piece, score},
    group::{Column, Group, sample_of},
    order::Order,
};
use crate::{Result, rules::Cut, scan::Hardware};

/// Where a side has more groups than this, each is tried only whole, and against a few.
const MOST_GROUPS: usize = 200;
const NEIGHBOURS: usize = 16;

/// The most tensors of one layer that a group may hold.
const MOST_STRIDE: usize = 16;
const MOST_PARTS: usize = 8;

/// For a module in actual and one in expected that have been paired, its place among fused parts.
pub(super) type Kin<'n> = HashMap<[&'n str; 2], usize>;

/// The name of a tensor's module.
pub(super) fn stem(name: &str) -> &str {
    name.rsplit_once(['.', '/']).map_or(name, |(stem, _)| stem)
}

/// The groups whose tensors could be stacks of the other side's, as slices.
pub(super) fn stacks<'n>(own: &[Group<'n>], others: &[Group]) -> Vec<Group<'n>> {
    let sizes = BTreeSet::from_iter(others.iter().map(Group::len));
    let mut stacks = Vec::new();
    for group in own.iter().filter(|_| own.len().max(others.len()) <= MOST_GROUPS) {
        // The numbers in the names of stacks may tell modules apart, as in `scan/Dense_1`.
        let alone = group.items.chunks(1).filter(|_| (2..=MOST_STRIDE).contains(&group.len()));
        for items in alone.chain([&group.items[..]]) {
            for (axis, &count) in items[0].view.shape().iter().enumerate() {
                let fits = |stride| sizes.contains(&(stride * count * items.len()));
                if count > 1 && (1..=MOST_STRIDE).any(fits) {
                    stacks.extend(Group::of_slices(items, axis));
                }
            }
        }
    }
    stacks
}

pub(super) fn candidates<'g, 'n>(
    groups: &'g [Vec<Group<'n>>; 2],
    kin: &Kin,
    hardware: Hardware,
) -> Result<Vec<Candidate<'g, 'n>>> {
    let mut candidates = Vec::new();
    let is_many =
        groups.iter().any(|own| own.iter().filter(|x| x.stack.is_none()).count() > MOST_GROUPS);
    if is_many {
        let mut alike = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, own) in groups.iter().enumerate() {
            own.iter().for_each(|x| {
                alike.entry((x.len(), x.items[0].view.len())).or_default()[side].push(x)
            });
        }
        for [actual, expected] in alike.values() {
            for (k, holder) in actual.iter().enumerate() {
                hardware.go_on()?;
                let near = expected.iter().skip(k.saturating_sub(NEIGHBOURS)).take(2 * NEIGHBOURS);
                let trial = Trial {
                    side: 0,
                    kin,
                    nominees: near.flat_map(|part| alignments(holder, part)).collect(),
                };
                candidates.extend(trial.wholes());
            }
        }
        return Ok(candidates);
    }
    for side in 0..2 {
        for holder in &groups[side] {
            hardware.go_on()?;
            let nominees = groups[1 - side].iter().flat_map(|part| alignments(holder, part));
            let trial = Trial { side, kin, nominees: nominees.collect() };
            candidates.extend(trial.wholes().filter(|_| side == 0));
            candidates.extend(trial.tilings());
        }
    }
    Ok(candidates)
}

/// For groups whose names already pair them.
pub(super) fn namesakes<'g, 'n>(groups: [&'g Group<'n>; 2]) -> Option<Candidate<'g, 'n>> {
    let kin = &Kin::new();
    let trial = |side: usize| Trial {
        side,
        kin,
        nominees: vec![[side, 1 - side].map(|k| Column::whole(groups[k]))],
    };
    let (actual, expected) = (trial(0), trial(1));
    let all = actual.wholes().chain(actual.tilings()).chain(expected.tilings());
    all.min_by(|x, y| x.score.rank(&y.score)).filter(|best| best.score.is_majority())
}

/// The ways in which all of the smaller group can meet the other, in order.
fn alignments<'g, 'n>(holder: &'g Group<'n>, part: &'g Group<'n>) -> Vec<[Column<'g, 'n>; 2]> {
    let is_holder = part.stack.is_none() && (holder.stack.is_some() || holder.len() < part.len());
    let [small, large] = if is_holder { [holder, part] } else { [part, holder] };
    if holder.items[0].view.len() < part.items[0].view.len() || large.stack.is_some() {
        return Vec::new();
    }
    let stride = large.len() / small.len();
    let is_tried = |&start: &usize| match small.len() {
        // What belongs to no layer comes before the layers or after them.
        1 => start.min(stride - 1 - start) < MOST_STRIDE / 2,
        len => stride * len == large.len() && stride <= MOST_STRIDE,
    };
    let starts = (0..stride).filter(is_tried);
    let strided = starts.map(|start| (start..large.len()).step_by(stride).collect());
    let mut all: Vec<Vec<usize>> = strided.chain(small.by_number_in(large)).collect();
    all.dedup();
    let columns = all.into_iter().map(|places| Column { group: large, places });
    let in_turn = |other| {
        if is_holder { [Column::whole(small), other] } else { [other, Column::whole(small)] }
    };
    columns
        .filter(|column| small.stack.is_none() || counts_slices(column, small))
        .map(in_turn)
        .collect()
}

/// Whether a column's numbers are those of these slices, but that the last may start elsewhere.
fn counts_slices(column: &Column, slices: &Group) -> bool {
    let varying = |column: &Column| {
        let numbers =
            |place| Vec::from_iter((0..column.places.len()).map(|k| column.item(k).numbers[place]));
        let all = (0..column.item(0).numbers.len()).map(numbers);
        Vec::from_iter(all.filter(|own| own.iter().any(|&number| number != own[0])))
    };
    let mut own = varying(column);
    if let Some(last) = own.last_mut() {
        let first = last[0];
        last.iter_mut().for_each(|number| *number = number.wrapping_sub(first));
    }
    // A map has one name for all the slices.
    let words = |k| Cut::of(column.item(k).name).words;
    own == varying(&Column::whole(slices)) && words(0) == words(column.places.len() - 1)
}

/// One group as the holder, and each of its columns with a column that could be in it.
struct Trial<'g, 'n, 'k> {
    side: usize,
    kin: &'k Kin<'k>,
    nominees: Vec<[Column<'g, 'n>; 2]>,
}

impl<'g, 'n> Trial<'g, 'n, '_> {
    fn kinship(&self, columns: &[Column; 2], place: usize) -> usize {
        let mut stems = [0, 1].map(|k| stem(columns[k].item(0).name));
        stems.swap(0, self.side);
        let kin: &Kin = self.kin;
        kin.get(&stems).map_or(0, |&own| 1 + usize::from(own == place))
    }

    fn wholes(&self) -> impl Iterator<Item = Candidate<'g, 'n>> {
        self.nominees.iter().filter_map(|columns| {
            // The first member may be the one that is wrong.
            let ends = [0, columns[0].places.len() - 1]
                .map(|k| [0, 1].map(|side| columns[side].item(k).view.shape()));
            let orders =
                BTreeSet::from_iter(ends.into_iter().flat_map(|[from, to]| Order::all(from, to)));
            let mut candidate = Candidate::of_wholes(columns.clone(), orders.iter())?;
            candidate.score.kinship = self.kinship(columns, 0);
            Some(candidate)
        })
    }

    fn tilings(&self) -> Vec<Candidate<'g, 'n>> {
        let mut rivals = BTreeMap::<_, Vec<_>>::new();
        for columns @ [holder, part] in &self.nominees {
            let (len, view) = (holder.item(0).view.len(), &part.item(0).view);
            for (axis, &own) in view.shape().iter().enumerate() {
                let along = Along { axis, extent: len / (view.len() / own) };
                if along.extent > own && len.is_multiple_of(view.len() / own) {
                    let shape = held_shape(view.shape(), Some(along));
                    rivals
                        .entry((&holder.places, part.group.stack, shape, along))
                        .or_default()
                        .push(columns);
                }
            }
        }
        let mut tilings = Vec::new();
        for ((_, _, shape, along), rivals) in rivals {
            for order in Order::all(rivals[0][0].item(0).view.shape(), &shape) {
                tilings.extend(self.tile(&rivals, order, along));
            }
        }
        tilings
    }

    /// Takes the best part for each place in turn. If the first is telling, the rest may be padding.
    fn tile(
        &self,
        rivals: &[&[Column<'g, 'n>; 2]],
        order: Order,
        along: Along,
    ) -> Vec<Candidate<'g, 'n>> {
        let holder = &rivals[0][0];
        let (mut parts, mut scores, mut note) = (Vec::<Column>::new(), Vec::new(), None);
        let (mut offset, mut found) = (0, Vec::new());
        let extent = |part: &Column| part.item(0).view.shape()[along.axis];
        while offset < along.extent && parts.len() < MOST_PARTS {
            let is_free = |part: &Column| parts.iter().all(|own| may_precede(own, part));
            let open = rivals
                .iter()
                .filter(|[_, part]| is_free(part) && offset + extent(part) <= along.extent);
            let mut scored = Vec::from_iter(open.map(|columns @ [_, part]| {
                let own = score(holder, part, &order, (Some(along), offset));
                (Score { kinship: self.kinship(columns, parts.len()), ..own }, part)
            }));
            scored.sort_by(|x, y| x.0.rank(&y.0));
            let Some(&(best, part)) = scored.first() else { break };
            let tie =
                scored.get(1).filter(|(next, _)| best.agreeing > 0.0 && next.ties_with(&best));
            note = note.or(tie.map(|(_, rival)| indistinct(part.item(0).name, rival.item(0).name)));
            offset += extent(part);
            parts.push(part.clone());
            scores.push(best);
            if offset == along.extent
                || parts.len() == 1 && self.is_padded([holder, part], &best, &order, along)
            {
                let (holder, parts, order, note) =
                    (holder.clone(), parts.clone(), order.clone(), note.clone());
                let score = Score::of_parts(&scores);
                found.push(Candidate {
                    side: self.side,
                    holder,
                    parts,
                    order,
                    along: Some(along),
                    score,
                    note,
                });
            }
        }
        // Padding must not stand in for parts that are wrong.
        if let [padded, full] = &found[..]
            && (padded.score.pairs > 1 || full.score.agreeing > padded.score.agreeing)
        {
            found.remove(0);
        }
        found
    }

    /// Padding is constant, and zero in the layers' matrices. But the rows that a port adds to a
    /// vocabulary may hold anything.
    fn is_padded(
        &self,
        [holder, part]: [&Column; 2],
        score: &Score,
        order: &Order,
        along: Along,
    ) -> bool {
        let mut rest = part.item(0).view.shape().to_vec();
        let kept = std::mem::replace(&mut rest[along.axis], 0);
        rest[along.axis] = along.extent - kept;
        let (is_matrix, is_alone) = (rest.len() > 1, score.pairs == 1);
        let is_filler = |k: usize| {
            let filler = piece(&holder.item(k).view, &rest, order, (Some(along), kept));
            filler.map(|own| sample_of(&own)).is_some_and(|own| {
                own.is_constant() && (own.values[0] == 0.0 || is_alone || !is_matrix)
            })
        };
        let is_vocabulary = self.side == 0
            && is_alone
            && is_matrix
            && rest[along.axis] < kept
            && (along.axis == 0 || rest.iter().all(|&extent| extent < kept));
        score.is_majority()
            && (score.is_telling || score.kinship > 0)
            && holder.item(0).view.shape().len() == rest.len()
            && (self.side == 0 || holder.group.stack.is_none())
            && (is_vocabulary || (0..score.pairs).all(is_filler))
    }
}

/// Fused parts are whole groups, or else come from one group and in its order. Otherwise a stack in
/// which two layers' tensors are exchanged could pass for many parts in an odd order.
fn may_precede(first: &Column, second: &Column) -> bool {
    let is_whole = |own: &Column| own.places.len() == own.group.len();
    match first.group.items[0].name == second.group.items[0].name {
        true => {
            first.places[0] < second.places[0]
                && first.places.iter().all(|place| second.places.binary_search(place).is_err())
        }
        false => is_whole(first) && is_whole(second),
    }
}

pub(super) fn indistinct(name: &str, rival: &str) -> String {
    format!("values cannot tell {name} from {rival}, so the likeness of the names has decided")
}
