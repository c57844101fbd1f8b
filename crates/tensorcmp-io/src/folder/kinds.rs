//! The files and folders that are known, by name, to hold no results.

use std::path::Path;

use crate::{
    names::{extension, file_name, stem},
    own_reports::DRAFT_PREFIX,
};

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub reason: &'static str,
    /// It should be words. A dump can get such a name by chance, as `lstm.h` or `softmax_log.txt`.
    pub is_text: bool,
}

pub(super) const REPORT: Kind = Kind { reason: "it is a report of tensorcmp's", is_text: false };
const LOG: Kind = Kind { reason: "it is a log", is_text: true };
const DOCUMENT: Kind = Kind { reason: "it is documentation", is_text: true };
const SOURCE: Kind = Kind { reason: "it is source code, or belongs to a build", is_text: true };
const CONFIGURATION: Kind = Kind { reason: "it is a configuration", is_text: false };
const TOKENISER: Kind = Kind { reason: "it belongs to a tokeniser", is_text: false };
const CLUTTER: Kind = Kind { reason: "a tool keeps it for itself", is_text: false };

/// Whole names, of files or of folders.
const CLUTTER_NAMES: &str = ".git .gitattributes .gitignore .gitkeep .gitmodules .github .hg .svn \
    .cache .huggingface .venv .idea .vscode .ipynb_checkpoints .pytest_cache .mypy_cache \
    .ruff_cache __pycache__ __macosx .ds_store thumbs.db desktop.ini";

const TOKENISER_NAMES: &str = "tokenizer.json tokenizer.model vocab.json vocab.txt merges.txt \
    added_tokens.json special_tokens_map.json spiece.model sentencepiece.bpe.model tekken.json";

const SOURCE_NAMES: &str = "makefile dockerfile cmakelists.txt requirements.txt pyproject.toml \
    cargo.toml cargo.lock";

const SOURCE_EXTENSIONS: &str = "py pyi ipynb sh bash bat ps1 c cc cpp cxx h hh hpp cu cuh hip cl \
    metal ptx ll mlir rs go java js ts jl m r f90 cmake patch diff jinja";

/// With the extension of a text, or none.
const DOCUMENT_WORDS: &str = "readme license licence notice copying authors changelog notes";
const LOG_WORDS: &str = "log logs stdout stderr nohup slurm";

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

/// macOS keeps a file's attributes beside it, in one whose name starts with `._`.
pub(super) fn of_folder(path: &Path) -> Option<Kind> {
    let name = file_name(path).to_lowercase();
    (is_among(CLUTTER_NAMES, &name) || name.starts_with("._")).then_some(CLUTTER)
}

pub(super) fn of_file(path: &Path) -> Option<Kind> {
    let (name, stem) = (file_name(path).to_lowercase(), stem(path).to_lowercase());
    let extension = extension(path);
    // Logs are often numbered, by rank or as they are rotated.
    let is_text = matches!(&*extension, "" | "txt" | "out") || extension.parse::<u32>().is_ok();
    let words =
        stem.split(|c: char| !c.is_alphabetic()).filter(|word| !["", "rank"].contains(word));
    let last_word = words.clone().next_back().unwrap_or_default();
    of_folder(path).or(match &*extension {
        _ if name.starts_with(DRAFT_PREFIX) => Some(REPORT),
        _ if is_among(TOKENISER_NAMES, &name) => Some(TOKENISER),
        "json" | "yaml" | "yml" | "toml" if last_word == "config" => Some(CONFIGURATION),
        "json" if stem == "model_index" => Some(CONFIGURATION),
        "log" | "err" => Some(LOG),
        _ if is_text && is_among(LOG_WORDS, last_word) => Some(LOG),
        _ if name.starts_with("events.out.tfevents.") => Some(Kind { is_text: false, ..LOG }),
        "md" | "rst" | "tex" => Some(DOCUMENT),
        "pdf" => Some(Kind { is_text: false, ..DOCUMENT }),
        _ if (is_text || extension == "html")
            && words.clone().any(|x| is_among(DOCUMENT_WORDS, x)) =>
        {
            Some(DOCUMENT)
        }
        _ if is_among(SOURCE_EXTENSIONS, &extension) || is_among(SOURCE_NAMES, &name) => {
            Some(SOURCE)
        }
        _ => None,
    })
}
