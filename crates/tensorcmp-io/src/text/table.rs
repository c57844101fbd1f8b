//! Finding the numbers in a text: where they start, what separates them, and which columns count.

use tensorcmp::{Error, Result};

use super::{
    labels::{self, Labels},
    lines::{Delimiter, Line, Lines, MAX_LINES_ABOVE},
    margins::{self, IF_A_TITLE},
    number::{self, is_row},
};
use crate::{
    contents::Contents,
    error::{excerpt, invalid},
    spill::Spill,
};

pub(super) struct Table<'a> {
    /// From the first row of numbers on.
    pub rows: Lines<'a>,
    pub delimiter: Delimiter,
    /// The number of names in the line above the rows.
    pub names: usize,
    /// The lines above the rows, but for a header that is known to be one.
    titles: Vec<Line<'a>>,
    pub header: Option<Line<'a>>,
    /// How many columns label the rows, as pandas' index does.
    labels: usize,
    /// The columns that only indent or align, in rising order.
    pub spacers: Vec<usize>,
    /// One beyond the last column that the header names.
    named_end: usize,
}

/// The cells of a row.
pub(super) struct Counts {
    pub values: usize,
    /// The empty ones at its end.
    pub trailing: usize,
}

impl<'a> Table<'a> {
    pub(super) fn find(mut lines: Lines<'a>) -> Result<Self> {
        let mut above: Vec<Line> = Vec::new();
        while let (rows, Some(line)) = (lines, lines.next()) {
            for delimiter in line.delimiters() {
                if let Some(Labels { columns, width, rows }) = labels::find(&line, lines, delimiter)
                {
                    return Ok(Self {
                        rows,
                        delimiter,
                        names: width,
                        titles: above,
                        header: Some(line),
                        labels: columns,
                        spacers: Vec::new(),
                        named_end: columns + width,
                    });
                }
                let cells = line.sample(delimiter);
                if is_row(&cells) {
                    return Self::starting(rows, delimiter, &cells, above);
                }
            }
            above.push(line);
            if above.len() > MAX_LINES_ABOVE {
                break;
            }
        }
        // The last line that has a value is the likeliest to have been meant as a row.
        let has_value =
            |line: &&Line| line.sample(likeliest(line)).iter().any(|c| number::is_value(c));
        let row = above.iter().rfind(has_value);
        let fault = row.map(|line| first_fault(line, likeliest(line), ""));
        Err(fault.unwrap_or_else(|| invalid("it is text, but has no row of numbers")))
    }

    fn starting(
        rows: Lines<'a>,
        delimiter: Delimiter,
        first: &[&[u8]],
        above: Vec<Line<'a>>,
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
            let is_wider = width == 1 && likeliest(line) != delimiter && has_lone_fraction(line);
            if is_wider || margins::is_odd_row(line, width) {
                return Err(first_fault(line, likeliest(line), IF_A_TITLE));
            }
            let mut cells = line.sample(delimiter);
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
            let has_label = values >= width && (width > 1 || line.head().contains(&b'.'));
            let could_be_row = starts_as_row || is_all_values || has_label || cells.len() == width;
            if could_be_row && 2 * values >= cells.len() {
                return Err(first_fault(line, delimiter, IF_A_TITLE));
            }
        }
        let header = above.last().map(|line| line.sample(delimiter)).unwrap_or_default();
        let is_named = |column: usize| header.get(column).is_some_and(|name| !name.is_empty());
        let names = (0..header.len()).filter(|&column| is_named(column)).count();
        // One name may be a title.
        let is_named = |column| names > 1 && is_named(column);
        let start = first.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
        let end = first.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        let spacers = 0..if delimiter == Delimiter::Tab { end } else { start };
        let spacers = spacers.filter(|&k| first[k].is_empty() && !is_named(k)).collect();
        let named_end = (0..header.len()).rfind(|&k| is_named(k)).map_or(0, |last| last + 1);
        Ok(Self {
            rows,
            delimiter,
            names,
            titles: above,
            header: None,
            labels: 0,
            spacers,
            named_end,
        })
    }

    /// Enters what lies above the rows and to their left.
    pub(super) fn account(&self, contents: &mut Contents, spill: &mut Spill) -> Result<()> {
        margins::add_titles(&self.titles, contents, spill)?;
        self.header.iter().try_for_each(|header| margins::add_header(header, contents))?;
        let has_number = |line: Line| {
            let mut labels = line.cells(self.delimiter).take(self.labels);
            labels.any(|label| margins::has_number(line.file, label))
        };
        match self.labels {
            0 => Ok(()),
            _ if !{ self.rows }.any(has_number) => Ok(()),
            1 => contents.pass_over("column 1", "it labels the rows"),
            last => contents.pass_over(format!("columns 1 to {last}"), "they label the rows"),
        }
    }

    /// Tabs in some rows and spaces in others are all white space, as for `numpy.loadtxt`.
    fn is_spaced(&self, line: &Line) -> bool {
        let has_space = |text| line.file.has(text, |byte| byte == b' ');
        self.delimiter == Delimiter::Tab
            && self.labels == 0
            && has_space(line.text)
            && line.cells(Delimiter::Tab).any(has_space)
    }

    /// Whether an empty cell between values was taken for alignment.
    pub(super) fn has_gaps(&self) -> bool {
        self.spacers.last().is_some_and(|&last| last >= self.spacers.len())
    }

    /// Hands over the cells that should be numbers.
    pub(super) fn row(
        &self,
        line: &Line<'a>,
        mut take: impl FnMut(&'a [u8]) -> Result<()>,
    ) -> Result<Counts> {
        let (delimiter, mut spacers) = match self.is_spaced(line) {
            true => (Delimiter::Space, &[][..]),
            false => (self.delimiter, &self.spacers[..]),
        };
        let (mut values, mut trailing) = (0, 0);
        for (column, cell) in line.cells(delimiter).enumerate().skip(self.labels) {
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
                _ if cell.is_empty() && column >= self.named_end && values > 0 => trailing += 1,
                _ if cell.is_empty() || trailing > 0 => {
                    return Err(line.fault(number::complaint(b"")));
                }
                _ => {
                    take(cell)?;
                    values += 1;
                }
            }
        }
        Ok(Counts { values, trailing })
    }
}

/// Whether a line is a label and then a whole row, as in `out: 1 2`, or has Fortran's stars for it.
fn ends_as_row(line: &Line, delimiter: Delimiter, width: usize) -> bool {
    let is_mark = |byte: &u8| b":=".contains(byte);
    let line = &Line { text: line.head(), ..*line };
    let cells = line.sample(delimiter).into_iter().flat_map(|cell| {
        let is_time = number::is_date_or_time(cell);
        cell.split(move |byte| is_mark(byte) && !is_time)
    });
    let cells: Vec<_> = cells.map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
    let is_starred = |cell: &&[u8]| cell.iter().all(|&byte| byte == b'*');
    let Some(last) = cells.len().checked_sub(width).map(|start| &cells[start..]) else {
        return false;
    };
    // Above one column, "Run 3" is a title.
    let is_title = width == 1 && !line.head().iter().any(is_mark) && !last[0].contains(&b'.');
    is_row(last) && !is_title || cells.len() == width && cells.iter().all(is_starred)
}

/// How many decimal fractions a line has, even if they touch or have labels: `x=0.5-1.5`.
fn fractions(line: &Line) -> usize {
    let words = line.head().split(|&byte| !(byte.is_ascii_alphanumeric() || b"._".contains(&byte)));
    let is_fraction = |word: &&[u8]| {
        let mantissa = word.strip_suffix(b"e").or(word.strip_suffix(b"E")).unwrap_or(word);
        mantissa.contains(&b'.') && number::is_numeral(mantissa)
    };
    words.filter(is_fraction).count()
}

fn has_lone_fraction(line: &Line) -> bool {
    line.sample(likeliest(line)).iter().any(|cell| cell.contains(&b'.') && number::is_numeral(cell))
}

fn likeliest(line: &Line) -> Delimiter {
    line.delimiters().next().unwrap_or(Delimiter::Space)
}

fn first_fault(line: &Line, delimiter: Delimiter, advice: &str) -> Error {
    let mut cells = line.cells(delimiter);
    let odd = cells.find(|cell| !cell.is_empty() && number::parse(cell).is_none());
    line.fault(format_args!("{}{advice}", number::complaint(odd.unwrap_or_default())))
}
