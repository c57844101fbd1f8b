//! The codecs that take bytes to bytes.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use tensorcmp::{Error, Result};

use crate::error::invalid;

pub(super) fn damaged(cause: impl ToString) -> Error {
    invalid(format!("its compressed data is damaged or truncated: {}", cause.to_string()))
}

/// At most one byte more than `most`, so that too much can be told from enough.
fn drain(stream: impl Read, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(most as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

pub(super) fn gzip(bytes: &[u8], most: usize) -> Result<Vec<u8>> {
    drain(MultiGzDecoder::new(bytes), most)
}

pub(super) fn zlib(bytes: &[u8], most: usize) -> Result<Vec<u8>> {
    drain(ZlibDecoder::new(bytes), most)
}

pub(super) fn zstd(mut bytes: &[u8], most: usize) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    while !bytes.is_empty() && all.len() <= most {
        let mut stream = StreamingDecoder::new(&mut bytes).map_err(damaged)?;
        all.append(&mut drain(&mut stream, most - all.len())?);
        let frame = stream.into_frame_decoder();
        if frame
            .get_checksum_from_data()
            .is_some_and(|own| Some(own) != frame.get_calculated_checksum())
        {
            return Err(damaged("its checksum is wrong"));
        }
    }
    Ok(all)
}

pub(super) fn lz4(bytes: &[u8], most: usize) -> Result<Vec<u8>> {
    /// LZ4 cannot do better.
    const MAX_EXPANSION: usize = 255;
    let mut out = vec![0; most.min(bytes.len().saturating_mul(MAX_EXPANSION))];
    let len = lz4_flex::block::decompress_into(bytes, &mut out).map_err(damaged)?;
    out.truncate(len);
    Ok(out)
}

/// The bytes before a checksum that bears them out.
pub(super) fn crc32c(bytes: &[u8], _most: usize) -> Result<Vec<u8>> {
    const TABLE: [u32; 256] = {
        let (mut table, mut k) = ([0; 256], 0);
        while k < 8 * 256 {
            let crc = if k % 8 == 0 { k as u32 / 8 } else { table[k / 8] };
            table[k / 8] = crc >> 1 ^ ((crc & 1) * 0x82f6_3b78);
            k += 1;
        }
        table
    };
    let (data, stated) = bytes.split_last_chunk().ok_or_else(|| damaged("it has no checksum"))?;
    let crc =
        !data.iter().fold(!0_u32, |crc, &byte| crc >> 8 ^ TABLE[usize::from(crc as u8 ^ byte)]);
    if crc.to_le_bytes() == *stated {
        Ok(data.into())
    } else {
        Err(damaged("its checksum is wrong"))
    }
}
