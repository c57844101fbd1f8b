//! `update`: how the change that an update made differs from expected's.

use super::cause::figure;
use crate::{
    Fields, Finding, Role, TensorReport,
    backend::Rounding,
    scan::{Entry, Pair},
};

const SAMPLE_LEN: usize = 1 << 14;

/// A factor is named only if it rests on this many elements.
const MIN_VISIBLE: usize = 4;

/// One element's change in actual and in expected, and what rounding can add to their difference.
struct Change {
    own: f64,
    wanted: f64,
    slack: f64,
}

pub(super) fn find(pair: &Pair, report: &TensorReport) -> Option<Finding> {
    report.non_finite.filter(|counts| counts.unmatched == 0)?;
    let rounding = Rounding::of(pair.dtypes());
    let flat = |index: &[usize]| {
        index.iter().zip(pair.shape()).fold(0, |flat, (k, extent)| flat * extent + k)
    };
    let worst =
        pair.gather(&Vec::from_iter(report.worst.iter().map(|element| flat(&element.index))));
    let change = |Entry { actual, expected, before, .. }| {
        let (own, wanted) = (actual.minus(before?), expected.minus(before?));
        let slack = rounding.slack(actual.magnitude().max(expected.magnitude()));
        (own + wanted).is_finite().then_some(Change { own, wanted, slack })
    };
    let changes: Vec<_> =
        pair.sample(SAMPLE_LEN).into_iter().chain(worst).filter_map(change).collect();
    let basis = if report.compared? > SAMPLE_LEN as u64 || pair.extra(Role::Where).is_some() {
        "judging by a sample, "
    } else {
        ""
    };
    let finding = |factor: f64, message| {
        Some(Finding {
            code: "update",
            message,
            evidence: Fields::default().with("factor", figure(factor, 3)),
        })
    };
    if pair.extra(Role::Before)?.is_same_as(pair.operands().actual) {
        let message =
            "actual is before, and the same memory: if the update ran in place, copy before first";
        return finding(0.0, message.into());
    }
    if !changes.is_empty() && changes.iter().all(|change| change.own == 0.0) {
        return finding(0.0, format!("{basis}actual is still before: the update did nothing"));
    }
    let factor = common_factor(&changes)?;
    finding(
        factor,
        format!("{basis}the change in actual is {} times expected's", figure(factor, 2)),
    )
}

/// The factor that leaves little of the error, from the elements whose change rounding cannot hide.
fn common_factor(changes: &[Change]) -> Option<f64> {
    let visible = || changes.iter().filter(|change| change.wanted.abs() > 2.0 * change.slack);
    let unit = visible().map(|change| change.wanted.abs()).reduce(f64::max)?;
    let dot = |own: fn(&Change) -> f64| {
        visible().map(|change| own(change) / unit * change.wanted / unit).sum::<f64>()
    };
    let factor = dot(|change| change.own) / dot(|change| change.wanted);
    let error = |factor: f64| {
        let beyond =
            |change: &Change| ((change.own - factor * change.wanted).abs() - change.slack).max(0.0);
        changes.iter().map(beyond).fold(0.0, f64::hypot)
    };
    (visible().count() >= MIN_VISIBLE && 4.5 * error(factor) < error(1.0)).then_some(factor)
}
