//! Paddle's `.pdparams`: one pickle of NumPy's arrays, which is walked as PyTorch's is.

use tensorcmp::{DType, Result};

use super::{
    listing::{Listing, PADDLE_FORMAT},
    storages::Storages,
    walk::Walk,
};
use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    cursor::Cursor,
    error::{invalid, wrong_start},
    pickle,
    source::Source,
};

pub(crate) const READER: FileReader = FileReader {
    name: PADDLE_FORMAT,
    extensions: &["pdparams", "pdopt", "pdtensor"],
    // Paddle's static graphs use the same names for another format.
    is_dedicated: false,
    recognise: |_| Likeness::None,
    read,
};

/// From each name in a `state_dict()` to the one that Paddle made up for that tensor.
const NAME_TABLE: &str = "StructuredToParameterName@@";

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let Source { file, .. } = source;
    if !matches!(source.head(), [0x80, 2..=5, ..]) {
        return Err(wrong_start("a Paddle", source.head()));
    }
    let mut listing = Listing::new(file, PADDLE_FORMAT, &mut context.spill);
    let mut cursor = Cursor::new(file, 0, "the pickle");
    let mut pickle = pickle::read(&mut cursor, &mut listing.budget)?;
    if cursor.position < file.len() {
        return Err(invalid("more follows its pickle, as after a second save to one file"));
    }
    pickle.is_whole_file = true;
    Walk::new(&pickle, Storages::new(file, false), None, &mut listing).root()?;
    let mut contents = listing.finish();
    let is_listed = |item: &Item| matches!(item, Item::PassedOver(_));
    contents
        .entries
        .retain(|entry| !(entry.name.starts_with(NAME_TABLE) && is_listed(&entry.item)));
    // NumPy has no bf16, so Paddle gives it a type that Paddle has no other use for.
    let stored = contents.entries.iter_mut().filter_map(|entry| entry.item.stored_mut());
    stored.filter(|own| own.dtype == DType::U16).for_each(|own| own.dtype = DType::Bf16);
    contents.mark_parsed(0..file.len());
    Ok(contents)
}
