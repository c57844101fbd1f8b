//! What usually lies beside a model's weights, and adds nothing to the model.

use std::path::Path;

use crate::names::{extension, file_name};

const OTHER_WEIGHTS: &str = "it is another copy or form of the model's weights";
const TRAINING: &str = "it is the state of training";
const DESCRIPTION: &str = "it describes the model";

/// By what comes before the first dot.
const KINDS: [(&str, &str); 2] = [
    (
        OTHER_WEIGHTS,
        "pytorch_model pytorch_model_fsdp tf_model flax_model rust_model coreml_model consolidated",
    ),
    (TRAINING, "training_args trainer_state optimizer scheduler scaler rng_state"),
];

/// What may follow the first dot, besides numbers.
const ENDINGS: &str = "fp32 fp16 bf16 non_ema index json safetensors bin pt pth ckpt h5 msgpack ot \
    pkl model data mlmodel onnx onnx_data gguf tflite";

/// Why a file beside `weights` is a by-product, if it is one.
pub(super) fn of_file(path: &Path, weights: &Path) -> Option<&'static str> {
    let (name, weights) = (file_name(path), file_name(weights));
    match &*extension(path) {
        "json" if matches!(&*name, "modules.json" | "config_sentence_transformers.json") => {
            return Some(DESCRIPTION);
        }
        "gguf" if name.starts_with("ggml-model") => return Some(OTHER_WEIGHTS),
        _ => {}
    }
    let (stem, endings) = name.split_once('.')?;
    let mut endings = endings.split('.').map(unnumbered);
    let is_usual = |ending: &str| ENDINGS.split_whitespace().any(|x| unnumbered(x) == ending);
    if weights.split('.').next() == Some(stem) && endings.clone().all(is_usual) {
        return Some(OTHER_WEIGHTS);
    }
    let (kind, _) =
        KINDS.iter().find(|(_, stems)| stems.split(' ').any(|x| x == unnumbered(stem)))?;
    endings.all(|ending| ending.is_empty() || is_usual(ending)).then_some(kind)
}

/// Whether it holds an export or an earlier checkpoint.
pub(super) fn is_folder(folder: &Path) -> bool {
    let name = file_name(folder);
    let step = ["checkpoint-", "global_step"].iter().find_map(|start| name.strip_prefix(start));
    matches!(&*name, "onnx" | "openvino" | "coreml" | "original")
        || step.is_some_and(|step| step.parse::<u64>().is_ok())
}

/// No model is kept in such a file, so it is someone's results, wherever it lies.
pub(super) fn is_dump(path: &Path) -> bool {
    matches!(&*extension(path), "npy" | "npz" | "csv" | "tsv" | "raw" | "dat")
}

/// It may be the same model in another form, or a further part of it.
pub(super) fn is_export(path: &Path) -> bool {
    matches!(&*extension(path), "onnx" | "gguf" | "tflite")
}

/// Without an ending such as `_0` or `-00001-of-00002`.
fn unnumbered(name: &str) -> &str {
    let is_numbering = |c: char| c.is_ascii_digit() || matches!(c, '-' | '_');
    let rest = name.trim_end_matches(is_numbering);
    rest.strip_suffix("-of").map_or(rest, |rest| rest.trim_end_matches(is_numbering))
}
