//! What every reader ends in: where a tensor lies in its file, and how it is stored.

use std::ops::Range;

use tensorcmp::{DType, Error, ErrorCode, Result, TensorView};

/// NumPy's own limit, and far above what any model has.
pub(crate) const MAX_RANK: usize = 64;

pub(crate) struct Entry {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Inside the file; the reader has checked that much.
    pub bytes: Range<usize>,
    pub order: Order,
    pub packed: bool,
    pub big_endian: bool,
    /// Whether some of this came from the caller's hints.
    pub hinted: bool,
}

pub(crate) enum Order {
    RowMajor,
    ColumnMajor,
    Tag(String),
}

impl Entry {
    /// Row-major, packed and little-endian.
    pub(crate) fn new(name: &str, dtype: DType, shape: Vec<usize>, bytes: Range<usize>) -> Self {
        Self {
            name: name.into(),
            dtype,
            shape,
            bytes,
            order: Order::RowMajor,
            packed: true,
            big_endian: false,
            hinted: false,
        }
    }

    pub(crate) fn view<'a>(&self, file: &'a [u8]) -> Result<TensorView<'a>> {
        if self.shape.len() > MAX_RANK {
            return Err(invalid(format!(
                "it has {} dimensions; the limit is {MAX_RANK}",
                self.shape.len()
            )));
        }
        let builder = TensorView::builder(&file[self.bytes.clone()], self.dtype, &self.shape);
        let builder = builder.packed(self.packed).big_endian(self.big_endian);
        match &self.order {
            Order::RowMajor => builder.build(),
            Order::Tag(tag) => builder.layout(tag).build(),
            Order::ColumnMajor => {
                // This checks the size, and that no product of extents overflows.
                builder.build()?;
                let next = |stride: &mut usize, extent| {
                    Some(std::mem::replace(stride, *stride * extent) as isize)
                };
                let strides: Vec<isize> = self.shape.iter().scan(1, next).collect();
                builder.strides(0, &strides).build()
            }
        }
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidFile, message)
}

/// `what` needs the file to be `needed` bytes long.
pub(crate) fn truncated(what: &str, needed: u128, file: &[u8]) -> Error {
    invalid(format!(
        "the file is truncated: {what} ends at byte {needed}, but the file has {} bytes",
        file.len()
    ))
}
