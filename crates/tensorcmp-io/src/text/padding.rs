//! The empty rows and columns of a table. A spreadsheet pads with them, but pandas writes NaN so.

use tensorcmp::{Error, Result};

use super::{
    elements::store_text,
    hash,
    lines::{Delimiter, Line},
    number,
    table::Table,
};
use crate::{
    contents::{Contents, Item},
    spill::Spill,
};

/// No reader has this name, so a table with no padding may lack the entry.
const PADDED: &str = "a padded table";

const GAP: &str = "only empty cells, which could be a gap or missing values; \
    write nan for those, or give the shape";

/// It is shown each line that has no values, and each row, in order.
#[derive(Default)]
pub(super) struct Padding<'a> {
    rows_above: usize,
    /// Since the last row.
    empty_rows: usize,
    longest_empty: Option<Line<'a>>,
    /// A line of hashes that has no other comment next to it.
    lone_rule: Option<Line<'a>>,
    last_comment: Option<usize>,
    /// The most empty cells at the end of a row.
    columns_after: usize,
}

impl<'a> Padding<'a> {
    pub(super) fn add_empty(&mut self, line: Line<'a>, delimiter: Delimiter) {
        if !line.comment.is_empty() {
            let follows_comment = self.last_comment.replace(line.number) == Some(line.number - 1);
            if hash::is_rule(line.comment) {
                self.lone_rule = self.lone_rule.or(Some(line).filter(|_| !follows_comment));
            } else {
                self.lone_rule.take_if(|rule| rule.number == line.number - 1);
            }
            return;
        }
        let is_tabbed = delimiter == Delimiter::Tab;
        if line.head().iter().any(|&byte| byte > b' ' || is_tabbed && byte == b'\t') {
            self.empty_rows += 1;
            if self.longest_empty.is_none_or(|longest| line.text.len() > longest.text.len()) {
                self.longest_empty = Some(line);
            }
        }
    }

    /// Returns the longest row of empty cells just above it.
    pub(super) fn add_row(&mut self, is_first: bool, trailing: usize) -> Option<Line<'a>> {
        self.columns_after = self.columns_after.max(trailing);
        let empty_rows = std::mem::take(&mut self.empty_rows);
        if is_first {
            self.rows_above = empty_rows;
        }
        self.longest_empty.take()
    }

    pub(super) fn gap_above(row: &Line) -> Error {
        row.fault(format_args!("the row above has {GAP}"))
    }

    /// Nothing pads a single column, so there a line with no value is a cell.
    pub(super) fn check_column(&self) -> Result<()> {
        match (self.longest_empty.filter(is_one_cell), self.lone_rule) {
            (Some(line), _) => Err(line.fault(format_args!("it has {GAP}"))),
            (_, Some(line)) => Err(line.fault(number::complaint(line.comment.trim_ascii()))),
            _ => Ok(()),
        }
    }

    /// Two tables that both have padding must have it in the same places.
    pub(super) fn account(
        &self,
        table: &Table,
        contents: &mut Contents,
        spill: &mut Spill,
    ) -> Result<()> {
        let counts = [
            (self.rows_above, "rows above"),
            (self.empty_rows, "rows below"),
            (self.columns_after, "columns to the right"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let columns = table.spacers.iter().map(|column| format!("column {}", column + 1));
        let places: Vec<_> =
            columns.chain(counts.map(|(count, place)| format!("{place}: {count}"))).collect();
        if places.is_empty() {
            return Ok(());
        }
        let places = store_text([places.join(", ").as_bytes()], spill)?;
        contents.add_only_in(PADDED, "(empty cells)", Item::Text(places))
    }
}

fn is_one_cell(line: &Line) -> bool {
    line.head().trim_ascii() == b"\"\""
}
