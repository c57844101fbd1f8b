//! A folder as one input: a model, or any files of tensors, named by their paths.

pub(crate) mod confine;
pub(crate) mod index;
mod model;
pub(crate) mod shards;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
};

use tensorcmp::{DType, Result};

use crate::{
    entry::{Entry, invalid},
    format::{Format, extension, inner_extension, is_claimed_by},
    limits,
    mapping::{Mapping, unreadable},
    reading::{Contents, Reading, stem},
    text,
};

pub(crate) fn read(folder: &Path, reading: &mut Reading) -> Result<Vec<Entry>> {
    let mut walk = Walk { reading, above: Vec::new(), entries: Vec::new(), visited: 0 };
    walk.folder(folder, "", false)?;
    Ok(walk.entries)
}

struct Walk<'a, 'h> {
    reading: &'a mut Reading<'h>,
    /// The real paths of the folders that lead here.
    above: Vec<PathBuf>,
    entries: Vec<Entry>,
    visited: usize,
}

impl Walk<'_, '_> {
    /// In a by-product of a model, only dumps are read.
    fn folder(&mut self, folder: &Path, prefix: &str, is_by_product: bool) -> Result<()> {
        let (mut files, folders) =
            self.enter(folder).map_err(|error| error.at(folder.display()))?;
        files.retain(|path| !is_by_product || model::is_dump(path));
        let weights = model::weights(&files)?.cloned();
        let has_by_products = weights.is_some() && model::has_config(&files);
        if let Some(weights) = &weights {
            let entries = model::read(weights, self.reading)?;
            self.add_all(prefix, entries);
            files.retain(|path| !(has_by_products && model::is_by_product(path, weights)));
        }
        // Whatever else holds tensors is read too, as leaving it out could hide a difference.
        self.files(&files, prefix, weights.is_none());
        for inner in folders {
            let is_by_product =
                is_by_product || has_by_products && model::is_by_product_folder(&inner);
            self.folder(&inner, &format!("{prefix}{}/", file_name(&inner)), is_by_product)?;
        }
        self.above.pop();
        Ok(())
    }

    /// The folder's files and folders, but for the hidden ones.
    fn enter(&mut self, folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let real = folder.canonicalize().map_err(unreadable)?;
        if self.above.contains(&real) {
            return Err(invalid("it is a link to a folder that holds it"));
        }
        self.above.push(real);
        limits::check(self.above.len(), limits::DEPTH, "levels of folders")?;
        let list = || folder.read_dir()?.map(|item| Ok(item?.path())).collect::<io::Result<_>>();
        let mut paths: Vec<PathBuf> = list().map_err(unreadable)?;
        paths.retain(|path| !file_name(path).starts_with('.'));
        paths.sort_unstable_by(|x, y| x.as_os_str().cmp(y.as_os_str()));
        self.visited += paths.len();
        limits::check(self.visited.max(self.entries.len()), limits::TENSORS, "files or tensors")?;
        Ok(paths.into_iter().partition(|path| !path.is_dir()))
    }

    fn files(&mut self, files: &[PathBuf], prefix: &str, are_all: bool) {
        // Files that refer to others go first, so that those others are known as their parts.
        let (first, rest): (Vec<_>, Vec<_>) =
            files.iter().partition(|path| is_index(path) || extension(path) == "onnx");
        let mut found = Vec::new();
        for path in first.into_iter().chain(rest) {
            if !self.reading.parts.contains(path) {
                found.extend(self.file(path).map(|contents| (path, contents)));
            }
        }
        // A tensor's external data may have come before it.
        found.retain(|(path, _)| {
            shards::siblings(path).is_some() || !self.reading.parts.contains(*path)
        });
        let mut uses: HashMap<&Path, usize> = HashMap::new();
        found.iter().for_each(|(path, _)| *uses.entry(stem(path)).or_default() += 1);
        let is_alone = are_all && found.len() == 1;
        for (path, contents) in found {
            let own = if uses[stem(path)] == 1 { stem(path) } else { path };
            let name = format!("{prefix}{}", file_name(own));
            match contents {
                // The other files were all its shards.
                Ok(Contents::Named(entries)) if is_alone && is_index(path) => {
                    self.add_all(prefix, entries)
                }
                Ok(Contents::Named(entries)) => self.add_all(&format!("{name}/"), entries),
                Ok(Contents::Bare(entry)) => self.entries.push(Entry { name, ..entry }),
                Err(error) => self.entries.push(Entry::new(name, Err(error))),
            }
        }
    }

    /// `None` for a file that neither holds tensors nor is named as if it did.
    fn file(&mut self, path: &Path) -> Option<Result<Contents>> {
        let (extension, inner) = (extension(path), inner_extension(path));
        let is_claimed = is_claimed_by(&inner) || is_index(path);
        // These cannot be read, or not without a type, and that is better said than passed over.
        let is_foreign = matches!(&*inner, "h5" | "hdf5" | "pkl" | "pickle" | "mat" | "msgpack");
        let is_claimed = is_claimed || is_foreign || inner.parse::<DType>().is_ok();
        let (file, format) = match self.reading.open(path) {
            Ok(opened) => opened,
            Err(error) => return (is_claimed || inner == "txt").then_some(Err(error)),
        };
        let is_binary = || !text::is_recognised(file.read(0..file.len().min(4096)), false);
        let may_be_raw = inner == "dat"
            || self.reading.hints.dtype.is_some() && (extension.is_empty() || is_binary());
        let may_be_dump = matches!(&*extension, "" | "txt" | "dat" | "out" | "gz");
        let holds_tensors = |file: &Mapping| match format {
            Format::Index => false,
            Format::Raw => may_be_raw,
            // A log can be full of numbers too.
            Format::Text => may_be_dump && text::is_mostly_numbers(file) || text::is_table(file),
            _ => true,
        };
        (is_claimed || holds_tensors(&file)).then(|| self.reading.opened(path, file, format))
    }

    fn add_all(&mut self, prefix: &str, entries: Vec<Entry>) {
        let prefixed = |entry: Entry| Entry { name: format!("{prefix}{}", entry.name), ..entry };
        self.entries.extend(entries.into_iter().map(prefixed));
    }
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_index(path: &Path) -> bool {
    file_name(path).ends_with(".index.json")
}
