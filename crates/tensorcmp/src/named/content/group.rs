//! The tensors whose names differ only in the numbers of their layers.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use crate::{
    TensorView,
    named::sample::Sample,
    rules::{Cut, steps},
};

pub(super) type Named<'n> = (&'n str, &'n TensorView<'n>);

pub(super) fn sample_of(tensor: &TensorView) -> Sample {
    Sample::of(tensor, 8)
}

pub(super) struct Item<'n> {
    pub name: &'n str,
    /// Those that tell it from the rest of its group.
    pub numbers: Vec<u64>,
    pub view: TensorView<'n>,
    sample: OnceCell<Sample>,
}

impl<'n> Item<'n> {
    pub(super) fn new(name: &'n str, numbers: Vec<u64>, view: TensorView<'n>) -> Self {
        Self { name, numbers, view, sample: OnceCell::new() }
    }

    pub(super) fn sample(&self) -> &Sample {
        self.sample.get_or_init(|| sample_of(&self.view))
    }
}

pub(super) struct Group<'n> {
    /// In the order of their numbers.
    pub items: Vec<Item<'n>>,
    /// What its names have before their first number. The modules of one stack of layers share it.
    pub family: String,
    /// If the items are the slices of stacked tensors: the axis, and its extent.
    pub stack: Option<(usize, usize)>,
}

impl<'n> Group<'n> {
    /// Convolutions and matrices are arranged in different ways, so ranks are kept apart.
    pub(super) fn all(tensors: impl Iterator<Item = Named<'n>>) -> Vec<Self> {
        let tensors = Vec::from_iter(tensors);
        let spelled = with_first_numbers(&tensors);
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for ((name, view), spelled) in tensors.into_iter().zip(&spelled) {
            let cut = Cut::of(spelled);
            alike
                .entry((cut.words.clone(), view.shape().len()))
                .or_default()
                .push((name, cut, view, spelled));
        }
        let mut groups = Vec::new();
        for tensors in alike.into_values() {
            let places = indices(&Vec::from_iter(tensors.iter().map(|(_, cut, ..)| cut)));
            let mut parted = BTreeMap::<_, Self>::new();
            for (name, cut, view, spelled) in &tensors {
                let others = (0..cut.digits.len()).filter(|place| !places.contains(place));
                let family = &spelled[..places.first().map_or(spelled.len(), |&k| cut.start(k))];
                let group = parted.entry(Vec::from_iter(others.map(|place| cut.digits[place])));
                let numbers = places.iter().map(|&place| cut.number(place)).collect();
                let group = group.or_insert_with(|| Self {
                    items: Vec::new(),
                    family: family.into(),
                    stack: None,
                });
                group.items.push(Item::new(name, numbers, (*view).clone()));
            }
            groups.extend(parted.into_values());
        }
        groups.iter_mut().for_each(|own| own.items.sort_by(|x, y| x.numbers.cmp(&y.numbers)));
        groups
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// Each tensor's slices along an axis, with their places as one more number.
    pub(super) fn of_slices(stacks: &[Item<'n>], axis: usize) -> Option<Self> {
        let (count, mut items) = (stacks[0].view.shape()[axis], Vec::new());
        for item in stacks {
            (item.view.shape()[axis] == count).then_some(())?;
            for k in 0..count {
                let numbers = [&item.numbers[..], &[k as u64]].concat();
                items.push(Item::new(item.name, numbers, steps::layer(&item.view, axis, k).ok()?));
            }
        }
        Some(Self { items, family: String::new(), stack: Some((axis, count)) })
    }

    /// The places in `other` of the items with the same numbers, if it has them all.
    pub(super) fn by_number_in(&self, other: &Self) -> Option<Vec<usize>> {
        let find =
            |item: &Item| other.items.binary_search_by(|x| x.numbers.cmp(&item.numbers)).ok();
        self.items.iter().map(|item| find(item).filter(|_| !item.numbers.is_empty())).collect()
    }
}

/// Keras and Haiku count their modules `dense`, `dense_1`, `dense_2`. Here the first is `dense_0`.
fn with_first_numbers<'n>(tensors: &[Named<'n>]) -> Vec<Cow<'n, str>> {
    const SEPARATORS: [char; 2] = ['.', '/'];
    let parts = tensors.iter().flat_map(|(name, _)| name.split(SEPARATORS));
    let numbered = parts.filter_map(|part| {
        let (module, number) = part.rsplit_once('_')?;
        Some((module, number.parse::<u64>().ok()? == 0))
    });
    let numbered = HashSet::<_>::from_iter(numbered);
    let is_first = |part| numbered.contains(&(part, false)) && !numbered.contains(&(part, true));
    let spell = |part: &'n str| {
        let module = part.trim_end_matches(SEPARATORS);
        [module, if is_first(module) { "_0" } else { "" }, &part[module.len()..]]
    };
    let spelled = |&(name, _): &Named<'n>| match name.split(SEPARATORS).any(is_first) {
        true => name.split_inclusive(SEPARATORS).flat_map(spell).collect(),
        false => name.into(),
    };
    tensors.iter().map(spelled).collect()
}

/// Which of the names' numbers count layers, blocks or experts: the first that varies, and any later
/// one unless it has only a few values and none is 0, as in `fc1`, `ln_2` and `w13`.
fn indices(names: &[&Cut]) -> Vec<usize> {
    let mut places = Vec::new();
    for place in 0..names[0].digits.len() {
        let numbers = BTreeSet::from_iter(names.iter().map(|cut| cut.number(place)));
        let is_label = !places.is_empty() && numbers.len() <= 3 && !numbers.contains(&0);
        places.extend((numbers.len() > 1 && !is_label).then_some(place));
    }
    places
}

/// Some items of a group, in the order of their partners.
#[derive(Clone)]
pub(super) struct Column<'g, 'n> {
    pub group: &'g Group<'n>,
    pub places: Vec<usize>,
}

impl<'g, 'n> Column<'g, 'n> {
    pub(super) fn whole(group: &'g Group<'n>) -> Self {
        Self { group, places: (0..group.len()).collect() }
    }

    pub(super) fn item(&self, k: usize) -> &'g Item<'n> {
        &self.group.items[self.places[k]]
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'n str> {
        self.places.iter().map(|&place| self.group.items[place].name)
    }
}
