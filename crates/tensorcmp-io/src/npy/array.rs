//! `.npy`: a header, and one array.

use std::ops::Range;

use tensorcmp::{DType, Error, ErrorCode, Result, unstable::ErrorExt};

use super::header::Header;
use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    error::{invalid, truncated, wrong_start},
    hints::Hints,
    limits,
    source::Source,
    stored::{Backing, Order, Stored, element_count},
};

pub(crate) const READER: FileReader = FileReader {
    name: "npy",
    extensions: &["npy"],
    is_dedicated: true,
    recognise: |source| Likeness::certain_if(source.head().starts_with(MAGIC)),
    read,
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

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let stored = describe(source.file.bytes(), source.file.len(), context)?;
    let header = 0..stored.bytes.start;
    let mut contents = Contents::bare(stored);
    contents.mark_parsed(header);
    Ok(contents)
}

/// `head` holds at least the header of a file of `len` bytes.
pub(super) fn describe(head: &[u8], len: usize, context: &mut Context) -> Result<Stored> {
    let (Header { descr, fortran_order, shape }, data_start) = split(head)?;
    let code = without_byte_order(&descr);
    let void_size = code.strip_prefix('V').and_then(|size| size.parse::<usize>().ok());
    let hints = if void_size.is_some() { context.use_hints() } else { &Hints::default() };
    let dtype = match void_size {
        Some(size) => dtype_of_void(&descr, size, hints)?,
        None => dtype_of(&descr)?,
    };
    check_size(&shape, dtype, data_start, len)?;

    let mut stored = Stored {
        order: if fortran_order { Order::ColumnMajor } else { Order::RowMajor },
        packed: false,
        big_endian: descr.starts_with('>'),
        ..Stored::new(dtype, shape, Backing::Here, data_start..len)
    };
    let new_shape = hints.shape.as_ref().filter(|&shape| **shape != *stored.shape);
    if new_shape.is_some() || hints.layout.is_some() {
        if fortran_order {
            return Err(Error::new(
                ErrorCode::Usage,
                "it is in Fortran order, so it takes no other shape or layout",
            ));
        }
        stored.shape = new_shape.map_or(stored.shape, |shape| shape[..].into());
        stored.order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    }
    Ok(stored)
}

/// Where the header lies, from the file's first few bytes.
pub(super) fn header_range(head: &[u8]) -> Result<Range<usize>> {
    if !head.starts_with(MAGIC) {
        return Err(wrong_start("a .npy", head));
    }
    let start = match up_to(head, MAGIC.len() + 2)?[MAGIC.len()..] {
        [1, 0] => 10,
        [2 | 3, 0] => 12,
        ref version => {
            return Err(invalid(format!(
                "it is .npy version {}.{}; only 1 to 3 can be read",
                version[0], version[1]
            )));
        }
    };
    let len_bytes = &up_to(head, start)?[MAGIC.len() + 2..];
    let len = len_bytes.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    Ok(start..start + limits::check(len, MAX_HEADER_LEN, "bytes of header")?)
}

fn up_to(head: &[u8], end: usize) -> Result<&[u8]> {
    head.get(..end).ok_or_else(|| truncated("the header", end as u128, head.len()))
}

/// The header, and where the data starts.
fn split(head: &[u8]) -> Result<(Header, usize)> {
    let Range { start, end } = header_range(head)?;
    let header = Header::parse(&String::from_utf8_lossy(&up_to(head, end)?[start..]))
        .map_err(|cause| invalid(format!("bad header: {cause}")))?;
    Ok((header, end))
}

fn without_byte_order(descr: &str) -> &str {
    descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr)
}

pub(crate) fn dtype_of(descr: &str) -> Result<DType> {
    let code = without_byte_order(descr);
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
            Err(hints.missing_dtype(&message))
        }
    }
}

fn check_size(shape: &[usize], dtype: DType, data_start: usize, len: usize) -> Result<()> {
    let size = element_count(shape)? * dtype.size();
    match len.saturating_sub(data_start).checked_sub(size) {
        Some(0) => Ok(()),
        Some(extra) => Err(invalid(format!(
            "{extra} bytes follow the array; was more than one saved to this file?"
        ))),
        None => Err(truncated(
            &format!("the data of {dtype} {shape:?}"),
            data_start as u128 + size as u128,
            len,
        )),
    }
}
