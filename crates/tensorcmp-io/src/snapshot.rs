//! Snapshots: safetensors files that can hold every element type.
//!
//! A tensor whose type the format lacks is stored as bytes, with its true type in the metadata.
//! Its elements are not packed, and if they take several bytes, those make one more axis.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use serde_json::json;
use tensorcmp::{DType, Error, ErrorCode, NamedTensors, Result, TensorView, unstable::ViewExt};

use crate::{
    destination::{Destination, unwritable},
    safetensors::{
        DTYPES,
        metadata::{self, Kind},
    },
};

/// Writes tensors as a snapshot, which [`TensorFile`](crate::TensorFile) reads back bit for bit.
///
/// The file appears whole or not at all. It replaces only an earlier snapshot or an empty file,
/// whose mode it keeps; anything else at `path` is an error.
pub fn save_snapshot(path: impl AsRef<Path>, tensors: &NamedTensors) -> Result<()> {
    save(path.as_ref(), Kind::Snapshot, tensors, &[])
}

/// The error that [`save_snapshot`] would give for what is at `path`, if any.
pub fn check_snapshot_path(path: &Path) -> Result<()> {
    Destination::new(path, Kind::Snapshot).map(drop).map_err(|error| unwritable(path, &error))
}

/// More keys for a header's metadata, with their values.
type MoreKeys<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn save(path: &Path, kind: Kind, tensors: &NamedTensors, more: MoreKeys) -> Result<()> {
    if let Some((_, error)) = tensors.unreadable().next() {
        return Err(error.clone());
    }
    if tensors.get(metadata::KEY).is_some() {
        return Err(Error::new(
            ErrorCode::Usage,
            format!("safetensors reserves the name {}", metadata::KEY),
        )
        .at(path.display()));
    }
    Destination::new(path, kind)
        .and_then(|destination| destination.write(|out| write(out, tensors, more)))
        .map_err(|error| unwritable(path, &error))
}

/// The format's name for a tensor's type, if it can hold the tensor as it is.
fn native_name(tensor: &TensorView) -> Option<&'static str> {
    let fits = tensor.dtype().bits() >= 8
        || tensor.dtype() == DType::F4E2M1 && tensor.shape().last().is_some_and(|n| n % 2 == 0);
    DTYPES.iter().find(|(_, dtype)| fits && *dtype == tensor.dtype()).map(|&(name, _)| name)
}

fn is_packed(tensor: &TensorView) -> bool {
    tensor.dtype().bits() < 8 && native_name(tensor).is_some()
}

fn write(out: &mut impl Write, tensors: &NamedTensors, more: MoreKeys) -> io::Result<()> {
    // With the widest first, every tensor is aligned, as some readers need.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));

    let (mut header, mut dtypes, mut end) = (serde_json::Map::new(), BTreeMap::new(), 0);
    for &(name, tensor) in &tensors {
        let (size, mut shape) = (tensor.dtype().size(), tensor.shape().to_vec());
        let dtype = native_name(tensor).unwrap_or_else(|| {
            dtypes.insert(name, tensor.dtype());
            shape.extend((size > 1).then_some(size));
            "U8"
        });
        let start = end;
        end += if is_packed(tensor) { tensor.len() / 2 } else { tensor.len() * size };
        header.insert(
            name.into(),
            json!({"dtype": dtype, "shape": shape, "data_offsets": [start, end]}),
        );
    }
    let dtypes = json!(dtypes).to_string();
    let own = [metadata::SNAPSHOT, (metadata::DTYPES, &dtypes)];
    header.insert(metadata::KEY.into(), own.iter().chain(more).copied().collect());
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;

    for (_, tensor) in tensors {
        for codes in tensor.chunks() {
            let mut codes = codes.map_err(io::Error::other)?;
            if is_packed(tensor) {
                codes =
                    codes.as_chunks().0.iter().map(|[low, high]| low & 0xf | high << 4).collect();
            }
            out.write_all(&codes)?;
        }
        tensor.check_reads().map_err(io::Error::other)?;
    }
    Ok(())
}
