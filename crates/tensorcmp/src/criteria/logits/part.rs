//! What some classes of a row come to: the plain definition, and how two such parts join.
//!
//! With `p` the softmax of expected and `d = a − e`, the divergence is `ln E[exp(d)] − E[d]`. Taking
//! `d` about its mean keeps the digits of a divergence that is far below the rounding of `ln Σ exp`.

use serde::{Deserialize, Serialize};

use crate::criteria::unfinished::Partial;

const NONE: f64 = f64::NEG_INFINITY;

/// A class this far below the top is masked: its weight is zero even in f64.
pub(super) const MASKED: f64 = -746.0;

/// The largest logit of one side. Of equal ones it is the first.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Top {
    pub value: f64,
    pub class: usize,
    /// Expected's logit for that class.
    pub expected: f64,
}

impl Top {
    const NONE: Self = Self { value: NONE, class: usize::MAX, expected: NONE };

    fn higher(self, other: Self) -> Self {
        let is_first = other.value == self.value && other.class < self.class;
        if other.value > self.value || is_first { other } else { self }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Part {
    /// Of actual and of expected.
    pub tops: [Top; 2],
    /// `ln Σ exp` of each.
    pub masses: [f64; 2],
    /// `E[d]`.
    pub mean: f64,
    /// As if these classes were all.
    pub kl: f64,
    /// How many of expected's classes are not masked, and how far below its top they are in all.
    pub unmasked: f64,
    pub depth: f64,
    /// It has a NaN or +Inf, and so is no distribution.
    pub is_broken: bool,
}

impl Part {
    const EMPTY: Self = Self {
        tops: [Top::NONE; 2],
        masses: [NONE; 2],
        mean: 0.0,
        kl: 0.0,
        unmasked: 0.0,
        depth: 0.0,
        is_broken: false,
    };

    /// From each class with its two logits.
    pub(super) fn of(classes: impl Iterator<Item = (usize, f64, f64)> + Clone) -> Self {
        let mut part = Self::EMPTY;
        for (class, a, expected) in classes.clone() {
            part.is_broken |= !(a < f64::INFINITY && expected < f64::INFINITY);
            let tops = [a, expected].map(|value| Top { value, class, expected });
            part.tops = [0, 1].map(|side| part.tops[side].higher(tops[side]));
        }
        classes.clone().for_each(|(_, _, expected)| part.count_in(expected, 1.0, 0.0));
        let logits = classes.map(|(_, a, e)| [a, e]);
        part.masses = [0, 1].map(|side| mass(logits.clone().map(|own| own[side])));
        part.settle(logits.map(|masses @ [a, e]| Self { masses, mean: a - e, ..Self::EMPTY }))
    }

    /// Adds some classes that lie `depth` in all below their own `top`.
    fn count_in(&mut self, top: f64, unmasked: f64, depth: f64) {
        let below = self.tops[1].value - top;
        if -below > MASKED {
            self.unmasked += unmasked;
            self.depth += depth + unmasked * below;
        }
    }

    /// Fills in the mean and the divergence, from the parts that this is made of.
    fn settle(mut self, parts: impl Iterator<Item = Self> + Clone) -> Self {
        let [own, total] = self.masses;
        if self.is_broken || total == NONE {
            return self;
        }
        let weighted = parts.map(|part| ((part.masses[1] - total).exp(), part));
        let counted = weighted.clone().filter(|(weight, _)| *weight > 0.0);
        let sum: f64 = counted.clone().map(|(weight, _)| weight).sum();
        self.mean = counted.map(|(weight, part)| weight / sum * part.mean).sum();
        let excess = |(weight, part): (f64, Self)| {
            let (off, share) = (part.mean - self.mean, weight / sum);
            match off + part.kl {
                x if weight > 0.0 && x.abs() < 1.0 => share * (beyond_line(x) + part.kl),
                _ if weight > 0.0 => {
                    (part.masses[0] - total - self.mean).exp() - share * (1.0 + off)
                }
                _ => (part.masses[0] - total - self.mean).exp(),
            }
        };
        self.kl = match weighted.map(excess).sum::<f64>() {
            _ if self.mean == NONE => f64::INFINITY,
            excess if excess < 1.0 => excess.max(0.0).ln_1p(),
            _ => own - total - self.mean,
        };
        self
    }

    /// Whether either side has a class that is not masked.
    pub(super) fn is_live(&self) -> bool {
        self.is_broken || self.masses != [NONE; 2]
    }

    /// That of a whole row.
    pub(super) fn divergence(&self) -> f64 {
        let is_defined = !self.is_broken && self.masses[1] > NONE && !self.kl.is_nan();
        if is_defined { self.kl } else { f64::INFINITY }
    }
}

impl Partial for Part {
    fn join(self, other: Self) -> Self {
        let mut joined = Self {
            tops: [0, 1].map(|side| self.tops[side].higher(other.tops[side])),
            masses: [0, 1].map(|side| mass([self.masses[side], other.masses[side]].into_iter())),
            is_broken: self.is_broken || other.is_broken,
            ..Self::EMPTY
        };
        for part in [self, other] {
            joined.count_in(part.tops[1].value, part.unmasked, part.depth);
        }
        joined.settle([self, other].into_iter())
    }
}

/// `ln Σ exp`.
fn mass(logits: impl Iterator<Item = f64> + Clone) -> f64 {
    match logits.clone().fold(NONE, f64::max) {
        NONE => NONE,
        top => top + logits.map(|x| (x - top).exp()).sum::<f64>().ln(),
    }
}

/// `exp(x) − 1 − x`.
fn beyond_line(x: f64) -> f64 {
    if x.abs() < 1e-4 { x * x * (0.5 + x / 6.0) } else { x.exp_m1() - x }
}
