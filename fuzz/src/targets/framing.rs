//! Lengths and checksums, which would stop nearly every changed input at the door.
//!
//! An input that has [`CUT`]s is a list of parts, from which a sound container is made. Any other
//! is the file as it is, so that the container's own fields are fuzzed too.

use std::io::Write;

use flate2::{Compression, Crc, write::DeflateEncoder};

/// Between the members of an archive, or the files of a folder. Each starts with a line for its name.
pub(super) const NEXT: &[u8] = b"<next>";

/// Between a header and its data.
pub(super) const CUT: &[u8] = b"<cut>";

pub(super) fn find(bytes: &[u8], mark: &[u8]) -> Option<usize> {
    bytes.windows(mark.len()).position(|window| window == mark)
}

fn split_once<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    find(bytes, mark).map(|at| (&bytes[..at], &bytes[at + mark.len()..]))
}

pub(super) fn first_line(bytes: &[u8]) -> (String, &[u8]) {
    let (line, rest) = split_once(bytes, b"\n").unwrap_or((bytes, &[]));
    (String::from_utf8_lossy(line).into(), rest)
}

pub(super) fn members(mut input: &[u8]) -> Vec<(String, &[u8])> {
    let mut members = Vec::new();
    while let Some((member, rest)) = split_once(input, NEXT) {
        members.push(first_line(member));
        input = rest;
    }
    members
}

/// The inverse of [`members`].
pub(super) fn joined(members: &[(&str, &[u8])]) -> Vec<u8> {
    members
        .iter()
        .flat_map(|(name, bytes)| [name.as_bytes(), b"\n", bytes, NEXT].concat())
        .collect()
}

/// A `.npy` or a safetensors file, as `name` says.
pub(super) fn with_header(name: &str, input: &[u8]) -> Vec<u8> {
    let Some((header, data)) = split_once(input, CUT) else { return input.into() };
    let len = header.len().to_le_bytes();
    match name.ends_with(".npy") {
        true => [b"\x93NUMPY\x02\0", &len[..4], header, data].concat(),
        false => [&len, header, data].concat(),
    }
}

/// The inverse of [`with_header`].
pub(super) fn parted(file: &[u8]) -> Vec<u8> {
    let (start, len) = match file {
        [0x93, _, _, _, _, _, 1, ..] => (10, number(&file[8..10])),
        [0x93, _, _, _, _, _, 2 | 3, ..] => (12, number(&file[8..12])),
        _ => (8, number(&file[..8])),
    };
    let (header, data) = file[start..].split_at(len);
    [header.trim_ascii_end(), CUT, data].concat()
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// A zip archive. A member is deflated if its name starts with `!`.
pub(super) fn zip(input: &[u8]) -> Vec<u8> {
    let (members, mut archive, mut directory) = (members(input), Vec::new(), Vec::new());
    if members.is_empty() {
        return input.into();
    }
    let short = |number: usize| (number as u16).to_le_bytes();
    let long = |number: usize| (number as u32).to_le_bytes();
    for (name, bytes) in &members {
        let (bytes, mut crc) = (with_header(name, bytes), Crc::new());
        crc.update(&bytes);
        let (name, method, packed) = match name.strip_prefix('!') {
            Some(name) => (name.as_bytes(), 8, &deflated(&bytes)),
            None => (name.as_bytes(), 0, &bytes),
        };
        let lens = [crc.sum().to_le_bytes(), long(packed.len()), long(bytes.len())].concat();
        let fields = [&[20, 0, 0, 0, method, 0, 0, 0, 0, 0][..], &lens, &long(name.len())].concat();
        let start = long(archive.len());
        directory.extend([b"PK\x01\x02\0\0", &fields[..], &[0; 10], &start, name].concat());
        archive.extend([b"PK\x03\x04", &fields[..], name, packed].concat());
    }
    let (count, place) =
        (short(members.len()), [directory.len(), archive.len()].map(long).concat());
    [&archive, &directory, &b"PK\x05\x06\0\0\0\0"[..], &count, &count, &place, &[0; 2]].concat()
}

/// The inverse of [`zip`], for an archive of stored members. `mark` goes before each name.
pub(super) fn unzipped(archive: &[u8], mark: &str) -> Vec<u8> {
    let member = |at: usize| {
        let listing = archive[at..].starts_with(b"PK\x01\x02").then(|| &archive[at..])?;
        let name = String::from_utf8_lossy(&listing[46..][..number(&listing[28..30])]);
        let local = &archive[number(&listing[42..46])..];
        let start = 30 + number(&local[26..28]) + number(&local[28..30]);
        let bytes = &local[start..][..number(&listing[20..24])];
        let bytes = if name.ends_with(".npy") { &parted(bytes) } else { bytes };
        Some(joined(&[(&format!("{mark}{name}"), bytes)]))
    };
    (0..archive.len()).filter_map(member).flatten().collect()
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut crc = Crc::new();
    crc.update(bytes);
    let end = [crc.sum(), crc.amount()].map(u32::to_le_bytes).concat();
    [&b"\x1f\x8b\x08\0\0\0\0\0\0\0"[..], &deflated(bytes), &end].concat()
}
