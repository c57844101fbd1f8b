//! An `AttributeProto` that holds numbers or text.

use tensorcmp::{DType, Result};

use super::{
    loader::Loader,
    wire::{Message, Value},
};
use crate::{
    contents::Item,
    error::invalid,
    spill::Spill,
    stored::{Shape, Stored},
};

const FLOAT: u64 = 2;
const INT: u64 = 3;
const STRING: u64 = 4;
const FLOATS: u64 = 7;
const INTS: u64 = 8;
const STRINGS: u64 = 9;
const TYPE: u64 = 20;

/// Each `AttributeType` that is read here, with its field.
const TYPES: [(u64, u64); 6] =
    [(1, FLOAT), (2, INT), (3, STRING), (6, FLOATS), (7, INTS), (8, STRINGS)];

/// `None` if it holds something else. A list of floats may be weights, as ONNX-ML's are, and all
/// else is a setting unless it `is_constant`.
pub(super) fn value(
    attribute: Message,
    is_constant: bool,
    loader: &mut Loader,
) -> Result<Option<Item>> {
    let Some(field) = field_in_use(attribute)? else { return Ok(None) };
    let dtype = match field {
        FLOAT | FLOATS => DType::F32,
        INT | INTS => DType::I64,
        _ => DType::U8,
    };
    let mut rest = attribute;
    while loader.field(&mut rest, &[field])?.is_some() {}
    let list = loader.list(dtype, |spill| push(attribute, field, spill))?;
    let stored = match field {
        // A writer may leave out a zero.
        FLOAT | INT if list.bytes.is_empty() => Stored {
            shape: Shape::new(),
            ..loader.list(dtype, |spill| spill.push(&[0; 8][..dtype.size()]))?
        },
        FLOAT | INT if *list.shape == [1] => Stored { shape: Shape::new(), ..list },
        _ => list,
    };
    Ok(Some(match field {
        STRING | STRINGS => Item::Text(stored),
        _ if is_constant || field == FLOATS => Item::Tensor(Ok(stored)),
        _ => Item::Setting(stored),
    }))
}

/// The oldest models give no type.
fn field_in_use(mut attribute: Message) -> Result<Option<u64>> {
    let mut found = None;
    while let Some((number, value)) = attribute.field()? {
        found = found.or(match (number, value) {
            (TYPE, Value::Varint(kind)) => TYPES.iter().find(|(known, _)| *known == kind),
            _ => TYPES.iter().find(|(_, field)| *field == number),
        });
    }
    Ok(found.map(|&(_, field)| field))
}

fn push(mut attribute: Message, field: u64, spill: &mut Spill) -> Result<()> {
    while let Some((number, value)) = attribute.field()? {
        match (number, value) {
            _ if number != field => {}
            (INT | INTS, value) => attribute.integers(value, |n| spill.push(&n.to_le_bytes()))?,
            (FLOAT | FLOATS, Value::Fixed(bytes) | Value::Bytes(bytes)) if bytes.len() % 4 == 0 => {
                attribute.file().pieces(bytes).try_for_each(|piece| spill.push(piece))?;
            }
            (STRING | STRINGS, Value::Bytes(bytes)) => {
                attribute.file().pieces(bytes).try_for_each(|piece| spill.push(piece))?;
                spill.push(if field == STRINGS { Item::STRING_END } else { b"" })?;
            }
            _ => return Err(invalid("an attribute's value is not of its type")),
        }
    }
    Ok(())
}
