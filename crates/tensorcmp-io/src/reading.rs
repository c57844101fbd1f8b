//! The reading of one input: hands each of its files to a reader, and keeps what they share.

use std::{
    collections::HashSet,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use tensorcmp::{Error, Result, unstable::Watcher};

use crate::{
    Hints,
    entry::{Entry, Home, Stored, element_count, invalid},
    folder::{index, shards},
    format::{Format, extension, refuse_impostor},
    gguf, limits,
    mapping::Mapping,
    npy, onnx, raw, safetensors,
    spill::Spill,
    text, torch, zip,
};

/// Linux allows a process 65,530 mappings, and a comparison has up to three inputs.
const MAX_MAPPED_FILES: usize = 16_000;

/// For the sum of the files that are too small to map.
const MAX_LOADED_LEN: usize = 8 << 20;

pub(crate) struct Reading<'a> {
    pub hints: &'a Hints,
    pub used_hints: bool,
    pub spill: Spill,
    /// Shards and external data, which a folder must not read again as files of its own.
    pub parts: HashSet<PathBuf>,
    mapped_files: usize,
    loaded_len: usize,
    total_len: usize,
}

pub(crate) enum Contents {
    /// A file that is one tensor. The name may be empty.
    Bare(Entry),
    Named(Vec<Entry>),
}

impl Contents {
    pub(crate) fn bare(stored: Stored) -> Self {
        Self::Bare(Entry::new("", Ok(stored)))
    }

    /// Gives a tensor that has no name that of its file.
    pub(crate) fn named_after(self, path: &Path) -> Vec<Entry> {
        match self {
            Self::Bare(Entry { name, tensor, .. }) if name.is_empty() => {
                vec![Entry::new(stem(path).to_string_lossy(), tensor)]
            }
            Self::Bare(entry) => vec![entry],
            Self::Named(entries) => entries,
        }
    }

    fn entries(&mut self) -> &mut [Entry] {
        match self {
            Self::Bare(entry) => std::slice::from_mut(entry),
            Self::Named(entries) => entries,
        }
    }
}

/// `x.txt` and `x.txt.gz` are both `x`.
pub(crate) fn stem(path: &Path) -> &Path {
    let shorter = Path::new(path.file_stem().unwrap_or_default());
    if extension(path) == "gz" {
        Path::new(shorter.file_stem().unwrap_or_default())
    } else {
        shorter
    }
}

pub(crate) fn locate(error: Error, file: &str, tensor: &str) -> Error {
    match tensor {
        "" => error.at(file),
        _ => error.at(format_args!("{file}: tensor {tensor:?}")),
    }
}

impl<'a> Reading<'a> {
    pub(crate) fn new(hints: &'a Hints) -> Self {
        Self {
            hints,
            used_hints: false,
            spill: Spill::new(),
            parts: HashSet::new(),
            mapped_files: 0,
            loaded_len: 0,
            total_len: 0,
        }
    }

    pub(crate) fn use_hints(&mut self) -> &'a Hints {
        self.used_hints = true;
        self.hints
    }

    /// Reads a file, with the shards that it stands for. Every error names a file.
    pub(crate) fn file(&mut self, path: &Path) -> Result<Contents> {
        let (file, format) = self.open(path)?;
        self.opened(path, file, format)
    }

    pub(crate) fn open(&self, path: &Path) -> Result<(Mapping, Format)> {
        let opened = Mapping::open(path).and_then(|file| {
            match Format::of(&file, &extension(path), self.hints)? {
                Format::Gzip => {
                    let inner = zip::gunzip(&file)?;
                    let name = Path::new(path.file_stem().unwrap_or_default());
                    Format::of(&inner, &extension(name), self.hints).map(|format| (inner, format))
                }
                format => Ok((file, format)),
            }
        });
        opened.map_err(|error| error.at(path.display()))
    }

    pub(crate) fn opened(
        &mut self,
        path: &Path,
        file: Mapping,
        format: Format,
    ) -> Result<Contents> {
        match (format, shards::siblings(path)) {
            (Format::Index, _) => index::read(path, &file, self).map(Contents::Named),
            // Split GGUF has no index: its first part stands for all.
            (Format::Gguf, Some(parts)) => shards::read(&parts, self).map(Contents::Named),
            _ => self.alone(path, file, format),
        }
    }

    /// Reads one shard of a model.
    pub(crate) fn shard(&mut self, path: &Path) -> Result<Vec<Entry>> {
        self.parts.insert(path.into());
        let (file, format) = self.open(path)?;
        Ok(self.alone(path, file, format)?.named_after(path))
    }

    fn alone(&mut self, path: &Path, file: Mapping, format: Format) -> Result<Contents> {
        let contents = self.parse(path, &file, format);
        // If the file was cut meanwhile, that is the cause of whatever went wrong.
        file.check()?;
        let name = file.name().to_owned();
        let mut contents = contents.map_err(|error| error.at(&name))?;
        let entries = contents.entries();
        let is_here = |entry: &Entry| matches!(entry.tensor, Ok(Stored { home: Home::Here, .. }));
        let kept = entries.iter().any(is_here).then(|| self.keep(file));
        let (home, shift) =
            kept.transpose().map_err(|error| error.at(&name))?.unwrap_or((Home::Spill, 0));
        for entry in entries {
            match &mut entry.tensor {
                Ok(stored @ Stored { home: Home::Here, .. }) => stored.rehome(&home, shift),
                Ok(_) => {}
                Err(error) => *error = locate(error.clone(), &name, &entry.name),
            }
        }
        Ok(contents)
    }

    fn parse(&mut self, path: &Path, file: &Mapping, format: Format) -> Result<Contents> {
        match format {
            Format::Npy => npy::read(file.bytes(), file.len(), self).map(Contents::bare),
            Format::Safetensors => safetensors::read(file).map(Contents::Named),
            Format::Zip => {
                let members = zip::members(file)?;
                match torch::archive_folder(&members) {
                    Some(folder) => torch::read_archive(file, &members, folder, &mut self.spill),
                    None => npy::read_archive(&members, self).map(Contents::Named),
                }
            }
            Format::LegacyTorch => torch::read_legacy(file, &mut self.spill),
            Format::Gguf => gguf::read(file).map(Contents::Named),
            Format::Onnx => onnx::read(path, file, self),
            Format::Text => text::read(file, self.use_hints(), &mut self.spill).map(Contents::bare),
            Format::Raw => raw::read(file.len(), self.use_hints()).map(Contents::bare),
            Format::Index => Err(invalid("it is an index of shards, where a shard should be")),
            Format::Gzip => Err(invalid("it is compressed twice")),
        }
    }

    /// The home of a file that holds data for another, and its bytes there.
    pub(crate) fn external_data(&mut self, path: &Path) -> Result<(Home, Range<usize>)> {
        self.parts.insert(path.into());
        let file = Mapping::open(path)?;
        refuse_impostor(file.bytes())?;
        let len = file.len();
        self.keep(file).map(|(home, start)| (home, start..start + len))
    }

    /// A lasting home for a file's bytes, and where in it they start.
    fn keep(&mut self, file: Mapping) -> Result<(Home, usize)> {
        let has_room = if file.is_mapped() {
            self.mapped_files += 1;
            self.mapped_files <= MAX_MAPPED_FILES
        } else {
            self.loaded_len += file.len();
            self.loaded_len <= MAX_LOADED_LEN
        };
        if has_room {
            self.total_len += file.len();
            return Ok((Home::File(Arc::new(file)), 0));
        }
        let copy = |spill: &mut Spill| file.pieces(0..file.len()).try_for_each(|p| spill.push(p));
        let start = self.spill.add(copy)?.start;
        file.check().map(|()| (Home::Spill, start))
    }

    pub(crate) fn check_limits(&self, entries: &[Entry]) -> Result<()> {
        limits::check(entries.len(), limits::TENSORS, "tensors")?;
        let counts = entries.iter().filter_map(|entry| {
            // A shape that overflows, or that its bytes do not fill, is that tensor's own fault.
            let stored = entry.tensor.as_ref().ok()?;
            let count = element_count(&stored.shape).ok()?;
            (stored.may_repeat_bytes() || count / 8 <= stored.bytes.len()).then_some(count)
        });
        let (total, stored) =
            (counts.fold(0, usize::saturating_add), self.total_len + self.spill.len());
        let what = format!("elements, expanded from {stored} bytes");
        limits::check(total, limits::elements(stored), &what).map(drop)
    }
}
