//! A tensor as text, the way that `numpy.savetxt`, `printf` and spreadsheets write one.
//!
//! An ordinary variation reads like the clean file. Anything that could be read in two ways is
//! refused, with its line.

mod lines;
mod number;
mod survey;
mod table;

use lines::Lines;
use survey::Survey;
use table::Table;
use tensorcmp::{Error, ErrorCode, Result};

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    encode::Encoder,
    error::{excerpt, truncated},
    hints::Hints,
    mapping::Mapping,
    source::Source,
    spill::Spill,
    stored::{Backing, Order, Stored, element_count},
};

pub(crate) const READER: FileReader = FileReader {
    name: "text",
    extensions: &["txt", "csv", "tsv"],
    is_dedicated: false,
    recognise: |source| match is_recognised(
        source.head(),
        source.may_be_raw() || source.extension == "bin",
    ) {
        true => Likeness::Possible,
        false => Likeness::None,
    },
    read,
};

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let mut contents =
        Contents::bare(read_table(&source.file, context.use_hints(), &mut context.spill)?);
    contents.mark_parsed(0..source.file.len());
    Ok(contents)
}

/// Raw data can happen to have no control bytes, so if it `may_be_raw`, more is asked.
fn is_recognised(head: &[u8], may_be_raw: bool) -> bool {
    let is_control = |byte: &u8| *byte < b' ' && !b"\t\n\r\x0c\x1a".contains(byte);
    let count = |wanted: fn(&u8) -> bool| head.iter().filter(|byte| wanted(byte)).count();
    let is_plain = || {
        let has_cells = count(u8::is_ascii_whitespace) > 0 || head.contains(&b',');
        has_cells && has_many_digits(head) && 10 * count(|byte| !byte.is_ascii()) < head.len()
    };
    match head {
        [0xff, 0xfe, 9..0x80, 0, 9..0x80, 0, ..] | [0xfe, 0xff, 0, 9..0x80, 0, 9..0x80, ..] => true,
        _ => !head.iter().any(is_control) && (!may_be_raw || is_plain()),
    }
}

fn has_many_digits(head: &[u8]) -> bool {
    let marks = head.iter().filter(|&&byte| byte > b' ').count();
    5 * head.iter().filter(|byte| byte.is_ascii_digit()).count() > marks
}

fn read_table(file: &Mapping, hints: &Hints, spill: &mut Spill) -> Result<Stored> {
    let transcoded = match file.bytes() {
        [0xff, 0xfe, ..] => Some(from_utf16(file, u16::from_le_bytes, spill)?),
        [0xfe, 0xff, ..] => Some(from_utf16(file, u16::from_be_bytes, spill)?),
        _ => None,
    };
    let mut table = Table::find(Lines::new(transcoded.as_ref().unwrap_or(file)))?;
    let wanted = hints.shape.as_deref().map(element_count).transpose()?;
    let survey = Survey::of(&mut table, wanted)?;
    let dtype = hints.dtype.map_or_else(|| survey.dtype(), Ok)?;
    let encoder = Encoder::new(dtype)?;

    let bytes = spill.add(|spill| {
        table.rows.into_iter().try_for_each(|line| {
            let push = |cell| {
                let code = number::parse(cell).and_then(|(value, _)| encoder.code(value));
                let misfit = || line.fault(format_args!("{dtype} cannot hold {:?}", excerpt(cell)));
                spill.push(&code.ok_or_else(misfit)?.to_le_bytes()[..dtype.size()])
            };
            table.row(&line, push).map(drop)
        })
    })?;
    let (shape, count) =
        (hints.shape.clone().unwrap_or(survey.shape()), bytes.len() / dtype.size());
    if hints.layout.is_none() && wanted.is_some_and(|wanted| wanted != count) {
        let message = format!("it has {count} values, which do not make the shape {shape:?}");
        return Err(Error::new(ErrorCode::InvalidLayout, message));
    }
    let order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    Ok(Stored { order, packed: false, ..Stored::new(dtype, shape, Backing::Spill, bytes) })
}

/// Excel's "Unicode Text" and PowerShell's `>` write UTF-16.
fn from_utf16(file: &Mapping, unit: fn([u8; 2]) -> u16, spill: &Spill) -> Result<Mapping> {
    if file.len() % 2 == 1 {
        return Err(truncated("its last character", file.len() as u128 + 1, file.len()));
    }
    let units = file.pieces(0..file.len()).flat_map(|piece| piece.as_chunks().0).map(|&u| unit(u));
    let mut text = char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER));
    spill.apart(file.name(), |spill| {
        text.try_for_each(|c| spill.push(c.encode_utf8(&mut [0; 4]).as_bytes()))
    })
}
