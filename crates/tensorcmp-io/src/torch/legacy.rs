//! The format before PyTorch 1.6: five pickles, and then the storages.

use std::collections::HashMap;

use tensorcmp::Result;

use super::{
    listing::{FORMAT, Listing},
    storages::{Place, Reference, Storages},
    walk::Walk,
};
use crate::{
    contents::Contents, cursor::Cursor, error::invalid, mapping::Mapping, pickle, spill::Spill,
};

/// The first pickle is of this number.
const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const MAGIC_IN_PROTOCOL_1: &[u8] = b"L119547037146038801333356L\n";

pub(super) fn is_recognised(head: &[u8]) -> bool {
    match head {
        [0x80, 2..=3, rest @ ..] | [0x80, 4..=5, 0x95, _, _, _, _, _, _, _, _, rest @ ..] => {
            rest.starts_with(MAGIC)
        }
        _ => head.starts_with(MAGIC_IN_PROTOCOL_1),
    }
}

pub(super) fn read(file: &Mapping, spill: &mut Spill) -> Result<Contents> {
    let mut listing = Listing::new(file, FORMAT, spill);
    let mut cursor = Cursor::new(file, 0, "the pickle");
    let mut next = || pickle::read(&mut cursor, &mut listing.budget);
    // The magic number, a version, and facts about the machine that do not affect the data.
    for _ in 0..3 {
        next()?;
    }
    let (pickle, keys) = (next()?, next()?);

    // A storage starts with its count of elements, and only the pickle knows their size.
    let mut sizes: HashMap<_, _> =
        Reference::all(&pickle).map(|storage| (storage.key, storage.dtype.size())).collect();
    let mut storages = Storages::new(file, false);
    cursor.what = "a storage";
    let damaged = || invalid("its list of storages is damaged");
    for &key in keys.items(keys.root).ok_or_else(damaged)? {
        let (key, size) =
            keys.word(key).and_then(|key| sizes.remove_entry(key)).ok_or_else(damaged)?;
        let count = cursor.number(8)?;
        storages.insert(key, Place::Bytes(cursor.skip(count.saturating_mul(size as u64))?));
    }
    if cursor.position < file.len() {
        return Err(invalid("more follows its last storage, as after a second save to one file"));
    }
    Walk::new(&pickle, storages, None, &mut listing).root()?;
    let mut contents = listing.finish();
    contents.mark_parsed(0..cursor.position);
    Ok(contents)
}
