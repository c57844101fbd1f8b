//! One way to pair some groups, and how well their samples bear it out.

use std::cmp::Ordering;

use super::{
    group::{Column, sample_of},
    order::Order,
};
use crate::{
    TensorView,
    rules::{Arranged, Step},
    scan::scramble,
};

/// Of a larger group, only this many members are read.
const MOST_PROBES: usize = 128;

/// A candidate is given up if none of this many agree.
const FIRST_PROBES: usize = 8;

/// Each tensor of `holder`, once in `order`, is its partner in `parts`; or it is its partners end to
/// end along an axis, or one of them and some padding.
#[derive(Clone)]
pub(super) struct Candidate<'g, 'n> {
    /// 0 if the holder is actual's, and 1 if it is expected's.
    pub side: usize,
    pub holder: Column<'g, 'n>,
    pub parts: Vec<Column<'g, 'n>>,
    pub order: Order,
    pub along: Option<Along>,
    pub score: Score,
    /// Why it needs a person's look.
    pub note: Option<String>,
}

/// The axis along which the parts lie, and the holder's extent on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Along {
    pub axis: usize,
    pub extent: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Score {
    pub pairs: usize,
    /// How many of those agree, as far as the probes show.
    pub agreeing: f64,
    /// Whether any that agree are not constant.
    pub is_telling: bool,
    /// The mean nearness of those that agree.
    pub distance: f64,
    /// It is higher where the same modules' other tensors have been paired.
    pub kinship: usize,
    /// Whether it takes all of each of its groups.
    pub is_even: bool,
    pub is_fusion: bool,
    /// How alike the names are.
    pub likeness: f64,
}

impl Score {
    pub(super) fn is_majority(&self) -> bool {
        2.0 * self.agreeing >= self.pairs as f64
    }

    /// Candidates of a higher tier are all settled first.
    pub(super) fn tier(&self) -> u8 {
        match self.is_telling {
            true => 2 + u8::from(self.is_majority()),
            false => u8::from(self.agreeing > 0.0),
        }
    }

    /// All but the likeness of the names. More is better.
    fn evidence(&self) -> [f64; 6] {
        let share = self.agreeing / self.pairs as f64;
        // Where some members are wrong, the rounding of the others says less than their names do.
        let closeness = if share == 1.0 { -self.distance } else { -1.0 };
        let (kinship, is_even) = (self.kinship as f64, f64::from(u8::from(self.is_even)));
        // A lone tensor must not part two layers of which one is right.
        let whole = f64::from(u8::from(self.is_even && self.pairs > 1 && !self.is_fusion));
        match self.is_telling {
            true => [self.tier().into(), self.agreeing, whole, closeness, kinship, is_even],
            false => [self.tier().into(), share, kinship, is_even, closeness, 0.0],
        }
    }

    pub(super) fn ties_with(&self, other: &Self) -> bool {
        self.evidence() == other.evidence()
    }

    /// The better comes first.
    pub(super) fn rank(&self, other: &Self) -> Ordering {
        let [own, other] = [self, other].map(|score| (score.evidence(), score.likeness));
        other.partial_cmp(&own).unwrap_or(Ordering::Equal)
    }

    pub(super) fn of_parts(parts: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| parts.iter().map(of).sum::<f64>() / parts.len() as f64;
        Self {
            pairs: parts.iter().map(|own| own.pairs).sum(),
            agreeing: parts.iter().map(|own| own.agreeing).sum(),
            is_telling: parts.iter().any(|own| own.is_telling),
            distance: mean(|own| own.distance),
            kinship: parts.iter().map(|own| own.kinship).min().unwrap_or(0),
            is_even: parts.iter().all(|own| own.is_even),
            is_fusion: parts.len() > 1,
            likeness: mean(|own| own.likeness),
        }
    }
}

/// The shape that a holder has once it is in order.
pub(super) fn held_shape(part: &[usize], along: Option<Along>) -> Vec<usize> {
    let mut shape = part.to_vec();
    along.into_iter().for_each(|Along { axis, extent }| shape[axis] = extent);
    shape
}

/// The piece of a holder that has this shape and starts at `offset`.
pub(super) fn piece<'a>(
    holder: &TensorView<'a>,
    shape: &[usize],
    order: &Order,
    (along, offset): (Option<Along>, usize),
) -> Option<TensorView<'a>> {
    along.is_none_or(|along| along.axis < shape.len()).then_some(())?;
    let mut steps = order.steps(holder.shape(), &held_shape(shape, along))?;
    steps.extend(along.map(|Along { axis, .. }| Step::Slice {
        axis,
        start: offset,
        stop: Some(offset + shape[axis]),
    }));
    Some(Arranged::one(&steps, holder).ok()?.0)
}

/// How well one part fits at a place in the holder.
pub(super) fn score(
    holder: &Column,
    part: &Column,
    order: &Order,
    place: (Option<Along>, usize),
) -> Score {
    let pairs = part.places.len();
    let mut probes = Vec::from_iter(0..pairs);
    probes.sort_by_cached_key(|&k| scramble(k));
    probes.truncate(MOST_PROBES);
    let (mut agreeing, mut distance, mut is_telling) = (0, 0.0, false);
    for (done, &k) in probes.iter().enumerate() {
        if done == FIRST_PROBES && agreeing == 0 {
            break;
        }
        let wanted = part.item(k);
        let own = piece(&holder.item(k).view, wanted.view.shape(), order, place);
        if let Some(nearness) = own.and_then(|own| wanted.sample().nearness(&sample_of(&own))) {
            (agreeing, distance) = (agreeing + 1, distance + nearness);
            is_telling |= !wanted.sample().is_constant();
        }
    }
    let [own, other] = [holder, part].map(|column| column.item(0).name);
    Score {
        pairs,
        agreeing: f64::from(agreeing) * pairs as f64 / probes.len() as f64,
        is_telling,
        distance: distance / f64::from(agreeing.max(1)),
        kinship: 0,
        is_even: holder.group.len() == part.group.len(),
        is_fusion: false,
        likeness: likeness(own, other),
    }
}

/// The share of their pairs of letters that two names have in common.
fn likeness(x: &str, y: &str) -> f64 {
    let [x, y] = [x, y].map(|name| {
        let mut set = [0_u64; 16];
        for pair in name.as_bytes().windows(2).filter(|pair| pair.iter().all(u8::is_ascii_graphic))
        {
            let bit = usize::from(pair[0] & 31) << 5 | usize::from(pair[1] & 31);
            set[bit / 64] |= 1 << (bit % 64);
        }
        set
    });
    let count =
        |of: fn(u64, u64) -> u64| x.iter().zip(y).map(|(&x, y)| of(x, y).count_ones()).sum::<u32>();
    f64::from(count(|x, y| x & y)) / f64::from(count(|x, y| x | y).max(1))
}

impl<'g, 'n> Candidate<'g, 'n> {
    /// In the order that suits it best.
    pub(super) fn of_wholes<'o>(
        [holder, part]: [Column<'g, 'n>; 2],
        orders: impl Iterator<Item = &'o Order>,
    ) -> Option<Self> {
        let scored = orders.map(|order| (score(&holder, &part, order, (None, 0)), order));
        let (score, order) = scored.min_by(|x, y| x.0.rank(&y.0))?;
        Some(Self {
            side: 0,
            holder,
            parts: vec![part],
            order: order.clone(),
            along: None,
            score,
            note: None,
        })
    }

    /// Actual's, and expected's.
    pub(super) fn columns(&self) -> [&[Column<'g, 'n>]; 2] {
        let mut columns = [std::slice::from_ref(&self.holder), &self.parts[..]];
        columns.swap(0, self.side);
        columns
    }

    /// Every name that it takes, with its side.
    pub(super) fn names(&self) -> impl Iterator<Item = (usize, &'n str)> {
        let sides = self.columns().into_iter().enumerate();
        sides.flat_map(|(side, columns)| {
            columns.iter().flat_map(Column::names).map(move |name| (side, name))
        })
    }
}
