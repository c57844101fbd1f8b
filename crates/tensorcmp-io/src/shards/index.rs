//! The index of a sharded model: JSON that says which file holds each tensor.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use serde::Deserialize;
use serde_json::Value;
use tensorcmp::Result;

use super::join::Joined;
use crate::{
    confine,
    contents::{Contents, Entry, Item},
    context::{Context, FileReader, Likeness},
    error::{TRUNCATED, invalid},
    limits,
    mapping::Mapping,
    names,
    source::Source,
};

pub(crate) const READER: FileReader =
    FileReader { name: NAME, extensions: &[], is_dedicated: true, recognise, read };

const NAME: &str = "index";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
    #[serde(default)]
    metadata: Value,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub(crate) fn is_named_as_one(path: &Path) -> bool {
    names::file_name(path).ends_with(".index.json")
}

fn recognise(source: &Source) -> Likeness {
    const KEY: &[u8] = b"\"weight_map\"";
    let head = source.head();
    let has_key = head.windows(KEY.len()).any(|window| window == KEY);
    let is_object = head.trim_ascii_start().starts_with(b"{");
    Likeness::certain_if(is_object && (has_key || is_named_as_one(source.path)))
}

/// A shard that cannot be read is the fault of its own tensors, and the rest are still compared.
fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let Index { weight_map, metadata, others } = parse(&source.file)?;
    let mut shards: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    weight_map.iter().for_each(|(name, shard)| shards.entry(shard).or_default().push(name));
    let paths: Result<Vec<_>> =
        shards.keys().map(|shard| confine::beside(source.path, shard)).collect();

    let (mut joined, mut seen, mut absent) = (Joined::default(), HashSet::new(), Vec::new());
    for (path, (shard, listed)) in paths?.iter().zip(shards) {
        if !seen.insert(path) {
            return Err(invalid(format!("it names the shard {shard:?} in two ways")));
        }
        let (found, failure) = match read_shard(path, context) {
            Ok(found) => (found, None),
            Err(error) => (Contents::default(), Some(error)),
        };
        let names: HashSet<_> = found.entries.iter().map(|entry| &entry.name[..]).collect();
        for name in listed.into_iter().filter(|name| !names.contains(name)) {
            let error = || invalid(format!("it is not in {shard:?}, where the index puts it"));
            let entry = Entry::new(name, Item::Tensor(Err(failure.clone().unwrap_or_else(error))));
            absent.push(Entry { is_located: failure.is_some(), ..entry });
        }
        joined.add(found)?;
    }

    let mut contents = joined.contents;
    let faulty: HashSet<_> = absent.iter().map(|entry| entry.name.clone()).collect();
    contents.entries.retain(|entry| !faulty.contains(&entry.name));
    absent.into_iter().try_for_each(|entry| contents.push(entry))?;
    // The totals only repeat what the shards hold.
    let described = metadata.as_object().into_iter().flat_map(|metadata| metadata.keys());
    for key in described.filter(|key| !key.starts_with("total_")).chain(others.keys()) {
        contents.pass_over(key, "it is metadata in the index of shards")?;
    }
    contents.mark_parsed(0..source.file.len());
    Ok(contents)
}

fn read_shard(path: &Path, context: &mut Context) -> Result<Contents> {
    let source = Source { is_shard: true, ..context.open(path, None)? };
    match context.identify(&source)?.unwrap_or_else(|| context.guess(&source)) {
        FileReader { name: NAME, .. } => {
            Err(invalid("it is an index of shards, where a shard should be").at(path.display()))
        }
        reader => Ok(context.read(source, reader)?.or_named(&names::stem(path))),
    }
}

fn parse(file: &Mapping) -> Result<Index> {
    let len = limits::check(file.len(), limits::HEADER_LEN, "bytes of JSON")?;
    let index: Index = serde_json::from_slice(file.read(0..len)).map_err(|error| {
        let cause = if error.is_eof() { TRUNCATED } else { "it is JSON, but no index of shards" };
        invalid(format!("{cause}: {error}"))
    })?;
    limits::check(index.weight_map.len(), limits::TENSORS, "tensors").map(|_| index)
}
