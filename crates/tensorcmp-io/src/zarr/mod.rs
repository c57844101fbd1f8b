//! Zarr, versions 2 and 3: a folder for each group and array, and a file for each chunk or shard.

mod array;
mod blosc;
mod codec;
mod metadata;
mod store;

pub(crate) use store::READER;
