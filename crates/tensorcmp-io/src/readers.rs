//! The table of formats. The first that recognises an input reads it.

use crate::{
    context::Readers, folder, gguf, hdf5, json, npy, onnx, raw, safetensors, shards, text, torch,
    zarr,
};

pub(crate) static READERS: Readers = Readers {
    files: &[
        npy::ARRAY,
        safetensors::READER,
        torch::READER,
        npy::ARCHIVE,
        gguf::READER,
        hdf5::READER,
        torch::PADDLE,
        shards::INDEX,
        json::READER,
        onnx::READER,
        text::READER,
        raw::READER,
    ],
    folders: &[zarr::READER, torch::DISTRIBUTED, folder::MODEL, folder::PLAIN],
};
