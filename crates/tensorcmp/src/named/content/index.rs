//! Looking each of actual's tensors up among expected's by its sample, without trying every pair.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use half::bf16;

use super::{
    group::{Group, sample_of},
    order::Order,
};
use crate::{Result, named::sample::Sample, rules::Arranged, scan::Hardware};

/// So few tensors of one shape are all tried, and no more than this under one key.
const MOST_TRIED: usize = 64;
const MOST_HITS: usize = 8;

/// A group's place, and an item's place in it.
pub(super) type Place = [usize; 2];

pub(super) struct Hit {
    /// In actual and in expected.
    pub places: [Place; 2],
    pub order: Order,
    /// Whether actual's tensor has no other.
    pub is_alone: bool,
}

/// Expected's tensors of one shape.
#[derive(Default)]
struct Shelf {
    all: Vec<Place>,
    by_key: HashMap<u64, Vec<Place>>,
}

/// Samples that agree are likely to share one of these. Four say which of 16 values are below the
/// next, which a cast seldom changes. The last is for samples too short for that to tell much.
fn keys(Sample { values, .. }: &Sample) -> [u64; 5] {
    let rises = |k: usize| u64::from(values[k % values.len()] < values[(k + 1) % values.len()]);
    let band = |band: u64| (0..16).fold(band, |key, k| key << 1 | rises(16 * band as usize + k));
    let mut hasher = DefaultHasher::new();
    values.iter().for_each(|&value| bf16::from_f64(value).to_bits().hash(&mut hasher));
    [band(0), band(1), band(2), band(3), hasher.finish()]
}

impl Shelf {
    fn likely(&self, sample: &Sample) -> Vec<Place> {
        if self.all.len() <= MOST_TRIED {
            return self.all.clone();
        }
        let under = |key| self.by_key.get(&key).into_iter().flatten().take(MOST_TRIED).copied();
        let mut places = Vec::from_iter(keys(sample).into_iter().flat_map(under));
        places.sort_unstable();
        places.dedup();
        places
    }
}

/// For each tensor of actual, the nearest in expected that agree with it. A constant one has none.
pub(super) fn hits([actual, expected]: &[Vec<Group>; 2], hardware: Hardware) -> Result<Vec<Hit>> {
    let places = |groups: &[Group]| {
        let each =
            groups.iter().enumerate().flat_map(|(g, own)| (0..own.len()).map(move |k| [g, k]));
        Vec::from_iter(each)
    };
    let mut shelves = HashMap::<usize, BTreeMap<&[usize], Shelf>>::new();
    for place @ [g, k] in places(expected) {
        hardware.go_on()?;
        let item = &expected[g].items[k];
        if !item.sample().is_constant() {
            let shelf =
                shelves.entry(item.view.len()).or_default().entry(item.view.shape()).or_default();
            shelf.all.push(place);
            keys(item.sample())
                .into_iter()
                .for_each(|key| shelf.by_key.entry(key).or_default().push(place));
        }
    }
    let (mut orders, mut hits) = (HashMap::new(), Vec::new());
    for own @ [g, k] in places(actual) {
        hardware.go_on()?;
        let (view, mut found) = (&actual[g].items[k].view, Vec::new());
        for (&shape, shelf) in shelves.get(&view.len()).into_iter().flatten() {
            let orders = orders
                .entry((view.shape(), shape))
                .or_insert_with(|| Order::all(view.shape(), shape));
            for order in orders.iter() {
                let steps = order.steps(view.shape(), shape).unwrap_or_default();
                let Ok((arranged, _)) = Arranged::one(&steps, view) else { continue };
                let sample = sample_of(&arranged);
                for place @ [g, k] in shelf.likely(&sample) {
                    let nearness = expected[g].items[k].sample().nearness(&sample);
                    found.extend(nearness.map(|nearness| (nearness, place, order.clone())));
                }
            }
        }
        let nearest = found.iter().map(|hit| hit.0).fold(f64::INFINITY, f64::min);
        found.retain(|hit| hit.0 <= 2.0 * nearest);
        let is_alone = found.iter().all(|hit| hit.1 == found[0].1);
        let kept = found.into_iter().take(MOST_HITS);
        hits.extend(kept.map(|(_, place, order)| Hit { places: [own, place], order, is_alone }));
    }
    Ok(hits)
}
