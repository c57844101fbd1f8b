//! PyTorch's files: a pickle that describes the tensors, and storages that hold their bytes.
//!
//! They are members of a zip archive or, before PyTorch 1.6, simply follow one another.

mod arrays;
mod keys;
mod numbers;
mod pickle;
mod tensors;
mod walk;

use std::{collections::HashMap, ops::Range};

use pickle::{Object, Pickle};
use tensorcmp::Result;
use tensors::{Rebuilder, Storage};

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    cursor::Cursor,
    error::{invalid, wrong_start},
    mapping::Mapping,
    source::Source,
    spill::Spill,
    stored::Backing,
    zip::{self, Member},
};

pub(crate) const READER: FileReader = FileReader {
    name: walk::FORMAT,
    extensions: &["pt", "pth", "ckpt"],
    is_dedicated: true,
    recognise,
    read,
};

fn recognise(source: &Source) -> Likeness {
    let is_archive = zip::is_recognised(source.head())
        && zip::members(&source.file).is_ok_and(|members| archive_folder(&members).is_some());
    Likeness::certain_if(is_archive || is_legacy(source.head()))
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let Source { file, .. } = source;
    let mut contents = if is_legacy(source.head()) {
        read_legacy(file, &mut context.spill)?
    } else if zip::is_recognised(source.head()) {
        let members = zip::members(file)?;
        let folder = archive_folder(&members).ok_or_else(|| invalid("it has no data.pkl"))?;
        read_archive(file, &members, folder, &mut context.spill)?
    } else {
        return Err(wrong_start("a PyTorch", source.head()));
    };
    contents.mark_parsed(0..file.len());
    Ok(contents)
}

/// A legacy file starts with a pickle of this number.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The pickle may hold NumPy's arrays whole.
const MAX_INFLATED_PICKLE_LEN: usize = 1 << 30;

/// Where each storage lies, by its key.
type Storages<'a> = dyn FnMut(&str, &mut Spill) -> Result<(Backing, Range<usize>)> + 'a;

fn missing(key: &str) -> tensorcmp::Error {
    invalid(format!("its storage {key:?} is not in the file"))
}

/// The folder that holds all of a PyTorch archive's members, with its slash.
pub(crate) fn archive_folder<'a>(members: &'a [Member]) -> Option<&'a str> {
    let mut folders = members.iter().filter_map(|member| member.name.strip_suffix("data.pkl"));
    folders.find(|folder| folder.find('/').map_or(0, |slash| slash + 1) == folder.len())
}

pub(crate) fn read_archive(
    file: &Mapping,
    members: &[Member],
    folder: &str,
    spill: &mut Spill,
) -> Result<Contents> {
    let mut by_name = HashMap::with_capacity(members.len());
    for member in members {
        let name = member.name.strip_prefix(folder).unwrap_or(&member.name);
        let is_stray = name != "data.pkl" && name.ends_with("/data.pkl") || name.ends_with(".npy");
        if is_stray {
            return Err(invalid(format!("it is a PyTorch file, but also holds {:?}", member.name)));
        }
        if by_name.insert(name, member).is_some() {
            return Err(invalid(format!("two of its members are named {:?}", member.name)));
        }
    }
    let byte_order = by_name.get("byteorder").map(|member| member.head(8)).transpose()?;

    let (member, inflated) = (by_name["data.pkl"], &mut None);
    let mut cursor = match member.in_place()? {
        Some(bytes) => Cursor::new(file, bytes.start, "the pickle"),
        None => {
            crate::limits::check(member.len, MAX_INFLATED_PICKLE_LEN, "bytes of pickle")?;
            let own = spill.apart(file.name(), |spill| member.inflate(spill))?;
            Cursor::new(inflated.insert(own), 0, "the pickle")
        }
    };
    let end = cursor.position + member.len;
    let pickle = Pickle::read(&mut cursor)?;
    if cursor.position > end {
        return Err(invalid("its pickle is damaged: it has no end"));
    }

    let mut located = HashMap::new();
    let storages: &mut Storages = &mut |key, spill| {
        let member = by_name.get(&*format!("data/{key}")).ok_or_else(|| missing(key))?;
        match member.in_place()? {
            Some(bytes) => Ok((Backing::Here, bytes)),
            None => located.entry(&member.name).or_insert_with(|| member.locate(spill)).clone(),
        }
    };
    let big_endian = byte_order.is_some_and(|order| order == b"big");
    let (pickle, pickle_file, spill_start) = (&pickle, cursor.file, spill.len());
    walk::tensors(Rebuilder { pickle, pickle_file, file, storages, spill, spill_start, big_endian })
}

pub(crate) fn is_legacy(head: &[u8]) -> bool {
    match head {
        [0x80, 2..=3, rest @ ..] | [0x80, 4..=5, 0x95, _, _, _, _, _, _, _, _, rest @ ..] => {
            rest.starts_with(LEGACY_MAGIC)
        }
        _ => false,
    }
}

pub(crate) fn read_legacy(file: &Mapping, spill: &mut Spill) -> Result<Contents> {
    let mut cursor = Cursor::new(file, 0, "the pickle");
    // The magic number, a version, and facts about the machine that do not affect the data.
    for _ in 0..3 {
        Pickle::read(&mut cursor)?;
    }
    let (pickle, keys) = (Pickle::read(&mut cursor)?, Pickle::read(&mut cursor)?);

    // A storage starts with its count of elements, and only the pickle knows their size.
    let references = pickle.objects().filter_map(|object| match *object {
        Object::Persistent(reference) => Storage::parse(&pickle, reference),
        _ => None,
    });
    let sizes: HashMap<_, _> = references.map(|storage| (storage.key, storage.size)).collect();
    let mut places = HashMap::with_capacity(sizes.len());
    cursor.what = "a storage";
    let damaged = || invalid("its list of storages is damaged");
    for &key in keys.items(keys.root).ok_or_else(damaged)? {
        let (key, size) =
            keys.text(key).and_then(|key| sizes.get_key_value(key)).ok_or_else(damaged)?;
        let count = cursor.number(8)?;
        places.insert(*key, cursor.skip(count.saturating_mul(*size as u64))?);
    }
    if cursor.position < file.len() {
        return Err(invalid("more follows its last storage, as after a second save to one file"));
    }
    let storages: &mut Storages =
        &mut |key, _| Ok((Backing::Here, places.get(key).ok_or_else(|| missing(key))?.clone()));
    let (pickle, pickle_file, spill_start, big_endian) = (&pickle, file, spill.len(), false);
    walk::tensors(Rebuilder { pickle, pickle_file, file, storages, spill, spill_start, big_endian })
}
