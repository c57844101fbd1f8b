//! A closer look at a line whose sums leave doubt.

use super::LineRms;
use crate::{
    backend::{Direction, Lattice, LineLimit, LineSums, Reduction},
    dtype::{exponent_of, pow2},
    scan::{Entry, Pair},
};

/// Each fetch from a device or a cluster brings this many lines.
const BATCH: usize = 4096;

/// What a line's sampled elements show.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nature {
    /// Then it may be small because its sums cancelled.
    pub has_both_signs: bool,
    /// Its errors nearly all point toward zero, or nearly all away, as when it is zeroed, negated
    /// or scaled. What is left when sums cancel has no such tie to the values.
    pub errors_follow_values: bool,
}

impl LineRms {
    /// Whether its error is about half its size or more, and not negligible.
    pub(crate) fn may_be_lost(&self, negligible: f64) -> bool {
        self.size > 0.0
            && self.error > (self.size / 2.0 + negligible) * (1.0 - LineLimit::UNCERTAINTY)
    }
}

impl Reduction {
    /// Of each of some lines. Only errors beyond `rtol · |e|` have a say.
    pub(crate) fn natures(&self, lines: &[usize], rtol: f64, pair: &Pair) -> Vec<Nature> {
        let (places, mut natures) = (self.lines.sampled(), Vec::new());
        for batch in lines.chunks(BATCH).take_while(|_| pair.hardware.go_on().is_ok()) {
            let entries = pair.gather(&self.lines.indices(batch.iter().copied(), places));
            natures.extend(entries.chunks(places.count).map(|line| self.nature(line, rtol)));
        }
        natures.resize(lines.len(), Nature::default());
        natures
    }

    fn nature(&self, line: &[Entry], rtol: f64) -> Nature {
        let (mut signs, mut directions) = ([0_u32; 2], [0_u32; 2]);
        for &Entry { actual, expected, .. } in line {
            let Some(e) = self.fills.live(expected).filter(|_| self.counts(actual, expected))
            else {
                continue;
            };
            signs[usize::from(e < 0.0)] += 1;
            if actual.distance(expected).real() > rtol * e.abs() {
                directions[usize::from((actual.minus(expected) < 0.0) == (e < 0.0))] += 1;
            }
        }
        let (votes, lead) = (directions[0] + directions[1], directions[0].abs_diff(directions[1]));
        Nature {
            has_both_signs: 8 * signs[0].min(signs[1]) >= signs[0] + signs[1],
            // Nine in ten agree, and that is 4.5 standard deviations from chance.
            errors_follow_values: 5 * lead >= 4 * votes && lead * lead > 20 * votes,
        }
    }

    /// The median RMS of expected over a few lines.
    pub(crate) fn typical_size(&self, pair: &Pair) -> f64 {
        const LINES: usize = 15;
        const MOST_PLACES: usize = 1 << 14;
        let places = match self.lines.direction {
            Direction::Rows => Lattice::new(self.lines.sampled().len, MOST_PLACES),
            Direction::Columns => self.lines.sampled(),
        };
        let indices = self.lines.indices(Lattice::new(self.lines.count, LINES).places(), places);
        let entries = pair.expected_alone().gather(&indices);
        let size = |line: &[Entry]| {
            let compared = line.iter().filter(|entry| entry.is_selected).count();
            (compared > 0).then(|| self.plain_rms(|| line.iter().copied(), compared as f64)[1])
        };
        let mut sizes: Vec<_> = entries.chunks(places.count).filter_map(size).collect();
        sizes.sort_unstable_by(f64::total_cmp);
        sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    }

    /// From the sums, unless they have overflowed.
    pub(super) fn finite_rms(&self, number: usize, sums: &LineSums, pair: &Pair) -> LineRms {
        let line = self.rms(number, sums);
        if (line.error + line.size).is_finite() { line } else { self.summed_again(line, pair) }
    }

    /// Plainly and in order, so that every tier, layout and back end gets the same figures.
    pub(crate) fn summed_again(&self, line: LineRms, pair: &Pair) -> LineRms {
        let [error, size] = match self.lines.direction {
            Direction::Rows => {
                self.plain_rms(|| pair.entries(self.lines.row(line.number)), line.compared)
            }
            Direction::Columns => {
                let entries = pair.gather(&self.lines.indices([line.number], self.lines.sampled()));
                self.plain_rms(|| entries.iter().copied(), line.compared)
            }
        };
        LineRms { error, size, ..line }
    }

    /// The RMS of the error and of expected, at any magnitude.
    fn plain_rms<I: Iterator<Item = Entry>>(
        &self,
        entries: impl Fn() -> I,
        compared: f64,
    ) -> [f64; 2] {
        let values = || entries().map(|entry| (entry.actual, entry.expected));
        let largest = values()
            .map(|(a, e)| self.terms(a, e))
            .fold([0.0; 2], |[x, y], [error, size]| [error.max(x), size.max(y)]);
        let gains = largest.map(|x| pow2((-exponent_of(x)).clamp(-1022, 1022)));
        let squares = self.squares(values(), gains);
        [0, 1].map(|k| (squares[k] / compared.max(1.0)).sqrt() / gains[k])
    }
}
