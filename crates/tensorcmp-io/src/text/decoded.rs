//! A file as UTF-8, which is searched a piece at a time, as a whole tensor may be on one line.

use std::{cell::Cell, io::Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tensorcmp::{Result, unstable::Watcher};

use crate::{context::Context, gzip::drain, hints::Interrupt, mapping::Mapping, source::Source};

const PIECE_LEN: usize = 256;

const LEN_PER_LOOK: usize = 1 << 20;

pub(crate) struct Text {
    file: Mapping,
    interrupt: Interrupt,
    /// The bytes searched since the last look for an interrupt.
    searched: Cell<usize>,
}

/// Bytes that are not UTF-8 stay as they are, since replacing them could make two names equal.
fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes)
}

/// Enough of a file's text to recognise a format by.
pub(crate) fn head(source: &Source) -> Vec<u8> {
    let mut head = Vec::new();
    decode(source.head()).read_to_end(&mut head).expect("a slice can always be read");
    head
}

impl Text {
    /// Runs `parse` on the text of a file.
    pub(crate) fn read<T>(
        source: &Source,
        context: &mut Context,
        parse: impl FnOnce(&Self, &mut Context) -> Result<T>,
    ) -> Result<T> {
        let stream = decode(source.file.stream(0..source.file.len()));
        let file = context.spill.apart(source.file.name(), |spill| {
            drain(stream, |piece| spill.push(piece)).map(drop)
        })?;
        let text = Self { file, interrupt: context.hints.interrupt.clone(), searched: 0.into() };
        let parsed = parse(&text, context);
        // An interrupt ends every search early, so what was parsed then means nothing.
        text.interrupt.go_on().and(text.file.check()).and(parsed)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.file.bytes()
    }

    /// Says that this part is being read. Returns whether to go on.
    #[inline(always)]
    pub(crate) fn reading(&self, part: &[u8]) -> bool {
        self.file.reading(part);
        self.searched.set(self.searched.get() + part.len());
        self.searched.get() < LEN_PER_LOOK || self.look()
    }

    #[cold]
    fn look(&self) -> bool {
        self.interrupt.go_on().map(|()| self.searched.set(0)).is_ok()
    }

    /// Splits a part of the text before the first byte that is `wanted`, or at its end.
    #[inline]
    pub(crate) fn split<'a>(
        &self,
        part: &'a [u8],
        mut wanted: impl FnMut(u8) -> bool,
    ) -> (&'a [u8], &'a [u8]) {
        self.split_where(part, |piece| piece.iter().position(|&byte| wanted(byte)))
    }

    /// As [`Self::split`], with a faster way to `find` a byte that is far off.
    #[inline]
    pub(crate) fn split_where<'a>(
        &self,
        part: &'a [u8],
        mut find: impl FnMut(&[u8]) -> Option<usize>,
    ) -> (&'a [u8], &'a [u8]) {
        for (k, piece) in part.chunks(PIECE_LEN).enumerate() {
            let found = find(piece);
            if !self.reading(found.map_or(piece, |at| &piece[..=at])) {
                break;
            }
            if let Some(at) = found {
                return part.split_at(k * PIECE_LEN + at);
            }
        }
        (part, &[])
    }

    #[inline]
    pub(crate) fn trim_start<'a>(&self, part: &'a [u8]) -> &'a [u8] {
        match part {
            [b'!'..=u8::MAX, ..] => part,
            _ => self.split(part, |byte| !byte.is_ascii_whitespace()).1,
        }
    }

    pub(crate) fn has(&self, part: &[u8], wanted: impl FnMut(u8) -> bool) -> bool {
        !self.split(part, wanted).1.is_empty()
    }
}
