//! Values from the JSON files beside a model's weights.

use std::path::Path;

use memchr::memmem;
use serde::de::DeserializeOwned;
use tensorcmp::Result;

use crate::{error::invalid, limits, mapping::Mapping};

/// Parsed JSON takes many times its own size.
const MOST_PARSED: usize = 1 << 22;

/// The first value under a key, at any depth. Only that value is parsed, since Python may have
/// written others, such as `Infinity`, that are not JSON.
pub(crate) fn value<T: DeserializeOwned>(path: &Path, key: &str) -> Option<Result<T>> {
    let (file, quoted) = (Mapping::open(path).ok()?, format!("\"{key}\""));
    let text = file.read(0..file.len().min(limits::HEADER_LEN));
    let after = |at: usize| text[at + quoted.len()..].trim_ascii_start().strip_prefix(b":");
    Some(first_in(memmem::find_iter(text, &quoted).find_map(after)?, path, key))
}

/// That of the `config.json` in a folder, if there is one.
pub(crate) fn text(folder: &Path) -> Option<String> {
    let file =
        Mapping::open(&folder.join("config.json")).ok().filter(|own| own.len() <= MOST_PARSED)?;
    Some(String::from_utf8_lossy(file.read(0..file.len())).into())
}

pub(crate) fn whole<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let file = Mapping::open(path).map_err(|error| error.at(path.display()))?;
    first_in(file.read(0..file.len().min(limits::HEADER_LEN)), path, "JSON")
}

fn first_in<T: DeserializeOwned>(text: &[u8], path: &Path, what: &str) -> Result<T> {
    let mut json = serde_json::Deserializer::from_slice(&text[..text.len().min(MOST_PARSED)]);
    T::deserialize(&mut json)
        .map_err(|error| invalid(format!("bad {what}: {error}")).at(path.display()))
}
