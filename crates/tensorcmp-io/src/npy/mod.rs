//! NumPy's `.npy`, versions 1 to 3, and `.npz` archives of them.

mod archive;
mod array;
mod header;

pub(crate) use archive::READER as ARCHIVE;
pub(crate) use array::{READER as ARRAY, dtype_of};
