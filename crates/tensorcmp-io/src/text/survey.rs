//! A first pass over a table, which finds its shape and type, and refuses what is ambiguous.

use tensorcmp::{DType, Result, Value};

use super::{
    lines::{Delimiter, Line},
    number::{self, Mark, is_count},
    padding::Padding,
    table::{Counts, Table},
};
use crate::{encode::Demands, error::excerpt};

/// A cell to show in a message.
type Example<'a> = Option<(Line<'a>, &'a [u8])>;

#[derive(Default)]
pub(super) struct Survey<'a> {
    rows: usize,
    width: usize,
    count: usize,
    integers: usize,
    demands: Demands,
    /// An integer that f64 would round.
    inexact: Example<'a>,
    /// The first cell with each [`Mark`].
    marks: [Example<'a>; 4],
    /// Some row starts at the very start of its line.
    has_flush_row: bool,
    pub padding: Padding<'a>,
}

impl<'a> Survey<'a> {
    /// `wanted` is the number of elements in the shape that the user gave. With one, rows may
    /// differ in length, and it settles some doubts. So does `dtype`, as bools have no fractions.
    pub(super) fn of(
        table: &mut Table<'a>,
        wanted: Option<usize>,
        dtype: Option<DType>,
    ) -> Result<Self> {
        let may_have_fractions = dtype != Some(DType::Bool) || wanted.is_some();
        let is_one_column = may_have_fractions && settle_lone_commas(table, wanted)?;
        let mut survey = Self::default();
        for line in table.rows.every() {
            if line.is_empty() {
                survey.padding.add_empty(line, table.delimiter);
                continue;
            }
            survey.has_flush_row |= !line.text.starts_with(b" ");
            let mut previous: &[u8] = &[];
            let Counts { values: width, trailing } = table.row(&line, |cell| {
                if table.delimiter == Delimiter::Comma {
                    check_not_split(&line, std::mem::replace(&mut previous, cell), cell)?;
                }
                survey.add(line, cell)
            })?;
            let empty_row = survey.padding.add_row(survey.rows == 0, trailing);
            let is_among_rows =
                survey.rows > 0 || table.names == width || width == 1 && table.names == 0;
            let is_gap = |empty: Line| empty.cells(table.delimiter).count() == width;
            if is_among_rows && wanted.is_none() && empty_row.is_some_and(is_gap) {
                return Err(Padding::gap_above(&line));
            }
            if survey.rows == 0 {
                survey.width = width;
            } else if width != survey.width && wanted.is_none() {
                return Err(line.fault(format_args!(
                    "it has {width} values, but the rows above have {}; \
                     give the shape if the rows do not matter",
                    survey.width
                )));
            }
            survey.rows += 1;
        }
        if survey.width == 1 && wanted.is_none() {
            survey.padding.check_column()?;
        }
        let is_doubtful =
            table.delimiter == Delimiter::Space && survey.width == 1 && !is_one_column;
        survey.check_marks(is_doubtful)?;
        survey.check_first_row(table, wanted)?;
        Ok(survey)
    }

    fn add(&mut self, line: Line<'a>, cell: &'a [u8]) -> Result<()> {
        let (value, mark) =
            number::parse(cell).ok_or_else(|| line.fault(number::complaint(cell)))?;
        self.marks[mark as usize].get_or_insert((line, cell));
        self.count += 1;
        self.integers += usize::from(matches!(value, Value::Int(_)));
        self.demands.add(value);
        if self.demands.has_wide_integer {
            self.inexact.get_or_insert((line, cell));
        }
        Ok(())
    }

    /// In a column of single numbers, a comma `is_doubtful`: it may as well start a second column.
    fn check_marks(&self, is_doubtful: bool) -> Result<()> {
        let [_, point, comma, thousands] = self.marks;
        let ((line, cell), cause) = match (point, comma, thousands) {
            (Some((line, cell)), Some(comma), _) | (Some((line, cell)), _, Some(comma)) => {
                let (cell, line) = (excerpt(cell), line.number);
                (comma, format!("has a comma, but {cell:?} on line {line} has a decimal point"))
            }
            (_, Some(comma), _) if is_doubtful => (comma, ONE_OR_TWO.into()),
            (_, None, Some(comma)) => {
                (comma, "is ambiguous: its comma could be decimal, or mark thousands".into())
            }
            _ => return Ok(()),
        };
        Err(line.fault(format_args!("{:?} {cause}; write numbers as 1234.5", excerpt(cell))))
    }

    fn check_first_row(&mut self, table: &mut Table<'a>, wanted: Option<usize>) -> Result<()> {
        let Some(first) = { table.rows }.next() else { return Ok(()) };
        if table.has_gaps() && self.rows == 1 {
            return Err(first.fault(number::complaint(b"")));
        }
        let may_be_header =
            table.names == 0 && self.rows > 1 && is_count(first.cells(table.delimiter));
        // Among other integers, or in what `printf` writes, a count is ordinary data.
        let is_aligned_as_header = first.text.starts_with(b" ") && self.has_flush_row;
        let is_like_pandas = table.delimiter != Delimiter::Space || is_aligned_as_header;
        let is_suspect = may_be_header && is_like_pandas && self.integers == self.width;
        if may_be_header && wanted == Some(self.count - self.width) {
            table.header = table.rows.next();
        } else if is_suspect && wanted.is_none() {
            return Err(first.fault(
                "it is ambiguous: 0, 1 and so on could be values, or a header of column numbers, \
                 as pandas writes; give the shape, or save it with header=False",
            ));
        }
        Ok(())
    }

    /// As `numpy.loadtxt` has it: one row or one column is a vector.
    pub(super) fn shape(&self) -> Vec<usize> {
        if self.rows == 1 || self.width == 1 {
            vec![self.count]
        } else {
            vec![self.rows, self.width]
        }
    }

    pub(super) fn dtype(&self) -> Result<DType> {
        self.demands.dtype().ok_or_else(|| {
            let (line, cell) = self.inexact.expect("only such an integer rules out a float");
            line.fault(format_args!(
                "no element type holds {:?} and all the other numbers exactly",
                excerpt(cell)
            ))
        })
    }
}

const ONE_OR_TWO: &str =
    "is ambiguous: it could be two integers, or one number with a decimal comma";

/// Where every line is like `1,5`, decides between two columns and one. Returns whether it is one.
fn settle_lone_commas(table: &mut Table, wanted: Option<usize>) -> Result<bool> {
    if table.delimiter != Delimiter::Comma || table.names > 1 {
        return Ok(false);
    }
    let (mut rows, mut shows_fraction) = (0, false);
    for line in table.rows {
        let text = line.text.trim_ascii();
        let Some((_, Mark::Comma | Mark::CommaOrThousands)) = number::parse(text) else {
            return Ok(false);
        };
        // Nobody writes the integers -0, 05 or 25e+00.
        let fraction = text.rsplit(|&byte| byte == b',').next().unwrap_or_default();
        shows_fraction |= text.starts_with(b"-0,")
            || matches!(fraction, [b'0', _, ..] | [_, b'0'..=b'9', .., b'e' | b'E', _, _, _]);
        rows += 1;
    }
    match ({ table.rows }.next(), wanted.map_or(shows_fraction, |wanted| wanted == rows)) {
        (_, true) => {
            table.delimiter = Delimiter::Space;
            Ok(true)
        }
        (Some(first), false) if wanted.is_none() => Err(first.fault(format_args!(
            "{:?} {ONE_OR_TWO}; give the shape, or add a header with two names",
            excerpt(first.text.trim_ascii())
        ))),
        _ => Ok(false),
    }
}

/// `1,050` is no pair of integers, unless both are padded to one width.
fn check_not_split(line: &Line, before: &[u8], cell: &[u8]) -> Result<()> {
    let is_integer = |cell: &[u8]| cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    let is_padded = matches!(cell, [b'0', b'0'..=b'9', ..]);
    if is_padded && (1..cell.len()).contains(&before.len()) && is_integer(before) {
        return Err(line.fault(format_args!(
            "\"{},{}\" is ambiguous: its comma could separate values, be decimal, or mark \
             thousands; write numbers as 1234.5",
            excerpt(before),
            excerpt(cell)
        )));
    }
    Ok(())
}
