//! A folder of any files, whose tensors are named by their paths.

use std::{collections::HashMap, path::Path};

use tensorcmp::{ErrorCode, Result};

use super::{
    file::{self, Outcome},
    kinds,
};
use crate::{
    contents::{Contents, Item},
    context::{Context, FOLDER, Folder, FolderReader},
    error::utf8_name,
    names::{extension, file_name, stem},
    shards::index,
};

pub(crate) const READER: FolderReader = FolderReader { name: FOLDER, recognise: |_| true, read };

fn read(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let mut contents = Contents::default();
    add_rest(folder, &mut contents, context).map(|()| contents)
}

/// Adds all in a folder that nothing has yet accounted for.
pub(crate) fn add_rest(
    folder: &Folder,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    add_files(folder.files.iter().map(|path| &**path), contents, context)?;
    folder.folders.iter().try_for_each(|inner| add_folder(inner, None, contents, context))
}

pub(super) fn add_folder(
    path: &Path,
    given: Option<&FolderReader>,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    let name = format!("{}/", exact_name(path)?);
    match kinds::of_folder(path) {
        Some(kind) => {
            context.take(path);
            contents.pass_over(name, kind.reason)
        }
        None => match context.folder(path, given)? {
            array if array.is_bare => contents.nest(exact_name(path)?, array),
            other => contents.append(&name, other),
        },
    }
}

/// Adds those of the files that nothing has yet accounted for.
pub(crate) fn add_files<'p>(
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
        match file::read(path, context) {
            Ok(Outcome::Whole(item @ Item::PassedOver(_))) => {
                contents.add(file_name(path), item)?
            }
            _ if let Err(error) = exact_name(path) => holders.push((path, Err(error))),
            Ok(Outcome::Whole(item)) => contents.add(file_name(path), item)?,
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

fn exact_name(path: &Path) -> Result<&str> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    utf8_name(name).map_err(|error| error.at(path.display()))
}
