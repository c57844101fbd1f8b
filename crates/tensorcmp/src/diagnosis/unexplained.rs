//! `unexplained`: what is known about an error that no cause fits.

use super::{
    cause::{Cause, figure, percent},
    sample::{Point, Sample},
};
use crate::TensorReport;

/// A direction that the errors take far more often than chance would have it.
#[derive(Clone, Copy)]
pub(super) struct Lean {
    share: f64,
    words: &'static str,
}

impl Lean {
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let differing = || sample.live().filter(|point| point.a != point.e);
        let count = differing().count() as f64;
        let lean = |is_first: fn(&&Point) -> bool, words: [&'static str; 2]| {
            let share = differing().filter(is_first).count() as f64 / count;
            Self { share: share.max(1.0 - share), words: words[usize::from(share < 0.5)] }
        };
        let sign = lean(|point| point.a > point.e, ["above", "below"]);
        let size = lean(|point| point.a.abs() > point.e.abs(), ["further from zero than", "nearer to zero than"]);
        let lean = if size.share > sign.share { size } else { sign };
        (lean.share > 0.65 && lean.share - 0.5 > 2.0 / count.sqrt()).then_some(lean)
    }
}

/// `None` if no finite values differ.
pub(super) fn describe(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    let (model, metrics) = (sample.model(), report.metrics?);
    let largest = metrics.max_abs_error.filter(|error| error.real() > 0.0)?;
    let lean = Lean::of(sample);
    let sign = match (lean, &sample.live().filter(|point| point.a != point.e).take(2).collect::<Vec<_>>()[..]) {
        (Some(Lean { share, words }), _) => format!("actual is {words} expected in {} of the sampled errors", percent(share)),
        (None, [only]) => format!("actual is {} expected", if only.a > only.e { "above" } else { "below" }),
        (None, _) => "the sampled errors lean to neither side by more than chance".into(),
    };
    let worst = report.worst.first().map(|worst| format!("; the worst is {} at {:?}", figure(worst.error.real(), 2), worst.index));
    let quantised = report.actual_format.as_ref().or(report.expected_format.as_ref());
    // The RMS of one rounding is 0.21 epsilons.
    let roundings = metrics.rel_l2.filter(|rel_l2| rel_l2.is_finite() && !model.dtype.is_integer() && quantised.is_none());
    let roundings = roundings.map(|rel_l2| figure(rel_l2 / (0.21 * model.epsilon), 2));
    let size = match (roundings, quantised, metrics.rel_l2) {
        (Some(count), ..) => format!("in all they amount to {count} roundings to {}", model.dtype),
        (_, Some(format), Some(rel_l2)) => format!("rel_l2 is {}, with the rounding of {format}", figure(rel_l2, 2)),
        _ => format!("none is more than {}", figure(largest.real(), 3)),
    };
    let hint = match (metrics.pearson, roundings) {
        (Some(pearson), _) if pearson.abs() < 0.1 && report.compared > Some(256) => {
            ". The two sides are uncorrelated, so check the inputs and the indexing"
        }
        (_, Some(count)) if (3.0..12.0).contains(&count.real()) && lean.is_none() && model.dtype.bits() == 16 => {
            ". A narrow accumulator, a small term that is missing and several layers of sound rounding can all \
             give that much, and a baseline tells them apart"
        }
        _ => "",
    };
    let text = format!("no known cause fits: {sign}{}; {size}{hint}", worst.unwrap_or_default());
    Some(Cause::new("unexplained", text, sample.as_is()).with("roundings", roundings))
}
