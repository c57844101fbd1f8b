//! An array's description, in either version.

use serde::Deserialize;
use serde_json::Value as Json;
use tensorcmp::{DType, Result, Value};

use super::{blosc, codec};
use crate::{
    chunks::Grid,
    encode::Encoder,
    error::{excerpt, invalid, unsupported},
    npy,
};

/// It gives at most a little more than the length that it is told.
pub(super) type Codec = fn(&[u8], usize) -> Result<Vec<u8>>;

const MAX_CODECS: usize = 8;

pub(super) struct Array {
    /// With shards, its chunks are those inside them.
    pub grid: Grid,
    /// In the order in which they are undone.
    pub codecs: Vec<Codec>,
    pub shards: Option<Shards>,
    /// What a file's name starts with, and what stands between its coordinates.
    pub key: (&'static str, char),
}

pub(super) struct Shards {
    /// The chunks along each axis of one.
    pub counts: Vec<usize>,
    pub has_checksum: bool,
    pub has_index_first: bool,
}

fn field<'j, T: Deserialize<'j>>(json: &'j Json, path: &str) -> Result<T> {
    let value = json.pointer(path).unwrap_or(&Json::Null);
    T::deserialize(value).map_err(|error| {
        invalid(format!("bad {}: {}", &path[1..], excerpt(error.to_string().as_bytes())))
    })
}

fn unknown(what: &str, name: &str) -> tensorcmp::Error {
    unsupported(format!("its {what} {:?} cannot be read", excerpt(name.as_bytes())))
}

fn codec(name: &str) -> Result<Codec> {
    Ok(match name.strip_prefix("numcodecs.").unwrap_or(name) {
        "gzip" => codec::gzip,
        "zlib" => codec::zlib,
        "zstd" => codec::zstd,
        "blosc" => blosc::decode,
        "crc32c" => codec::crc32c,
        // numcodecs puts the length first.
        "lz4" => |bytes, most| codec::lz4(bytes.get(4..).unwrap_or_default(), most),
        _ => return Err(unknown("codec", name)),
    })
}

fn separator(json: &Json, path: &str, usual: char) -> Result<char> {
    match field(json, path)? {
        None => Ok(usual),
        Some(own @ ('.' | '/')) => Ok(own),
        Some(other) => Err(unknown("separator", &other.to_string())),
    }
}

impl Array {
    pub(super) fn of_version_2(json: &Json) -> Result<Self> {
        let name: &str = field(json, "/dtype")
            .map_err(|_| unsupported("it holds records, which cannot be compared"))?;
        let dtype = npy::dtype_of(name)
            .or_else(|error| name.parse().ok().filter(|_| name.contains("float")).ok_or(error))?;
        if let Some(filter) = json.pointer("/filters/0") {
            return Err(unknown("filter", field(filter, "/id")?));
        }
        let mut grid = grid(json, dtype, field(json, "/chunks")?)?;
        match field(json, "/order")? {
            "C" => {}
            "F" => grid.order.reverse(),
            other => return Err(unknown("order", other)),
        }
        grid.big_endian = name.starts_with('>');
        let codecs = json
            .get("compressor")
            .filter(|own| !own.is_null())
            .map(|own| codec(field(own, "/id")?));
        let key = ("", separator(json, "/dimension_separator", '.')?);
        Self { grid, codecs: Vec::from_iter(codecs.transpose()?), shards: None, key }.finish(json)
    }

    pub(super) fn of_version_3(json: &Json) -> Result<Self> {
        let name =
            json["data_type"].as_str().or(json["data_type"]["name"].as_str()).unwrap_or_default();
        let dtype = name.parse().map_err(|_| unknown("type", name))?;
        let key = match field(json, "/chunk_key_encoding/name")? {
            "default" => {
                ("c", separator(json, "/chunk_key_encoding/configuration/separator", '/')?)
            }
            "v2" => ("", separator(json, "/chunk_key_encoding/configuration/separator", '.')?),
            other => return Err(unknown("encoding of keys", other)),
        };
        if let Some(transformer) = json.pointer("/storage_transformers/0") {
            return Err(unknown("storage transformer", field(transformer, "/name")?));
        }
        let chunk = match field(json, "/chunk_grid/name")? {
            "regular" => field(json, "/chunk_grid/configuration/chunk_shape")?,
            other => return Err(unknown("grid", other)),
        };
        let mut array =
            Self { grid: grid(json, dtype, chunk)?, codecs: Vec::new(), shards: None, key };
        let mut codecs = list(json, "/codecs")?;
        if let [sharding] = codecs
            && sharding["name"] == "sharding_indexed"
        {
            array.shard(&sharding["configuration"])?;
            codecs = list(sharding, "/configuration/codecs")?;
        }
        codecs.iter().try_for_each(|own| array.add_codec(own))?;
        array.finish(json)
    }

    fn shard(&mut self, json: &Json) -> Result<()> {
        let shard = std::mem::replace(&mut self.grid.chunk, field(json, "/chunk_shape")?);
        self.grid.check()?;
        let counts =
            Vec::from_iter(shard.iter().zip(&self.grid.chunk).map(|(whole, own)| whole / own));
        if counts
            .iter()
            .zip(&self.grid.chunk)
            .map(|(count, own)| count * own)
            .ne(shard.iter().copied())
        {
            return Err(invalid(format!(
                "its shards of {shard:?} are not whole chunks of {:?}",
                self.grid.chunk
            )));
        }
        let has_checksum = match list(json, "/index_codecs")? {
            [bytes, rest @ ..]
                if bytes["name"] == "bytes" && bytes["configuration"]["endian"] != "big" =>
            {
                match rest {
                    [] => Some(false),
                    [only] => (only["name"] == "crc32c").then_some(true),
                    _ => None,
                }
            }
            _ => None,
        };
        let has_checksum = has_checksum
            .ok_or_else(|| unsupported("the codecs of its shards' indices cannot be read"))?;
        self.shards = Some(Shards {
            counts,
            has_checksum,
            has_index_first: json["index_location"] == "start",
        });
        Ok(())
    }

    fn add_codec(&mut self, json: &Json) -> Result<()> {
        match field(json, "/name")? {
            "bytes" => self.grid.big_endian = json["configuration"]["endian"] == "big",
            "transpose" => {
                let (axes, order): (Vec<usize>, _) =
                    (field(json, "/configuration/order")?, &mut self.grid.order);
                if axes.len() != order.len() || !order.iter().all(|axis| axes.contains(axis)) {
                    return Err(invalid(format!("{axes:?} is no order of its axes")));
                }
                *order = axes.iter().map(|&axis| order[axis]).collect();
            }
            name => self.codecs.insert(0, codec(name)?),
        }
        Ok(())
    }

    fn finish(mut self, json: &Json) -> Result<Self> {
        self.grid.fill = fill(&json["fill_value"], self.grid.dtype, self.grid.big_endian);
        Ok(self)
    }
}

fn list<'j>(json: &'j Json, path: &str) -> Result<&'j [Json]> {
    let items = json.pointer(path).and_then(Json::as_array).filter(|own| own.len() <= MAX_CODECS);
    items
        .map(Vec::as_slice)
        .ok_or_else(|| invalid(format!("its {} is no list of up to {MAX_CODECS}", &path[1..])))
}

fn grid(json: &Json, dtype: DType, chunk: Vec<usize>) -> Result<Grid> {
    let shape: Vec<usize> = field(json, "/shape")?;
    let order = (0..shape.len()).collect();
    let grid = Grid { dtype, big_endian: false, shape, chunk, order, fill: Ok(Vec::new()) };
    grid.check().map(|()| grid)
}

/// It is an error only if a chunk turns out to be missing.
fn fill(json: &Json, dtype: DType, big_endian: bool) -> Result<Vec<u8>> {
    let real = |json: &Json| json.as_f64().or_else(|| json.as_str()?.parse().ok());
    let bits =
        json.as_str().and_then(|text| u128::from_str_radix(text.strip_prefix("0x")?, 16).ok());
    let value = match json {
        Json::Null => Some(Value::Int(0)),
        Json::Bool(flag) => Some(Value::Int((*flag).into())),
        Json::Number(number) if let Some(whole) = number.as_i128() => Some(Value::Int(whole)),
        Json::Array(parts) if let [re, im] = &parts[..] => {
            real(re).zip(real(im)).map(|(re, im)| Value::Complex(re, im))
        }
        other => real(other).map(Value::Real),
    };
    // A type of 16 bits takes long to set up, and nearly every array is filled with zeros.
    let is_zero =
        value.is_some_and(|own| !matches!(own, Value::Complex(..)) && own.real().to_bits() == 0);
    let code = bits.or(is_zero.then_some(0)).or_else(|| Encoder::new(dtype).ok()?.code(value?));
    let code = code.ok_or_else(|| unknown("fill value", &json.to_string()))?;
    let mut bytes = code.to_le_bytes()[..dtype.size()].to_vec();
    let parts = if matches!(dtype, DType::C64 | DType::C128) { 2 } else { 1 };
    bytes.chunks_mut(dtype.size() / parts).filter(|_| big_endian).for_each(<[u8]>::reverse);
    Ok(bytes)
}
