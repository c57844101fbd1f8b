//! What Polygraphy writes for `--save-outputs` and `--save-inputs`: whole files, in base64.
//!
//! Runners' names hold the time of day, so runners pair by their places. A level that has only one
//! runner or iteration adds nothing to the names.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use memchr::{memchr, memmem};
use tensorcmp::{ErrorCode, Result};

use super::{scanner::Scanner, walk::Walk};
use crate::{
    contents::{Entry, Item},
    context::FileReader,
    limits, npy,
    source::Source,
    text::decoded::Text,
    torch,
};

/// The last key of each object that Polygraphy has encoded.
const CLASS: &str = "polygraphy_class";

const TAIL_LEN: usize = 4096;

/// A multiple of 4, which is base64's unit.
const PIECE_LEN: usize = 1 << 16;

pub(super) fn is_recognised(text: &Text) -> bool {
    let tail = &text.bytes()[text.bytes().len().saturating_sub(TAIL_LEN)..];
    memmem::find(tail, CLASS.as_bytes()).is_some()
}

pub(super) fn read(scanner: &mut Scanner, source: &Source, walk: &mut Walk) -> Result<()> {
    let start = *scanner;
    scanner.skip(0)?;
    let mut reader = Reader { source, has_runs: false };
    reader.iterations(start, walk)?;
    if reader.has_runs {
        walk.contents.pass_over("runtime", "it is the time that a run took")?;
        walk.contents.pass_over("runner_name", "it names the runner, with the time of day")?;
    }
    Ok(())
}

struct Reader<'s> {
    source: &'s Source<'s>,
    has_runs: bool,
}

impl Reader<'_> {
    fn iterations(&mut self, mut list: Scanner, walk: &mut Walk) -> Result<()> {
        if list.peek() != Some(b'[') {
            return self.value(list, walk);
        }
        match &items(list)?[..] {
            [only] => walk.inside("", |walk| self.value(*only, walk)),
            all => all.iter().enumerate().try_for_each(|(k, iteration)| {
                walk.at_index(k, |walk| self.value(*iteration, walk))
            }),
        }
    }

    fn runners(&mut self, list: Scanner, walk: &mut Walk) -> Result<()> {
        let runners = items(list)?;
        for (k, runner) in runners.iter().enumerate() {
            let [mut name, iterations] = items(*runner)?[..] else {
                return Err(runner.fault("a runner should be a name and a list of iterations"));
            };
            name.quoted()?;
            let step = if runners.len() > 1 { format!("runner{k}") } else { String::new() };
            walk.inside(&step, |walk| self.iterations(iterations, walk))?;
        }
        Ok(())
    }

    fn value(&mut self, mut scanner: Scanner, walk: &mut Walk) -> Result<()> {
        if scanner.peek() != Some(b'{') {
            return walk.value(&mut scanner);
        }
        let (mut members, mut class) = (Vec::new(), String::new());
        scanner.object(|scanner, key| {
            members.push((key.to_owned(), *scanner));
            match key {
                CLASS => scanner.string().map(|name| class = name),
                _ => scanner.skip(0),
            }
        })?;
        for (key, value) in members {
            match (&*class, &*key) {
                ("ndarray", "array") => self.file(value, &npy::ARRAY, walk)?,
                ("Tensor", "tensor") => self.file(value, &torch::READER, walk)?,
                ("RunResults", "lst") => self.runners(value, walk)?,
                ("LazyArray" | "LazyNumpyArray", "values") | ("IterationResult", "outputs") => {
                    walk.inside("", |walk| self.value(value, walk))?;
                }
                ("IterationResult", "runtime" | "runner_name") => self.has_runs = true,
                (_, CLASS) => {}
                _ => walk.at_key(&key, |walk| self.value(value, walk))?,
            }
        }
        Ok(())
    }

    fn file(&self, mut string: Scanner, reader: &FileReader, walk: &mut Walk) -> Result<()> {
        let (start, text) = (string, string.text);
        let quoted = string.quoted()?;
        let digits = match text.split_where(quoted, |piece| memchr(b'\\', piece)) {
            (_, []) => Cow::from(&quoted[1..quoted.len() - 1]),
            _ => { start }.string()?.into_bytes().into(),
        };
        let name = format!("{}: tensor {:?}", self.source.file.name(), walk.path);
        let file = walk.context.spill.apart(&name, |spill| {
            digits.chunks(PIECE_LEN).try_for_each(|piece| {
                if let Cow::Borrowed(_) = digits {
                    text.reading(piece);
                }
                let damaged = |_| start.fault(format_args!("{:?} is not in base64", walk.path));
                spill.push(&STANDARD.decode(piece).map_err(damaged)?)
            })
        })?;
        let source = Source { file, extension: String::new(), ..*self.source };
        let entries = match walk.context.read(source, reader) {
            Ok(contents) => contents.entries,
            Err(error) if error.code() == ErrorCode::Interrupted => return Err(error),
            Err(error) => {
                vec![Entry { is_located: true, ..Entry::new("", Item::Tensor(Err(error))) }]
            }
        };
        entries.into_iter().try_for_each(|entry| {
            let dot = if entry.name.is_empty() { "" } else { "." };
            walk.push(Entry { name: format!("{}{dot}{}", walk.path, entry.name), ..entry })
        })
    }
}

/// Where each item of a list starts.
fn items(mut list: Scanner) -> Result<Vec<Scanner>> {
    let (mut items, mut starts) = (list.list()?, Vec::new());
    while items.next(&mut list)? {
        limits::check(items.count, limits::TENSORS, "iterations or more")?;
        starts.push(list);
        list.skip(0)?;
    }
    Ok(starts)
}
