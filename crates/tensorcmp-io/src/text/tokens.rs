//! Lines as one run of brackets and words, for arrays that are printed across them.

use tensorcmp::{Error, Result, Value};

use super::{
    lines::{Line, Lines},
    number,
};
use crate::error::excerpt;

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    line: Line<'a>,
    /// What is left of that line.
    rest: &'a [u8],
    below: Lines<'a>,
}

impl<'a> Tokens<'a> {
    /// From byte `start` of a line on.
    pub(super) fn new(line: Line<'a>, start: usize, below: Lines<'a>) -> Self {
        Self { line, rest: &line.text[start..], below }
    }

    /// The next byte that is not white space.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.line.file.trim_start(self.rest);
            if let Some(&byte) = self.rest.first() {
                return Some(byte);
            }
            self.line = self.below.next()?;
            self.rest = self.line.text;
        }
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_there = self.peek().is_some() && self.rest.starts_with(text.as_bytes());
        if is_there {
            self.line.file.reading(&self.rest[..text.len()]);
            self.rest = &self.rest[text.len()..];
        }
        is_there
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.misplaced(format_args!("{text:?}"))) }
    }

    /// It is empty if a bracket or another mark comes next.
    pub(super) fn word(&mut self) -> &'a [u8] {
        self.peek();
        let ends = |byte| matches!(byte, 0..=b' ' | b'[' | b']' | b'(' | b')' | b',' | b'=');
        let word;
        (word, self.rest) = self.line.file.split(self.rest, ends);
        word
    }

    /// The value of the word that was just read.
    pub(super) fn value(&mut self, word: &[u8]) -> Result<Value> {
        match number::parse(word) {
            Some((value, _)) => Ok(value),
            None if word.is_empty() => Err(self.misplaced("a number")),
            None => Err(self.fault(number::complaint(word))),
        }
    }

    /// For what comes next, in place of what is `wanted`.
    pub(super) fn misplaced(&mut self, wanted: impl std::fmt::Display) -> Error {
        match self.peek().map(|_| excerpt(self.rest)) {
            None => self.fault(format_args!("the text is cut short where {wanted} should be")),
            Some(found) if found.starts_with("...") => self.fault(number::complaint(b"...")),
            Some(found) => self.fault(format_args!("{found:?} is where {wanted} should be")),
        }
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> Error {
        self.line.fault(cause)
    }
}
