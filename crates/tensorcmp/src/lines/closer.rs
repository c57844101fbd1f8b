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
        let [mut signs, mut of_errors, mut directions] = [[0_u32; 2]; 3];
        for &Entry { actual, expected, .. } in
            line.iter().filter(|x| self.counts(x.actual, x.expected))
        {
            let (e, error) = (expected.real(), actual.minus(expected));
            signs[usize::from(e < 0.0)] += u32::from(e != 0.0);
            of_errors[usize::from(error < 0.0)] += u32::from(error != 0.0);
            if self
                .fills
                .live(expected)
                .is_some_and(|e| actual.distance(expected).real() > rtol * e.abs())
            {
                directions[usize::from((error < 0.0) == (e < 0.0))] += 1;
            }
        }
        // Sums that cancel exactly leave their signs in the errors alone.
        let signs = if signs == [0; 2] { of_errors } else { signs };
        let (votes, lead) = (directions[0] + directions[1], directions[0].abs_diff(directions[1]));
        Nature {
            has_both_signs: 8 * signs[0].min(signs[1]) >= (signs[0] + signs[1]).max(1),
            // Nine in ten agree, and that is 4.5 standard deviations from chance.
            errors_follow_values: 5 * lead >= 4 * votes && lead * lead > 20 * votes,
        }
    }

    /// For each of some lines, the part of its RMS error that lies at these places.
    pub(crate) fn errors_at(&self, lines: &[LineRms], places: &[usize], pair: &Pair) -> Vec<f64> {
        let mut errors = Vec::new();
        for batch in
            lines.chunks(BATCH).take_while(|_| !places.is_empty() && pair.hardware.go_on().is_ok())
        {
            let indices = batch
                .iter()
                .flat_map(|line| places.iter().map(|&place| self.lines.index(line.number, place)));
            let entries = pair.gather(&Vec::from_iter(indices));
            let error = |(line, own): (&LineRms, &[Entry])| {
                self.plain_rms(|| own.iter().copied(), line.compared)[0]
            };
            errors.extend(batch.iter().zip(entries.chunks(places.len())).map(error));
        }
        errors.resize(lines.len(), 0.0);
        errors
    }

    /// For each of some lines of two 8-bit sides, the part of its RMS error that lies in a few pairs
    /// of neighbours. Two sound results may round a value each way, and it may be most of its line.
    pub(crate) fn errors_of_neighbours(
        &self,
        lines: &[LineRms],
        limit: &LineLimit,
        pair: &Pair,
    ) -> Vec<f64> {
        let ([dtype, other], mut errors) = (pair.dtypes(), vec![0.0; lines.len()]);
        let Some(format) = dtype.float_format().filter(|_| dtype == other && dtype.bits() == 8)
        else {
            return errors;
        };
        let is_in_doubt = |line: &LineRms| {
            2.0 * limit.rtol >= format.epsilon() && line.error <= 2.0 * self.bound(limit, line.size)
        };
        // Chance does this to few lines.
        if lines.iter().filter(|line| is_in_doubt(line)).count() > (self.lines.count / 64).max(2) {
            return errors;
        }
        for (line, error) in lines.iter().zip(&mut errors).filter(|(line, _)| is_in_doubt(line)) {
            let ([mut smaller, mut larger, mut nonzero], mut squares) = ([0_usize; 3], 0.0);
            for Entry { actual, expected, .. } in self.entries_of(line, pair) {
                let [own, size] = self.terms(actual, expected);
                nonzero += usize::from(size > 0.0);
                if own > 0.0 && dtype.steps(actual, expected).real() == 1.0 {
                    *if actual.magnitude() > size { &mut larger } else { &mut smaller } += 1;
                    squares += own * own;
                }
            }
            let count = smaller + larger;
            if 4 * count <= nonzero && smaller.abs_diff(larger) <= (count / 2).max(3) {
                *error = (squares / line.compared).sqrt();
            }
        }
        errors
    }

    fn entries_of<'p>(
        &self,
        line: &LineRms,
        pair: &'p Pair,
    ) -> Box<dyn Iterator<Item = Entry> + 'p> {
        match self.lines.direction {
            Direction::Rows => Box::new(pair.entries(self.lines.row(line.number))),
            Direction::Columns => {
                let indices = self.lines.indices([line.number], self.lines.sampled());
                Box::new(pair.gather(&indices).into_iter())
            }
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
        let [error, size] = self.plain_rms(|| self.entries_of(&line, pair), line.compared);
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
