//! Shards that have no index, but are numbered: `model-00001-of-00003.gguf`.

use std::path::{Path, PathBuf};

use tensorcmp::Result;

use super::join::Joined;
use crate::{confine, contents::Contents, context::Context, names, source::Source};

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
pub(crate) fn read(series: &[PathBuf], context: &mut Context) -> Result<Contents> {
    let mut joined = Joined::default();
    series.iter().for_each(|path| context.take(path));
    for (number, path) in series.iter().enumerate() {
        let name = names::file_name(path);
        let path = if number == 0 {
            path.clone()
        } else {
            confine::beside(path, &name).map_err(|error| error.at(series[0].display()))?
        };
        let source = Source { is_shard: true, ..context.open(&path, None)? };
        let reader = context.identify(&source)?.unwrap_or_else(|| context.guess(&source));
        joined.add(context.read(source, reader)?.or_named(&names::stem(&path)))?;
    }
    Ok(joined.contents)
}
