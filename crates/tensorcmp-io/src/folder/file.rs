//! What becomes of one file in a folder: it is read, passed over as a known kind, or unknown.

use std::path::Path;

use tensorcmp::{Error, ErrorCode, Result};

use super::kinds::{self, Kind};
use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness, RAW},
    error::invalid,
    json,
    mapping::Mapping,
    own_reports,
    shards::index,
    source::Source,
    text::decoded,
};

pub(super) enum Outcome {
    Read(Contents),
    /// One entry stands for the whole file.
    Whole(Item),
}

pub(super) fn read(path: &Path, context: &mut Context) -> Result<Outcome> {
    let kind = kinds::of_file(path);
    if let Some(Kind { reason, .. }) = kind.filter(|kind| !kind.is_text) {
        return Ok(Outcome::Whole(passed_over(path, reason, context)));
    }
    let source = match context.open(path, None) {
        Ok(source) => source,
        Err(cause) if is_fault(path, &cause, context) => return Err(cause),
        Err(cause) => {
            let zipped = Mapping::open(path).map_err(|error| error.at(path.display()))?;
            return context.unknown(zipped, cause).map(Outcome::Whole);
        }
    };
    if own_reports::is_report(&source.file) {
        return Ok(Outcome::Whole(Item::PassedOver(kinds::REPORT.reason.into())));
    }
    // The name counts only if the content bears it out.
    let kind = kind.filter(|_| is_prose(&source, context) || source.extension == "log");
    let used_hints = context.used_hints;
    let cause = match parse(&source, kind.is_some(), context) {
        Ok(contents) => return context.keep_contents(source.file, contents).map(Outcome::Read),
        Err(cause) if source.is_named_raw() || is_fault(path, &cause, context) => {
            return Err(cause);
        }
        Err(cause) => cause,
    };
    context.used_hints = used_hints;
    Ok(Outcome::Whole(match kind {
        Some(Kind { reason, .. }) => Item::PassedOver(reason.into()),
        None => context.unknown(source.file, cause)?,
    }))
}

/// A file that cannot even be opened may not be what its name says, so that is an error.
pub(super) fn passed_over(path: &Path, reason: &str, context: &mut Context) -> Item {
    context.take(path);
    match Mapping::open(path) {
        Ok(_) => Item::PassedOver(reason.into()),
        Err(error) => Item::Tensor(Err(error.at(path.display()))),
    }
}

/// Whether a file that cannot be read is an error even if the other input has the same.
fn is_fault(path: &Path, cause: &Error, context: &Context) -> bool {
    matches!(cause.code(), ErrorCode::Io | ErrorCode::Interrupted)
        || context.reader_for_name(path).is_some_and(|reader| reader.is_dedicated)
        || index::is_named_as_one(path)
}

/// Whether it starts as text of which no more than three words in five are numbers.
fn is_prose(source: &Source, context: &Context) -> bool {
    let head = decoded::head(source);
    let words =
        head.split(|byte| b" \t\r\n,;[](){}".contains(byte)).filter(|word| !word.is_empty());
    let is_number = |word: &&[u8]| str::from_utf8(word).is_ok_and(|x| x.parse::<f64>().is_ok());
    let is_binary = head.iter().any(|&byte| byte < 7);
    context.first_with(Likeness::Certain, source).is_none()
        && !is_binary
        && 5 * words.clone().filter(is_number).count() <= 3 * words.count()
}

/// A file that `is_known` by its name is read only if it is tensors and nothing else.
fn parse(source: &Source, is_known: bool, context: &mut Context) -> Result<Contents> {
    let refuse = |cause: &str| Err(invalid(cause).at(source.path.display()));
    let given = context.given_reader().filter(|_| !is_known);
    let is_named_as_a_dump = !is_known && matches!(&*source.extension, "" | "dat");
    let reader = match context.identify(source)?.or(given) {
        Some(reader) => reader,
        None => match context.guess(source) {
            // A type that is given for the dumps must not turn the notes beside them into raw data.
            FileReader { name: RAW, .. }
                if is_known || source.is_like_text() && !is_named_as_a_dump =>
            {
                return refuse("it is text, but no table of numbers");
            }
            reader => reader,
        },
    };
    let contents = context.parse(source, reader)?;
    if json::is_free_form(&contents) && given.is_none_or(|given| given.name != reader.name) {
        return refuse(
            "in a folder, JSON other than a list of numbers is read only with --format json",
        );
    }
    if is_known && contents.entries.iter().any(|entry| matches!(entry.item, Item::Unknown(..))) {
        return refuse("it has values among its words");
    }
    Ok(contents)
}
