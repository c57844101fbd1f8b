//! JSON, as Python writes it: lists of numbers are tensors, and objects name them.

mod polygraphy;
mod scanner;
mod walk;

use scanner::Scanner;
use tensorcmp::Result;
use walk::Walk;

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    source::Source,
    text::decoded::{self, Text},
};

pub(crate) const READER: FileReader = FileReader {
    name: walk::FORMAT,
    extensions: &["json", "jsonl", "ndjson"],
    is_dedicated: false,
    recognise,
    read,
};

const POLYGRAPHY: &str = "polygraphy";

/// Whether this was read from JSON that could be anything, such as settings or timings.
pub(crate) fn is_free_form(contents: &Contents) -> bool {
    contents.has_format(READER.name) && !contents.is_bare && !contents.has_format(POLYGRAPHY)
}

/// A list of plain numbers is left to the reader of text, which takes NumPy's lists too.
fn recognise(source: &Source) -> Likeness {
    let head = decoded::head(source);
    let mut marks = head.iter().filter(|&&byte| !byte.is_ascii_whitespace() && byte != b'[');
    match (marks.next(), marks.next()) {
        (Some(b'{'), Some(b'"')) if !head.contains(&0) && !source.is_named_raw() => {
            Likeness::Possible
        }
        _ => Likeness::None,
    }
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let names = [Some(&*source.extension), context.hints.format.as_deref()];
    let has_lines = names.iter().any(|name| matches!(name, Some("jsonl" | "ndjson")));
    Text::read(source, context, |text, context| {
        let (mut scanner, mut walk) = (Scanner::new(text, has_lines), Walk::new(context));
        if polygraphy::is_recognised(text) {
            polygraphy::read(&mut scanner, source, &mut walk)?;
            walk.contents.note_format(POLYGRAPHY);
        } else {
            walk.value(&mut scanner)?;
        }
        scanner.expect_end()?;
        let mut contents = walk.contents;
        contents.is_bare = matches!(&contents.entries[..], [only] if only.name.is_empty());
        contents.mark_parsed(0..source.file.len());
        Ok(contents)
    })
}
