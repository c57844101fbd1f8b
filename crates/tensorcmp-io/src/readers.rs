//! The table of formats. The first that recognises an input reads it.

use crate::{
    context::Readers, folder, gguf, json, npy, onnx, raw, safetensors, shards, text, torch,
};

pub(crate) static READERS: Readers = Readers {
    files: &[
        npy::ARRAY,
        safetensors::READER,
        torch::READER,
        npy::ARCHIVE,
        gguf::READER,
        shards::INDEX,
        json::READER,
        onnx::READER,
        text::READER,
        raw::READER,
    ],
    folders: &[folder::MODEL, folder::PLAIN],
};
