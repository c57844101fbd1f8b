//! Where errors enter a recorded run, and where they are only handed on.

use crate::{Divergence, TensorReport, Value, Verdict};

/// Layers amplify an error, and a norm can bring out one that a large token hid. So after one
/// fault, only a jump of this much is taken for another.
const JUMP: f64 = 10.0;

/// Rounding that builds up grows by less than this from one tensor to the next.
const GROWTH: f64 = 3.0;

/// Marks each of the tensors that differ, given in the order of execution. Names the first at which
/// an error enters or, if there is none, the first that differs. It heeds findings, if there are any yet.
pub(super) fn trace<'a>(tensors: impl Iterator<Item = &'a mut TensorReport>) -> Option<String> {
    let (mut first_failure, mut first_entry) = (None, None);
    let (mut previous, mut largest) = ([0.0; 2], 0.0_f64);
    let mut follows_rounding = false;
    for tensor in tensors {
        let errors @ [error, _] = relative_errors(tensor);
        if !tensor.differs() {
            previous = if tensor.verdict == Verdict::Pass { errors } else { previous };
            continue;
        }
        let enters = match first_failure {
            _ if tensor.is_put_down_to_rounding() => false,
            Some(_) if first_entry.is_some() => error > JUMP * largest,
            Some(_) => {
                error > GROWTH * largest.max(previous[0]) || follows_rounding && is_faulty(tensor)
            }
            None if tensor.criteria.iter().any(|c| c.traits.allows_for_build_up && !c.passed) => {
                true
            }
            None => (0..2).any(|k| errors[k] >= GROWTH * previous[k]),
        };
        tensor.divergence = Some(if enters { Divergence::Enters } else { Divergence::Inherited });
        first_failure.get_or_insert_with(|| tensor.name.clone());
        first_entry = first_entry.or_else(|| enters.then(|| tensor.name.clone()));
        largest = largest.max(error);
        follows_rounding |= tensor.is_put_down_to_rounding();
    }
    first_entry.or(first_failure)
}

/// Whether its cause is one that no build-up of rounding can look like.
fn is_faulty(tensor: &TensorReport) -> bool {
    let codes = [
        "unwritten",
        "non_finite",
        "transposed",
        "shifted",
        "permuted",
        "reinterpreted",
        "periodic",
    ];
    tensor.findings.first().is_some_and(|first| codes.contains(&first.code))
}

/// The RMS error and the largest error, over the RMS of expected.
fn relative_errors(tensor: &TensorReport) -> [f64; 2] {
    let metrics = tensor.metrics.unwrap_or_default();
    let peak = metrics.max_abs_error.map(Value::real).zip(metrics.rms_error);
    let peak = peak.filter(|&(_, rms)| rms > 0.0).map_or(1.0, |(largest, rms)| largest / rms);
    [tensor.badness(), tensor.badness() * peak]
}
