//! Causes that say what actual's values are, in terms of expected's.

pub(super) mod affine;
mod basis;
pub(super) mod carry;
pub(super) mod casts;
mod constants;
pub(super) mod low_rank;
mod matrix;
mod move_words;
mod moved;
mod moves;
mod permuted;
mod probes;
pub(super) mod reinterpreted;
pub(super) mod rounding;
pub(super) mod shapes;
mod shifts;
pub(super) mod smooth;
mod swizzle;
pub(super) mod truncated;
pub(super) mod zeros;

use super::{cause::Cause, sample::Sample};
use probes::probes;

/// A cause under which actual has the right values or bytes, in the wrong place or type.
pub(super) fn misplaced(sample: &Sample) -> Option<Cause> {
    let probes = probes(sample);
    if probes.iter().all(|probe| probe.a == 0.0) {
        return None;
    }
    let causes = [moved::find, reinterpreted::find, swizzle::find, permuted::find];
    let mut best: Option<Cause> = None;
    for find in causes {
        let found = find(sample, &probes).filter(|cause| cause.fit.explains(sample.model()));
        best = best.into_iter().chain(found).min_by(|x, y| x.fit.left.total_cmp(&y.fit.left));
        if best.as_ref().is_some_and(|cause| cause.fit.left <= sample.model().rounding) {
            break;
        }
    }
    best
}
