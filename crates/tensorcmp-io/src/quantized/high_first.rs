//! Two codes to a byte, of which the first is in the high bits.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Source, ViewExt, Watcher, vectorised},
};

use crate::{error::invalid, mapping::Mapping, stored::Part};

struct HighFirst {
    file: Arc<Mapping>,
    start: usize,
}

pub(super) fn high_nibbles_first(part: &Part, len: usize) -> Result<TensorView<'static>> {
    let bytes = part.plain_bytes()?;
    if len.div_ceil(2).next_multiple_of(part.stored.dtype.size()) != bytes.len() {
        return Err(invalid(format!("it has {} bytes for {len} codes of 4 bits", bytes.len())));
    }
    let source = HighFirst { file: part.file.clone(), start: bytes.start };
    TensorView::from_source(Arc::new(source), DType::U8, &[len])
}

impl Source for HighFirst {
    fn read(&self, range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        let mut bytes =
            self.file.read(self.start + range.start / 2..self.start + range.end.div_ceil(2));
        if range.start % 2 == 1 && !range.is_empty() {
            (codes[0], bytes) = (bytes[0] & 15, &bytes[1..]);
            codes = &mut codes[1..];
        }
        let (pairs, last) = codes.as_chunks_mut();
        vectorised(
            #[inline(always)]
            || {
                for (pair, &byte) in pairs.iter_mut().zip(bytes) {
                    *pair = ((u16::from(byte) << 8 | u16::from(byte) >> 4) & 0x0f0f).to_le_bytes();
                }
            },
        );
        last.iter_mut().zip(bytes.last()).for_each(|(code, byte)| *code = byte >> 4);
        self.file.check()
    }

    fn read_nibbles(&self, range: Range<usize>, pairs: &mut [u8]) -> Option<Result<()>> {
        let bytes = self.file.read(self.start + range.start / 2..self.start + range.end / 2);
        let words = pairs.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0);
        vectorised(
            #[inline(always)]
            || {
                for (out, &word) in words {
                    let word = u32::from_le_bytes(word);
                    *out = (word >> 4 & 0x0f0f_0f0f | word << 4 & 0xf0f0_f0f0).to_le_bytes();
                }
            },
        );
        Some(self.file.check())
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        Some((self.file.bytes().as_ptr().wrapping_add(self.start + index / 2), 4))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nibbles_that_come_high_first_are_turned_round() {
        let bytes = Vec::from_iter((0..=u8::MAX).rev());
        let source =
            HighFirst { file: Arc::new(Mapping::of_bytes(String::new(), bytes)), start: 1 };
        let mut codes = [0; 400];
        source.read(8..408, &mut codes).unwrap();
        assert_eq!(codes[..4], [15, 10, 15, 9]);
        let mut pairs = [0; 200];
        source.read_nibbles(8..408, &mut pairs).unwrap().unwrap();
        assert!(pairs.iter().flat_map(|pair| [pair & 15, pair >> 4]).eq(codes));
    }
}
