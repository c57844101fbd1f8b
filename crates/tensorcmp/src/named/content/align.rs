//! From single hits to patterns: which member of one group goes with which of another.
//!
//! Two groups of one size go together in order. A larger group may hold several of each layer's
//! tensors, numbered as they were made: `onnx::MatMul_812`, `dense_7/kernel`. A smaller one then takes
//! every so-manyth of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    candidate::Candidate,
    group::{Column, Group, Item},
    index::Hit,
    order::Order,
};
use crate::rules::Cut;

/// Fewer tensors than this can be out of order by a swap or two.
const LEAST_SHUFFLED: usize = 8;

const UNORDERED: &str = "the numbers in these names follow no order, so each tensor was paired by its \
    own values, and layers that were exchanged would pass";

/// The hits between two groups.
struct Meeting<'g, 'n> {
    small: &'g Group<'n>,
    large: &'g Group<'n>,
    /// Whether the small group is actual's.
    is_actual: bool,
    /// Places in the small group and in the large one.
    hits: BTreeSet<[usize; 2]>,
    /// Those that leave no doubt.
    sure: BTreeSet<[usize; 2]>,
    orders: BTreeSet<&'g Order>,
}

pub(super) fn candidates<'g, 'n>(
    groups: &'g [Vec<Group<'n>>; 2],
    hits: &'g [Hit],
) -> Vec<Candidate<'g, 'n>> {
    let mut meetings = BTreeMap::new();
    for Hit { places: [a, e], order, is_alone } in hits {
        let (actual, expected) = (&groups[0][a[0]], &groups[1][e[0]]);
        let is_actual = actual.len() < expected.len();
        let ([small, large], hit, which) = match is_actual {
            true => ([actual, expected], [a[1], e[1]], e[0]),
            false => ([expected, actual], [e[1], a[1]], a[0]),
        };
        let family = meetings
            .entry((is_actual, which, small.len(), &small.family))
            .or_insert_with(BTreeMap::new);
        let meeting = family.entry([a[0], e[0]]).or_insert_with(|| {
            let (hits, sure, orders) = Default::default();
            Meeting { small, large, is_actual, hits, sure, orders }
        });
        meeting.hits.insert(hit);
        meeting.sure.extend(is_alone.then_some(hit));
        meeting.orders.insert(order);
    }
    let families =
        Vec::from_iter(meetings.into_values().map(|own| Vec::from_iter(own.into_values())));
    let mut tallies = HashMap::<_, Tally>::new();
    families.iter().for_each(|own| tallies.entry(own[0].numbering()).or_default().add(own));
    let mut candidates = Vec::new();
    for family in &families {
        if tallies[&family[0].numbering()].is_shuffled() {
            candidates.extend(family.iter().filter_map(|meeting| meeting.one_by_one(false)));
        } else {
            let stride = stride(family);
            candidates.extend(family.iter().flat_map(|meeting| meeting.candidates(stride)));
        }
    }
    candidates
}

/// The signs of order among the names that share a numbering. Exchanged layers leave their tensors
/// evenly spaced, and tensors that are exchanged within a layer leave the layers rising.
#[derive(Default)]
struct Tally {
    /// How many pairs of neighbouring layers there are.
    steps: usize,
    rising: usize,
    evenly_spaced: usize,
}

impl Tally {
    fn add(&mut self, family: &[Meeting]) {
        let mut gaps = Vec::new();
        for meeting in family.iter().filter(|own| own.small.len() > 1) {
            let mut places = Vec::from_iter(meeting.sure.iter().map(|[_, place]| *place));
            self.rising += rises(&places);
            places.sort_unstable();
            gaps.extend(places.windows(2).map(|pair| pair[1] - pair[0]));
        }
        self.steps += gaps.len();
        self.evenly_spaced += counted(gaps.into_iter()).first().map_or(0, |&(_, count)| count);
    }

    fn is_shuffled(&self) -> bool {
        self.steps >= LEAST_SHUFFLED
            && 2 * self.evenly_spaced < self.steps
            && 4 * self.rising < 3 * self.steps
    }
}

fn rises(places: &[usize]) -> usize {
    places.windows(2).filter(|pair| pair[0] < pair[1]).count()
}

fn counted(items: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| usize::MAX - count);
    counts
}

/// How many of the large group's tensors each layer has, if the hits bear out any such number.
fn stride(family: &[Meeting]) -> Option<usize> {
    const MOST_TRIED: usize = 4;
    let (layers, len) = (family[0].small.len(), family[0].large.len());
    let mut hits = family.iter().flat_map(|own| &own.hits);
    if len == family.len() * layers && hits.all(|[layer, place]| place / family.len() == *layer) {
        return Some(family.len());
    }
    let gaps = Vec::from_iter(family.iter().flat_map(Meeting::gaps));
    let likely = counted(gaps.iter().copied()).into_iter().take(MOST_TRIED).map(|(gap, _)| gap);
    let fits = |&stride: &usize| stride > 0 && stride * (layers - 1) < len;
    let votes = |&stride: &usize| {
        family
            .iter()
            .map(|own| own.offsets(stride).first().map_or(0, |&(_, votes)| votes))
            .sum::<usize>()
    };
    let stride = likely.chain([len / layers]).filter(fits).max_by_key(votes)?;
    let is_regular = match stride {
        1 => 2 * votes(&stride) > family.len() * layers,
        _ if layers > 2 && 3 * votes(&stride) >= 2 * family.len() * layers => true,
        _ => 2 * gaps.iter().filter(|gap| gap.is_multiple_of(stride)).count() >= gaps.len(),
    };
    is_regular.then_some(stride)
}

/// Whether its numbers look like those of layers.
fn is_counted(group: &Group) -> bool {
    let is_even = |three: &[Item]| match [0, 1, 2].map(|k| &three[k].numbers[..]) {
        [[x], [y], [z]] => y - x == z - y,
        _ => true,
    };
    group.items.windows(3).all(is_even)
}

impl<'g, 'n> Meeting<'g, 'n> {
    /// What the large group's names share with those of other ranks that are numbered with them.
    fn numbering(&self) -> (bool, Vec<&'n str>) {
        (self.is_actual, Cut::of(self.large.items[self.large.len() - 1].name).words)
    }

    /// How far apart the partners of neighbouring layers are.
    fn gaps(&self) -> impl Iterator<Item = usize> {
        let neighbours = self.sure.iter().zip(self.sure.iter().skip(1));
        neighbours.filter(|(x, y)| x[0] + 1 == y[0]).map(|(x, y)| x[1].abs_diff(y[1]))
    }

    /// Each first place from which all layers fit, with its votes.
    fn offsets(&self, stride: usize) -> Vec<(usize, usize)> {
        let last = self.large.len() - 1 - stride * (self.small.len() - 1);
        let starts =
            self.hits.iter().filter_map(|[layer, place]| place.checked_sub(stride * layer));
        counted(starts.filter(|&start| start <= last))
    }

    fn candidates(&self, stride: Option<usize>) -> Vec<Candidate<'g, 'n>> {
        const MOST_OFFSETS: usize = 8;
        let (layers, all) = (self.small.len(), Vec::from_iter(0..self.small.len()));
        if let Some(places) = self.small.by_number_in(self.large) {
            let named = HashSet::<_>::from_iter(&places);
            if 2 * self.hits.iter().filter(|[_, place]| named.contains(place)).count()
                > self.hits.len()
            {
                return Vec::from_iter(self.candidate(all, places));
            }
        }
        if layers == self.large.len()
            && (stride.is_some()
                || layers < LEAST_SHUFFLED
                || is_counted(self.small) && is_counted(self.large))
        {
            return Vec::from_iter(self.candidate(all.clone(), all));
        }
        let Some(stride) = stride else { return Vec::from_iter(self.one_by_one(true)) };
        let mut starts = self.offsets(stride);
        if starts.is_empty() {
            starts = counted(self.hits.iter().map(|[_, place]| place % stride));
            starts.retain(|&(start, _)| start + stride * (layers - 1) < self.large.len());
        }
        let from = |(start, _)| {
            self.candidate(all.clone(), all.iter().map(|k| start + stride * k).collect())
        };
        starts.into_iter().take(MOST_OFFSETS).filter_map(from).collect()
    }

    /// Layers that are not all alike keep their order, at least. Other names say nothing.
    fn one_by_one(&self, may_be_ordered: bool) -> Option<Candidate<'g, 'n>> {
        let mut seen = [HashSet::new(), HashSet::new()];
        let is_new = |hit: &&[usize; 2]| seen[0].insert(hit[0]) & seen[1].insert(hit[1]);
        let (layers, mut places): (Vec<_>, Vec<_>) =
            self.sure.iter().filter(is_new).map(|&[x, y]| (x, y)).unzip();
        let steps = places.len().checked_sub(1)?;
        let is_ordered = steps == 0 || may_be_ordered && 4 * rises(&places) >= 3 * steps;
        if is_ordered {
            places.sort_unstable();
        }
        let note = (!is_ordered).then(|| UNORDERED.into());
        self.candidate(layers, places).map(|own| Candidate { note, ..own })
    }

    fn candidate(&self, small: Vec<usize>, large: Vec<usize>) -> Option<Candidate<'g, 'n>> {
        let mut columns = [
            Column { group: self.small, places: small },
            Column { group: self.large, places: large },
        ];
        if !self.is_actual {
            columns.reverse();
        }
        Candidate::of_wholes(columns, self.orders.iter().copied())
    }
}
