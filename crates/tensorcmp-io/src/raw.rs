//! A file that is nothing but the elements of one tensor.

use tensorcmp::{Error, ErrorCode, Result};

use crate::{
    Hints,
    entry::{Home, Order, Stored, invalid},
};

pub(crate) fn read(len: usize, hints: &Hints) -> Result<Stored> {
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
    Ok(Stored { order, ..Stored::new(dtype, shape, Home::Here, 0..len) })
}
