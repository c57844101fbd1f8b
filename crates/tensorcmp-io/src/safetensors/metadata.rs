//! A header's `__metadata__`, part of which is ours: it makes a file a snapshot or a capture.

use std::collections::{BTreeMap, HashMap};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tensorcmp::{Error, Result};

use crate::{
    contents::{Contents, Item},
    error::invalid,
};

pub(crate) const KEY: &str = "__metadata__";

pub(crate) const SNAPSHOT: (&str, &str) = ("tensorcmp.snapshot", "1");
/// A JSON object from a tensor's name to its true type.
pub(crate) const DTYPES: &str = "tensorcmp.dtypes";

pub(crate) const CAPTURE: (&str, &str) = ("tensorcmp.capture", "1");
/// A JSON list of names, in the order of execution.
pub(crate) const ORDER: &str = "tensorcmp.order";

/// The format wants every value to be a string, though not every writer obeys.
pub(super) type Metadata = BTreeMap<String, Value>;

/// Gives a snapshot's tensors their true types and a capture's their order, and lists the rest.
pub(super) fn apply(mut metadata: Metadata, contents: &mut Contents) -> Result<()> {
    if take_version(&mut metadata, CAPTURE, "capture")? {
        let order: Vec<String> = take_json(&mut metadata, ORDER, "", "capture")?;
        let steps: HashMap<_, _> = order.into_iter().zip(0..).collect();
        contents.entries.iter_mut().for_each(|entry| entry.step = steps.get(&entry.name).copied());
    }
    if take_version(&mut metadata, SNAPSHOT, "snapshot")? {
        restore_dtypes(&take_json(&mut metadata, DTYPES, "{}", "snapshot")?, contents)?;
    }
    // This one only names the library that saved the file.
    metadata.remove("format");
    let reason = "it is a note in the safetensors header";
    metadata.keys().try_for_each(|key| contents.pass_over(format!("{KEY}.{key}"), reason))
}

fn take_version(metadata: &mut Metadata, (key, known): (&str, &str), kind: &str) -> Result<bool> {
    match metadata.remove(key) {
        Some(version) if version != known => Err(invalid(format!(
            "it is a {kind} of version {version}, which needs a later tensorcmp"
        ))),
        version => Ok(version.is_some()),
    }
}

fn take_json<T: DeserializeOwned>(
    metadata: &mut Metadata,
    key: &str,
    default: &str,
    kind: &str,
) -> Result<T> {
    let value = metadata.remove(key).unwrap_or_else(|| default.into());
    serde_json::from_str(value.as_str().unwrap_or_default())
        .map_err(|error| invalid(format!("bad {kind} metadata: {error}")))
}

fn restore_dtypes(dtypes: &BTreeMap<String, String>, contents: &mut Contents) -> Result<()> {
    for entry in &mut contents.entries {
        let (Some(name), Item::Tensor(Ok(stored))) = (dtypes.get(&entry.name), &mut entry.item)
        else {
            continue;
        };
        let locate = |error: Error| error.at(format_args!("tensor {:?}", entry.name));
        stored.dtype = name.parse().map_err(locate)?;
        stored.packed = false;
        if stored.dtype.size() > 1 {
            stored.shape.pop();
        }
    }
    Ok(())
}
