//! Tensors as checked views of borrowed bytes.

mod arrange;
mod builder;
mod convert;
mod copy;
pub(crate) mod dlpack;
mod layout;
mod memory;
#[cfg(feature = "ndarray")]
mod ndarray;
mod quantization;
mod raw_parts;
mod read;
mod storage;
mod tag;
mod tiled;
mod view;

pub use builder::ViewBuilder;
pub use convert::{AsTensor, Element};
pub use copy::unpack_bits;
pub(crate) use copy::{copy_codes, copy_runs, for_size};
pub use layout::Axis;
pub(crate) use layout::{Layout, Run, Transposed};
pub(crate) use memory::Memory;
pub use raw_parts::builder_on_device;
pub(crate) use read::little_endian_code;
pub(crate) use storage::ViewRuns;
pub(crate) use view::{Folded, Levels, Scaled, StepsOf, Summed, unravel};
pub use view::{Method, Piece, TensorView};
