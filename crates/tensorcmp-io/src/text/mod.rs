//! A tensor as text: a table, as `numpy.savetxt`, `printf` and spreadsheets write one, or an array
//! as Python and IREE print it.
//!
//! An ordinary variation reads like the clean file. Anything that could be read in two ways is
//! refused, with its line.

pub(crate) mod decoded;
pub(crate) mod elements;
mod hash;
mod iree;
mod labels;
mod lines;
mod margins;
pub(crate) mod nest;
pub(crate) mod number;
mod opening;
mod padding;
mod printed;
mod survey;
mod table;
mod tokens;

use decoded::Text;
use lines::Lines;
use opening::{Opening, Style};
use survey::Survey;
use table::Table;
use tensorcmp::{DType, Result};

use crate::{
    contents::Contents,
    context::{Context, FileReader, Likeness},
    source::Source,
    stored::element_count,
};

pub(crate) const READER: FileReader = FileReader {
    name: margins::FORMAT,
    extensions: &["txt", "csv", "tsv"],
    is_dedicated: false,
    recognise,
    read,
};

/// Raw data can happen to have no control bytes, so if it may be that, more is asked.
fn recognise(source: &Source) -> Likeness {
    let head = decoded::head(source);
    let is_control = |byte: &u8| *byte < b' ' && !b"\t\n\r\x0c\x1a".contains(byte);
    let count = |wanted: fn(&u8) -> bool| head.iter().filter(|byte| wanted(byte)).count();
    let is_plain = || {
        let has_cells = count(u8::is_ascii_whitespace) > 0 || head.contains(&b',');
        let has_many_digits = 5 * count(u8::is_ascii_digit) > count(|&byte| byte > b' ');
        has_cells && has_many_digits && 10 * count(|byte| !byte.is_ascii()) < head.len()
    };
    // Raw bools are nothing but control bytes.
    let is_bool = source.hints.dtype == Some(DType::Bool);
    let may_be_raw = (source.may_be_raw() || source.extension == "bin") && !is_bool;
    match !head.iter().any(is_control) && (!may_be_raw || is_plain()) {
        true => Likeness::Possible,
        false => Likeness::None,
    }
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    Text::read(source, context, |text, context| {
        let lines = Lines::new(text);
        let mut contents = match Opening::find(lines) {
            Some(opening) if opening.is_certain => read_printed(&opening, context)?,
            opening => match (Table::find(lines), opening) {
                (Err(_), Some(opening)) => read_printed(&opening, context)?,
                (table, _) => read_table(table?, context)?,
            },
        };
        margins::add_comments(text, &mut contents)?;
        contents.mark_parsed(0..source.file.len());
        Ok(contents)
    })
}

fn read_printed(opening: &Opening, context: &mut Context) -> Result<Contents> {
    let mut contents = match opening.style {
        Style::Iree => iree::read(opening.tokens, &mut context.spill)?,
        Style::Python => {
            Contents::bare(printed::read(opening.tokens, context.use_hints(), &mut context.spill)?)
        }
    };
    margins::add_titles(&opening.titles, &mut contents, &mut context.spill)?;
    Ok(contents)
}

fn read_table(mut table: Table, context: &mut Context) -> Result<Contents> {
    let (hints, spill) = (context.use_hints(), &mut context.spill);
    let wanted = hints.shape.as_deref().map(element_count).transpose()?;
    let survey = Survey::of(&mut table, wanted, hints.dtype)?;
    let dtype = hints.dtype.map_or_else(|| survey.dtype(), Ok)?;
    let stored = elements::store(dtype, survey.shape(), hints, spill, |elements| {
        table.rows.into_iter().try_for_each(|line| {
            let push = |cell| {
                let fault = || line.fault(number::complaint(cell));
                let (value, _) = number::parse(cell).ok_or_else(fault)?;
                elements.push(value, cell, |cause| line.fault(cause))
            };
            table.row(&line, push).map(drop)
        })
    })?;
    let mut contents = Contents::bare(stored);
    table.account(&mut contents, spill)?;
    survey.padding.account(&table, &mut contents, spill)?;
    Ok(contents)
}
