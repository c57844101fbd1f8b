//! What a reader hands back: everything that its input holds, and what is to become of each.
//!
//! A reader also says which bytes it has parsed. Any others that no entry covers are entered as
//! unknown, so what a reader overlooks can fail a comparison but never pass one.

use std::ops::Range;

use tensorcmp::{DType, Error, Result};

use crate::{
    error::invalid,
    limits,
    mapping::Mapping,
    stored::{Backing, Stored},
};

#[derive(Clone)]
pub(crate) enum Item {
    /// The error is a fault of this tensor alone, which leaves the others readable.
    Tensor(Result<Stored>),
    /// Numbers that must be equal whatever the tolerance, such as a hyperparameter.
    Setting(Stored),
    /// The bytes of a string that must be equal.
    Text(Stored),
    /// Bytes that could hold results, and why they cannot be read.
    Unknown(Box<Stored>, Error),
    /// Of a kind that is known to hold no results. The text says which.
    PassedOver(String),
}

impl Item {
    /// Ends each string of a list that is kept as one text. UTF-8 has no such byte.
    pub(crate) const STRING_END: &[u8] = b"\xff";

    pub(crate) fn stored(&self) -> Option<&Stored> {
        match self {
            Self::Tensor(Ok(x)) | Self::Setting(x) | Self::Text(x) => Some(x),
            Self::Unknown(x, _) => Some(x),
            Self::Tensor(Err(_)) | Self::PassedOver(_) => None,
        }
    }

    pub(crate) fn stored_mut(&mut self) -> Option<&mut Stored> {
        match self {
            Self::Tensor(Ok(x)) | Self::Setting(x) | Self::Text(x) => Some(x),
            Self::Unknown(x, _) => Some(x),
            Self::Tensor(Err(_)) | Self::PassedOver(_) => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub item: Item,
    /// The one format that has a place for it. An input in any other may lack it.
    pub only_in: Option<&'static str>,
    /// Its place in a capture's order of execution.
    pub step: Option<u32>,
    /// Another shard has an entry of this name, which this one must equal.
    pub is_copy: bool,
    /// Any error in it already names its file.
    pub is_located: bool,
}

impl Entry {
    pub(crate) fn new(name: impl Into<String>, item: Item) -> Self {
        Self {
            name: name.into(),
            item,
            only_in: None,
            step: None,
            is_copy: false,
            is_located: false,
        }
    }
}

/// What an input says of the model that it is. One that is nested in a folder says nothing.
#[derive(Default)]
pub(crate) struct Model {
    /// Set for a GGUF file, and empty if that names none.
    pub architecture: Option<String>,
    /// The text of its `config.json`.
    pub config: Option<String>,
    /// The names of an ONNX model's outputs.
    pub outputs: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub entries: Vec<Entry>,
    /// It is one tensor, which takes its file's name in a folder, or if it has none.
    pub is_bare: bool,
    /// The format of each file and folder in it, after the prefix of the names that lie there.
    pub formats: Vec<(String, &'static str)>,
    pub model: Model,
    parsed: Vec<Range<usize>>,
    /// Names are made of paths, so a small file could ask for long ones without end.
    names_len: usize,
}

impl Contents {
    /// One tensor, which has no name.
    pub(crate) fn bare(stored: Stored) -> Self {
        let entries = vec![Entry::new("", Item::Tensor(Ok(stored)))];
        Self { entries, is_bare: true, ..Self::default() }
    }

    pub(crate) fn push(&mut self, entry: Entry) -> Result<()> {
        self.names_len += entry.name.len();
        self.entries.push(entry);
        limits::check(self.names_len, limits::HEADER_LEN, "bytes of names or more")?;
        limits::check(self.entries.len(), limits::TENSORS, "tensors or more").map(drop)
    }

    pub(crate) fn add(&mut self, name: impl Into<String>, item: Item) -> Result<()> {
        self.push(Entry::new(name, item))
    }

    /// Adds what only `format` has a place for, such as a checkpoint's epoch.
    pub(crate) fn add_only_in(
        &mut self,
        format: &'static str,
        name: impl Into<String>,
        item: Item,
    ) -> Result<()> {
        self.push(Entry { only_in: Some(format), ..Entry::new(name, item) })
    }

    /// `reason` completes "it was not compared, as", such as "it is a comment".
    pub(crate) fn pass_over(
        &mut self,
        name: impl Into<String>,
        reason: impl Into<String>,
    ) -> Result<()> {
        self.add(name, Item::PassedOver(reason.into()))
    }

    pub(crate) fn note_format(&mut self, format: &'static str) {
        self.formats.push((String::new(), format));
    }

    pub(crate) fn has_format(&self, format: &str) -> bool {
        self.formats.iter().any(|&(_, own)| own == format)
    }

    /// Says that these bytes are the format's own structure, or that entries stand for all in them.
    pub(crate) fn mark_parsed(&mut self, bytes: Range<usize>) {
        match self.parsed.last_mut() {
            Some(last) if last.end == bytes.start => last.end = bytes.end,
            _ => self.parsed.push(bytes),
        }
    }

    /// Enters the bytes of `file` that are not parsed, in an entry, or zeros for padding.
    pub(crate) fn add_unread(&mut self, file: &Mapping) -> Result<()> {
        let stored = self.entries.iter().filter_map(|entry| entry.item.stored());
        let here = stored.flat_map(Stored::with_parts).filter(|stored| stored.is_here());
        let mut covered = std::mem::take(&mut self.parsed);
        covered.extend(here.map(|stored| stored.bytes.clone()));
        for (k, gap) in gaps(file, covered).into_iter().enumerate() {
            let (len, start) = (gap.len(), gap.start);
            let cause = format!("{len} bytes from byte {start} belong to nothing that is known");
            let bytes = Stored::new(DType::U8, vec![len], Backing::Here, gap);
            self.add(
                format!("(unread bytes {})", k + 1),
                Item::Unknown(bytes.into(), invalid(cause)),
            )?;
        }
        Ok(())
    }

    /// Gives a lone tensor that has no name this one.
    pub(crate) fn or_named(mut self, name: &str) -> Self {
        let is_bare = std::mem::take(&mut self.is_bare);
        let unnamed = self.entries.iter_mut().filter(|entry| is_bare && entry.name.is_empty());
        unnamed.for_each(|entry| entry.name = name.into());
        self
    }

    fn add_formats(&mut self, prefix: &str, formats: Vec<(String, &'static str)>) {
        self.formats.extend(formats.into_iter().map(|(own, x)| (format!("{prefix}{own}"), x)));
    }

    pub(crate) fn append(&mut self, prefix: &str, other: Self) -> Result<()> {
        self.add_formats(prefix, other.formats);
        let prefixed = |entry: Entry| Entry { name: format!("{prefix}{}", entry.name), ..entry };
        other.entries.into_iter().try_for_each(|entry| self.push(prefixed(entry)))
    }

    /// Adds what a folder's file holds, under that file's name.
    pub(crate) fn nest(&mut self, name: &str, other: Self) -> Result<()> {
        self.add_formats(&format!("{name}/"), other.formats);
        other.entries.into_iter().try_for_each(|entry| {
            let name = match entry.item {
                Item::Tensor(_) if other.is_bare && entry.only_in.is_none() => name.into(),
                _ => format!("{name}/{}", entry.name),
            };
            self.push(Entry { name, ..entry })
        })
    }
}

/// The parts of a file that are not `covered`, but for those that are all zeros.
pub(crate) fn gaps(file: &Mapping, mut covered: Vec<Range<usize>>) -> Vec<Range<usize>> {
    covered.retain(|range| !range.is_empty() && range.start < file.len());
    covered.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut end) = (Vec::new(), 0);
    for range in covered.into_iter().chain(std::iter::once(file.len()..file.len())) {
        let gap = end.min(range.start)..range.start;
        if file.pieces(gap.clone()).flatten().any(|&byte| byte != 0) {
            gaps.push(gap);
        }
        end = end.max(range.end);
    }
    gaps
}
