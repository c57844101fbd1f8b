//! What the command needs beyond the public interface. Any release may change it.

use tensorcmp::{NamedTensors, Result};

use crate::{Hints, TensorFile};

/// As [`TensorFile::tensors`], but only once, so that their descriptions are not in memory twice.
pub fn take_tensors(file: &mut TensorFile) -> Result<NamedTensors<'_>> {
    let entries = std::mem::take(&mut file.entries);
    file.named(&entries)
}

/// Whether the [`Hints`] were needed to read this input.
pub fn used_hints(file: &TensorFile) -> bool {
    file.used_hints
}

/// No hints yet, and `advice` on how the user can give an element type.
pub fn hints_with_dtype_advice(advice: String) -> Hints {
    Hints { dtype_advice: Some(advice), ..Hints::default() }
}
