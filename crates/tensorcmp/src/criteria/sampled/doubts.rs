//! Reasons to doubt a pass that only a sample of both sides can show.

use super::{Bias, ErrorSample, Steps};
use crate::{Warning, report::Brief};

impl ErrorSample {
    /// `rtol` is the relative RMS error that passes.
    pub(in crate::criteria) fn doubts(&self, bias: Option<Bias>, rtol: f64) -> Vec<Warning> {
        let bias =
            bias.map(|bias| format!("{bias}, which passes; sound rounding has no such bias"));
        let all = [
            ("bias", bias),
            ("underflow", self.underflow(rtol)),
            ("wide_tolerance", self.unseen_variation(rtol)),
        ];
        all.into_iter()
            .filter_map(|(code, message)| Some(Warning { code, message: message? }))
            .collect()
    }

    /// Errors that only the allowance for subnormals can have let pass, if they are much of the values.
    fn underflow(&self, rtol: f64) -> Option<String> {
        let tiny = self.format.min_positive() / 2.0;
        (self.profile.scale < self.format.min_normal() && tiny > 0.0).then_some(())?;
        let [mut count, mut errors, mut sizes] = [0.0; 3];
        for (a, e) in self.pairs().map(|(a, e)| (a / tiny, e / tiny)) {
            let is_excused = (a - e).abs() <= 1.0;
            count += f64::from(is_excused);
            (errors, sizes) =
                (errors + if is_excused { (a - e).powi(2) } else { 0.0 }, sizes + e * e);
        }
        let is_much = errors.sqrt() > (2.0 * rtol).max(1.0 / 32.0) * sizes.sqrt();
        (is_much && 2.0 * count > self.expected.len() as f64).then(|| {
            format!(
                "the values are near the coarser type's smallest, {}, so they pass with few digits or none; \
                 scale them before the cast",
                Brief((2.0 * tiny).into(), 2)
            )
        })
    }

    /// What is left of expected without its row and column means, if that is within the tolerance
    /// and actual does not have it.
    fn unseen_variation(&self, rtol: f64) -> Option<String> {
        let (scale, len) = (self.profile.scale, self.expected.len());
        let is_matrix = self.is_grid && self.width >= 8 && len >= 8 * self.width;
        (is_matrix && scale > 0.0).then_some(())?;
        // The corner of a matrix like that shows it at once.
        let corner = |k: usize| {
            let (first, second) = (&self.expected[k..], &self.expected[self.width + k..]);
            (first[0] - first[1] - second[0] + second[1]).abs()
                <= 32.0 * rtol * first[0].abs().max(scale)
        };
        (0..7).all(corner).then_some(())?;
        let [variation, excess] =
            [&self.expected, &self.excess].map(|values| self.without_means(values));
        let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
        let size: f64 = self.expected.iter().map(|e| (e / scale).powi(2)).sum();
        let (energy, shared) = (dot(&variation, &variation), dot(&variation, &excess));
        let (lost, relative) = (-shared / energy, (energy / size).sqrt());
        let standard_error =
            ((dot(&excess, &excess) + lost * shared).max(0.0) / len as f64 / energy).sqrt();
        // The rounding of a narrow reference is no variation of the data.
        let is_rounded = self.expected.iter().all(|&e| Steps::of(self.format).rounded(e) == e);
        let least = if is_rounded { 0.8 * self.roundoff() } else { 0.0 };
        (least < relative && relative < 2.0 * rtol && lost > 0.5 && lost > 5.0 * standard_error).then(|| {
            format!(
                "apart from its row and column means, expected varies by only {} of its size, which the \
                 tolerance hides, and actual lacks that variation; try inputs of both signs",
                Brief(relative.into(), 2)
            )
        })
    }

    /// In units of the scale.
    fn without_means(&self, values: &[f64]) -> Vec<f64> {
        let mut rest: Vec<_> = values.iter().map(|x| x / self.profile.scale).collect();
        let (mut means, height) = (vec![0.0; self.width], (values.len() / self.width) as f64);
        for row in rest.chunks_mut(self.width) {
            let mean = row.iter().sum::<f64>() / self.width as f64;
            for (x, of_column) in row.iter_mut().zip(&mut means) {
                *x -= mean;
                *of_column += *x / height;
            }
        }
        rest.iter_mut().zip(means.iter().cycle()).for_each(|(x, mean)| *x -= mean);
        rest
    }
}
