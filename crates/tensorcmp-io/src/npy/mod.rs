//! NumPy's `.npy`, versions 1 to 3.

mod header;

use header::Header;
use tensorcmp::{DType, Error, ErrorCode, Result};

use crate::{
    Hints,
    entry::{Entry, Order, invalid, truncated},
};

const MAGIC: &[u8] = b"\x93NUMPY";

/// A header of plain numbers takes a few hundred bytes.
const MAX_HEADER_LEN: usize = 1 << 20;

const DTYPES: [(&str, DType); 15] = [
    ("f8", DType::F64),
    ("f4", DType::F32),
    ("f2", DType::F16),
    // The one type of ml_dtypes that is not saved as void.
    ("f1", DType::F8E5M2),
    ("c8", DType::C64),
    ("c16", DType::C128),
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("u1", DType::U8),
    ("i2", DType::I16),
    ("u2", DType::U16),
    ("i4", DType::I32),
    ("u4", DType::U32),
    ("i8", DType::I64),
    ("u8", DType::U64),
];

pub(crate) fn is_recognised(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

pub(crate) fn read(name: &str, file: &[u8], hints: &Hints) -> Result<Entry> {
    let (Header { descr, fortran_order, shape }, data_start) = split(file)?;
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(&descr);
    let void_size = code.strip_prefix('V').and_then(|size| size.parse::<usize>().ok());
    let dtype = match void_size {
        Some(size) => dtype_of_void(&descr, size, hints)?,
        None => dtype_of(&descr, code)?,
    };
    check_size(&shape, dtype, data_start, file)?;

    let mut entry = Entry {
        order: if fortran_order { Order::ColumnMajor } else { Order::RowMajor },
        packed: false,
        big_endian: descr.starts_with('>'),
        hinted: void_size.is_some(),
        ..Entry::new(name, dtype, shape, data_start..file.len())
    };
    let new_shape = hints.shape.as_ref().filter(|&shape| *shape != entry.shape);
    if entry.hinted && (new_shape.is_some() || hints.layout.is_some()) {
        if fortran_order {
            return Err(Error::new(
                ErrorCode::Usage,
                "it is in Fortran order, so it takes no other shape or layout",
            ));
        }
        entry.shape = new_shape.cloned().unwrap_or(entry.shape);
        entry.order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    }
    Ok(entry)
}

/// The header, and where the data starts.
fn split(file: &[u8]) -> Result<(Header, usize)> {
    let up_to =
        |end: usize| file.get(..end).ok_or_else(|| truncated("the header", end as u128, file));
    let header_start = match up_to(MAGIC.len() + 2)?[MAGIC.len()..] {
        [1, 0] => 10,
        [2 | 3, 0] => 12,
        ref version => {
            return Err(invalid(format!(
                "it is .npy version {}.{}; only 1 to 3 can be read",
                version[0], version[1]
            )));
        }
    };
    let len_bytes = &up_to(header_start)?[MAGIC.len() + 2..];
    let len = len_bytes.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    let text = &up_to(header_start + len)?[header_start..];
    if len > MAX_HEADER_LEN {
        return Err(invalid(format!("its header has {len} bytes; the limit is {MAX_HEADER_LEN}")));
    }
    let header = Header::parse(&String::from_utf8_lossy(text))
        .map_err(|cause| invalid(format!("bad header: {cause}")))?;
    Ok((header, header_start + len))
}

fn dtype_of(descr: &str, code: &str) -> Result<DType> {
    if let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == code) {
        return Ok(dtype);
    }
    let holds = match code.chars().next() {
        Some('O') => "Python objects",
        Some('U' | 'S') => "strings",
        Some('M' | 'm') => "times",
        _ if matches!(code, "f12" | "f16" | "c24" | "c32") => "long doubles",
        _ => {
            return Err(Error::unknown(
                ErrorCode::UnknownDtype,
                "NumPy type",
                code,
                DTYPES.map(|(code, _)| code),
            ));
        }
    };
    Err(Error::new(
        ErrorCode::UnsupportedDtype,
        format!("it holds {holds} ({descr}), which cannot be compared"),
    ))
}

/// NumPy saves the types of ml_dtypes as so many anonymous bytes.
fn dtype_of_void(descr: &str, size: usize, hints: &Hints) -> Result<DType> {
    match hints.dtype {
        Some(dtype) if dtype.size() == size => Ok(dtype),
        Some(dtype) => Err(Error::new(
            ErrorCode::Usage,
            format!(
                "its elements are void of {size} bytes ({descr}), but {dtype} takes {}",
                dtype.size()
            ),
        )),
        None => {
            let example = if size == 2 { "bf16" } else { "the types of ml_dtypes" };
            let message = format!(
                "it is saved as void ({descr}), as NumPy saves {example}, and does not say its element type"
            );
            Err(Error::new(ErrorCode::MissingDtype, message))
        }
    }
}

fn check_size(shape: &[usize], dtype: DType, data_start: usize, file: &[u8]) -> Result<()> {
    let size = shape.iter().try_fold(dtype.size(), |size, &extent| size.checked_mul(extent));
    let size =
        size.ok_or_else(|| invalid(format!("shape {shape:?} overflows: too many elements")))?;
    match (file.len() - data_start).checked_sub(size) {
        Some(0) => Ok(()),
        Some(extra) => Err(invalid(format!(
            "{extra} bytes follow the array; was more than one saved to this file?"
        ))),
        None => Err(truncated(
            &format!("the data of {dtype} {shape:?}"),
            data_start as u128 + size as u128,
            file,
        )),
    }
}
