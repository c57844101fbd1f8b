//! `approximation`: the error is a smooth function of the value.

use super::super::{
    cause::{Cause, figure},
    sample::{Point, Sample},
};
use crate::scan::spread;

const BINS: usize = 24;

/// Some of a sample's points, by rising expected.
pub(crate) struct Curve<'s>(Vec<&'s Point>);

impl<'s> Curve<'s> {
    pub(crate) fn of(sample: &'s Sample) -> Self {
        let live: Vec<_> = sample.live().collect();
        let mut points: Vec<_> = spread(live.len(), 2048, 0).into_iter().map(|k| live[k]).collect();
        points.sort_unstable_by(|x, y| x.e.total_cmp(&y.e));
        Self(if points.len() < 8 * BINS { Vec::new() } else { points })
    }

    fn bins(&self) -> impl Iterator<Item = &[&'s Point]> {
        self.0.chunks(self.0.len().div_ceil(BINS).max(1))
    }

    fn energy(&self) -> f64 {
        self.0.iter().map(|point| point.error.powi(2)).sum()
    }

    /// The share of the error's energy that its means over stretches of expected account for.
    pub(crate) fn smooth_share(&self) -> f64 {
        let explained = |bin: &[&Point]| {
            bin.iter().map(|point| point.error).sum::<f64>().powi(2) / bin.len() as f64
        };
        let share = self.bins().map(explained).sum::<f64>() / self.energy();
        if share.is_finite() { share - BINS as f64 / self.0.len() as f64 } else { 0.0 }
    }

    /// `affine_share` is what the best factors or terms account for.
    pub(crate) fn cause(&self, sample: &Sample, affine_share: f64) -> Option<Cause> {
        // A function that turns, as GELU does below zero, has two errors for one value there.
        let positive = &self.0[self.0.partition_point(|point| point.e <= 0.0)..];
        let of_positive = || {
            (positive.len() >= 8 * BINS)
                .then(|| Self(positive.into()).as_it_is(sample, affine_share))?
        };
        self.as_it_is(sample, affine_share).or_else(of_positive)
    }

    fn as_it_is(&self, sample: &Sample, affine_share: f64) -> Option<Cause> {
        let (fit, smooth) = (sample.as_is(), self.smooth_share());
        // Values that have nothing to do with expected differ from it by a straight line and noise.
        let is_small = fit.before < 0.15;
        let is_smooth =
            smooth > if is_small { 0.5 } else { 0.9 } && 1.0 - smooth < 0.7 * (1.0 - affine_share);
        let is_rounding = fit.before <= sample.model().faint || sample.model().dtype.is_integer();
        (is_smooth && !is_rounding).then_some(())?;
        let mean = |bin: &[&Point], of: fn(&Point) -> f64| {
            bin.iter().map(|p| of(p) / bin.len() as f64).sum::<f64>()
        };
        let means = self.bins().map(|bin| (mean(bin, |p| p.a - p.e), bin[bin.len() / 2].e));
        let (error, at) = means.max_by(|x, y| x.0.abs().total_cmp(&y.0.abs()))?;
        let (error, at) = (figure(error, 2), figure(at, 2));
        let text = format!(
            "the error is a smooth function of expected's value, and averages {error} near {at}, as when a \
             function is approximated in another way (tanh for erf) or has a wrong constant"
        );
        Some(Cause::new("approximation", text, fit).with("error", error).with("at", at))
    }
}
