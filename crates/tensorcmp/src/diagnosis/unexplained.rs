//! `unexplained`: what is known about an error that no cause fits.

use super::{
    cause::{Cause, figure, percent},
    lean::Lean,
    sample::Sample,
    values::affine::Affine,
};
use crate::{TensorReport, report::Count};

/// `None` if no finite values differ.
pub(super) fn describe(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    let (model, metrics) = (sample.model(), report.metrics?);
    let largest = metrics.max_abs_error.filter(|error| error.real() > 0.0)?;
    // Fills would swell the size of expected.
    let has_fills =
        sample.selected().any(|point| sample.input.fills.contain(point.e) && point.e.is_finite());
    let rel_l2 = if has_fills { Some(sample.as_is().rel_l2) } else { metrics.rel_l2 };
    let lean = Lean::of(sample);
    let sign = match (
        lean,
        &sample.live().filter(|point| point.a != point.e).take(2).collect::<Vec<_>>()[..],
    ) {
        (Some(Lean { share, words }), _) => {
            format!("actual is {words} expected in {} of the sampled errors", percent(share))
        }
        (None, [only]) => {
            format!("actual is {} expected", if only.a > only.e { "above" } else { "below" })
        }
        (None, _) => "the sampled errors lean to neither side by more than chance".into(),
    };
    let worst = report.worst.first().filter(|worst| !worst.index.is_empty());
    let worst = worst.map(|worst| {
        format!("; the worst is {} at {:?}", figure(worst.error.real(), 2), worst.index)
    });
    let quantised = report.actual_format.as_ref().or(report.expected_format.as_ref());
    // The RMS of one rounding is 0.21 epsilons.
    let roundings = rel_l2
        .filter(|rel_l2| rel_l2.is_finite() && !model.dtype.is_integer() && quantised.is_none());
    let roundings = roundings.map(|rel_l2| figure(rel_l2 / (0.21 * model.epsilon), 2));
    let size = match (roundings, quantised, rel_l2) {
        (Some(count), _, Some(rel_l2)) => {
            let count = if (1e3..1e12).contains(&count.real()) {
                Count(count.real() as u64).to_string()
            } else {
                count.to_string()
            };
            format!(
                "rel_l2 is {}, which is {count} times one rounding to {}",
                figure(rel_l2, 2),
                model.dtype
            )
        }
        (_, Some(format), Some(rel_l2)) => {
            format!("rel_l2 is {}, with the rounding of {format}", figure(rel_l2, 2))
        }
        _ => format!("none is more than {}", figure(largest.real(), 3)),
    };
    let hint = match (metrics.pearson, roundings) {
        (Some(pearson), _) if pearson.abs() < 0.1 && report.compared > Some(256) => {
            ". The two sides are uncorrelated, so check the inputs and the indexing"
        }
        (_, Some(count))
            if (3.0..12.0).contains(&count.real())
                && lean.is_none()
                && model.dtype.bits() == 16 =>
        {
            ". A narrow accumulator, a small term that is missing and several layers of sound rounding can all \
             give that much, and a baseline tells them apart"
        }
        _ => "",
    };
    let nearest = Affine::new(sample)
        .best()
        .filter(|cause| cause.fit.freedom > 64.0 && cause.fit.share_left() < 0.7);
    let nearest = nearest.map(|cause| {
        format!(
            ". It is {} in part: {}, which leaves {}",
            cause.code,
            cause.text,
            figure(cause.fit.rel_l2, 2)
        )
    });
    let text = format!(
        "no known cause fits: {sign}{}; {size}{}",
        worst.unwrap_or_default(),
        nearest.as_deref().unwrap_or(hint)
    );
    Some(Cause::new("unexplained", text, sample.as_is()).with("roundings", roundings))
}
