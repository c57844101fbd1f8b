//! Finding the data of a file's tensors, and keeping count of the fields that have been read.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::{Path, PathBuf},
};

use tensorcmp::{DType, Result};

use super::{
    quantized,
    tensor::Tensor,
    wire::{Message, Value},
};
use crate::{
    confine,
    contents::{Contents, Entry, Item, gaps},
    context::Context,
    error::{invalid, truncated},
    mapping::Mapping,
    names::file_name,
    source::refuse_known_non_tensors,
    spill::Spill,
    stored::{Backing, Stored, element_count},
};

pub(super) const FORMAT: &str = "onnx";

pub(super) struct Loader<'a, 'h> {
    pub contents: Contents,
    pub quantized: Vec<quantized::Node>,
    /// The input and the output of each `Identity` node.
    pub aliases: Vec<[String; 2]>,
    path: &'a Path,
    context: &'a mut Context<'h>,
    /// The path that each location stands for. One file has many spellings.
    paths: HashMap<String, Result<PathBuf>>,
    external: BTreeMap<PathBuf, Result<External>>,
}

/// A file of external data.
struct External {
    backing: Backing,
    /// Its bytes in that.
    whole: Range<usize>,
    /// Those that tensors use, from its own start.
    used: Vec<Range<usize>>,
}

impl<'a, 'h> Loader<'a, 'h> {
    pub(super) fn new(path: &'a Path, context: &'a mut Context<'h>) -> Self {
        let (contents, quantized, aliases, paths, external) = Default::default();
        Self { contents, quantized, aliases, path, context, paths, external }
    }

    /// A message's next field, which counts as parsed if it is among those `known`.
    pub(super) fn field(
        &mut self,
        message: &mut Message,
        known: &[u64],
    ) -> Result<Option<(u64, Value)>> {
        let field = message.field()?;
        if field.as_ref().is_some_and(|(number, _)| known.contains(number)) {
            self.contents.mark_parsed(message.latest());
        }
        Ok(field)
    }

    /// The message in the latest field of `outer`. Only its key and length count as parsed.
    pub(super) fn enter<'m>(&mut self, outer: &Message<'m>, bytes: Range<usize>) -> Message<'m> {
        self.contents.mark_parsed(outer.latest().start..bytes.start);
        outer.inner(bytes)
    }

    /// A vector of what `fill` pushes.
    pub(super) fn list(
        &mut self,
        dtype: DType,
        fill: impl FnOnce(&mut Spill) -> Result<()>,
    ) -> Result<Stored> {
        let bytes = self.context.spill.add(fill)?;
        Ok(Stored::new(dtype, vec![bytes.len() / dtype.size()], Backing::Spill, bytes))
    }

    pub(super) fn load(&mut self, tensor: &Tensor) -> Result<Stored> {
        let stored = self.locate(tensor);
        self.mark(tensor, stored.is_err()).and(stored)
    }

    /// A model may keep labels in a constant, though nobody's results are strings.
    pub(super) fn load_constant(&mut self, tensor: &Tensor) -> Item {
        if !tensor.holds_strings() {
            return Item::Tensor(self.load(tensor));
        }
        let text = self.list(DType::U8, |spill| tensor.push_strings(Item::STRING_END, spill));
        self.mark(tensor, false).and(text).map_or_else(|error| Item::Tensor(Err(error)), Item::Text)
    }

    /// An error stands for all of a tensor that `has_failed`.
    fn mark(&mut self, tensor: &Tensor, has_failed: bool) -> Result<()> {
        let (mut rest, in_use) = (tensor.message, tensor.fields_in_use());
        while self.field(&mut rest, &in_use)?.is_some() {
            if has_failed {
                self.contents.mark_parsed(rest.latest());
            }
        }
        Ok(())
    }

    fn locate(&mut self, tensor: &Tensor) -> Result<Stored> {
        let ((dtype, list), shape) = (tensor.dtype()?, tensor.shape()?);
        let len = (element_count(&shape)? * dtype.bits()).div_ceil(8);
        let (backing, bytes) = match &tensor.raw {
            _ if tensor.is_external => self.external_data(tensor, len)?,
            Some(bytes) => (Backing::Here, bytes.clone()),
            None => {
                let push = |spill: &mut Spill| tensor.push_list(list, dtype.size(), spill);
                (Backing::Spill, self.context.spill.add(push)?)
            }
        };
        if bytes.is_empty() && len > 0 {
            return Err(invalid("it has no data; the file may be truncated"));
        }
        // In a list, the types of 2 and 4 bits are packed as ever, but those of 6 are not.
        let packed = dtype.bits() != 6 || tensor.is_external || tensor.raw.is_some();
        Ok(Stored { packed, ..Stored::new(dtype, shape, backing, bytes) })
    }

    fn external_data(&mut self, tensor: &Tensor, needed: usize) -> Result<(Backing, Range<usize>)> {
        let location = tensor.external("location")?.filter(|location| !location.is_empty());
        let location = location.ok_or_else(|| invalid("its external data has no location"))?;
        let path = self.paths.entry(location.clone());
        let path = path.or_insert_with(|| confine::beside(self.path, &location)).clone()?;
        let opened = self.external.entry(path).or_insert_with_key(|path| {
            External::open(path, self.context).map_err(|error| error.at(path.display()))
        });
        let External { backing, whole, used } = opened.as_mut().map_err(|error| error.clone())?;
        let offset = tensor.external_number("offset")?.unwrap_or(0);
        let len = tensor.external_number("length")?.unwrap_or(needed);
        match offset as u128 + len as u128 {
            end if end > whole.len() as u128 => {
                Err(truncated("its data", end, whole.len()).at(location))
            }
            _ => {
                used.push(offset..offset + len);
                Ok((backing.clone(), whole.start + offset..whole.start + offset + len))
            }
        }
    }

    /// Saving a model again adds to its file of data, and leaves the old data there.
    pub(super) fn finish(mut self) -> Result<Contents> {
        for (path, external) in self.external {
            let (Ok(External { used, .. }), Ok(file)) = (external, Mapping::open(&path)) else {
                continue;
            };
            if !gaps(&file, used).is_empty() {
                let name = format!("{} (in part)", file_name(&path));
                self.contents.pass_over(name, "no tensor of the model uses those bytes")?;
            }
        }
        quantized::join(&self.quantized, &mut self.contents)?;
        add_aliases(self.aliases, &mut self.contents).map(|()| self.contents)
    }
}

/// torch's exporter stores equal weights once, and gives the others' names to `Identity` nodes.
fn add_aliases(aliases: Vec<[String; 2]>, contents: &mut Contents) -> Result<()> {
    let entries = contents.entries.iter().filter(|_| !aliases.is_empty());
    let mut places: HashMap<_, _> =
        entries.enumerate().map(|(k, own)| (own.name.clone(), k)).collect();
    for [input, output] in aliases {
        if let Some(&place) = places.get(&input).filter(|_| !places.contains_key(&output))
            && let Entry { item: Item::Tensor(Ok(stored)), only_in: None, .. } =
                &contents.entries[place]
        {
            places.insert(output.clone(), place);
            contents.add_only_in(FORMAT, output, Item::Tensor(Ok(stored.clone())))?;
        }
    }
    Ok(())
}

impl External {
    fn open(path: &Path, context: &mut Context) -> Result<Self> {
        context.take(path);
        let file = Mapping::open(path)?;
        refuse_known_non_tensors(file.bytes())?;
        context.keep(file).map(|(backing, whole)| Self { backing, whole, used: Vec::new() })
    }
}
