//! GGUF, versions 2 and 3: metadata, a list of tensors, and their aligned data.

mod blocks;
mod codebook;
mod formats;

pub(crate) use formats::{Dequantiser, Format};
use tensorcmp::{DType, Result};

use crate::{
    cursor::Cursor,
    entry::{Entry, Home, Order, Stored, element_count, invalid, unsupported},
    limits,
    mapping::Mapping,
};

const MAGIC: &[u8] = b"GGUF";

const DEFAULT_ALIGNMENT: u64 = 32;

const PLAIN_TYPES: [(u64, DType); 8] = [
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::Bf16),
];

/// The bytes in each type of metadata value; 0 for strings and arrays.
const VALUE_SIZES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];
const U32: u64 = 4;
const STRING: u64 = 8;

pub(crate) fn is_recognised(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

struct Description {
    name: String,
    shape: Vec<usize>,
    type_id: u64,
    offset: u64,
}

pub(crate) fn read(file: &Mapping) -> Result<Vec<Entry>> {
    let mut header = Header(Cursor::new(file, MAGIC.len(), "the header"));
    // Only the version shows the byte order.
    let version = header.0.number(4)? as u32;
    header.0.big_endian = version.swap_bytes() < version;
    if let version @ (..2 | 4..) = version.min(version.swap_bytes()) {
        return Err(invalid(format!("it is GGUF version {version}; only 2 and 3 can be read")));
    }
    let count = limits::check(header.0.number(8)?, limits::TENSORS, "tensors")?;
    let alignment = header.metadata()?;
    let tensors: Vec<_> = (0..count).map(|_| header.description()).collect::<Result<_>>()?;
    let data_start = header.0.position.next_multiple_of(alignment as usize);

    let entry = |Description { name, shape, type_id, offset }| {
        let tensor = match layout(type_id, &shape, header.0.big_endian) {
            Ok((dtype, order, len)) => {
                let start = data_start.saturating_add(offset as usize);
                // A writer may leave out the padding before an empty tensor at the end.
                let start = if len == 0 { 0 } else { start };
                let bytes = file.range(start, len as u64, &format!("tensor {name:?}"))?;
                let stored = Stored::new(dtype, shape, Home::Here, bytes);
                Ok(Stored { order, big_endian: header.0.big_endian, ..stored })
            }
            Err(error) => Err(error),
        };
        Ok(Entry::new(name, tensor))
    };
    tensors.into_iter().map(entry).collect()
}

/// A tensor's type, its order, and the bytes that it takes.
fn layout(type_id: u64, shape: &[usize], big_endian: bool) -> Result<(DType, Order, usize)> {
    let count = element_count(shape)?;
    if let Some(&(_, dtype)) = PLAIN_TYPES.iter().find(|(id, _)| *id == type_id) {
        return Ok((dtype, Order::RowMajor, count * dtype.size()));
    }
    let format = Format::with_id(type_id)
        .ok_or_else(|| unsupported(format!("its GGUF type {type_id} cannot be dequantised")))?;
    let Format { name, block_len, block_size, .. } = format;
    if big_endian {
        return Err(unsupported(format!("{name} cannot be read from a big-endian file")));
    }
    match shape.last().unwrap_or(&1) {
        row if row % block_len == 0 => {
            Ok((DType::F32, Order::Quantised(format), count / block_len * block_size))
        }
        row => {
            Err(invalid(format!("its rows of {row} are not whole {name} blocks of {block_len}")))
        }
    }
}

struct Header<'a>(Cursor<'a>);

impl<'a> Header<'a> {
    /// A count of things that each take at least `size` bytes of the header.
    fn count(&mut self, size: u64) -> Result<u64> {
        let count = self.0.number(8)?;
        let end = count.saturating_mul(size).saturating_add(self.0.position as u64);
        limits::check(end, limits::HEADER_LEN, "bytes of header or more").map(|_| count)
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        self.count(1).and_then(|len| self.0.take(len))
    }

    /// Passes over the metadata, and returns the alignment.
    fn metadata(&mut self) -> Result<u64> {
        let mut alignment = DEFAULT_ALIGNMENT;
        for _ in 0..self.count(1)? {
            match (self.string()?, self.0.number(4)?) {
                (b"general.alignment", U32) => alignment = self.0.number(4)?,
                (b"general.alignment", _) => return Err(invalid("its alignment is not a u32")),
                (_, kind) => self.skip_values(kind, 1, 0)?,
            }
        }
        match alignment.is_power_of_two() {
            true => Ok(alignment),
            false => Err(invalid(format!("its alignment, {alignment}, is not a power of two"))),
        }
    }

    fn skip_values(&mut self, kind: u64, count: u64, depth: usize) -> Result<()> {
        limits::check(depth, limits::DEPTH, "levels of nested arrays")?;
        match VALUE_SIZES.get(kind as usize) {
            None => Err(invalid(format!("its metadata has a value of unknown type {kind}"))),
            Some(0) if kind == STRING => (0..count).try_for_each(|_| self.string().map(drop)),
            Some(0) => (0..count).try_for_each(|_| {
                let (kind, count) = (self.0.number(4)?, self.count(1)?);
                self.skip_values(kind, count, depth + 1)
            }),
            Some(size) => self.0.skip(size * count).map(drop),
        }
    }

    fn description(&mut self) -> Result<Description> {
        let name = String::from_utf8_lossy(self.string()?).into_owned();
        let rank = limits::check(self.0.number(4)?, limits::RANK, "dimensions")
            .map_err(|error| error.at(format_args!("tensor {name:?}")))?;
        let extents = (0..rank).map(|_| Ok(self.0.number(8)? as usize));
        let mut shape: Vec<_> = extents.collect::<Result<_>>()?;
        // GGUF lists the innermost dimension first.
        shape.reverse();
        Ok(Description { name, shape, type_id: self.0.number(4)?, offset: self.0.number(8)? })
    }
}
