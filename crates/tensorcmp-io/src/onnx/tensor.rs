//! A `TensorProto`, whose data is raw bytes, a list of numbers, or in another file.

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
};

use tensorcmp::{DType, Result};

use super::{
    first,
    wire::{Message, Value},
};
use crate::{
    entry::{Home, Stored, element_count, invalid, truncated, unsupported},
    folder::confine,
    limits,
    reading::Reading,
    spill::Spill,
};

const DIMS: u64 = 1;
pub(super) const DATA_TYPE: u64 = 2;
const SEGMENT: u64 = 3;
const FLOATS: u64 = 4;
const INT32S: u64 = 5;
const INT64S: u64 = 7;
const NAME: u64 = 8;
const RAW_DATA: u64 = 9;
const DOUBLES: u64 = 10;
const UINT64S: u64 = 11;
const EXTERNAL_DATA: u64 = 13;
const DATA_LOCATION: u64 = 14;
const LAST_FIELD: u64 = 16;

const STRING_TYPE: u64 = 8;

/// Each type's number, and the field that lists its elements.
const DTYPES: [(u64, DType, u64); 27] = [
    (1, DType::F32, FLOATS),
    (2, DType::U8, INT32S),
    (3, DType::I8, INT32S),
    (4, DType::U16, INT32S),
    (5, DType::I16, INT32S),
    (6, DType::I32, INT32S),
    (7, DType::I64, INT64S),
    (9, DType::Bool, INT32S),
    (10, DType::F16, INT32S),
    (11, DType::F64, DOUBLES),
    (12, DType::U32, UINT64S),
    (13, DType::U64, UINT64S),
    (14, DType::C64, FLOATS),
    (15, DType::C128, DOUBLES),
    (16, DType::Bf16, INT32S),
    (17, DType::F8E4M3Fn, INT32S),
    (18, DType::F8E4M3Fnuz, INT32S),
    (19, DType::F8E5M2, INT32S),
    (20, DType::F8E5M2Fnuz, INT32S),
    (21, DType::U4, INT32S),
    (22, DType::I4, INT32S),
    (23, DType::F4E2M1, INT32S),
    (24, DType::F8E8M0, INT32S),
    (25, DType::U2, INT32S),
    (26, DType::I2, INT32S),
    (27, DType::F6E2M3, INT32S),
    (28, DType::F6E3M2, INT32S),
];

pub(super) struct Tensor<'a> {
    pub name: String,
    message: Message<'a>,
    dims: Vec<i64>,
    data_type: u64,
    raw: Option<Range<usize>>,
    is_external: bool,
    /// A bit for each field that it has. The last stands for all those that are unknown.
    fields: u32,
}

impl<'a> Tensor<'a> {
    pub(super) fn parse(message: Message<'a>) -> Result<Self> {
        let (name, dims, mut rest) = (String::new(), Vec::new(), message);
        let mut tensor =
            Self { name, message, dims, data_type: 0, raw: None, is_external: false, fields: 0 };
        while let Some((number, value)) = rest.field()? {
            tensor.fields |= 1 << number.min(LAST_FIELD + 1);
            match (number, value) {
                (DIMS, value) => message.integers(value, |extent| {
                    tensor.dims.push(extent as i64);
                    limits::check(tensor.dims.len(), limits::RANK, "dimensions or more").map(drop)
                })?,
                (DATA_TYPE, _) if tensor.has_type() => return Err(invalid("it has two types")),
                (DATA_TYPE, Value::Varint(number)) => tensor.data_type = number,
                (NAME, Value::Bytes(bytes)) => tensor.name = message.string(bytes)?,
                (RAW_DATA, Value::Bytes(bytes)) => tensor.raw = Some(bytes),
                (DATA_LOCATION, Value::Varint(location)) => tensor.is_external = location == 1,
                _ => {}
            }
        }
        Ok(tensor)
    }

    fn has(&self, field: u64) -> bool {
        self.fields & 1 << field != 0
    }

    pub(super) fn has_type(&self) -> bool {
        self.data_type != 0
    }

    /// Whether this is unlikely to be other data that happens to parse.
    pub(super) fn is_plausible(&self) -> bool {
        let has_data = |list| self.raw.is_some() || self.is_external || self.has(list);
        !self.has(LAST_FIELD + 1) && self.dtype().is_ok_and(|(_, list)| has_data(list))
    }

    fn dtype(&self) -> Result<(DType, u64)> {
        match DTYPES.iter().find(|(number, ..)| *number == self.data_type) {
            Some(&(_, dtype, list)) => Ok((dtype, list)),
            None if self.data_type == STRING_TYPE => {
                Err(unsupported("it holds strings, which cannot be compared"))
            }
            None => Err(unsupported(format!("its ONNX type {} is unknown", self.data_type))),
        }
    }

    /// The value under a key of its external data.
    fn external(&self, key: &str) -> Result<Option<String>> {
        let (mut rest, mut found) = (self.message, None);
        while let Some(field) = rest.field()? {
            let (EXTERNAL_DATA, Value::Bytes(bytes)) = field else { continue };
            let part = |number| rest.string(first(rest.inner(bytes.clone()), number)?);
            if part(1)? == key {
                found = Some(part(2)?);
            }
        }
        Ok(found)
    }

    fn external_number(&self, key: &str) -> Result<Option<usize>> {
        let parse = |text: String| {
            text.parse().map_err(|_| invalid(format!("the {key} of its external data is {text:?}")))
        };
        self.external(key)?.map(parse).transpose()
    }

    /// Pushes the numbers in the field `list`, with `size` bytes for each integer.
    fn push_list(&self, list: u64, size: usize, spill: &mut Spill) -> Result<()> {
        let mut rest = self.message;
        while let Some((number, value)) = rest.field()? {
            match (number, value) {
                _ if number != list => {}
                (FLOATS | DOUBLES, Value::Fixed(bytes) | Value::Bytes(bytes)) => {
                    rest.file().pieces(bytes).try_for_each(|piece| spill.push(piece))?;
                }
                (FLOATS | DOUBLES, _) => return Err(invalid("it has an integer among its floats")),
                (_, value) => rest.integers(value, |n| spill.push(&n.to_le_bytes()[..size]))?,
            }
        }
        Ok(())
    }
}

/// Finds the data of a file's tensors.
pub(super) struct Loader<'a, 'h> {
    path: &'a Path,
    reading: &'a mut Reading<'h>,
    /// The path that each location stands for. One file has many spellings.
    paths: HashMap<String, Result<PathBuf>>,
    /// Each file of external data: its home, and its bytes there.
    external: HashMap<PathBuf, Result<(Home, Range<usize>)>>,
}

impl<'a, 'h> Loader<'a, 'h> {
    pub(super) fn new(path: &'a Path, reading: &'a mut Reading<'h>) -> Self {
        Self { path, reading, paths: HashMap::new(), external: HashMap::new() }
    }

    pub(super) fn load(&mut self, tensor: &Tensor) -> Result<Stored> {
        let (dtype, list) = tensor.dtype()?;
        let shape: Option<Vec<_>> = tensor.dims.iter().map(|&n| n.try_into().ok()).collect();
        let shape = shape.ok_or_else(|| invalid(format!("its shape is {:?}", tensor.dims)))?;
        if tensor.has(SEGMENT) {
            return Err(invalid("it is one segment of a tensor, which cannot be compared"));
        }
        let len = (element_count(&shape)? * dtype.bits()).div_ceil(8);
        let (home, bytes) = match &tensor.raw {
            _ if tensor.is_external => self.external_data(tensor, len)?,
            Some(bytes) => (Home::Here, bytes.clone()),
            None => {
                let push = |spill: &mut Spill| tensor.push_list(list, dtype.size(), spill);
                (Home::Spill, self.reading.spill.add(push)?)
            }
        };
        if bytes.is_empty() && len > 0 {
            return Err(invalid("it has no data; the file may be truncated"));
        }
        // In a list, the types of 2 and 4 bits are packed as ever, but those of 6 are not.
        let packed = dtype.bits() != 6 || tensor.is_external || tensor.raw.is_some();
        Ok(Stored { packed, ..Stored::new(dtype, shape, home, bytes) })
    }

    fn external_data(&mut self, tensor: &Tensor, needed: usize) -> Result<(Home, Range<usize>)> {
        let location = tensor.external("location")?.filter(|location| !location.is_empty());
        let location = location.ok_or_else(|| invalid("its external data has no location"))?;
        let path = self.paths.entry(location.clone());
        let path = path.or_insert_with(|| confine::beside(self.path, &location)).clone()?;
        let opened = self.external.entry(path).or_insert_with_key(|path| {
            self.reading.external_data(path).map_err(|error| error.at(path.display()))
        });
        let (home, whole) = opened.clone()?;
        let offset = tensor.external_number("offset")?.unwrap_or(0);
        let len = tensor.external_number("length")?.unwrap_or(needed);
        match offset as u128 + len as u128 {
            end if end > whole.len() as u128 => {
                Err(truncated("its data", end, whole.len()).at(location))
            }
            _ => Ok((home, whole.start + offset..whole.start + offset + len)),
        }
    }
}
