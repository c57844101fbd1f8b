//! A Hugging Face model folder, whose weights are read once and under their own names.

use std::path::{Path, PathBuf};

use tensorcmp::Result;

use super::{by_products, file, kinds, plain};
use crate::{
    config, confine,
    contents::{Contents, Item},
    context::{Context, FOLDER, Folder, FolderReader},
    error::invalid,
    names::{extension, file_name, stem},
    quantized,
    shards::{index, series},
};

pub(crate) const READER: FolderReader =
    FolderReader { name: "model", recognise: |folder| !matches!(weights(folder), Ok(None)), read };

/// For the folders in a model's that hold an export or an earlier checkpoint.
const BY_PRODUCT: FolderReader =
    FolderReader { name: "by-product", recognise: |_| true, read: read_by_product };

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

fn read(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let none = || invalid("it holds no model's weights").at(folder.path.display());
    let weights = weights(folder)?.ok_or_else(none)?;
    let mut contents = match series::siblings(&weights) {
        Some(shards) => series::read(&shards, context)?,
        None => context.file(&weights, None)?.or_named(&stem(&weights)),
    };
    if !by_products::is_export(&weights) {
        quantized::apply(&folder.path, &weights.display().to_string(), &mut contents)?;
    }
    contents.model.config = config::text(&folder.path);
    let weights_len = contents.entries.len();
    let (files, has_by_products) = (folder.files.iter().map(|path| &**path), has_config(folder));
    if has_by_products {
        for path in files.clone() {
            if let Some(reason) =
                by_products::of_file(path, &weights).filter(|_| !context.is_taken(path))
            {
                contents.add(file_name(path), file::passed_over(path, reason, context))?;
            }
        }
        // An export is often written into the folder, and then compared with it.
        let start = contents.entries.len();
        let exports = files.clone().filter(|path| by_products::is_export(path));
        plain::add_files(exports, &mut contents, context)?;
        contents.entries[start..].iter_mut().for_each(|entry| entry.only_in = Some(FOLDER));
    }
    plain::add_files(files, &mut contents, context)?;
    for inner in &folder.folders {
        let reader = (has_by_products && by_products::is_folder(inner)).then_some(&BY_PRODUCT);
        plain::add_folder(inner, reader, &mut contents, context)?;
    }
    // Against a single file, such a folder stands for its weights.
    let others = contents.entries[weights_len..].iter_mut();
    let unknown = others.filter(|entry| matches!(entry.item, Item::Unknown(..)));
    unknown.for_each(|entry| entry.only_in = Some(FOLDER));
    Ok(contents)
}

fn read_by_product(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let mut contents = Contents::default();
    for path in folder.files.iter().filter(|path| !by_products::is_dump(path)) {
        let reason = "it belongs to an export or an earlier checkpoint";
        contents.add(file_name(path), file::passed_over(path, reason, context))?;
    }
    plain::add_files(folder.files.iter().map(|path| &**path), &mut contents, context)?;
    for inner in &folder.folders {
        plain::add_folder(inner, Some(&BY_PRODUCT), &mut contents, context)?;
    }
    Ok(contents)
}

/// The file that stands for a model's weights. `None` if the folder is not a model's.
fn weights(folder: &Folder) -> Result<Option<PathBuf>> {
    let find = |name: &str| folder.files.iter().find(|path| file_name(path) == name);
    if let Some(named) = find(CONFIGS[0]).and_then(|config| named_by(config)) {
        return named.map(Some);
    }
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
    let files = folder.files.iter().filter(|path| kinds::of_folder(path).is_none());
    let has_index = files.clone().any(|path| index::is_named_as_one(path));
    let stands_for_tensors = |path: &&PathBuf| match series::is_numbered(path) {
        true => !has_index && series::siblings(path).is_some(),
        false => is_container(path) || is_other_holder(path),
    };
    let holders: Vec<_> = files.clone().filter(stands_for_tensors).take(2).collect();
    let has_text = files.clone().any(|path| extension(path) == "txt");
    let found = match (usual, &holders[..]) {
        (Some(usual), _) if has_config(folder) => Some(usual),
        (_, &[only]) if has_config(folder) && is_container(only) => Some(only),
        (_, &[only]) if !has_text && (usual.is_some() || is_sharded(only)) => Some(only),
        (_, [])
            if has_config(folder)
                && let Some(shard) = files.clone().find(|path| series::is_numbered(path)) =>
        {
            let message = "its first shard is missing, as after an incomplete download";
            return Err(invalid(message).at(shard.display()));
        }
        _ => None,
    };
    Ok(found.cloned())
}

/// The weights that a config names, as transformers lets it.
fn named_by(config: &Path) -> Option<Result<PathBuf>> {
    let name: String = config::value(config, "transformers_weights")?.ok()?;
    Some(confine::beside(config, &name).map_err(|error| error.at(config.display())))
}

/// Whether a file has the name that a model's weights have in its folder, or that of their index
/// or of a shard.
pub(crate) fn is_weights(path: &Path) -> bool {
    let name = file_name(path);
    let is_form_of = |weights: &&str| match weights.split_once('.') {
        _ if name.strip_suffix(".index.json").unwrap_or(&name) == *weights => true,
        Some((stem, end)) => name.starts_with(&format!("{stem}-0")) && name.ends_with(end),
        None => false,
    };
    path.is_file() && WEIGHTS.iter().any(is_form_of)
}

fn has_config(folder: &Folder) -> bool {
    folder.files.iter().any(|path| CONFIGS.contains(&&*file_name(path)))
}

fn is_sharded(path: &Path) -> bool {
    index::is_named_as_one(path) || series::siblings(path).is_some()
}

/// Whether a whole model is ever kept in such a file.
fn is_container(path: &Path) -> bool {
    is_sharded(path) || matches!(&*extension(path), "safetensors" | "gguf" | "onnx" | "pt" | "pth")
}

/// Beside such a file, the weights are not all that the folder is for.
fn is_other_holder(path: &Path) -> bool {
    by_products::is_dump(path) || matches!(&*extension(path), "pb" | "bin" | "ckpt")
}
