//! The columns that label a table's rows, as pandas and R write them.

use super::{
    lines::{Delimiter, Line, Lines},
    margins,
    number::{self, is_count, is_row},
};

/// This many rows must bear out a first column that the header does not mention.
const SAMPLE_LEN: usize = 100;

pub(super) struct Labels<'a> {
    /// How many columns they take.
    pub columns: usize,
    /// How many follow them.
    pub width: usize,
    pub rows: Lines<'a>,
}

/// If `header` shows that the lines `below` it start with labels.
pub(super) fn find<'a>(
    header: &Line<'a>,
    below: Lines<'a>,
    delimiter: Delimiter,
) -> Option<Labels<'a>> {
    let (names, first) = (header.sample(delimiter), { below }.next()?);
    let labels = |columns: usize, rows: Lines<'a>| {
        let row = { rows }.next()?.sample(delimiter);
        let (labels, values) = row.split_at_checked(columns)?;
        let values = without_trailing(values);
        let is_labelled = labels.iter().all(|label| !label.is_empty()) && is_row(values);
        is_labelled.then_some(Labels { columns, width: values.len(), rows })
    };
    let is_unnamed = |&(k, name): &(usize, &&[u8])| {
        k == 0 && name.is_empty() || *name == b"Unnamed: 0" || name.starts_with(b"Unnamed: 0.")
    };
    let unnamed = names.iter().enumerate().take_while(is_unnamed).count();
    if unnamed > 0 {
        let names = without_trailing(&names[unnamed..]);
        return labels(unnamed, below).filter(|x| x.width == names.len() && are_names(names));
    }
    if !is_count(names.iter().copied()) && (is_row(&names) || margins::could_be_data(header)) {
        return None;
    }
    if delimiter == Delimiter::Space && header.text.starts_with(b" ") {
        // pandas gives the name of the index a line of its own.
        let mut rows = below;
        if matches!(first.sample(delimiter)[..], [name] if is_word(first, name)) {
            rows.next();
        }
        let columns = { rows }.next().and_then(|row| left_of_header(header, &row));
        if let Some(found) = columns.and_then(|columns| labels(columns, rows)) {
            return Some(found);
        }
    }
    // Sampling cuts a very wide header and its rows to one length.
    let is_short = || first.cells(delimiter).count() == header.cells(delimiter).count() + 1;
    labels(1, below).filter(|_| {
        are_names(&names) && has_row_names(header, &names, below, delimiter) && is_short()
    })
}

/// A delimiter may end a line.
fn without_trailing<'c, 'a>(cells: &'c [&'a [u8]]) -> &'c [&'a [u8]] {
    &cells[..cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)]
}

fn are_names(cells: &[&[u8]]) -> bool {
    let is_name = |cell: &&[u8]| !cell.is_empty() && !number::is_value(cell);
    cells.iter().all(is_name) || is_count(cells.iter().copied())
}

fn is_word(line: Line, cell: &[u8]) -> bool {
    !number::is_value(cell) && !margins::has_number(line.file, cell)
}

/// How many words of `row` lie to the left of a header whose names end where its values do.
fn left_of_header(header: &Line, row: &Line) -> Option<usize> {
    let indent = header.head().iter().take_while(|&&byte| byte == b' ').count();
    let (names, words) = (word_ends(header), word_ends(row));
    let (labels, values) = words.split_at(words.partition_point(|&end| end < indent));
    let is_aligned =
        values.last() == names.last() && values.iter().all(|end| names.binary_search(end).is_ok());
    // One label may be a count. A fraction, or a second number, is more likely to be data.
    let cells = row.cells(Delimiter::Space).take(labels.len());
    let is_count = |cell: &[u8]| labels.len() == 1 && cell.iter().all(u8::is_ascii_digit);
    let is_label = |(k, cell): (usize, &[u8])| {
        !number::is_numeral(cell) || k > 0 && !cell.contains(&b'.') || is_count(cell)
    };
    (is_aligned && !labels.is_empty() && cells.enumerate().all(is_label)).then_some(labels.len())
}

/// In characters.
fn word_ends(line: &Line) -> Vec<usize> {
    let chars: Vec<_> = String::from_utf8_lossy(line.head()).chars().chain([' ']).collect();
    (1..chars.len()).filter(|&k| chars[k] == ' ' && chars[k - 1] != ' ').collect()
}

/// R's header has no cell for the row names. A title may have as many words by chance, so the
/// first column must also stand out from the others.
fn has_row_names(header: &Line, names: &[&[u8]], rows: Lines, delimiter: Delimiter) -> bool {
    let is_numbered = |(k, name): (usize, &&[u8])| matches!(name, [b'V' | b'X', digits @ ..] if digits == (k + 1).to_string().as_bytes());
    let is_surely_header =
        names.iter().enumerate().all(is_numbered) || delimiter == Delimiter::Tab && names.len() > 1;
    let is_quoted = |line: &Line| line.text.starts_with(b"\"");
    let quotes = |line: &Line| line.head().iter().filter(|&&byte| byte == b'"').count();
    rows.take(SAMPLE_LEN).enumerate().all(|(k, row)| {
        let label = row.cells(delimiter).next().unwrap_or_default();
        is_quoted(header) && is_quoted(&row) && quotes(&row) == 2
            || label.first().is_some_and(u8::is_ascii_alphabetic) && !number::is_value(label)
            || is_surely_header && label == (k + 1).to_string().as_bytes()
    })
}
