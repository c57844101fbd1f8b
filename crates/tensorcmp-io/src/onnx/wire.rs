//! The wire format of Protocol Buffers: numbered fields, which are found and never copied.

use std::ops::Range;

use tensorcmp::Result;

use crate::{
    cursor::Cursor,
    error::{invalid, utf8_name},
    mapping::Mapping,
};

pub(super) enum Value {
    Varint(u64),
    /// A number of 4 or 8 bytes.
    Fixed(Range<usize>),
    /// A string, a message, or packed numbers.
    Bytes(Range<usize>),
}

/// What is left of one message.
#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    cursor: Cursor<'a>,
    end: usize,
    /// Where the latest field began.
    field_start: usize,
}

impl<'a> Message<'a> {
    pub(super) fn new(file: &'a Mapping, bytes: Range<usize>) -> Self {
        Self {
            cursor: Cursor::new(file, bytes.start, "an ONNX field"),
            end: bytes.end,
            field_start: bytes.start,
        }
    }

    pub(super) fn file(&self) -> &'a Mapping {
        self.cursor.file
    }

    /// The next field's number and value.
    pub(super) fn field(&mut self) -> Result<Option<(u64, Value)>> {
        let start = self.cursor.position;
        let damaged = || invalid(format!("it is not ONNX, or is damaged at byte {start}"));
        if start >= self.end {
            return Ok(None);
        }
        self.field_start = start;
        let key = self.varint()?;
        let value = match key & 7 {
            0 => Value::Varint(self.varint()?),
            1 => Value::Fixed(self.cursor.skip(8)?),
            2 => Value::Bytes(self.varint().and_then(|len| self.cursor.skip(len))?),
            5 => Value::Fixed(self.cursor.skip(4)?),
            _ => return Err(damaged()),
        };
        if key < 8 || self.cursor.position > self.end {
            return Err(damaged());
        }
        Ok(Some((key >> 3, value)))
    }

    /// The bytes of the latest field, with its key.
    pub(super) fn latest(&self) -> Range<usize> {
        self.field_start..self.cursor.position
    }

    /// Whether the rest is a row of fields.
    pub(super) fn all_parses(mut self) -> bool {
        std::iter::from_fn(|| self.field().transpose()).all(|field| field.is_ok())
    }

    /// The first field with this number that is not empty, or no bytes.
    pub(super) fn first(mut self, wanted: u64) -> Result<Range<usize>> {
        while let Some(field) = self.field()? {
            match field {
                (number, Value::Bytes(bytes)) if number == wanted && !bytes.is_empty() => {
                    return Ok(bytes);
                }
                _ => {}
            }
        }
        Ok(0..0)
    }

    pub(super) fn first_string(self, wanted: u64) -> Result<String> {
        self.string(self.first(wanted)?)
    }

    fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.cursor.number(1)?;
            number |= (byte & 127) << shift;
            if byte < 128 {
                return Ok(number);
            }
        }
        Err(invalid(format!("it is not ONNX, or is damaged at byte {}", self.cursor.position)))
    }

    /// Hands over the integers in one occurrence of a repeated field, packed or not.
    pub(super) fn integers(
        &self,
        value: Value,
        mut take: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        match value {
            Value::Varint(number) => take(number),
            Value::Fixed(_) => Err(invalid("it has a float where an integer should be")),
            Value::Bytes(bytes) => {
                let mut packed = Self::new(self.file(), bytes);
                while packed.cursor.position < packed.end {
                    take(packed.varint()?)?;
                }
                match packed.cursor.position == packed.end {
                    true => Ok(()),
                    false => Err(invalid("its last integer is cut short")),
                }
            }
        }
    }

    pub(super) fn inner(&self, bytes: Range<usize>) -> Self {
        Self::new(self.file(), bytes)
    }

    pub(super) fn string(&self, bytes: Range<usize>) -> Result<String> {
        const MAX_LEN: usize = 1 << 16;
        crate::limits::check(bytes.len(), MAX_LEN, "bytes in a name")?;
        utf8_name(self.file().read(bytes)).map(String::from)
    }
}
