//! A file that is nothing but the elements of one tensor.

use tensorcmp::{Error, ErrorCode, Result};

use crate::{
    Hints,
    entry::{Entry, Order, invalid},
};

/// Containers that would otherwise be misread as raw data.
const OTHER_FORMATS: [(&[u8], &str); 3] = [
    (b"PK\x03\x04", "a zip archive, as .npz and .pt files are"),
    (b"GGUF", "a GGUF file"),
    (b"\x89HDF\r\n", "an HDF5 file"),
];

pub(crate) fn read(name: &str, bytes: &[u8], hints: &Hints) -> Result<Entry> {
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(invalid(format!(
            "it is {format}; only safetensors, .npy and raw data can be read"
        )));
    }
    let Some(dtype) = hints.dtype else {
        let message =
            "it is neither safetensors nor .npy, and raw data does not say its element type";
        return Err(Error::new(ErrorCode::MissingDtype, message));
    };
    let shape = match &hints.shape {
        Some(shape) => shape.clone(),
        None if hints.layout.is_some() => {
            return Err(Error::new(ErrorCode::Usage, "a layout needs a shape"));
        }
        None if bytes.len() * 8 % dtype.bits() < 8 => vec![bytes.len() * 8 / dtype.bits()],
        None => {
            return Err(invalid(format!(
                "its {} bytes are not a whole number of {dtype} elements",
                bytes.len()
            )));
        }
    };
    let order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    Ok(Entry { order, hinted: true, ..Entry::new(name, dtype, shape, 0..bytes.len()) })
}
