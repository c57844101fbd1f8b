//! What is fuzzed, and what must hold of any input. The readers' tests include this module too.

mod checkpoints;
mod checks;
mod files;
mod framing;
mod printed;
mod settings;
mod stores;
mod torch;
mod words;

use std::path::Path;

pub(crate) struct Target {
    pub name: &'static str,
    /// Panics at a fault. Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Lists of [`words`].
    words: &'static [&'static [u8]],
}

pub(crate) const TARGETS: [Target; 24] = [
    files::NPY,
    files::NPZ,
    files::SAFETENSORS,
    files::TORCH,
    files::PICKLE,
    torch::VALUES,
    torch::SCRIPT,
    files::GGUF,
    files::ONNX,
    files::TEXT,
    printed::PRINTED,
    printed::IREE,
    printed::JSON,
    printed::POLYGRAPHY,
    files::RAW,
    files::FOLDER,
    checkpoints::CHECKPOINT,
    checkpoints::QUANTIZED_ONNX,
    stores::HDF5,
    stores::ZARR,
    stores::PADDLE,
    stores::DISTRIBUTED,
    settings::CRITERION,
    settings::RULES,
];

impl Target {
    /// What is worth splicing into an input.
    pub(crate) fn words(&self) -> impl Iterator<Item = &'static [u8]> {
        self.words.iter().flat_map(|list| list.split(|&byte| byte == words::BETWEEN))
    }
}

fn repository() -> &'static Path {
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    above.find(|folder| folder.join("Cargo.lock").exists()).unwrap()
}

/// A file of the repository.
fn source(path: &str) -> Vec<u8> {
    std::fs::read(repository().join(path)).unwrap()
}

fn fixture(name: &str) -> Vec<u8> {
    source(&format!("crates/tensorcmp-io/tests/fixtures/{name}"))
}

/// `names` has spaces between them.
fn fixtures(names: &str) -> impl Iterator<Item = Vec<u8>> {
    names.split_whitespace().map(fixture)
}

/// The items of one of the lists in [`words`].
fn items(list: &[u8]) -> Vec<Vec<u8>> {
    list.split(|&byte| byte == words::BETWEEN).map(Vec::from).collect()
}
