//! A Hugging Face model folder, whose weights are read once and under their own names.

use std::path::{Path, PathBuf};

use tensorcmp::Result;

use super::{file_name, is_index, shards};
use crate::{
    entry::{Entry, invalid},
    format::{extension, is_claimed_by},
    reading::Reading,
};

const CONFIGS: [&str; 2] = ["config.json", "adapter_config.json"];

/// In the order that the libraries prefer. Each may be sharded, with an index after its name.
const WEIGHTS: [&str; 6] = [
    "model.safetensors",
    "diffusion_pytorch_model.safetensors",
    "adapter_model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.bin",
    "adapter_model.bin",
];

/// `None` if the files are not a model's.
pub(super) fn read(files: &[PathBuf], reading: &mut Reading) -> Option<Result<Vec<Entry>>> {
    let find = |name: &str| files.iter().find(|path| file_name(path) == name);
    let has_config = has_config(files);
    let usual = WEIGHTS.iter().find_map(|name| find(name).or(find(&format!("{name}.index.json"))));
    let has_index = files.iter().any(|path| is_index(path));

    // Without a config, other tensors beside the weights would be passed over in silence.
    let stands_for_tensors = |path: &&PathBuf| match file_name(path).contains("-of-") {
        true => !has_index && shards::siblings(path).is_some(),
        false => is_index(path) || is_claimed_by(&extension(path)),
    };
    let holders: Vec<_> = files.iter().filter(stands_for_tensors).take(2).collect();
    let has_text = files.iter().any(|path| extension(path) == "txt");
    let weights = match (usual, &holders[..]) {
        (Some(usual), _) if has_config => usual,
        (_, &[only]) if has_config && is_container(only) => only,
        (_, &[only]) if !has_text && (usual.is_some() || is_sharded(only)) => only,
        (_, []) if has_config => {
            let shard = files.iter().find(|path| file_name(path).contains("-of-"))?;
            let message = "its first shard is missing, as after an incomplete download";
            return Some(Err(invalid(message).at(shard.display())));
        }
        _ => return None,
    };
    Some(match shards::siblings(weights) {
        Some(series) => shards::read(&series, reading),
        None => reading.file(weights).map(|contents| contents.named_after(weights)),
    })
}

pub(super) fn has_config(files: &[PathBuf]) -> bool {
    files.iter().any(|path| CONFIGS.contains(&&*file_name(path)))
}

fn is_sharded(path: &Path) -> bool {
    is_index(path) || shards::siblings(path).is_some()
}

fn is_container(path: &Path) -> bool {
    is_sharded(path) || matches!(&*extension(path), "safetensors" | "gguf" | "onnx" | "pt" | "pth")
}

/// Whether a folder inside a model's is part of the model, as `2_Dense` is in sentence-transformers.
/// Others hold copies in other formats, or earlier checkpoints.
pub(super) fn is_module(folder: &Path) -> bool {
    file_name(folder).split_once('_').is_some_and(|(number, _)| number.parse::<u32>().is_ok())
}
