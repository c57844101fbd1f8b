//! Text as lines without their comments, and lines as cells.

use tensorcmp::{Error, unstable::Watcher};

use crate::{error::invalid, mapping::Mapping};

/// A whole tensor may be on one line, so the search for its end goes a piece at a time.
const PIECE_LEN: usize = 256;

/// What a `#` starts in a spreadsheet's cell that has no value, and in old Windows' NaN.
const NOT_COMMENTS: [&str; 13] = [
    "N/A", "DIV/0!", "NUM!", "VALUE!", "REF!", "NAME?", "NULL!", "NV", "INF", "IND", "QNAN",
    "SNAN", "ZAHL!",
];

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Delimiter {
    Semicolon = b';',
    Tab = b'\t',
    Comma = b',',
    /// Any run of white space.
    Space = b' ',
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    file: &'a Mapping,
    /// From 1.
    pub number: usize,
    pub text: &'a [u8],
    /// The longest line of empty cells since the line before.
    empty_above: &'a [u8],
}

/// The lines that hold more than a comment or empty cells.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    file: &'a Mapping,
    rest: &'a [u8],
    number: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(file: &'a Mapping) -> Self {
        let text = file.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(file.bytes());
        // DOS marks the end of a file.
        Self { file, rest: text.strip_suffix(b"\x1a").unwrap_or(text), number: 0 }
    }

    /// The first place from `start` on where `wanted` holds, or the end.
    fn position_from(&self, start: usize, wanted: impl Fn(u8) -> bool) -> usize {
        let mut pieces = self.rest[start..].chunks(PIECE_LEN).enumerate();
        let found = pieces.find_map(|(k, piece)| {
            self.file.reading(piece);
            piece.iter().position(|&byte| wanted(byte)).map(|at| start + k * PIECE_LEN + at)
        });
        found.unwrap_or(self.rest.len())
    }

    fn next_text(&mut self) -> &'a [u8] {
        let is_break = |byte| matches!(byte, b'\n' | b'\r');
        let mut from = 0;
        let end = loop {
            let at = self.position_from(from, |byte| is_break(byte) || matches!(byte, b'#' | b'/'));
            match self.rest[at..] {
                [b'#', ..] if !is_comment(&self.rest[at + 1..]) => from = at + 1,
                [b'/'] | [b'/', ..=b'.' | b'0'.., ..] => from = at + 1,
                _ => break at,
            }
        };
        let (text, rest) = (&self.rest[..end], &self.rest[self.position_from(end, is_break)..]);
        self.rest = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or(rest);
        self.number += 1;
        text
    }
}

fn is_comment(after_hash: &[u8]) -> bool {
    // An error in any language, such as `#WERT!`, or a cell too narrow for its number.
    let past = |skipped: fn(&u8) -> bool| {
        let len = after_hash.iter().take(32).take_while(|byte| skipped(byte)).count();
        if len > 0 { &after_hash[len..] } else { &[] }
    };
    let is_error = matches!(
        past(u8::is_ascii_uppercase),
        [b'!' | b'?'] | [b'!' | b'?', b',' | b';' | ..b' ', ..]
    );
    let is_too_narrow =
        matches!(past(|&byte| byte == b'#'), [b',' | b';' | b'\t', b'0'..=b'9' | b'-' | b'#', ..]);
    !is_error
        && !is_too_narrow
        && !NOT_COMMENTS
            .iter()
            .filter_map(|word| after_hash.strip_prefix(word.as_bytes()))
            .any(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic))
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    fn next(&mut self) -> Option<Line<'a>> {
        let mut empty_above: &[u8] = &[];
        while !self.rest.is_empty() {
            let text = self.next_text();
            let is_filler = |byte: &&u8| byte.is_ascii_whitespace() || b",;\"".contains(byte);
            match text.iter().find(|byte| !is_filler(byte)) {
                None if text.len() > empty_above.len() => empty_above = text,
                None | Some(b'%') => {}
                Some(_) => {
                    return Some(Line { file: self.file, number: self.number, text, empty_above });
                }
            }
        }
        None
    }
}

impl<'a> Line<'a> {
    /// The delimiters that this line may have, likeliest first.
    pub(super) fn delimiters(&self) -> impl Iterator<Item = Delimiter> + use<'a> {
        let start = &self.text[..self.text.len().min(1 << 16)];
        let marks = [Delimiter::Semicolon, Delimiter::Tab, Delimiter::Comma].into_iter();
        marks.filter(|&mark| start.contains(&(mark as u8))).chain([Delimiter::Space])
    }

    /// Each cell, without the spaces and quotes around it.
    pub(super) fn cells(&self, delimiter: Delimiter) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (file, mut rest) = (self.file, Some(self.text));
        std::iter::from_fn(move || {
            let (cell, after) = match delimiter {
                Delimiter::Space => {
                    let text = Some(rest?.trim_ascii_start()).filter(|text| !text.is_empty())?;
                    split(text, |byte| byte.is_ascii_whitespace())
                }
                _ => split(rest?, |byte| byte == delimiter as u8),
            };
            rest = after;
            file.reading(cell);
            let cell = trim(cell);
            Some(if let [b'"', inside @ .., b'"'] = cell { trim(inside) } else { cell })
        })
    }

    /// Whether a row of `width` empty cells lies just above, which is how pandas writes NaNs.
    pub(super) fn follows_empty_row(&self, delimiter: Delimiter, width: usize) -> bool {
        Self { text: self.empty_above, ..*self }.cells(delimiter).count() == width
            && !self.empty_above.is_empty()
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> Error {
        invalid(format!("line {}: {cause}", self.number))
    }
}

/// The text before the first delimiter that is outside quotes, and the text after it.
fn split(text: &[u8], is_delimiter: impl Fn(u8) -> bool) -> (&[u8], Option<&[u8]>) {
    let mut is_quoted = false;
    let end = text.iter().position(|&byte| {
        is_quoted ^= byte == b'"';
        !is_quoted && is_delimiter(byte)
    });
    end.map_or((text, None), |end| (&text[..end], Some(&text[end + 1..])))
}

fn trim(mut cell: &[u8]) -> &[u8] {
    const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
    loop {
        cell = cell.trim_ascii();
        match cell.strip_prefix(NO_BREAK_SPACE).or(cell.strip_suffix(NO_BREAK_SPACE)) {
            Some(shorter) => cell = shorter,
            None => return cell,
        }
    }
}
