//! Folders as formats: a model, or any files at all.

mod by_products;
mod file;
mod kinds;
mod model;
mod plain;

pub(crate) use model::{READER as MODEL, is_weights};
pub(crate) use plain::{READER as PLAIN, add_files, add_rest};
