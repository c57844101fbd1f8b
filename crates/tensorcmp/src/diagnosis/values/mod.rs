//! Causes that say what actual's values are, in terms of expected's.

pub(super) mod affine;
mod basis;
pub(super) mod carry;
mod constants;
pub(super) mod low_rank;
mod matrix;
mod move_words;
mod moved;
mod moves;
mod permuted;
pub(super) mod reinterpreted;
pub(super) mod rounding;
pub(super) mod shapes;
mod shifts;
pub(super) mod truncated;

use super::{
    cause::Cause,
    sample::{Point, Sample},
};
use crate::scan::spread;

/// A cause under which actual has the right values or bytes, in the wrong place or type.
pub(super) fn misplaced(sample: &Sample) -> Option<Cause> {
    let probes = probes(sample);
    if probes.iter().all(|probe| probe.a == 0.0) {
        return None;
    }
    let causes = [moved::find, reinterpreted::find, permuted::find];
    let mut best: Option<Cause> = None;
    for find in causes {
        let found = find(sample, &probes).filter(|cause| cause.fit.explains(sample.grain()));
        best = best.into_iter().chain(found).min_by(|x, y| x.fit.left.total_cmp(&y.fit.left));
        if best.as_ref().is_some_and(|cause| cause.fit.left <= sample.grain().rounding) {
            break;
        }
    }
    best
}

/// Some wrong points, in scrambled order, whose actual values would be recognised elsewhere.
fn probes(sample: &Sample) -> Vec<Point> {
    const PROBES: usize = 96;
    let subject = sample.subject;
    let limit = sample.threshold();
    let is_wrong = |p: &&Point| {
        if p.live { p.error.abs() > limit } else { p.a.is_finite() && !p.e.is_finite() }
    };
    let wrong = sample.points.iter().filter(is_wrong);
    let mut telling: Vec<_> =
        wrong.clone().filter(|p| p.a != 0.0 && !subject.is_mask(p.a)).collect();
    if telling.is_empty() {
        telling = wrong.collect();
    }
    let mut probes: Vec<_> =
        spread(telling.len(), PROBES, 0).into_iter().map(|k| *telling[k]).collect();
    probes.sort_by_key(|point| crate::scan::scramble(point.index));
    probes
}

/// Whether `value` is a probe's actual, and far nearer to it than its own expected is.
fn recognises(sample: &Sample, probe: &Point, value: f64) -> bool {
    sample.gap(probe, value).abs() <= tolerance(sample, probe)
}

fn tolerance(sample: &Sample, probe: &Point) -> f64 {
    let grain = sample.grain();
    let noise = if grain.slack == 0.0 { 0.0 } else { grain.limit.max(1e-3) };
    noise.min(sample.gap(probe, probe.e).abs() / 2.0)
}
