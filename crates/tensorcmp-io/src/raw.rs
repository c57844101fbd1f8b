//! A file that is nothing but the elements of one tensor.

use tensorcmp::{Error, ErrorCode, Result};

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness, RAW},
    error::invalid,
    source::Source,
    stored::{Backing, Order, Stored},
};

pub(crate) const READER: FileReader = FileReader {
    name: RAW,
    extensions: &["bin", "raw"],
    is_dedicated: false,
    recognise: |_| Likeness::Possible,
    read,
};

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let (len, hints) = (source.file.len(), context.use_hints());
    let dtype = hints.dtype.ok_or_else(|| {
        hints.missing_dtype("it is in no known format, and raw data does not say its element type")
    })?;
    let shape = match &hints.shape {
        Some(shape) => shape.clone(),
        None if hints.layout.is_some() => {
            return Err(Error::new(ErrorCode::Usage, "a layout needs a shape"));
        }
        None if len * 8 % dtype.bits() < 8 => vec![len * 8 / dtype.bits()],
        None => {
            return Err(invalid(format!(
                "its {len} bytes are not a whole number of {dtype} elements"
            )));
        }
    };
    let order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    Ok(Contents::bare(Stored { order, ..Stored::new(dtype, shape, Backing::Here, 0..len) }))
}
