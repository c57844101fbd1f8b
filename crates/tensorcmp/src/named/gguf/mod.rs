//! A GGUF file against the Hugging Face model that it was converted from. Either may be actual.

mod config;
mod conversion;
mod settings;
mod table;

pub(super) use config::Config;
pub(super) use conversion::undo_conversion;
