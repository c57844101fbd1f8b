//! A `TensorProto`, whose data is raw bytes, a list of numbers, or in another file.

use std::ops::Range;

use tensorcmp::{DType, Result};

use super::wire::{Message, Value};
use crate::{
    error::{invalid, unsupported},
    limits,
    spill::Spill,
};

const DIMS: u64 = 1;
pub(super) const DATA_TYPE: u64 = 2;
const SEGMENT: u64 = 3;
const FLOATS: u64 = 4;
const INT32S: u64 = 5;
const STRINGS: u64 = 6;
const INT64S: u64 = 7;
const NAME: u64 = 8;
const RAW_DATA: u64 = 9;
const DOUBLES: u64 = 10;
const UINT64S: u64 = 11;
const DOC: u64 = 12;
const EXTERNAL_DATA: u64 = 13;
const DATA_LOCATION: u64 = 14;
const METADATA: u64 = 16;
const LAST_FIELD: u64 = METADATA;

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
    pub message: Message<'a>,
    dims: Vec<i64>,
    data_type: u64,
    pub raw: Option<Range<usize>>,
    pub is_external: bool,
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
                (RAW_DATA, _) if tensor.raw.is_some() => {
                    return Err(invalid("it has its data twice"));
                }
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

    pub(super) fn shape(&self) -> Result<Vec<usize>> {
        if self.has(SEGMENT) {
            return Err(invalid("it is one segment of a tensor, which cannot be compared"));
        }
        let shape: Option<_> = self.dims.iter().map(|&n| n.try_into().ok()).collect();
        shape.ok_or_else(|| invalid(format!("its shape is {:?}", self.dims)))
    }

    pub(super) fn holds_strings(&self) -> bool {
        self.data_type == STRING_TYPE
    }

    /// The fields that describe it, and the one that its elements are taken from.
    pub(super) fn fields_in_use(&self) -> [u64; 8] {
        let data = match self.dtype() {
            _ if self.is_external => EXTERNAL_DATA,
            Ok((_, list)) if self.raw.is_none() => list,
            _ if self.holds_strings() => STRINGS,
            _ => RAW_DATA,
        };
        [DIMS, DATA_TYPE, NAME, DOC, EXTERNAL_DATA, DATA_LOCATION, METADATA, data]
    }

    /// Its type, and the field that lists such elements.
    pub(super) fn dtype(&self) -> Result<(DType, u64)> {
        match DTYPES.iter().find(|(number, ..)| *number == self.data_type) {
            Some(&(_, dtype, list)) => Ok((dtype, list)),
            None if self.holds_strings() => {
                Err(unsupported("it holds strings, which cannot be compared"))
            }
            None => Err(unsupported(format!("its ONNX type {} is unknown", self.data_type))),
        }
    }

    /// The value under a key of its external data.
    pub(super) fn external(&self, key: &str) -> Result<Option<String>> {
        let (mut rest, mut found) = (self.message, None);
        while let Some(field) = rest.field()? {
            let (EXTERNAL_DATA, Value::Bytes(bytes)) = field else { continue };
            let part = |number| rest.inner(bytes.clone()).first_string(number);
            if part(1)? == key {
                found = Some(part(2)?);
            }
        }
        Ok(found)
    }

    pub(super) fn external_number(&self, key: &str) -> Result<Option<usize>> {
        let parse = |text: String| {
            text.parse().map_err(|_| invalid(format!("the {key} of its external data is {text:?}")))
        };
        self.external(key)?.map(parse).transpose()
    }

    pub(super) fn push_strings(&self, end: &[u8], spill: &mut Spill) -> Result<()> {
        let mut rest = self.message;
        while let Some(field) = rest.field()? {
            let (STRINGS, Value::Bytes(bytes)) = field else { continue };
            rest.file().pieces(bytes).chain([end]).try_for_each(|piece| spill.push(piece))?;
        }
        Ok(())
    }

    /// Pushes the numbers in the field `list`, with `size` bytes for each integer.
    pub(super) fn push_list(&self, list: u64, size: usize, spill: &mut Spill) -> Result<()> {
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
