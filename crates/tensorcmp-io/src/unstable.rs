//! What the command and Python need beyond the public interface. Any release may change it.

use std::{panic::RefUnwindSafe, sync::Arc};

use tensorcmp::{NamedTensors, Result, TensorView};

pub use crate::own_reports::{DRAFT_PREFIX, holds_report};
pub use crate::saved_rules::RulesFile;
pub use crate::snapshot::check_snapshot_path;
use crate::{
    contents::Item,
    hints::{Hints, Interrupt},
    readers::READERS,
    stored::element_count,
    tensor_file::TensorFile,
};

/// As [`TensorFile::tensors`], but only once, so that their descriptions are not in memory twice.
pub fn take_tensors(file: &mut TensorFile) -> Result<NamedTensors<'_>> {
    let mut entries = std::mem::take(&mut file.entries);
    entries.reverse();
    file.named((0..entries.len()).map(|_| {
        if entries.len() < entries.capacity() / 2 {
            entries.shrink_to_fit();
        }
        entries.pop().expect("there is one for each turn")
    }))
}

/// If the file is one flat list that states no shape, gives it the first of these that it fills.
pub fn unflatten<'a>(file: &mut TensorFile, mut shapes: impl Iterator<Item = &'a [usize]>) {
    let mut tensors = file.entries.iter_mut().filter(|entry| matches!(entry.item, Item::Tensor(_)));
    if let (Some(entry), None, true) = (tensors.next(), tensors.next(), file.used_hints)
        && let Some(stored) = entry.item.stored_mut()
        && let [len] = stored.shape[..]
        && let Some(shape) = shapes.find(|shape| element_count(shape) == Ok(len))
    {
        stored.shape = shape.into();
    }
}

/// Whether the file was read with the hint for a property, or says the same itself.
pub fn agrees_with_hint(file: &TensorFile, hints: &Hints, property: &str) -> Result<bool> {
    let agrees = |(_, tensor): (_, &TensorView)| match property {
        "dtype" => hints.dtype == Some(tensor.dtype()),
        "shape" => hints.shape.as_deref() == Some(tensor.shape()),
        other => other == "format",
    };
    Ok(file.used_hints || file.tensors()?.iter().all(agrees))
}

/// No hints yet, and `advice` on how the user can give an element type.
pub fn hints_with_dtype_advice(advice: String) -> Hints {
    Hints { dtype_advice: Some(advice), ..Hints::default() }
}

/// Reading asks `is_wanted` often, and stops if it says so. It must then go on saying so.
pub fn with_interrupt(
    hints: Hints,
    is_wanted: impl Fn() -> bool + Send + Sync + RefUnwindSafe + 'static,
) -> Hints {
    Hints { interrupt: Interrupt(Some(Arc::new(is_wanted))), ..hints }
}

/// What [`Hints::format`] may be.
pub fn format_names() -> impl Iterator<Item = &'static str> {
    READERS.names()
}
