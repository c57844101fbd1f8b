//! The test of each row's and each column's RMS error.

use std::cell::LazyCell;

use crate::{
    backend::{LineLimit, Reduction},
    criteria::parts::share,
    dtype::hypot,
    lines::{LineRms, LineScales, Nature},
    scan::Pair,
};

pub(super) struct LineTest<'a> {
    pub reduction: Reduction,
    pub limit: LineLimit,
    pub scale: f64,
    /// Whether a small line's nature may change its bound.
    pub is_adaptive: bool,
    pub scales: Option<&'a LineScales>,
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
    /// If none fails, the lines that pass only as sums that cancelled, with more error than value.
    pub drowned: u64,
    /// The first of those in which actual is about as large as expected, which is rare for such sums.
    pub first_unrelated: Option<LineRms>,
}

impl Judged {
    /// `usual` is the bound that the line would have with no closer look.
    pub(super) fn add(&mut self, line: LineRms, bound: f64, usual: f64, limit: &LineLimit) {
        self.margin = self.margin.max(share(line.error, bound));
        if line.error > bound {
            self.failed += 1;
            self.first_failed =
                self.first_failed.into_iter().chain([line]).min_by_key(|own| own.number);
            let excess =
                (line.error * (1.0 + LineLimit::UNCERTAINTY) - limit.tiny) / (usual - limit.tiny);
            self.excess = self.excess.max(excess);
        }
    }
}

/// A line whose error is more than this many times a typical line's bound gets no closer look.
const HOPELESS: f64 = 8.0;

impl LineTest<'_> {
    pub(super) fn judge(&self, lines: impl IntoIterator<Item = LineRms>) -> Judged {
        let Self { reduction, limit, pair, .. } = self;
        let typical = LazyCell::new(|| reduction.typical_size(pair).max(self.scale));
        let (mut judged, mut open) = (Judged::default(), Vec::new());
        for line in lines {
            let bound = reduction.bound(limit, line.size);
            let needs_a_look = match line.error * (1.0 + LineLimit::UNCERTAINTY) > bound {
                true if self.is_adaptive => {
                    line.error <= HOPELESS * bound.max(limit.rtol * *typical)
                }
                true => false,
                false => line.may_be_lost(limit.negligible),
            };
            match needs_a_look {
                true => open.push(line),
                false => self.settle(&mut judged, line, Nature::default(), 0.0, 0.0),
            }
        }
        if open.is_empty() {
            return judged;
        }
        let crossings =
            self.scales.map(|own| own.crossings(&reduction.lines, pair)).unwrap_or_default();
        let in_large_lines = reduction.errors_at(&open, &crossings, pair);
        let of_neighbours = match self.is_adaptive {
            true => reduction.errors_of_neighbours(&open, limit, pair),
            false => vec![0.0; open.len()],
        };
        let excused = in_large_lines.into_iter().zip(of_neighbours).map(|(x, y)| x.max(y));
        // Nature matters to the small lines alone, and to those that the accumulator's floor may hide.
        let is_small = |line: &LineRms| {
            1.99 * line.size < *typical
                || line.may_be_lost(limit.negligible) && limit.tiny > limit.negligible
        };
        let small =
            Vec::from_iter(open.iter().filter(|line| is_small(line)).map(|line| line.number));
        let mut natures = reduction.natures(&small, limit.rtol, pair).into_iter();
        for (line, excused) in open.into_iter().zip(excused) {
            let nature = is_small(&line).then(|| natures.next()).flatten().unwrap_or_default();
            self.settle(&mut judged, line, nature, excused, *typical);
        }
        judged
    }

    /// `excused` is the part of its error that lies in large lines, which have their own tests, or
    /// in a few pairs of neighbours. `typical` is the size of a typical line.
    fn settle(
        &self,
        judged: &mut Judged,
        mut line: LineRms,
        nature: Nature,
        excused: f64,
        typical: f64,
    ) {
        let Self { reduction, limit, pair, .. } = self;
        let bound = |line: &LineRms| {
            let usual = reduction.bound(limit, line.size);
            let own = match nature {
                Nature { errors_follow_values: true, .. }
                    if 2.0 * line.size < typical || limit.tiny > limit.negligible =>
                {
                    return usual.min(line.size / 2.0 + limit.negligible);
                }
                _ if 2.0 * line.size >= typical => usual,
                Nature { has_both_signs: true, .. } => usual.max(limit.rtol * typical + limit.tiny),
                _ => usual,
            };
            if excused > 0.0 { hypot(own, excused) } else { own }
        };
        let is_near = |x: f64, y: f64| (x - y).abs() < LineLimit::UNCERTAINTY * x;
        if is_near(line.error, bound(&line)) || is_near(typical, 2.0 * line.size) {
            line = reduction.summed_again(line, pair);
        }
        let usual = reduction.bound(limit, line.size);
        judged.add(line, bound(&line), usual, limit);
        if line.error > hypot(usual, excused).max(line.size) {
            judged.drowned += 1;
            judged.first_unrelated =
                judged.first_unrelated.or((line.error < 2.0 * line.size).then_some(line));
        }
        // No tolerance is a remedy for a line that is lost.
        if nature.errors_follow_values && line.may_be_lost(limit.negligible) {
            judged.excess = f64::INFINITY;
        }
    }
}
