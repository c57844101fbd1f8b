//! Shards that have no index, but are numbered: `model-00001-of-00003.gguf`.

use std::path::{Path, PathBuf};

use tensorcmp::Result;

use super::confine;
use crate::{entry::Entry, limits, reading::Reading};

/// If `path` is the first of its series, the whole series.
pub(crate) fn siblings(path: &Path) -> Option<Vec<PathBuf>> {
    let (model, rest) = path.file_name()?.to_str()?.rsplit_once("-00001-of-")?;
    let count = rest.split_once('.').filter(|(count, _)| count.len() == 5)?.0.parse().ok()?;
    let name = |number: u32| path.with_file_name(format!("{model}-{number:05}-of-{rest}"));
    Some((1..=u32::max(count, 1)).map(name).collect())
}

/// Whether the name is like a shard's, whichever of its series.
pub(crate) fn is_numbered(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let digit_as_0 = |&byte: &u8| if byte.is_ascii_digit() { b'0' } else { byte };
    name.iter().map(digit_as_0).collect::<Vec<_>>().ends_with(b"-00000-of-00000")
}

/// Nothing says what a shard that cannot be read would have held, so that is a fault of the whole.
pub(crate) fn read(series: &[PathBuf], reading: &mut Reading) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    reading.parts.extend(series.iter().cloned());
    for (number, path) in series.iter().enumerate() {
        let checked = limits::check(entries.len(), limits::TENSORS, "tensors or more");
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let confined = if number == 0 { Ok(path.clone()) } else { confine::beside(path, &name) };
        let path = checked.and(confined).map_err(|error| error.at(series[0].display()))?;
        entries.append(&mut reading.shard(&path)?);
    }
    Ok(entries)
}
