//! torch's distributed checkpoints: a pickle that lists each tensor's parts, and files in which the
//! parts follow each other, each an archive of `torch.save`. The parts are joined where they lie.

use std::{collections::BTreeMap, ops::Range, path::Path};

use tensorcmp::{Result, unstable::Watcher};

use super::{archive, listing::FORMAT};
use crate::{
    chunks, confine,
    contents::{Contents, Entry, Item},
    context::{Context, Folder, FolderReader},
    cursor::Cursor,
    error::{invalid, locate, unsupported, utf8_name},
    folder, limits,
    mapping::Mapping,
    names::{extension, file_name},
    pickle::{self, Budget, Id, Object, Pickle, malformed},
    stored::{Backing, Stored},
};

pub(crate) const READER: FolderReader = FolderReader {
    name: "dcp",
    recognise: |folder| {
        folder.files.iter().any(|path| extension(path) == "distcp") && metadata(folder).is_some()
    },
    read,
};

/// A part is looked for among all of its tensor's.
const MOST_PARTS: usize = 1 << 14;

fn metadata(folder: &Folder) -> Option<&Path> {
    folder.files.iter().find(|path| file_name(path) == ".metadata").map(|path| &**path)
}

/// A part of a tensor, or a whole value of any other kind.
struct Part {
    name: String,
    /// The coordinates of its first element, if it is a tensor's.
    origin: Option<Vec<usize>>,
    bytes: Range<usize>,
}

#[derive(Default)]
struct Plan {
    /// `None` for what is no tensor.
    shapes: BTreeMap<String, Option<Vec<usize>>>,
    files: BTreeMap<String, Vec<Part>>,
}

type Boxes = BTreeMap<String, Vec<Result<(Vec<usize>, Stored)>>>;

fn read(folder: &Folder, context: &mut Context) -> Result<Contents> {
    let path =
        metadata(folder).ok_or_else(|| invalid("it has no .metadata").at(folder.path.display()))?;
    let file = context.open(path, None)?.file;
    let plan = Plan::read(&file, Budget::new(&file, &context.spill));
    let Plan { shapes, files } =
        file.check().and(plan.map_err(|error| error.at(path.display())))?;
    let (mut contents, mut boxes) = (Contents::default(), Boxes::new());
    for (name, parts) in files {
        let own = confine::beside(path, &name).map_err(|error| error.at(path.display()))?;
        context.take(&own);
        read_file(&own, parts, &mut boxes, &mut contents, context)
            .map_err(|error| error.at(own.display()))?;
    }
    for (name, shape) in shapes {
        let parts = boxes.remove(&name);
        let Some(shape) = shape.or(parts.is_none().then(Vec::new)) else { continue };
        let stored =
            parts.unwrap_or_default().into_iter().collect::<Result<Vec<_>>>().and_then(|parts| {
                match limits::check(parts.len(), MOST_PARTS, "parts")? {
                    0 => Err(invalid("no file has any part of it")),
                    _ => chunks::tiled(shape, parts),
                }
            });
        let stored =
            stored.map_err(|error| locate(error, &folder.path.display().to_string(), &name));
        contents.add(name, Item::Tensor(stored))?;
    }
    contents.note_format(FORMAT);
    folder::add_rest(folder, &mut contents, context).map(|()| contents)
}

/// Adds the parts of tensors to `boxes`, and all else to `contents`.
fn read_file(
    path: &Path,
    mut parts: Vec<Part>,
    boxes: &mut Boxes,
    contents: &mut Contents,
    context: &mut Context,
) -> Result<()> {
    let (file, mut own, mut places) = (Mapping::open(path)?, Contents::default(), Vec::new());
    parts.sort_by_key(|part| part.bytes.start);
    if parts.windows(2).any(|pair| pair[0].bytes.end > pair[1].bytes.start) {
        return Err(invalid("two of its parts overlap"));
    }
    for Part { name, origin, bytes } in parts {
        context.hints.interrupt.go_on()?;
        let archive = file.part(file.range(
            bytes.start,
            bytes.len() as u64,
            &format!("a part of {name:?}"),
        )?);
        let read = archive::read(&archive, context)
            .and_then(|mut inner| inner.add_unread(&archive).map(|()| inner));
        let failed = |error| vec![Entry::new("", Item::Tensor(Err(error)))];
        boxes.entry(name.clone()).or_default();
        for mut entry in read.map_or_else(failed, |inner| inner.entries) {
            entry
                .item
                .stored_mut()
                .into_iter()
                .for_each(|stored| stored.move_to(&Backing::Here, bytes.start));
            let is_box = entry.name.is_empty() && matches!(entry.item, Item::Tensor(_));
            places.push(origin.clone().filter(|_| is_box));
            entry.name = match (&origin, &entry.name[..]) {
                (_, "") => name.clone(),
                (Some(origin), inner) => format!("{name}{origin:?}/{inner}"),
                (None, inner) if inner.starts_with('[') => format!("{name}{inner}"),
                (None, inner) => format!("{name}.{inner}"),
            };
            entry.only_in = origin.is_none().then_some(FORMAT);
            own.push(entry)?;
        }
        own.mark_parsed(bytes);
    }
    own.add_unread(&file)?;
    file.check()?;
    let mut places = places.into_iter();
    for mut entry in context.keep_contents(file, own)?.entries {
        match (places.next(), &mut entry.item) {
            (Some(Some(origin)), Item::Tensor(stored)) => {
                boxes
                    .entry(entry.name)
                    .or_default()
                    .push(stored.clone().map(|stored| (origin, stored)));
                continue;
            }
            (_, Item::Tensor(Err(error)) | Item::Unknown(_, error)) => {
                *error = locate(error.clone(), &path.display().to_string(), &entry.name)
            }
            _ => {}
        }
        if entry.name.starts_with("(unread") {
            entry.name = format!("{}/{}", file_name(path), entry.name);
        }
        contents.push(entry)?;
    }
    Ok(())
}

impl Plan {
    fn read(file: &Mapping, mut budget: Budget) -> Result<Self> {
        let pickle = &pickle::read(&mut Cursor::new(file, 0, "the pickle"), &mut budget)?;
        let pairs = |key| match needed(pickle, pickle.root, key).map(|id| pickle.get(id))? {
            Object::Dict(pairs) => {
                limits::check(pairs.len(), limits::TENSORS, "parts").map(|_| pairs)
            }
            _ => Err(malformed()),
        };
        let mut text = |id: Id| match pickle.get(id) {
            Object::Text(text) => {
                budget.allocate(text.len()).and_then(|()| utf8_name(text).map(String::from))
            }
            _ => Err(malformed()),
        };
        let size = |id: Id| {
            pickle.counts(
                pickle.call(id).and_then(|call| call.arguments.first().copied()).unwrap_or(id),
            )
        };
        let mut plan = Self::default();
        for &[name, value] in pairs("state_dict_metadata")? {
            plan.shapes
                .insert(text(name)?, attribute(pickle, value, "size").map(size).transpose()?);
        }
        for &[index, place] in pairs("storage_data")? {
            let name = text(needed(pickle, index, "fqn")?)?;
            let origin = match plan.shapes.get(&name).ok_or_else(malformed)? {
                Some(_) => Some(size(needed(pickle, index, "offset")?)?),
                None => None,
            };
            if attribute(pickle, place, "transform_descriptors").is_some() {
                return Err(unsupported(
                    "its parts are compressed or otherwise transformed, and cannot be read",
                ));
            }
            let count = |key| pickle.count(needed(pickle, place, key)?).ok_or_else(malformed);
            let (start, len) = (count("offset")?, count("length")?);
            let file = text(needed(pickle, place, "relative_path")?)?;
            plan.files.entry(file).or_default().push(Part {
                name,
                origin,
                bytes: start..start + len,
            });
        }
        Ok(plan)
    }
}

/// One of an object's fields, unless it is `None`.
fn attribute(pickle: &Pickle, object: Id, name: &str) -> Option<Id> {
    const MOST_FIELDS: usize = 16;
    let Object::Dict(fields) = pickle.get(pickle.call(object)?.state?) else { return None };
    let &[_, value] =
        fields.iter().take(MOST_FIELDS).find(|&&[key, _]| pickle.word(key) == Some(name))?;
    (!matches!(pickle.get(value), Object::None)).then_some(value)
}

fn needed(pickle: &Pickle, object: Id, name: &str) -> Result<Id> {
    attribute(pickle, object, name).ok_or_else(malformed)
}
