//! A header's `__metadata__`, part of which is ours: it makes a file a snapshot or a capture.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    io::{BufReader, Read},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tensorcmp::{Error, Result};

use crate::{
    contents::{Contents, Item},
    error::invalid,
    limits,
};

pub(crate) const KEY: &str = "__metadata__";

pub(crate) const SNAPSHOT: (&str, &str) = ("tensorcmp.snapshot", "1");
/// A JSON object from a tensor's name to its true type.
pub(crate) const DTYPES: &str = "tensorcmp.dtypes";

pub(crate) const CAPTURE: (&str, &str) = ("tensorcmp.capture", "1");
/// A JSON list of names, in the order of execution.
pub(crate) const ORDER: &str = "tensorcmp.order";
/// A JSON object from the name of each output that was not recorded to the cause. It may be absent.
pub(crate) const GAPS: &str = "tensorcmp.gaps";

/// The format wants every value to be a string, though not every writer obeys.
pub(super) type Metadata = BTreeMap<String, Value>;

/// The kinds of file that we write.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Snapshot,
    Capture,
}

impl Kind {
    /// Only the header counts, so a file of any version has its kind, and so has one cut short.
    pub(crate) fn of(mut file: impl Read) -> Option<Self> {
        #[derive(Deserialize)]
        struct Header {
            __metadata__: Metadata,
        }
        let mut len = [0; 8];
        file.read_exact(&mut len).ok()?;
        let header = file.take(u64::from_le_bytes(len).min(limits::HEADER_LEN as u64));
        let header: Header = serde_json::from_reader(BufReader::new(header)).ok()?;
        // A capture has a snapshot's key too.
        let kinds = [(CAPTURE.0, Self::Capture), (SNAPSHOT.0, Self::Snapshot)];
        kinds.into_iter().find_map(|(key, kind)| header.__metadata__.get(key).map(|_| kind))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Snapshot => "snapshot",
            Self::Capture => "capture",
        })
    }
}

/// Gives a snapshot's tensors their true types and a capture's their order, and lists the rest.
pub(super) fn apply(mut metadata: Metadata, contents: &mut Contents) -> Result<()> {
    if take_version(&mut metadata, CAPTURE, Kind::Capture)? {
        let order: Vec<String> = take_json(&mut metadata, ORDER, "", Kind::Capture)?;
        let steps: HashMap<_, _> = order.into_iter().zip(0..).collect();
        contents.entries.iter_mut().for_each(|entry| entry.step = steps.get(&entry.name).copied());
        let gaps: BTreeMap<String, String> = take_json(&mut metadata, GAPS, "{}", Kind::Capture)?;
        for (name, cause) in gaps {
            contents.pass_over(name, format!("it was not captured: {cause}"))?;
        }
    }
    if take_version(&mut metadata, SNAPSHOT, Kind::Snapshot)? {
        restore_dtypes(&take_json(&mut metadata, DTYPES, "{}", Kind::Snapshot)?, contents)?;
    }
    // This one only names the library that saved the file.
    metadata.remove("format");
    let reason = "it is a note in the safetensors header";
    metadata.keys().try_for_each(|key| contents.pass_over(format!("{KEY}.{key}"), reason))
}

fn take_version(metadata: &mut Metadata, (key, known): (&str, &str), kind: Kind) -> Result<bool> {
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
    kind: Kind,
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
