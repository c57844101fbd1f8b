//! JSON's values as entries, under the names that the Python package gives to nested inputs.

use std::collections::HashSet;

use tensorcmp::{DType, Result, Value};

use super::scanner::Scanner;
use crate::{
    contents::{Contents, Entry, Item},
    context::Context,
    error::invalid,
    hints::Hints,
    limits,
    stored::{Backing, Stored},
    text::{elements, nest::Nest},
};

pub(super) const FORMAT: &str = "json";

pub(super) struct Walk<'c, 'a> {
    pub context: &'c mut Context<'a>,
    pub contents: Contents,
    /// The name of the value at hand.
    pub path: String,
    pub depth: usize,
    names: HashSet<String>,
}

impl<'c, 'a> Walk<'c, 'a> {
    pub(super) fn new(context: &'c mut Context<'a>) -> Self {
        let (contents, path, names) = Default::default();
        Self { context, contents, path, depth: 0, names }
    }

    pub(super) fn value(&mut self, scanner: &mut Scanner) -> Result<()> {
        match scanner.peek() {
            Some(b'{') => self.object(scanner),
            Some(b'"') => self.add_text(scanner.string()?.as_bytes()),
            _ if let Some(tensor) = self.tensor(scanner)? => self.add(Item::Tensor(Ok(tensor))),
            Some(b'[') if are_strings(*scanner)? => self.strings(scanner),
            Some(b'[') => {
                let mut items = scanner.list()?;
                while items.next(scanner)? {
                    self.at_index(items.count - 1, |walk| walk.value(scanner))?;
                }
                Ok(())
            }
            // JavaScript writes `null` for a NaN, so it must not go unseen.
            _ => self.add_text(scanner.word()?.1),
        }
    }

    fn object(&mut self, scanner: &mut Scanner) -> Result<()> {
        let len = scanner.object(|scanner, key| self.at_key(key, |walk| walk.value(scanner)))?;
        if len > 0 || self.depth == 0 {
            return Ok(());
        }
        // As an empty list is, so that it is missed if the other side lacks it.
        self.add(Item::Tensor(Ok(Stored::new(DType::F64, vec![0], Backing::Spill, 0..0))))
    }

    /// Moves past a number, or a rectangular list of them, if that comes next.
    fn tensor(&mut self, scanner: &mut Scanner) -> Result<Option<Stored>> {
        let mut nest = Nest::default();
        if !numbers(&mut { *scanner }, &mut nest, &mut |_, _, _| Ok(()))? {
            return Ok(None);
        }
        // Hints are about one tensor, so they suit only a file that is one.
        let hints = if self.depth == 0 { self.context.use_hints() } else { &Hints::default() };
        let dtype = hints.dtype.or(nest.dtype()).ok_or_else(|| scanner.fault(Nest::INEXACT))?;
        let stored = elements::store(dtype, nest.shape(), hints, &mut self.context.spill, |out| {
            let mut push =
                |value, word: &[u8], at: &Scanner| out.push(value, word, |x| at.fault(x));
            numbers(scanner, &mut Nest::default(), &mut push).map(drop)
        });
        stored.map(Some)
    }

    /// A vocabulary is one entry, and not one for each word.
    fn strings(&mut self, scanner: &mut Scanner) -> Result<()> {
        let mut items = scanner.list()?;
        let bytes = self.context.spill.add(|spill| {
            while items.next(scanner)? {
                spill.push(scanner.string()?.as_bytes())?;
                spill.push(Item::STRING_END)?;
            }
            Ok(())
        })?;
        self.add(Item::Text(Stored::new(DType::U8, vec![bytes.len()], Backing::Spill, bytes)))
    }

    pub(super) fn at_key(
        &mut self,
        key: &str,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        match key {
            "" => self.inside("['']", visit),
            _ if self.path.is_empty() => self.inside(key, visit),
            _ => self.inside(&format!(".{key}"), visit),
        }
    }

    pub(super) fn at_index(
        &mut self,
        index: usize,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.inside(&format!("[{index}]"), visit)
    }

    /// Goes one level down, with `step` at the end of the name.
    pub(super) fn inside(
        &mut self,
        step: &str,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer_len = self.path.len();
        self.path.push_str(step);
        self.depth += 1;
        limits::check(self.path.len(), limits::PATH_LEN, "bytes or more in a name")?;
        limits::check(self.depth, limits::DEPTH, "levels of nesting or more")?;
        visit(self)?;
        self.path.truncate(outer_len);
        self.depth -= 1;
        Ok(())
    }

    fn add_text(&mut self, text: &[u8]) -> Result<()> {
        let stored = elements::store_text([text], &mut self.context.spill)?;
        self.add(Item::Text(stored))
    }

    fn add(&mut self, item: Item) -> Result<()> {
        let only_in = matches!(item, Item::Text(_)).then_some(FORMAT);
        let name = if only_in.is_some() && self.path.is_empty() { "(text)" } else { &self.path };
        self.push(Entry { only_in, ..Entry::new(name, item) })
    }

    pub(super) fn push(&mut self, entry: Entry) -> Result<()> {
        match self.names.insert(entry.name.clone()) {
            true => self.contents.push(entry),
            false => Err(invalid(format!("two of its values would be named {:?}", entry.name))),
        }
    }
}

/// Hands over the numbers of the next value, for as long as they are nested as an array's are.
fn numbers(
    scanner: &mut Scanner,
    nest: &mut Nest,
    take: &mut impl FnMut(Value, &[u8], &Scanner) -> Result<()>,
) -> Result<bool> {
    match scanner.peek() {
        Some(b'{' | b'"') => Ok(false),
        Some(b'[') if !nest.open() => Ok(false),
        Some(b'[') => {
            let mut items = scanner.list()?;
            while items.next(scanner)? {
                if !numbers(scanner, nest, take)? {
                    return Ok(false);
                }
            }
            Ok(nest.close())
        }
        _ => match scanner.word()? {
            (Some(value), word) if nest.number(value, word) => {
                take(value, word, scanner).and(Ok(true))
            }
            _ => Ok(false),
        },
    }
}

fn are_strings(mut scanner: Scanner) -> Result<bool> {
    let mut items = scanner.list()?;
    while items.next(&mut scanner)? {
        if scanner.peek() != Some(b'"') {
            return Ok(false);
        }
        scanner.quoted()?;
    }
    Ok(true)
}
