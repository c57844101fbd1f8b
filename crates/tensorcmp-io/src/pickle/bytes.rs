//! `bytes` and `bytearray`, in each form that a protocol gives them.

use std::ops::Range;

use tensorcmp::{Result, unstable::Watcher};

use super::{
    budget::Budget,
    objects::{Call, Id, Object, Pickle, malformed},
};
use crate::{mapping::Mapping, spill::Spill};

const PIECE_LEN: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) struct Bytes<'p> {
    file: &'p Mapping,
    pub(super) written: &'p [u8],
    /// Before protocol 3, they are written as text with a character for each.
    is_text: bool,
}

impl Pickle<'_> {
    pub(crate) fn bytes(&self, id: Id) -> Option<Bytes<'_>> {
        let id = match self.get(id) {
            Object::Call(Call {
                function: ("builtins", "bytearray"), arguments: &[id], ..
            }) => id,
            _ => id,
        };
        let (written, is_text) = match self.get(id) {
            Object::Bytes(bytes) => (bytes, false),
            Object::Call(Call {
                function: ("_codecs", "encode") | ("builtins", "bytes" | "bytearray"),
                arguments,
                ..
            }) => match *arguments {
                [] => (&[][..], false),
                [text, encoding] => match (self.get(text), self.word(encoding)?) {
                    (Object::Text(text), "latin1" | "latin-1") => (text, true),
                    _ => return None,
                },
                _ => return None,
            },
            _ => return None,
        };
        Some(Bytes { file: self.file, written, is_text })
    }

    /// As [`Self::bytes`], where only bytes can be meant. Python 2 kept them in a string.
    pub(super) fn data(&self, id: Id) -> Option<Bytes<'_>> {
        match self.get(id) {
            Object::Text(written) => Some(Bytes { file: self.file, written, is_text: false }),
            _ => self.bytes(id),
        }
    }
}

impl Bytes<'_> {
    /// Where they lie in the pickle's file, if they are written there as they are.
    pub(super) fn in_place(self) -> Option<Range<usize>> {
        let start = self.file.bytes().element_offset(self.written.first()?)?;
        (!self.is_text).then(|| start..start + self.written.len())
    }

    pub(crate) fn copy_to(self, spill: &mut Spill, budget: &Budget) -> Result<Range<usize>> {
        budget.check_decoded(spill)?;
        spill.add(|spill| self.decode(|piece| spill.push(piece)))
    }

    pub(super) fn decode(self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        // A piece may end in the first half of a character.
        let (mut decoded, mut lead) = (Vec::new(), None);
        for piece in self.written.chunks(PIECE_LEN).inspect(|piece| self.file.reading(piece)) {
            if !self.is_text {
                take(piece)?;
                continue;
            }
            decoded.clear();
            for &byte in piece {
                match (lead.take(), byte) {
                    (None, ..0x80) => decoded.push(byte),
                    (None, 0xc2 | 0xc3) => lead = Some(byte),
                    (Some(lead), 0x80..0xc0) => decoded.push(lead << 6 | byte & 0x3f),
                    _ => return Err(malformed()),
                }
            }
            take(&decoded)?;
        }
        lead.map_or(Ok(()), |_| Err(malformed()))
    }
}
