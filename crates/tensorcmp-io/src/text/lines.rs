//! Text as lines without their comments, and lines as cells.

use memchr::{memchr2, memchr3};
use tensorcmp::Error;

use super::{decoded::Text, hash};
use crate::error::invalid;

/// This many bytes of a line show what kind of line it is.
const HEAD_LEN: usize = 1 << 16;

/// So do this many cells.
const SAMPLE_LEN: usize = 1000;

/// Of titles and headers. Comments do not count.
pub(super) const MAX_LINES_ABOVE: usize = 1000;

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
    pub file: &'a Text,
    /// From 1.
    pub number: usize,
    pub text: &'a [u8],
    pub comment: &'a [u8],
}

/// The lines that hold more than a comment or empty cells.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    file: &'a Text,
    rest: &'a [u8],
    number: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(file: &'a Text) -> Self {
        // DOS marks the end of a file.
        Self { file, rest: file.bytes().strip_suffix(b"\x1a").unwrap_or(file.bytes()), number: 0 }
    }

    /// The empty lines too.
    pub(super) fn every(mut self) -> impl Iterator<Item = Line<'a>> {
        std::iter::from_fn(move || self.next_of_any_kind())
    }

    fn next_of_any_kind(&mut self) -> Option<Line<'a>> {
        let (file, all) = (self.file, Some(self.rest).filter(|rest| !rest.is_empty())?);
        let mut from = 0;
        let (text, rest) = loop {
            let (text, rest) =
                all.split_at(from + file.split_where(&all[from..], find_mark).0.len());
            let is_end = match rest {
                [b'#', ..] => hash::starts_comment(text, rest),
                [b'/', after @ ..] => after.starts_with(b"/"),
                [b'%', ..] => from == 0 && !file.has(text, is_filling),
                _ => true,
            };
            if is_end {
                break (text, rest);
            }
            // Each `#` of a run would ask the same question.
            from = text.len() + file.split(rest, |byte| byte != rest[0]).0.len();
        };
        let (comment, rest) = file.split(rest, |byte| matches!(byte, b'\n' | b'\r'));
        self.rest = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or(rest);
        self.number += 1;
        Some(Line { file, number: self.number, text, comment })
    }
}

/// The first byte that ends a line, or may start a comment.
fn find_mark(text: &[u8]) -> Option<usize> {
    let first = memchr3(b'\n', b'\r', b'#', text);
    memchr2(b'/', b'%', &text[..first.unwrap_or(text.len())]).or(first)
}

/// Whether a byte makes a line more than empty cells.
fn is_filling(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !b",;\"".contains(&byte)
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    fn next(&mut self) -> Option<Line<'a>> {
        std::iter::from_fn(|| self.next_of_any_kind()).find(|line| !line.is_empty())
    }
}

impl<'a> Line<'a> {
    /// Whether it has no cells, or only empty ones.
    pub(super) fn is_empty(&self) -> bool {
        !self.file.has(self.text, is_filling)
    }

    pub(super) fn head(&self) -> &'a [u8] {
        let head = &self.text[..self.text.len().min(HEAD_LEN)];
        if self.file.reading(head) { head } else { &[] }
    }

    /// The delimiters that this line may have, likeliest first.
    pub(super) fn delimiters(&self) -> impl Iterator<Item = Delimiter> + use<'a> {
        let head = self.head();
        let marks = [Delimiter::Semicolon, Delimiter::Tab, Delimiter::Comma].into_iter();
        marks.filter(|&mark| head.contains(&(mark as u8))).chain([Delimiter::Space])
    }

    /// Each cell, without the spaces and quotes around it.
    pub(super) fn cells(&self, delimiter: Delimiter) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (file, mut rest) = (self.file, Some(self.text));
        std::iter::from_fn(move || {
            let (cell, after) = match delimiter {
                Delimiter::Space => {
                    let text = Some(file.trim_start(rest?)).filter(|text| !text.is_empty())?;
                    split(file, text, |byte| byte.is_ascii_whitespace())
                }
                _ => split(file, rest?, |byte| byte == delimiter as u8),
            };
            rest = after.get(1..);
            let cell = trim(cell);
            Some(if let [b'"', inside @ .., b'"'] = cell { trim(inside) } else { cell })
        })
    }

    pub(super) fn sample(&self, delimiter: Delimiter) -> Vec<&'a [u8]> {
        self.cells(delimiter).take(SAMPLE_LEN).collect()
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> Error {
        invalid(format!("line {}: {cause}", self.number))
    }
}

/// Splits before the first delimiter that is outside quotes.
#[inline]
fn split<'a>(
    file: &Text,
    text: &'a [u8],
    is_delimiter: impl Fn(u8) -> bool,
) -> (&'a [u8], &'a [u8]) {
    let mut is_quoted = false;
    file.split(text, |byte| {
        is_quoted ^= byte == b'"';
        !is_quoted && is_delimiter(byte)
    })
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
