//! The index of a sharded model: JSON that says which file holds each tensor.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use serde::Deserialize;
use tensorcmp::{Error, Result};

use super::confine;
use crate::{
    entry::{Entry, TRUNCATED, invalid},
    limits,
    mapping::Mapping,
    reading::{Reading, locate},
};

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

pub(crate) fn is_recognised(head: &[u8]) -> bool {
    let inside = head.trim_ascii_start().strip_prefix(b"{");
    inside.is_some_and(|inside| matches!(inside.trim_ascii_start(), [b'"' | b'}', ..]))
}

/// A shard that cannot be read is the fault of its own tensors, and the rest are still compared.
pub(crate) fn read(path: &Path, file: &Mapping, reading: &mut Reading) -> Result<Vec<Entry>> {
    let at_index = |error: Error| error.at(file.name());
    let Index { weight_map } = parse(file).map_err(at_index)?;
    let mut shards: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    weight_map.iter().for_each(|(name, shard)| shards.entry(shard).or_default().push(name));
    let paths: Result<Vec<_>> = shards.keys().map(|shard| confine::beside(path, shard)).collect();

    let (mut entries, mut seen) = (Vec::with_capacity(weight_map.len()), HashSet::new());
    for (path, (shard, listed)) in paths.map_err(at_index)?.iter().zip(shards) {
        if !seen.insert(path.clone()) {
            return Err(at_index(invalid(format!("it names the shard {shard:?} in two ways"))));
        }
        let (mut found, failure) = match reading.shard(path) {
            Ok(found) => (found, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        // Of two tensors with one name, the index says which counts.
        found.retain(|entry| weight_map.get(&entry.name).is_none_or(|listed| listed == shard));
        found.sort_unstable_by(|x, y| x.name.cmp(&y.name));
        for name in listed {
            if found.binary_search_by(|entry| entry.name[..].cmp(name)).is_err() {
                let absent = || invalid(format!("it is not in {shard:?}, where the index puts it"));
                let error = failure.clone().unwrap_or_else(|| locate(absent(), file.name(), name));
                entries.push(Entry::new(name, Err(error)));
            }
        }
        entries.append(&mut found);
        limits::check(entries.len(), limits::TENSORS, "tensors or more").map_err(at_index)?;
    }
    Ok(entries)
}

fn parse(file: &Mapping) -> Result<Index> {
    let len = limits::check(file.len(), limits::HEADER_LEN, "bytes of JSON")?;
    let index: Index = serde_json::from_slice(file.read(0..len)).map_err(|error| {
        let cause = if error.is_eof() { TRUNCATED } else { "it is JSON, but no index of shards" };
        invalid(format!("{cause}: {error}"))
    })?;
    limits::check(index.weight_map.len(), limits::TENSORS, "tensors").map(|_| index)
}
