//! Blosc's frames: blocks that are each shuffled, cut into streams and compressed.

use tensorcmp::Result;

use super::codec::{self, damaged};
use crate::error::unsupported;

const HEADER_LEN: usize = 16;

const SHUFFLES_BYTES: u8 = 0x01;
const IS_COPIED: u8 = 0x02;
const SHUFFLES_BITS: u8 = 0x04;
const IS_UNSPLIT: u8 = 0x10;

pub(super) fn decode(frame: &[u8], most: usize) -> Result<Vec<u8>> {
    let part = |start: usize, len: usize| {
        frame.get(start..start + len).ok_or_else(|| damaged("a block ends beyond it"))
    };
    let number = |at: usize| {
        part(at, 4).map(|bytes| bytes.iter().rfold(0, |n, &byte| n << 8 | usize::from(byte)))
    };
    let (len, block_len) = (number(4)?, number(8)?);
    let (flags, size) = (frame[2], usize::from(frame[3]));
    if len > most || size == 0 || block_len == 0 || number(12)? != frame.len() {
        return Err(damaged("its Blosc header does not suit it"));
    }
    if flags & IS_COPIED != 0 {
        return part(HEADER_LEN, len).map(Vec::from);
    }
    let inflate = match flags >> 5 {
        1 => codec::lz4,
        3 => codec::zlib,
        4 => codec::zstd,
        _ => {
            return Err(unsupported("it is compressed by BloscLZ or Snappy, which cannot be read"));
        }
    };
    let mut out = Vec::new();
    for (k, start) in (0..len).step_by(block_len).enumerate() {
        let own_len = block_len.min(len - start);
        let is_split = flags & IS_UNSPLIT == 0
            && own_len == block_len
            && size <= 16
            && block_len / size >= 128;
        let streams = if is_split { size } else { 1 };
        let (mut at, mut block) = (number(HEADER_LEN + 4 * k)?, Vec::new());
        for _ in 0..streams {
            let stream = part(at + 4, number(at)?)?;
            at += 4 + stream.len();
            match stream.len() == own_len / streams {
                true => block.extend(stream),
                false => block.extend(inflate(stream, own_len / streams)?),
            }
        }
        if block.len() != own_len {
            return Err(damaged("a block has the wrong length"));
        }
        unshuffle(&block, flags, size, &mut out);
    }
    Ok(out)
}

/// A shuffled block has every element's first byte or bit, then every second one, and so on.
fn unshuffle(block: &[u8], flags: u8, size: usize, out: &mut Vec<u8>) {
    let (count, start) = (block.len() / size, out.len());
    out.extend(block);
    let elements = out[start..].chunks_exact_mut(size).enumerate();
    if flags & SHUFFLES_BYTES != 0 {
        for (k, element) in elements {
            element
                .iter_mut()
                .enumerate()
                .for_each(|(place, byte)| *byte = block[place * count + k]);
        }
    } else if flags & SHUFFLES_BITS != 0 && count.is_multiple_of(8) {
        for (k, element) in elements {
            let bit = |plane: usize| block[(plane * count + k) / 8] >> (k % 8) & 1;
            for (place, byte) in element.iter_mut().enumerate() {
                *byte = (0..8).fold(0, |byte, own| byte | bit(8 * place + own) << own);
            }
        }
    }
}
