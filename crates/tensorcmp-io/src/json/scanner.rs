//! JSON's grammar, read in place. A copy of a scanner is a bookmark.
//!
//! It is written by hand because Python's `NaN` is not JSON, and since parsers round big integers.

use std::{collections::HashSet, fmt::Display};

use memchr::memchr2;
use tensorcmp::{Error, Result, Value};

use crate::{
    error::{TRUNCATED, excerpt, invalid},
    limits,
    text::{decoded::Text, number},
};

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pub text: &'a Text,
    rest: &'a [u8],
    /// It is at the start of JSON Lines, which are read as a list that has no brackets or commas.
    is_before_lines: bool,
}

/// A place in a list or an object.
pub(super) struct Items {
    /// `None` for JSON Lines.
    end: Option<u8>,
    /// How many have been started.
    pub count: usize,
}

impl Items {
    /// Moves to the next item, or past the end.
    #[inline]
    pub(super) fn next(&mut self, scanner: &mut Scanner) -> Result<bool> {
        match self.end {
            None if scanner.peek().is_none() => return Ok(false),
            Some(end) if scanner.eat(end) => return Ok(false),
            Some(_) if self.count > 0 => scanner.expect(b',')?,
            _ => {}
        }
        self.count += 1;
        Ok(true)
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a Text, has_lines: bool) -> Self {
        Self { text, rest: text.bytes(), is_before_lines: has_lines }
    }

    /// The first byte of the next value or mark.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        self.rest = self.text.trim_start(self.rest);
        if self.is_before_lines { Some(b'[') } else { self.rest.first().copied() }
    }

    #[inline]
    fn eat(&mut self, mark: u8) -> bool {
        let is_there = self.peek() == Some(mark) && self.text.reading(&self.rest[..1]);
        self.rest = &self.rest[usize::from(is_there)..];
        is_there
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark) {
            Ok(())
        } else {
            Err(self.misplaced(format_args!("{:?}", mark as char)))
        }
    }

    pub(super) fn expect_end(&mut self) -> Result<()> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.fault("more follows its value; name JSON Lines .jsonl")),
        }
    }

    pub(super) fn list(&mut self) -> Result<Items> {
        if std::mem::take(&mut self.is_before_lines) {
            return Ok(Items { end: None, count: 0 });
        }
        self.expect(b'[').map(|()| Items { end: Some(b']'), count: 0 })
    }

    /// Hands over each key, for `member` to read its value. Returns how many there are.
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<usize> {
        self.expect(b'{')?;
        let (mut items, mut keys) = (Items { end: Some(b'}'), count: 0 }, HashSet::new());
        while items.next(self)? {
            limits::check(items.count, limits::TENSORS, "keys in an object or more")?;
            let key = self.string()?;
            limits::check(key.len(), limits::PATH_LEN, "bytes in a key")?;
            if keys.contains(&key) {
                let key = excerpt(key.as_bytes());
                return Err(self.fault(format_args!("the key {key:?} is in its object twice")));
            }
            self.expect(b':')?;
            member(self, &key)?;
            keys.insert(key);
        }
        Ok(items.count)
    }

    /// A string as it is written, with its quotes and escapes.
    pub(super) fn quoted(&mut self) -> Result<&'a [u8]> {
        self.peek();
        let start = self.rest;
        self.expect(b'"')?;
        loop {
            self.rest = self.text.split_where(self.rest, |piece| memchr2(b'"', b'\\', piece)).1;
            let [b'\\', _, rest @ ..] = self.rest else { break };
            self.rest = rest;
        }
        self.expect(b'"').map(|()| &start[..start.len() - self.rest.len()])
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let quoted = self.quoted()?;
        limits::check(quoted.len(), limits::HEADER_LEN, "bytes in a string")?;
        serde_json::from_slice(quoted).map_err(|_| {
            self.fault(format_args!("the string {} is not valid Unicode text", excerpt(quoted)))
        })
    }

    /// A number or a flag, with its text. The value is `None` for `null`.
    #[inline]
    pub(super) fn word(&mut self) -> Result<(Option<Value>, &'a [u8])> {
        self.peek();
        let ends = |byte| matches!(byte, 0..=b' ' | b',' | b']' | b'}');
        let word;
        (word, self.rest) = self.text.split(self.rest, ends);
        let value = match number::as_text(word) {
            Some("") => return Err(self.misplaced("a value")),
            Some("null") => return Ok((None, word)),
            Some("true") => Some(Value::Int(1)),
            Some("false") => Some(Value::Int(0)),
            // JSON's integers are exact, so one that is too long is no float.
            Some(text) => number::plain(text).filter(|x| {
                matches!(x, Value::Int(_)) || text == "-0" || !number::is_integer(text)
            }),
            None => None,
        };
        Ok((Some(value.ok_or_else(|| self.fault(number::complaint(word)))?), word))
    }

    /// Moves past a value that lies in `depth` others.
    pub(super) fn skip(&mut self, depth: usize) -> Result<()> {
        limits::check(depth, limits::DEPTH, "levels of nesting or more")?;
        match self.peek() {
            Some(b'{') => self.object(|scanner, _| scanner.skip(depth + 1)).map(drop),
            Some(b'"') => self.quoted().map(drop),
            Some(b'[') => {
                let mut items = self.list()?;
                while items.next(self)? {
                    self.skip(depth + 1)?;
                }
                Ok(())
            }
            _ => self.word().map(drop),
        }
    }

    fn misplaced(&self, wanted: impl Display) -> Error {
        match self.rest {
            [] => invalid(format!("{TRUNCATED}: it ends where {wanted} should be")),
            rest => self.fault(format_args!("{:?} is where {wanted} should be", excerpt(rest))),
        }
    }

    pub(super) fn fault(&self, cause: impl Display) -> Error {
        let (all, mut line) = (self.text.bytes(), 1_usize);
        self.text.has(&all[..all.len() - self.rest.len()], |byte| {
            line += usize::from(byte == b'\n');
            false
        });
        invalid(format!("line {line}: {cause}"))
    }
}
