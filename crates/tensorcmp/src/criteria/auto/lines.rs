//! The test of each row's and each column's RMS error.

use std::cell::LazyCell;

use crate::{
    backend::{LineLimit, Reduction},
    criteria::parts::share,
    lines::{LineRms, Nature},
    scan::Pair,
};

pub(super) struct LineTest<'a> {
    pub reduction: Reduction,
    pub limit: LineLimit,
    pub scale: f64,
    /// Whether a small line's nature may change its bound.
    pub is_adaptive: bool,
    pub pair: &'a Pair<'a>,
}

/// What came of holding some lines to their bounds.
#[derive(Default)]
pub(super) struct Judged {
    pub failed: u64,
    pub first_failed: Option<LineRms>,
    /// The largest share of its bound that a line uses.
    pub margin: f64,
    /// The factor by which `rtol` would have to grow for every line to pass.
    pub excess: f64,
}

impl Judged {
    /// `tiny` is the part of the bound that does not grow with `rtol`.
    pub(super) fn add(&mut self, line: LineRms, bound: f64, tiny: f64) {
        self.margin = self.margin.max(share(line.error, bound));
        if line.error > bound {
            self.failed += 1;
            self.first_failed =
                self.first_failed.into_iter().chain([line]).min_by_key(|own| own.number);
            let excess = (line.error * (1.0 + LineLimit::UNCERTAINTY) - tiny) / (bound - tiny);
            self.excess = self.excess.max(excess);
        }
    }
}

impl LineTest<'_> {
    pub(super) fn judge(&self, lines: impl IntoIterator<Item = LineRms>) -> Judged {
        let Self { reduction, limit, pair, .. } = self;
        let typical = LazyCell::new(|| reduction.typical_size(pair).max(self.scale));
        let bound = |line: &LineRms, nature: Nature| {
            let usual = reduction.bound(limit, line.size);
            match nature {
                Nature { errors_follow_values: true, .. } => {
                    usual.min(line.size / 2.0 + limit.negligible)
                }
                Nature { has_both_signs: true, .. } => {
                    usual.max(limit.rtol * *typical + limit.tiny)
                }
                _ => usual,
            }
        };
        let nearly = |line: &LineRms| line.error * (1.0 + LineLimit::UNCERTAINTY);
        let cancelled = Nature { has_both_signs: true, errors_follow_values: false };
        let depends_on_nature = |line: &LineRms| match nearly(line) > bound(line, Nature::default())
        {
            true if line.error <= bound(line, cancelled) * (1.0 + LineLimit::UNCERTAINTY) => true,
            true => false,
            false => line.may_be_lost(limit.negligible),
        };
        let (mut judged, mut open) = (Judged::default(), Vec::new());
        let mut settle = |mut line: LineRms, nature| {
            if (line.error - bound(&line, nature)).abs() < LineLimit::UNCERTAINTY * line.error {
                line = reduction.summed_again(line, pair);
            }
            judged.add(line, bound(&line, nature), limit.tiny);
            // No tolerance is a remedy for a line that is lost.
            if nature.errors_follow_values && line.may_be_lost(limit.negligible) {
                judged.excess = f64::INFINITY;
            }
        };
        for line in lines {
            match self.is_adaptive && depends_on_nature(&line) {
                true => open.push(line),
                false => settle(line, Nature::default()),
            }
        }
        let numbers: Vec<_> = open.iter().map(|line| line.number).collect();
        let natures = reduction.natures(&numbers, limit.rtol, pair);
        open.into_iter().zip(natures).for_each(|(line, nature)| settle(line, nature));
        judged
    }
}
