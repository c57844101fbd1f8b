//! The pass over the rows, and what is kept of them.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::{kernel::Classes, part::Part};
use crate::{
    criteria::{
        parts::share,
        unfinished::{Unfinished, pieces},
    },
    dispatch::{Pass, RemotePass, sent_as_it_is},
    scan::{Block, Fold, Pair, sweep},
};

/// In a row's roundings: how far its logits may be off, and how near two classes tie.
const ROW_ROUNDINGS: f64 = 4.0;
const TIE_ROUNDINGS: f64 = 2.0;

/// Actual's own size loosens nothing beyond this, so that garbage cannot excuse itself.
const LARGEST_SHIFT: f64 = 128.0;

/// Nor does the top's lead beyond this, which a mask of −100 or so would raise.
const LARGEST_LEAD: f64 = 32.0;

/// The largest of a figure, and the first row that has it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Largest {
    pub value: f64,
    pub row: usize,
}

impl Largest {
    fn offer(&mut self, other: Self) {
        if other.value > self.value || other.value == self.value && other.row < self.row {
            *self = other;
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Those that have a class which is selected and not masked.
    pub(super) rows: u64,
    pub(super) agreeing: u64,
    pub(super) first_differing: Option<usize>,
    pub(super) sum: f64,
    /// The largest divergences, in no order: at least the top hundredth.
    pub(super) largest: Vec<f64>,
    pub(super) worst: Largest,
    /// How far below expected's top class actual's lies, in expected.
    pub(super) widest_gap: f64,
    /// The sum of the rows' roundings.
    pub(super) roundings: f64,
    /// The sum of the divergences, each over that of an error of one rounding.
    pub(super) in_roundings: f64,
    /// The shares that a row uses of its own limits, for its divergence and for its gap.
    pub(super) shares: [Largest; 2],
    pub(super) failed: [u64; 2],
    unfinished: Unfinished<Part>,
}

#[derive(Clone, Copy)]
pub(crate) struct Judge {
    pub(super) row_len: usize,
    /// How many divergences the 99th percentile can need.
    kept: usize,
    /// A row's rounding, relative to expected's top logit and to actual's.
    pub(super) epsilon: f64,
    pub(super) cast_error: f64,
    /// A divergence and a gap that any row may have.
    pub(super) allowed: [f64; 2],
}

impl Judge {
    pub(crate) fn new(pair: &Pair) -> Self {
        let row_len = pair.shape().last().map_or(1, |&len| len.max(1));
        let kept = pair.len() / row_len / 100 + 2;
        Self { row_len, kept, epsilon: 0.0, cast_error: 0.0, allowed: [0.0; 2] }
    }

    pub(super) fn add_block(&self, tally: &mut Tally, block: &mut Block) {
        let (start, selected) = (block.start(), block.selected());
        let rows = Vec::from_iter(pieces(start, block.len(), self.row_len));
        let first_class = |place: usize| (start + place) % self.row_len;
        let mut parts = Vec::with_capacity(rows.len());
        if let Some(working) = block.exact_lanes().filter(|_| block.compared() > 0) {
            sweep!(block, working, pairs => {
                let mut weights = Vec::new();
                for (_, places) in &rows {
                    let (places, first_class) = (places.clone(), first_class(places.start));
                    parts.push(Classes { pairs, places, selected, first_class }.part(&mut weights));
                }
            });
        }
        parts.resize(rows.len(), None);
        let class = |k: usize| {
            let (a, e) = block.values(k);
            (first_class(k), a.real(), e.real())
        };
        for ((row, places), part) in rows.into_iter().zip(parts) {
            let plain = || {
                let classes =
                    Vec::from_iter(places.clone().filter(|&k| block.is_selected(k)).map(class));
                Part::of(classes.iter().copied())
            };
            self.add_part(tally, row, places.len(), part.unwrap_or_else(plain));
        }
    }

    fn add_part(&self, tally: &mut Tally, row: usize, seen: usize, part: Part) {
        if let Some(whole) =
            tally.unfinished.add(row, seen, self.row_len, part).filter(Part::is_live)
        {
            self.add_row(tally, row, &whole);
        }
    }

    fn add_row(&self, tally: &mut Tally, row: usize, whole: &Part) {
        let ([own, top], kl) = (whole.tops, whole.divergence());
        let agrees = own.class == top.class && !whole.is_broken;
        let gap = if agrees { 0.0 } else { (top.value - own.expected).min(f64::INFINITY) };
        // Log-probabilities have a top near 0, but were rounded as logits. The lead shows their size.
        let lead = share(whole.depth, whole.unmasked).clamp(1.0, LARGEST_LEAD);
        let size = if top.value.is_finite() { top.value.abs().max(lead) } else { 1.0 };
        let rounding =
            (self.epsilon * size).max(self.cast_error * own.value.abs().min(LARGEST_SHIFT));
        // Logits that are off by `x` at random diverge by `x² / 2`.
        let of_one = (rounding * rounding / 2.0).min(f64::MAX / 64.0);
        let limits = [ROW_ROUNDINGS * ROW_ROUNDINGS * of_one, TIE_ROUNDINGS * rounding];
        for (k, figure) in [kl, gap].into_iter().enumerate() {
            let value = share(figure, limits[k].max(self.allowed[k]));
            tally.shares[k].offer(Largest { value, row });
            tally.failed[k] += u64::from(value > 1.0);
        }
        tally.rows += 1;
        tally.agreeing += u64::from(agrees);
        tally.first_differing =
            tally.first_differing.into_iter().chain((!agrees).then_some(row)).min();
        tally.sum += kl;
        tally.worst.offer(Largest { value: kl, row });
        tally.widest_gap = tally.widest_gap.max(gap);
        tally.roundings += rounding;
        tally.in_roundings += share(kl, of_one);
        tally.largest.push(kl);
        self.trim(&mut tally.largest);
    }

    fn trim(&self, largest: &mut Vec<f64>) {
        if largest.len() > 2 * self.kept {
            largest.select_nth_unstable_by(self.kept, |x, y| y.total_cmp(x));
            largest.truncate(self.kept);
        }
    }
}

impl Fold for Judge {
    type Summary = Tally;

    fn start(&self) -> Tally {
        Tally::default()
    }

    fn add(&self, tally: &mut Tally, block: &mut Block) -> ControlFlow<()> {
        self.add_block(tally, block);
        ControlFlow::Continue(())
    }

    fn merge(&self, tally: &mut Tally, other: Tally) {
        tally.rows += other.rows;
        tally.agreeing += other.agreeing;
        tally.first_differing =
            tally.first_differing.into_iter().chain(other.first_differing).min();
        tally.sum += other.sum;
        tally.worst.offer(other.worst);
        tally.widest_gap = tally.widest_gap.max(other.widest_gap);
        tally.roundings += other.roundings;
        tally.in_roundings += other.in_roundings;
        for k in 0..2 {
            tally.shares[k].offer(other.shares[k]);
            tally.failed[k] += other.failed[k];
        }
        tally.largest.extend(other.largest);
        self.trim(&mut tally.largest);
        for (row, seen, part) in other.unfinished.into_parts() {
            self.add_part(tally, row, seen, part);
        }
    }
}

/// As a pass of its own, it measures a baseline.
impl Pass for Judge {
    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::Logits
    }
}

impl Tally {
    pub(super) fn mean(&self) -> f64 {
        share(self.sum, self.rows as f64)
    }

    pub(super) fn top1(&self) -> f64 {
        1.0 - share((self.rows - self.agreeing) as f64, self.rows as f64)
    }

    /// Between the two nearest rows, as NumPy's and torch's `quantile` have it.
    pub(super) fn percentile_99(&self) -> f64 {
        let mut largest = self.largest.clone();
        largest.sort_unstable_by(|x, y| y.total_cmp(x));
        let (place, part) = match self.rows.checked_sub(1) {
            Some(last) => (last as usize / 100, (last % 100) as f64 / 100.0),
            None => return 0.0,
        };
        let higher = largest[place];
        let lower = largest.get(place + 1).filter(|_| part > 0.0 && higher.is_finite());
        lower.map_or(higher, |lower| higher + part * (lower - higher))
    }
}
