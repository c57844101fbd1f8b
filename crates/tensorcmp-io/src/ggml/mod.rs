//! ggml's block-quantised formats.

mod blocks;
mod codebook;
mod formats;

pub(crate) use formats::{Dequantiser, Format};
