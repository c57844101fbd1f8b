//! Where errors enter a recorded run, and where they are only handed on.

use crate::{Divergence, TensorReport, Verdict};

/// Layers amplify an error, and a norm can bring out one that a large token hid. So only a jump of
/// this much is taken for a new fault.
const JUMP: f64 = 10.0;

/// Marks each of the tensors that differ, given in the order of execution, and names the first.
pub(super) fn trace<'a>(tensors: impl Iterator<Item = &'a mut TensorReport>) -> Option<String> {
    let (mut first, mut largest) = (None, 0.0_f64);
    for tensor in tensors.filter(|tensor| diverges(tensor)) {
        let error = tensor.badness();
        let is_new = first.is_none() || error > JUMP * largest;
        tensor.divergence = Some(if is_new { Divergence::Enters } else { Divergence::Inherited });
        first.get_or_insert_with(|| tensor.name.clone());
        largest = largest.max(error);
    }
    first
}

/// A name with no partner, or a mere warning, says nothing about the values.
fn diverges(tensor: &TensorReport) -> bool {
    tensor.verdict == Verdict::ShapeMismatch || tensor.criteria.iter().any(|c| !c.passed)
}
