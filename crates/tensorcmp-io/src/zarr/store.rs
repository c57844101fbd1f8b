//! The folders of groups and arrays.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use tensorcmp::{DType, ErrorCode, Result};

use super::{array::Files, metadata::Array};
use crate::{
    config,
    contents::{Contents, Item},
    context::{Context, Folder, FolderReader},
    error::{invalid, unreadable},
    folder, limits,
    names::file_name,
    stored::{Backing, Stored},
};

pub(crate) const READER: FolderReader =
    FolderReader { name: "zarr", recognise: |folder| description(folder).is_some(), read };

const VERSION_3: &str = "zarr.json";
const ARRAY: &str = ".zarray";
const ATTRIBUTES: &str = ".zattrs";

fn find<'f>(folder: &'f Folder, name: &str) -> Option<&'f PathBuf> {
    folder.files.iter().find(|path| file_name(path) == name)
}

fn description(folder: &Folder) -> Option<&PathBuf> {
    [VERSION_3, ARRAY, ".zgroup"].iter().find_map(|name| find(folder, name))
}

fn read(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let lacking = || invalid("it is no Zarr array or group").at(folder.path.display());
    let path = description(folder).ok_or_else(lacking)?;
    let json: Json = config::whole(path)?;
    context.take(path);
    let mut contents = Contents::default();
    let array = match (&*file_name(path), json["zarr_format"].as_u64()) {
        (VERSION_3, Some(3)) => (json["node_type"] != "group").then(|| Array::of_version_3(&json)),
        (name, Some(2)) if name != VERSION_3 => (name == ARRAY).then(|| Array::of_version_2(&json)),
        _ => return Err(invalid("only versions 2 and 3 of Zarr can be read").at(path.display())),
    };
    match find(folder, ATTRIBUTES) {
        Some(own) => {
            context.take(own);
            add_attributes(&config::whole(own)?, &mut contents, context)?;
        }
        None => add_attributes(&json["attributes"], &mut contents, context)?,
    }
    if let Some(copy) = find(folder, ".zmetadata") {
        context.take(copy);
        contents.pass_over(".zmetadata", "it is a copy of the Zarr store's descriptions")?;
    }
    match array {
        Some(array) => add_array(array, folder, &mut contents, context)?,
        None => folder::add_rest(folder, &mut contents, context)?,
    }
    contents.note_format(READER.name);
    Ok(contents)
}

/// They must be equal if there is a number among them, such as a scale.
fn add_attributes(json: &Json, contents: &mut Contents, context: &mut Context) -> Result<()> {
    const NAME: &str = "(attributes)";
    fn has_number(json: &Json) -> bool {
        match json {
            Json::Array(items) => items.iter().any(has_number),
            Json::Object(items) => items.values().any(has_number),
            other => other.is_number(),
        }
    }
    if has_number(json) {
        let bytes = context.spill.add(|spill| spill.push(json.to_string().as_bytes()))?;
        let text = Stored::new(DType::U8, vec![bytes.len()], Backing::Spill, bytes);
        return contents.add_only_in(READER.name, NAME, Item::Text(text));
    }
    match json.as_object().is_some_and(|own| !own.is_empty()) {
        true => contents.pass_over(NAME, "they hold no numbers"),
        false => Ok(()),
    }
}

fn add_array(
    array: Result<Array>,
    folder: &Folder,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    let mut paths =
        Vec::from_iter(folder.files.iter().filter(|path| !context.is_taken(path)).cloned());
    let listed = folder.folders.iter().try_for_each(|inner| list(inner, 1, &mut paths));
    folder.folders.iter().for_each(|inner| context.take(inner));
    let (mut files, mut strays) = (Files::new(), Vec::new());
    for path in paths {
        let inside = path.strip_prefix(&folder.path).ok().and_then(Path::to_str);
        match &array {
            Ok(array) if let Some(place) = inside.and_then(|own| array.place(own)) => {
                context.take(&path);
                files.insert(place, path);
            }
            Ok(_) => strays.push(path),
            Err(_) => context.take(&path),
        }
    }
    let stored = listed.and(array).and_then(|array| array.read(&files, context));
    if let Err(error) = &stored
        && error.code() == ErrorCode::Interrupted
    {
        return Err(error.clone());
    }
    folder::add_files(strays.iter().map(|path| &**path), contents, context)?;
    contents.is_bare = contents.entries.iter().all(|entry| !matches!(entry.item, Item::Tensor(_)));
    let name = if contents.is_bare { "" } else { "(array)" };
    contents.add(name, Item::Tensor(stored.map_err(|error| error.at(folder.path.display()))))
}

fn list(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    limits::check(depth, limits::RANK, "levels of folders")?;
    for item in folder.read_dir().map_err(unreadable)? {
        let item = item.map_err(unreadable)?;
        // A link to a folder is not followed, as it could lead round in a circle.
        match item.file_type().map_err(unreadable)?.is_dir() {
            true => list(&item.path(), depth + 1, files)?,
            false => files.push(item.path()),
        }
        limits::check(files.len(), limits::TENSORS, "chunks or more")?;
    }
    Ok(())
}
