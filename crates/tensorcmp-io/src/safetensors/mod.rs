//! safetensors: a length, a JSON header of that length, and the data.
//!
//! The format's own crate is not used, as its errors name neither the tensor nor the numbers.

pub(crate) mod metadata;

use std::{borrow::Cow, fmt};

use metadata::Metadata;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use tensorcmp::{DType, Error, ErrorCode, Result, unstable::ErrorExt};

use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    error::{invalid, truncated},
    limits,
    source::Source,
    stored::{Backing, Shape, Stored},
};

pub(crate) const READER: FileReader = FileReader {
    name: "safetensors",
    extensions: &["safetensors"],
    is_dedicated: true,
    recognise,
    read,
};

pub(crate) const DTYPES: [(&str, DType); 22] = [
    ("F64", DType::F64),
    ("F32", DType::F32),
    ("F16", DType::F16),
    ("BF16", DType::Bf16),
    ("F8_E5M2", DType::F8E5M2),
    ("F8_E4M3", DType::F8E4M3Fn),
    ("F8_E5M2FNUZ", DType::F8E5M2Fnuz),
    ("F8_E4M3FNUZ", DType::F8E4M3Fnuz),
    ("F8_E8M0", DType::F8E8M0),
    ("F6_E3M2", DType::F6E3M2),
    ("F6_E2M3", DType::F6E2M3),
    ("F4", DType::F4E2M1),
    ("C64", DType::C64),
    ("BOOL", DType::Bool),
    ("I8", DType::I8),
    ("U8", DType::U8),
    ("I16", DType::I16),
    ("U16", DType::U16),
    ("I32", DType::I32),
    ("U32", DType::U32),
    ("I64", DType::I64),
    ("U64", DType::U64),
];

/// The format has no magic number, but raw data is unlikely to start like this.
fn recognise(source: &Source) -> Likeness {
    let plausible = |(len, rest): (&[u8; 8], &[u8])| {
        (2..=limits::HEADER_LEN as u64).contains(&u64::from_le_bytes(*len))
            && rest.starts_with(b"{\"")
    };
    Likeness::certain_if(source.head().split_first_chunk().is_some_and(plausible))
}

fn read(Source { file, .. }: &Source, _: &mut Context) -> Result<Contents> {
    let cut = || truncated("the header's length", 8, file.len());
    let (len, rest) = file.bytes().split_first_chunk().ok_or_else(cut)?;
    let len = u64::from_le_bytes(*len);
    if rest.trim_ascii_start().first().is_some_and(|&first| first != b'{') {
        return Err(invalid("it is not a safetensors file: there is no JSON header"));
    }
    limits::check(len, limits::HEADER_LEN, "bytes of header")?;
    let header = file.read(file.range(8, len, "the header")?);
    let Header { mut tensors, metadata } =
        serde_json::from_slice(header).map_err(|error| invalid(format!("bad header: {error}")))?;
    tensors.sort_unstable_by_key(|(_, tensor)| tensor.data_offsets);

    // The tensors must tile the data, so that no byte of it goes unchecked.
    let (data_start, mut covered) = (8 + header.len(), 0);
    let mut contents = Contents::default();
    contents.entries.reserve_exact(tensors.len());
    contents.mark_parsed(0..data_start);
    for (name, Description { dtype, shape, data_offsets: [start, end] }) in tensors {
        let tensor = || format!("tensor {name:?}");
        if end > file.len() - data_start {
            return Err(truncated(&tensor(), data_start as u128 + end as u128, file.len()));
        }
        if start != covered || end < start {
            return Err(invalid(format!(
                "its offsets {start} to {end} should run on from {covered}"
            ))
            .at(tensor()));
        }
        covered = end;
        let bytes = data_start + start..data_start + end;
        contents.mark_parsed(bytes.clone());
        let stored =
            parse_dtype(&dtype).map(|dtype| Stored::new(dtype, shape, Backing::Here, bytes));
        contents.add(name, Item::Tensor(stored))?;
    }
    match file.len() - data_start - covered {
        0 => metadata::apply(metadata.unwrap_or_default(), &mut contents).map(|()| contents),
        extra => Err(invalid(format!("{extra} bytes follow the last tensor"))),
    }
}

fn parse_dtype(name: &str) -> Result<DType> {
    let known = DTYPES.iter().find(|(known, _)| *known == name).map(|&(_, dtype)| dtype);
    known.ok_or_else(|| {
        Error::unknown(ErrorCode::UnknownDtype, "element type", name, DTYPES.map(|(name, _)| name))
    })
}

/// A bare `Cow` would always be copied.
#[derive(Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Description<'a> {
    #[serde(borrow)]
    dtype: Cow<'a, str>,
    shape: Shape,
    data_offsets: [usize; 2],
}

#[derive(Default)]
struct Header<'a> {
    /// A list and not a map, so that a repeated name is seen rather than dropped.
    tensors: Vec<(Cow<'a, str>, Description<'a>)>,
    metadata: Option<Metadata>,
}

impl<'de> Deserialize<'de> for Header<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Header::default())
    }
}

impl<'de> Visitor<'de> for Header<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> std::result::Result<Self, M::Error> {
        while let Some(Name(name)) = map.next_key()? {
            if name == metadata::KEY {
                self.metadata = map.next_value()?;
                continue;
            }
            let description = map
                .next_value()
                .map_err(|error| de::Error::custom(format_args!("tensor {name:?}: {error}")))?;
            self.tensors.push((name, description));
            limits::check(self.tensors.len(), limits::TENSORS, "tensors or more")
                .map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}
