//! A folder of any files. Each is read under its path, passed over as a known kind, or unknown.

use std::{collections::HashMap, path::Path};

use tensorcmp::{ErrorCode, Result};

use super::kinds;
use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Folder, FolderReader, RAW},
    error::{invalid, utf8_name},
    mapping::Mapping,
    names::{extension, file_name, stem},
    own_reports,
    shards::index,
    source::Source,
};

pub(crate) const READER: FolderReader = FolderReader { name: "folder", recognise: |_| true, read };

fn read(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let mut contents = Contents::default();
    add_files(folder.files.iter().map(|path| &**path), &mut contents, context)?;
    for inner in &folder.folders {
        add_folder(inner, None, &mut contents, context)?;
    }
    Ok(contents)
}

pub(super) fn add_folder(
    path: &Path,
    given: Option<&FolderReader>,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    let name = format!("{}/", exact_name(path)?);
    match kinds::of_folder(path) {
        Some(reason) => {
            context.take(path);
            contents.pass_over(name, reason)
        }
        None => contents.append(&name, context.folder(path, given)?),
    }
}

enum Outcome {
    Read(Contents),
    /// One entry stands for the whole file.
    Whole(Item),
}

/// Adds those of the files that nothing has yet accounted for.
pub(super) fn add_files<'p>(
    files: impl Iterator<Item = &'p Path>,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    // Files that refer to others go first, so that those others are known as their parts.
    let refers =
        |path: &&Path| index::is_named_as_one(path) || matches!(&*extension(path), "onnx" | "pb");
    let (first, rest): (Vec<_>, Vec<_>) = files.partition(refers);
    let (mut holders, is_all) = (Vec::new(), contents.entries.is_empty());
    for path in first.into_iter().chain(rest) {
        if context.is_taken(path) {
            continue;
        }
        let name = exact_name(path)?;
        match read_file(path, context) {
            Ok(Outcome::Whole(item)) => contents.add(name, item)?,
            Ok(Outcome::Read(read)) => holders.push((path, Ok(read))),
            Err(error) if error.code() == ErrorCode::Interrupted => return Err(error),
            Err(error) => holders.push((path, Err(error))),
        }
    }

    // JSON often describes the file beside it, which then keeps the plain name.
    let is_json = |path: &Path| extension(path) == "json";
    let mut uses = HashMap::new();
    for (path, _) in &holders {
        uses.entry(stem(path)).or_insert([0; 2])[usize::from(is_json(path))] += 1;
    }
    let is_alone = is_all && holders.len() == 1;
    for (path, read) in holders {
        let [others, json] = uses[&stem(path)];
        let is_shared = others + if is_json(path) { json } else { 0 } > 1;
        let name = if is_shared { file_name(path) } else { stem(path) };
        match read {
            // The other files were all its shards.
            Ok(read) if is_alone && index::is_named_as_one(path) => contents.append("", read)?,
            Ok(read) => contents.nest(&name, read)?,
            Err(error) => contents.add(name, Item::Tensor(Err(error)))?,
        }
    }
    Ok(())
}

/// A file that cannot even be opened may not be what its name says, so that is an error.
pub(super) fn passed_over(path: &Path, reason: &str, context: &mut Context) -> Item {
    context.take(path);
    match Mapping::open(path) {
        Ok(_) => Item::PassedOver(reason.into()),
        Err(error) => Item::Tensor(Err(error.at(path.display()))),
    }
}

fn read_file(path: &Path, context: &mut Context) -> Result<Outcome> {
    let kind = kinds::of_file(path);
    // A log that is nothing but a table is read as one.
    if let Some(reason) = kind.filter(|&kind| kind != kinds::LOG) {
        return Ok(Outcome::Whole(passed_over(path, reason, context)));
    }
    let (source, used_hints) = (context.open(path, None)?, context.used_hints);
    if own_reports::is_report(&source.file) {
        return Ok(Outcome::Whole(Item::PassedOver(kinds::REPORT.into())));
    }
    let reader = reader_for(&source, context);
    let cause = match reader.and_then(|reader| context.parse(&source, reader)) {
        Ok(contents) if kind.is_some() && source.is_like_text() && is_prose(&contents) => {
            context.used_hints = used_hints;
            return Ok(Outcome::Whole(Item::PassedOver(kinds::LOG.into())));
        }
        Ok(contents) => return context.keep_contents(source.file, contents).map(Outcome::Read),
        Err(cause) => cause,
    };
    let is_named_for_tensors = context.reader_for_name(path).is_some_and(|r| r.is_dedicated)
        || index::is_named_as_one(path)
        || source.is_named_raw();
    if is_named_for_tensors || matches!(cause.code(), ErrorCode::Io | ErrorCode::Interrupted) {
        return Err(cause);
    }
    context.used_hints = used_hints;
    Ok(Outcome::Whole(match kind {
        Some(reason) => Item::PassedOver(reason.into()),
        None => context.unknown(source.file, cause)?,
    }))
}

/// Whether a log is more than a table: it has records, or values among its words.
fn is_prose(log: &Contents) -> bool {
    !log.is_bare || log.entries.iter().any(|entry| matches!(entry.item, Item::Unknown(..)))
}

fn reader_for(source: &Source, context: &Context) -> Result<&'static FileReader> {
    let is_log = kinds::of_file(source.path).is_some();
    let given = context.given_reader().filter(|_| !is_log);
    if let Some(reader) = context.identify(source)?.or(given) {
        return Ok(reader);
    }
    // A type that is given for the dumps must not turn the notes beside them into raw data.
    let is_named_as_a_dump = !is_log && matches!(&*source.extension, "" | "dat");
    match context.guess(source) {
        FileReader { name: RAW, .. } if source.is_like_text() && !is_named_as_a_dump => {
            Err(invalid("it is text, but no table of numbers").at(source.path.display()))
        }
        reader => Ok(reader),
    }
}

fn exact_name(path: &Path) -> Result<&str> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    utf8_name(name).map_err(|error| error.at(path.display()))
}
