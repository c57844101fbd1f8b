//! PyTorch's files: a pickle that describes the tensors, and storages that hold their bytes.
//!
//! They are members of a zip archive or, before PyTorch 1.6, simply follow one another.

mod affine;
mod archive;
mod code;
mod distributed;
mod legacy;
mod listing;
mod paddle;
mod storages;
mod tensors;
mod values;
mod walk;

pub(crate) use distributed::READER as DISTRIBUTED;
pub(crate) use paddle::READER as PADDLE;
use tensorcmp::Result;

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    error::wrong_start,
    source::Source,
    zip::{self, Archive},
};

pub(crate) const READER: FileReader = FileReader {
    name: listing::FORMAT,
    extensions: &["pt", "pth", "ckpt"],
    is_dedicated: true,
    recognise,
    read,
};

fn recognise(source: &Source) -> Likeness {
    let is_archive = zip::is_recognised(source.head())
        && Archive::open(&source.file).is_ok_and(|archive| archive::folder(&archive).is_some());
    Likeness::certain_if(is_archive || legacy::is_recognised(source.head()))
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    if legacy::is_recognised(source.head()) {
        legacy::read(&source.file, &mut context.spill)
    } else if zip::is_recognised(source.head()) {
        archive::read(&source.file, context)
    } else {
        Err(wrong_start("a PyTorch", source.head()))
    }
}
