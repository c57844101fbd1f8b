//! Which ranks a failure comes from.

use std::collections::BTreeSet;

use super::{
    entry::Ranks,
    ranks::{SAMPLE_SIDE, pieces},
    sample::Sample,
};
use crate::{
    Operands, TensorReport, TensorView, case::Case, goal::Goal, rules::Sharding, scan::Hardware,
};

/// Fills in the ranks of a tensor that differs. If nothing tells them apart, it has them all.
pub(super) fn blame(ranks: &Ranks, case: &Case, hardware: Hardware, report: &mut TensorReport) {
    let (way, parts) = match ranks {
        Ranks::Shared(way, parts) => (way, parts),
        Ranks::Astray(astray, (model, _)) => {
            report.ranks.clone_from(astray);
            report.message = Some(format!(
                "its replicas disagree: rank {} differs from rank {model}",
                astray[0]
            ));
            return;
        }
    };
    let mut culprits = match way {
        Sharding::Replicated => BTreeSet::new(),
        Sharding::Summed => in_sum(parts, case.operands.expected),
        Sharding::Joined { axis, sizes } => in_pieces(
            &pieces(parts, *axis, sizes).unwrap_or_default(),
            *axis,
            case,
            hardware,
            report,
        ),
    };
    if culprits.is_empty() {
        culprits.extend(parts.iter().map(|(rank, _)| rank));
    }
    report.ranks = culprits.into_iter().collect();
}

/// Those whose pieces fail by themselves, or else those that hold the worst elements.
fn in_pieces(
    pieces: &[(u64, TensorView)],
    axis: usize,
    case: &Case,
    hardware: Hardware,
    report: &TensorReport,
) -> BTreeSet<u64> {
    let Operands { actual, expected, .. } = case.operands;
    let (mut failing, mut worst, mut end) = (BTreeSet::new(), BTreeSet::new(), 0);
    for (rank, piece) in pieces {
        let range = end..expected.shape()[axis].min(end + piece.shape()[axis]);
        end = range.end;
        worst.extend(
            report.worst.iter().filter(|own| range.contains(&own.index[axis])).map(|_| *rank),
        );
        if case.operands.extras().next().is_none()
            && let [Ok(actual), Ok(expected)] =
                [actual, expected].map(|x| x.sliced(axis, range.clone()))
        {
            let own = Case {
                operands: Operands::of(&actual, &expected),
                choice: case.choice.clone(),
                ..*case
            };
            failing.extend((own.passes(hardware, Goal::Verdict) == Ok(false)).then_some(*rank));
        }
    }
    if failing.is_empty() { worst } else { failing }
}

/// A term that is all zeros, or one that the error is a multiple of. Only a sample is read.
fn in_sum(parts: &[(u64, TensorView)], expected: &TensorView) -> BTreeSet<u64> {
    const LEAST_COSINE: f64 = 0.9;
    let terms: Vec<_> = parts.iter().map(|(_, part)| Sample::of(part, SAMPLE_SIDE)).collect();
    let mut error = Sample::of(expected, SAMPLE_SIDE);
    for term in &terms {
        error.values.iter_mut().zip(&term.values).for_each(|(left, x)| *left -= x);
    }
    let is_suspect = |term: &Sample| {
        let along: f64 = term.values.iter().zip(&error.values).map(|(x, y)| x * y).sum();
        along.abs() >= LEAST_COSINE * term.norm_about(0.0) * error.norm_about(0.0)
    };
    parts
        .iter()
        .zip(&terms)
        .filter(|(_, term)| is_suspect(term))
        .map(|((rank, _), _)| *rank)
        .collect()
}
