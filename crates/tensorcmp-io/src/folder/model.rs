//! A Hugging Face model folder, whose weights are read once and under their own names.

use std::path::{Path, PathBuf};

use tensorcmp::Result;

use super::{file_name, is_index, shards};
use crate::{
    entry::{Entry, invalid},
    format::{extension, inner_extension, is_claimed_by},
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

/// The files that hold the same weights for another library, or the state of training.
const BY_PRODUCTS: [&str; 14] = [
    "pytorch_model",
    "pytorch_model_fsdp",
    "tf_model",
    "flax_model",
    "rust_model",
    "consolidated",
    "training_args",
    "optimizer",
    "scheduler",
    "scaler",
    "rng_state",
    "merges",
    "vocab",
    "tokenizer",
];

/// What may follow the first dot in their names, besides numbers.
const BY_PRODUCT_ENDINGS: [&str; 17] = [
    "fp32",
    "fp16",
    "bf16",
    "non_ema",
    "index",
    "json",
    "safetensors",
    "bin",
    "pt",
    "pth",
    "ckpt",
    "h5",
    "msgpack",
    "ot",
    "pkl",
    "model",
    "data",
];

/// The file that stands for a model's weights. `None` if the files are not a model's.
pub(super) fn weights(files: &[PathBuf]) -> Result<Option<&PathBuf>> {
    let find = |name: &str| files.iter().find(|path| file_name(path) == name);
    let forms = |name: &&str| [find(name), find(&format!("{name}.index.json"))];
    let usual = match WEIGHTS.iter().map(forms).find(|forms| *forms != [None; 2]) {
        Some([Some(whole), Some(index)]) => {
            let index = file_name(index);
            let message =
                format!("{index} is beside it, so one of them is stale; name the one to read");
            return Err(invalid(message).at(whole.display()));
        }
        forms => forms.and_then(|[whole, index]| whole.or(index)),
    };
    let has_config = has_config(files);
    let has_index = files.iter().any(|path| is_index(path));
    let stands_for_tensors = |path: &&PathBuf| match shards::is_numbered(path) {
        true => !has_index && shards::siblings(path).is_some(),
        false => is_index(path) || is_claimed_by(&extension(path)),
    };
    let holders: Vec<_> = files.iter().filter(stands_for_tensors).take(2).collect();
    let has_text = files.iter().any(|path| extension(path) == "txt");
    Ok(match (usual, &holders[..]) {
        (Some(usual), _) if has_config => Some(usual),
        (_, &[only]) if has_config && is_container(only) => Some(only),
        (_, &[only]) if !has_text && (usual.is_some() || is_sharded(only)) => Some(only),
        (_, []) if has_config => match files.iter().find(|path| shards::is_numbered(path)) {
            Some(shard) => {
                let message = "its first shard is missing, as after an incomplete download";
                return Err(invalid(message).at(shard.display()));
            }
            None => None,
        },
        _ => None,
    })
}

pub(super) fn read(weights: &Path, reading: &mut Reading) -> Result<Vec<Entry>> {
    reading.parts.insert(weights.into());
    match shards::siblings(weights) {
        Some(series) => shards::read(&series, reading),
        None => reading.file(weights).map(|contents| contents.named_after(weights)),
    }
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

/// Whether a file is one that usually lies beside `weights`, and adds nothing to the model.
pub(super) fn is_by_product(path: &Path, weights: &Path) -> bool {
    let (name, weights) = (file_name(path), file_name(weights));
    let Some((stem, endings)) = name.split_once('.') else { return false };
    let mut endings = endings.split('.').map(unnumbered);
    let is_usual = |ending: &str| BY_PRODUCT_ENDINGS.map(unnumbered).contains(&ending);
    let is_variant = weights.split('.').next() == Some(stem) && endings.clone().all(is_usual);
    is_variant
        || BY_PRODUCTS.contains(&unnumbered(stem)) && endings.all(|x| x.is_empty() || is_usual(x))
        || matches!(&*name, "merges.txt" | "vocab.txt")
        || matches!(&*extension(path), "onnx" | "onnx_data" | "gguf" | "tflite")
}

/// Whether it holds an export or an earlier checkpoint.
pub(super) fn is_by_product_folder(folder: &Path) -> bool {
    let name = file_name(folder);
    let step = ["checkpoint-", "global_step"].iter().find_map(|start| name.strip_prefix(start));
    matches!(&*name, "onnx" | "openvino" | "coreml" | "original")
        || step.is_some_and(|step| step.parse::<u64>().is_ok())
}

/// No model is kept in such a file, so it is someone's results, wherever it lies.
pub(super) fn is_dump(path: &Path) -> bool {
    matches!(&*inner_extension(path), "npy" | "npz" | "csv" | "tsv" | "raw" | "dat")
}

/// Without an ending such as `_0` or `-00001-of-00002`.
fn unnumbered(name: &str) -> &str {
    let is_numbering = |c: char| c.is_ascii_digit() || matches!(c, '-' | '_');
    let rest = name.trim_end_matches(is_numbering);
    rest.strip_suffix("-of").map_or(rest, |rest| rest.trim_end_matches(is_numbering))
}
