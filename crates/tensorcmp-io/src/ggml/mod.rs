//! ggml's block-quantised formats.

mod blocks;
mod codebook;
mod formats;
mod steps;

pub(crate) use formats::Format;
