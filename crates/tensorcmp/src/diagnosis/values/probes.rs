//! A few wrong points, on which many guesses can be tried quickly.

use super::super::sample::{Point, Sample};
use crate::scan::spread;

/// Some wrong points, in scrambled order, whose actual values would be recognised elsewhere.
pub(super) fn probes(sample: &Sample) -> Vec<Point> {
    const PROBES: usize = 96;
    let input = sample.input;
    let limit = sample.threshold();
    let is_wrong = |p: &&Point| {
        if p.live { p.error.abs() > limit } else { p.a.is_finite() && !p.e.is_finite() }
    };
    let wrong = sample.points.iter().filter(is_wrong);
    let mut telling: Vec<_> = wrong.clone().filter(|p| p.a != 0.0 && !input.is_mask(p.a)).collect();
    if telling.is_empty() {
        telling = wrong.collect();
    }
    let mut probes: Vec<_> =
        spread(telling.len(), PROBES, 0).into_iter().map(|k| *telling[k]).collect();
    probes.sort_by_key(|point| crate::scan::scramble(point.index));
    probes
}

/// Whether `value` is a probe's actual, and far nearer to it than its own expected is.
pub(super) fn recognises(sample: &Sample, probe: &Point, value: f64) -> bool {
    sample.gap(probe, value).abs() <= tolerance(sample, probe)
}

fn tolerance(sample: &Sample, probe: &Point) -> f64 {
    let model = sample.model();
    let noise = if model.slack == 0.0 { 0.0 } else { model.limit.max(1e-3) };
    noise.min(sample.gap(probe, probe.e).abs() / 2.0)
}
