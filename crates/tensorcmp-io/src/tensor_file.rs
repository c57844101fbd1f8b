//! An input that has been read, and its entries as views.

use std::{collections::HashMap, fmt, path::Path, sync::Arc};

use tensorcmp::{
    Comparison, Error, NamedTensors, Result, TensorView,
    criteria::Exact,
    unstable::{Attribute, NamedExt},
};

use crate::{
    config,
    contents::{Contents, Entry, Item, Model},
    context::Context,
    error::{invalid, locate},
    folder::is_weights,
    hints::Hints,
    limits,
    mapping::Mapping,
    quantized,
    readers::READERS,
    stored::{Stored, element_count},
};

/// An open input: a file of tensors with those that it refers to, or a folder.
///
/// If a file is cut short meanwhile, comparing its tensors is an error. To that end, on Unix, a
/// handler for SIGBUS is installed while any file is mapped. It passes on the faults of others.
pub struct TensorFile {
    source: String,
    pub(crate) entries: Vec<Entry>,
    /// Those that the entries lie in, by address.
    files: HashMap<usize, Arc<Mapping>>,
    spill: Arc<Mapping>,
    formats: Vec<(String, &'static str)>,
    model: Model,
    pub(crate) used_hints: bool,
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({:?})", self.source)
    }
}

impl TensorFile {
    /// Opens a file or a folder, and reads the headers. Unless the hints give a format, it is told
    /// from the content first, and then from the name. Every error names the file.
    pub fn open(path: impl AsRef<Path>, hints: &Hints) -> Result<Self> {
        let (path, mut context) = (path.as_ref(), Context::new(&READERS, hints));
        let source = path.display().to_string();
        let mut contents = context.input(path)?;
        if hints.format.is_none() && is_weights(path) {
            let folder = path.parent().unwrap_or(path);
            quantized::apply(folder, &source, &mut contents)?;
            contents.model.config = config::text(folder);
        }
        let Contents { entries, formats, model, .. } = contents;
        // An interrupt may have been taken for the fault of one file.
        hints.interrupt.go_on()?;
        let locate = |error: Error| error.at(&source);
        check_expansion(&entries, context.kept_len + context.spill.len()).map_err(locate)?;
        let spill = Arc::new(context.spill.finish(&source).map_err(locate)?);
        let files = entries.iter().filter_map(|entry| entry.item.stored());
        let files = files.flat_map(Stored::with_parts).filter_map(Stored::file);
        let mut files: HashMap<_, _> =
            files.map(|file| (Arc::as_ptr(file).addr(), file.clone())).collect();
        files.shrink_to_fit();
        let used_hints = context.used_hints;
        let mut file = Self { source, entries, files, spill, formats, model, used_hints };
        file.merge_copies();
        Ok(file)
    }

    /// The tensors, each checked against its bytes. One that has no name takes the file's, and one
    /// that cannot be read is listed with the cause. All else that the input holds goes with them,
    /// for a comparison to account for.
    pub fn tensors(&self) -> Result<NamedTensors<'_>> {
        self.named(self.entries.iter().cloned())
    }

    pub(crate) fn named(
        &self,
        entries: impl ExactSizeIterator<Item = Entry>,
    ) -> Result<NamedTensors<'_>> {
        let (mut tensors, mut steps) = (NamedTensors::new(&self.source), Vec::new());
        tensors.reserve(entries.len());
        for entry in entries {
            steps.extend(entry.step.map(|step| (step, entry.name.clone())));
            self.insert(&mut tensors, entry).map_err(|error| error.at(&self.source))?;
        }
        tensors.set_order(recorded_order(steps));
        self.formats.iter().for_each(|(prefix, format)| tensors.note_format(prefix, format));
        let Model { architecture, config, outputs } = &self.model;
        tensors.describe_model(architecture.as_deref(), config.as_deref(), outputs);
        Ok(tensors)
    }

    fn insert<'a>(&'a self, tensors: &mut NamedTensors<'a>, entry: Entry) -> Result<()> {
        let Entry { name, item, only_in, .. } = entry;
        let view = |stored| self.view(&name, stored);
        let attribute = match &item {
            Item::Tensor(stored) => {
                let tensor = stored.as_ref().map_err(Error::clone).and_then(view);
                return tensors.add(name, tensor, only_in);
            }
            Item::PassedOver(reason) => {
                tensors.pass_over(&name, reason);
                return Ok(());
            }
            Item::Setting(stored) => Attribute::Numbers(view(stored)?),
            Item::Text(stored) => Attribute::Text(view(stored)?),
            Item::Unknown(stored, cause) => Attribute::Unknown(view(stored)?, cause.clone()),
        };
        tensors.insert_attribute(&name, attribute, only_in)
    }

    fn view(&self, name: &str, stored: &Stored) -> Result<TensorView<'_>> {
        let backing = |stored: &Stored| {
            stored.file().map_or(&self.spill, |file| &self.files[&Arc::as_ptr(file).addr()])
        };
        stored.view(backing).map_err(|error| locate(error, backing(stored).name(), name))
    }

    /// Drops what shards repeat. If the copies differ, nothing says which is right.
    fn merge_copies(&mut self) {
        let copies: Vec<_> = self.entries.extract_if(.., |entry| entry.is_copy).collect();
        let listed = self.entries.iter().enumerate().filter(|_| !copies.is_empty());
        let places: HashMap<_, _> = listed.map(|(k, entry)| (entry.name.clone(), k)).collect();
        for copy in copies {
            let place = places[&copy.name];
            if !self.are_equal(&self.entries[place], &copy) {
                let error = invalid("it is in two shards, with different values");
                self.entries[place].item =
                    Item::Tensor(Err(locate(error, &self.source, &copy.name)));
            }
        }
    }

    fn are_equal(&self, x: &Entry, y: &Entry) -> bool {
        let view = |entry: &Entry| self.view(&entry.name, entry.item.stored()?).ok();
        let exact =
            Comparison::new().criterion(Exact::new().equal_nan(true)).expect("it has no tolerance");
        match (view(x), view(y)) {
            (Some(x), Some(y)) => exact.allclose(&x, &y) == Ok(true),
            _ => matches!([&x.item, &y.item], [Item::PassedOver(_), Item::PassedOver(_)]),
        }
    }
}

/// Tensors may share and repeat their bytes, so a small file could ask for endless work.
fn check_expansion(entries: &[Entry], stored_len: usize) -> Result<()> {
    let counts = entries.iter().filter_map(|entry| {
        // A shape that overflows, or that its bytes do not fill, is that tensor's own fault.
        let stored = entry.item.stored()?;
        let count = element_count(&stored.shape).ok()?;
        (stored.may_repeat_bytes() || count / 8 <= stored.bytes.len()).then_some(count)
    });
    let what = format!("elements, expanded from {stored_len} bytes");
    limits::check(counts.fold(0, usize::saturating_add), limits::elements(stored_len), &what)?;
    Ok(())
}

/// The names that have a step, in that order. Several captures in a folder have no common order.
fn recorded_order(mut steps: Vec<(u32, String)>) -> Vec<String> {
    steps.sort_unstable();
    if steps.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Vec::new();
    }
    steps.into_iter().map(|(_, name)| name).collect()
}
