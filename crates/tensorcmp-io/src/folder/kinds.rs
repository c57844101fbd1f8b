//! The files and folders that are known, by name, to hold no results.

use std::path::Path;

use crate::{
    names::{extension, file_name, stem},
    own_reports::DRAFT_PREFIX,
};

pub(super) const LOG: &str = "it is a log";
pub(super) const REPORT: &str = "it is a report of tensorcmp's";
const DOCUMENT: &str = "it is documentation";
const SOURCE: &str = "it is source code, or belongs to a build";
const CONFIGURATION: &str = "it is a configuration";
const CLUTTER: &str = "a tool keeps it for itself";

/// Whole names, of files or of folders.
const CLUTTER_NAMES: &str = ".git .gitattributes .gitignore .gitkeep .gitmodules .github .hg .svn \
    .cache .huggingface .venv .idea .vscode .ipynb_checkpoints .pytest_cache .mypy_cache \
    .ruff_cache __pycache__ __macosx .ds_store thumbs.db desktop.ini";

const SOURCE_NAMES: &str = "makefile dockerfile cmakelists.txt requirements.txt pyproject.toml \
    cargo.toml cargo.lock";

const SOURCE_EXTENSIONS: &str = "py pyi pyc ipynb sh bash bat ps1 c cc cpp cxx h hh hpp cu cuh \
    hip cl metal rs go java js ts jl f90 cmake patch diff jinja";

const DOCUMENT_EXTENSIONS: &str = "md rst pdf tex";

/// With the extension of a text, or none.
const DOCUMENT_STEMS: &str = "readme license licence notice copying authors changelog notes";
const LOG_STEMS: &str = "log logs stdout stderr nohup";

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

/// macOS keeps a file's attributes beside it, in one whose name starts with `._`.
pub(super) fn of_folder(path: &Path) -> Option<&'static str> {
    let name = file_name(path).to_lowercase();
    (is_among(CLUTTER_NAMES, &name) || name.starts_with("._")).then_some(CLUTTER)
}

pub(super) fn of_file(path: &Path) -> Option<&'static str> {
    let (name, stem) = (file_name(path).to_lowercase(), stem(path).to_lowercase());
    let extension = extension(path);
    let is_text = matches!(&*extension, "" | "txt" | "out");
    let [first_word, last_word] =
        [stem.split(['_', '-']).next(), stem.rsplit(['_', '-', '.']).next()]
            .map(Option::unwrap_or_default);
    // A log that has been rotated ends in a number.
    let is_rotated = stem.ends_with(".log") && extension.parse::<u32>().is_ok();
    let is_log = is_text && (is_among(LOG_STEMS, last_word) || first_word == "slurm");
    Some(match &*extension {
        "log" | "err" => LOG,
        _ if name.starts_with(DRAFT_PREFIX) => REPORT,
        _ if is_log || is_rotated || name.starts_with("events.out.tfevents.") => LOG,
        "json" | "yaml" | "yml" | "toml" if last_word == "config" => CONFIGURATION,
        _ if is_among(DOCUMENT_EXTENSIONS, &extension) => DOCUMENT,
        _ if is_text && is_among(DOCUMENT_STEMS, first_word) => DOCUMENT,
        _ if is_among(SOURCE_EXTENSIONS, &extension) || is_among(SOURCE_NAMES, &name) => SOURCE,
        _ => return of_folder(path),
    })
}
