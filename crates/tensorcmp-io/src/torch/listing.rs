//! The entries of a PyTorch file, as they are found, with what they cost.

use std::{cmp::Ordering, ops::Range};

use tensorcmp::{DType, Result};

use crate::{
    contents::{Contents, Entry, Item},
    mapping::Mapping,
    pickle::Budget,
    spill::Spill,
    stored::{Backing, Stored},
};

pub(super) const FORMAT: &str = "torch";

/// A scripted module holds more than its `state_dict()`, which other PyTorch files may lack.
pub(super) const SCRIPT_FORMAT: &str = "TorchScript";

pub(super) const PADDLE_FORMAT: &str = "paddle";

/// A data set may have a string for each of millions of records.
const MAX_LISTED_LABELS: usize = 1000;

pub(super) struct Listing<'a> {
    pub contents: Contents,
    pub budget: Budget,
    pub spill: &'a mut Spill,
    /// The format that has a place for this file's plain values.
    pub format: &'static str,
    /// How many entries are not passed over.
    pub compared: usize,
    /// The name that a tensor has if it is all that was saved.
    pub bare_name: &'static str,
    /// A line for each scripted module that has some.
    pub numbers_in_code: Vec<String>,
    labels: usize,
}

impl<'a> Listing<'a> {
    pub(super) fn new(file: &Mapping, format: &'static str, spill: &'a mut Spill) -> Self {
        let (contents, budget) = (Contents::default(), Budget::new(file, spill));
        let (compared, bare_name, numbers_in_code, labels) = Default::default();
        Self { contents, budget, spill, format, compared, bare_name, numbers_in_code, labels }
    }

    pub(super) fn add(
        &mut self,
        name: &str,
        item: Item,
        only_in: Option<&'static str>,
    ) -> Result<()> {
        let item_len = match &item {
            Item::Tensor(Err(error)) => error.to_string().len(),
            Item::PassedOver(reason) => reason.len(),
            // An extent and a stride for each dimension.
            other => other.stored().map_or(0, |stored| 16 * stored.shape.len()),
        };
        self.budget.allocate(name.len())?;
        self.budget.allocate(item_len)?;
        self.budget.reserve(&mut self.contents.entries, 1)?;
        self.compared += usize::from(!matches!(item, Item::PassedOver(_)));
        self.contents.push(Entry { only_in, ..Entry::new(name, item) })
    }

    /// Adds what is no tensor to PyTorch, and so has no place in other formats.
    pub(super) fn add_plain(&mut self, name: &str, item: Item) -> Result<()> {
        self.add(name, item, Some(self.format))
    }

    pub(super) fn pass_over(&mut self, name: &str, reason: &str) -> Result<()> {
        self.add(name, Item::PassedOver(reason.into()), None)
    }

    /// For a string, a device or a type.
    pub(super) fn pass_over_label(&mut self, name: &str, reason: &str) -> Result<()> {
        self.labels += 1;
        match (self.labels - 1).cmp(&MAX_LISTED_LABELS) {
            Ordering::Less => self.pass_over(name, reason),
            Ordering::Equal => {
                self.pass_over("(more)", "they are further strings, devices or types")
            }
            Ordering::Greater => Ok(()),
        }
    }

    /// The lines, in an order that does not depend on the one that they were found in.
    pub(super) fn sorted_text(&mut self, mut lines: Vec<String>) -> Result<Item> {
        lines.sort_unstable();
        let mut pieces = lines.iter().flat_map(|line| [line.as_bytes(), b"\n"]);
        self.spill.add(|spill| pieces.try_for_each(|piece| spill.push(piece))).map(spilled_text)
    }

    pub(super) fn finish(self) -> Contents {
        let mut contents = self.contents;
        // The plain numbers among a tensor's attributes do not keep it from being bare.
        let mut tensors = contents.entries.iter_mut().filter(|entry| {
            matches!(entry.item, Item::Tensor(_))
                && (entry.only_in.is_none() || entry.name == self.bare_name)
        });
        if let (Some(lone), None) = (tensors.next(), tensors.next())
            && lone.name == self.bare_name
        {
            (lone.only_in, contents.is_bare) = (None, true);
        }
        contents
    }
}

pub(super) fn spilled_text(bytes: Range<usize>) -> Item {
    Item::Text(Stored::new(DType::U8, vec![bytes.len()], Backing::Spill, bytes))
}
