//! Finding the numbers in a text: where they start, what separates them, and which columns count.

use tensorcmp::{Error, Result};

use super::{
    lines::{Delimiter, Line, Lines},
    number,
};
use crate::error::{excerpt, invalid};

/// Of titles and headers. Comments do not count.
const MAX_LINES_ABOVE: usize = 1000;

/// This many cells of a line show what kind of line it is.
const SAMPLE_LEN: usize = 1000;

const IF_A_TITLE: &str = "; if this is a title, start it with #";

pub(super) struct Table<'a> {
    /// From the first row of numbers on.
    pub rows: Lines<'a>,
    pub delimiter: Delimiter,
    /// The number of names in the line above the rows.
    pub names: usize,
    /// Whether the first column labels the rows, as pandas' index does.
    has_labels: bool,
    /// The columns that only indent or align, in rising order.
    spacers: Vec<usize>,
    /// One beyond the last column that the header names.
    named_end: usize,
}

fn sample<'a>(line: &Line<'a>, delimiter: Delimiter) -> Vec<&'a [u8]> {
    line.cells(delimiter).take(SAMPLE_LEN).collect()
}

/// Numbers, and maybe empty cells.
fn is_row(cells: &[&[u8]]) -> bool {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty()).peekable();
    filled.peek().is_some() && filled.all(|cell| number::parse(cell).is_some())
}

/// `0`, `1`, `2` and so on, as pandas names columns that have no names.
pub(super) fn is_count<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> bool {
    cells.into_iter().enumerate().all(|(k, cell)| cell == k.to_string().as_bytes())
}

/// Whether `header` has names for all but the first column, and `row` has a label there.
fn is_labelled(header: &[&[u8]], row: &[&[u8]]) -> bool {
    let ([[], names @ ..], [[_, ..], values @ ..]) = (header, row) else { return false };
    let is_name = |cell: &&[u8]| !cell.is_empty() && !number::is_value(cell);
    let are_names = names.iter().all(is_name) || is_count(names.iter().copied());
    are_names && names.len() == values.len() && is_row(values)
}

impl<'a> Table<'a> {
    pub(super) fn find(mut lines: Lines<'a>) -> Result<Self> {
        let mut above: Vec<Line> = Vec::new();
        while let (rows, Some(line)) = (lines, lines.next()) {
            let next = { lines }.next();
            for delimiter in line.delimiters() {
                let cells = sample(&line, delimiter);
                if next.is_some_and(|next| is_labelled(&cells, &sample(&next, delimiter))) {
                    let (names, named_end, spacers) = (cells.len() - 1, cells.len(), Vec::new());
                    let (rows, has_labels) = (lines, true);
                    return Ok(Self { rows, delimiter, names, has_labels, spacers, named_end });
                }
                if is_row(&cells) {
                    return Self::starting(rows, delimiter, &cells, &above);
                }
            }
            above.push(line);
            if above.len() > MAX_LINES_ABOVE {
                break;
            }
        }
        // The last line that has a value is the likeliest to have been meant as a row.
        let has_value =
            |line: &&Line| sample(line, likeliest(line)).iter().any(|c| number::is_value(c));
        let row = above.iter().rfind(has_value);
        let fault = row.map(|line| first_fault(line, likeliest(line), ""));
        Err(fault.unwrap_or_else(|| invalid("it is text, but has no row of numbers")))
    }

    fn starting(
        rows: Lines<'a>,
        delimiter: Delimiter,
        first: &[&[u8]],
        above: &[Line],
    ) -> Result<Self> {
        let width = first.iter().filter(|cell| !cell.is_empty()).count();
        if let Some(line) = above.last().filter(|line| ends_as_row(line, delimiter, width)) {
            return Err(first_fault(line, delimiter, IF_A_TITLE));
        }
        if let Some(line) = above.iter().rfind(|line| fractions(line) >= width.max(2)) {
            return Err(first_fault(line, likeliest(line), IF_A_TITLE));
        }
        for line in above.iter().rev() {
            // A line with a delimiter of its own may be a row of a wider table.
            if width == 1 && likeliest(line) != delimiter && has_lone_fraction(line) {
                return Err(first_fault(line, likeliest(line), IF_A_TITLE));
            }
            let mut cells = sample(line, delimiter);
            cells.retain(|cell| !cell.is_empty());
            let values = cells.iter().filter(|cell| number::is_value(cell)).count();
            if values == 0 && cells.len() == width {
                // All that is above a header is a title.
                break;
            }
            let starts_as_row = cells.first().is_some_and(|cell| number::is_numeral(cell));
            let is_all_values =
                values == cells.len() && cells.iter().any(|c| number::is_numeral(c));
            // Above one column, "Run 3" is a title, but "x: 0.5" could be the first row.
            let has_label = values >= width && (width > 1 || line.text.contains(&b'.'));
            let could_be_row = starts_as_row || is_all_values || has_label || cells.len() == width;
            if could_be_row && 2 * values >= cells.len() {
                return Err(first_fault(line, delimiter, IF_A_TITLE));
            }
        }
        let header = above.last().map(|line| sample(line, delimiter)).unwrap_or_default();
        let is_named = |column: usize| header.get(column).is_some_and(|name| !name.is_empty());
        let names = (0..header.len()).filter(|&column| is_named(column)).count();
        // One name may be a title.
        let is_named = |column| names > 1 && is_named(column);
        let start = first.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
        let end = first.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        let spacers = 0..if delimiter == Delimiter::Tab { end } else { start };
        let spacers = spacers.filter(|&k| first[k].is_empty() && !is_named(k)).collect();
        let named_end = (0..header.len()).rfind(|&k| is_named(k)).map_or(0, |last| last + 1);
        Ok(Self { rows, delimiter, names, has_labels: false, spacers, named_end })
    }

    /// Whether an empty cell between values was taken for alignment.
    pub(super) fn has_gaps(&self) -> bool {
        self.spacers.last().is_some_and(|&last| last >= self.spacers.len())
    }

    /// Hands over the cells that should be numbers, and returns their count.
    pub(super) fn row(
        &self,
        line: &Line<'a>,
        mut take: impl FnMut(&'a [u8]) -> Result<()>,
    ) -> Result<usize> {
        let (mut spacers, mut count, mut has_ended) = (&self.spacers[..], 0, false);
        for (column, cell) in line.cells(self.delimiter).enumerate().skip(self.has_labels.into()) {
            match spacers {
                [spacer, rest @ ..] if *spacer == column && cell.is_empty() => spacers = rest,
                [spacer, ..] if *spacer == column => {
                    let (cell, first) = (excerpt(cell), { self.rows }.next().unwrap_or(*line));
                    return Err(first.fault(format_args!(
                        "a cell is empty, where line {} has {cell:?}; write nan for a missing value",
                        line.number
                    )));
                }
                // A delimiter may end a row.
                _ if cell.is_empty() && column >= self.named_end && count > 0 => has_ended = true,
                _ if cell.is_empty() || has_ended => return Err(line.fault(number::complaint(b""))),
                _ => {
                    take(cell)?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }
}

/// Whether a line is a label and then a whole row, as in `out: 1 2`, or has Fortran's stars for it.
fn ends_as_row(line: &Line, delimiter: Delimiter, width: usize) -> bool {
    let is_mark = |byte: &u8| b":=".contains(byte);
    let cells = sample(line, delimiter).into_iter().flat_map(|cell| cell.split(is_mark));
    let cells: Vec<_> = cells.map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
    let is_starred = |cell: &&[u8]| cell.iter().all(|&byte| byte == b'*');
    let Some(last) = cells.len().checked_sub(width).map(|start| &cells[start..]) else {
        return false;
    };
    // Above one column, "Run 3" is a title.
    let is_title = width == 1 && !line.text.iter().any(is_mark) && !last[0].contains(&b'.');
    is_row(last) && !is_title || cells.len() == width && cells.iter().all(is_starred)
}

/// How many decimal fractions a line has, even if they touch or have labels: `x=0.5-1.5`.
fn fractions(line: &Line) -> usize {
    let start = &line.text[..line.text.len().min(1 << 16)];
    let words = start.split(|&byte| !(byte.is_ascii_alphanumeric() || b"._".contains(&byte)));
    let is_fraction = |word: &&[u8]| {
        let mantissa = word.strip_suffix(b"e").or(word.strip_suffix(b"E")).unwrap_or(word);
        mantissa.contains(&b'.') && number::is_numeral(mantissa)
    };
    words.filter(is_fraction).count()
}

fn has_lone_fraction(line: &Line) -> bool {
    sample(line, likeliest(line))
        .iter()
        .any(|cell| cell.contains(&b'.') && number::is_numeral(cell))
}

fn likeliest(line: &Line) -> Delimiter {
    line.delimiters().next().unwrap_or(Delimiter::Space)
}

fn first_fault(line: &Line, delimiter: Delimiter, advice: &str) -> Error {
    let mut cells = line.cells(delimiter);
    let odd = cells.find(|cell| !cell.is_empty() && number::parse(cell).is_none());
    line.fault(format_args!("{}{advice}", number::complaint(odd.unwrap_or_default())))
}
