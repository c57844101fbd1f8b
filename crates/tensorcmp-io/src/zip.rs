//! Zip archives, as NumPy and PyTorch write them.
//!
//! Only the directory is parsed here, so that a stored member can be compared where it lies.

use std::{io::Read, ops::Range};

use flate2::{Crc, read::DeflateDecoder};
use tensorcmp::Result;

use crate::{
    cursor::Cursor,
    error::{TRUNCATED, invalid},
    gzip::drain,
    limits,
    mapping::Mapping,
    spill::Spill,
    stored::Backing,
};

const MEMBER: &[u8] = b"PK\x03\x04";
const LISTING: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const END_64: &[u8] = b"PK\x06\x06";
const LOCATOR_64: &[u8] = b"PK\x06\x07";
const END_LEN: usize = 22;
const LOCATOR_64_LEN: usize = 20;

/// Deflate cannot do better.
const MAX_EXPANSION: u64 = 1032;

const STORED: u64 = 0;
const DEFLATED: u64 = 8;

pub(crate) struct Member<'a> {
    pub name: String,
    /// Once it is inflated.
    pub len: usize,
    file: &'a Mapping,
    bytes: Range<usize>,
    method: u64,
    is_encrypted: bool,
    crc: u32,
    starts_file: bool,
}

pub(crate) fn is_recognised(file: &[u8]) -> bool {
    file.starts_with(MEMBER) || file.starts_with(END)
}

pub(crate) fn members(file: &Mapping) -> Result<Vec<Member<'_>>> {
    let (count, mut cursor) = directory(file)?;
    let mut members = Vec::new();
    for _ in 0..count {
        members.push(member(&mut cursor)?);
    }
    // Members that share their bytes could expand without end.
    members.sort_by_key(|member| member.bytes.start);
    if members.first().is_some_and(|first| !first.starts_file) {
        return Err(invalid(
            "more comes before its first member, as after a second save to one file",
        ));
    }
    match members.windows(2).find(|pair| pair[0].bytes.end > pair[1].bytes.start) {
        Some([x, y]) => Err(invalid(format!("its members {:?} and {:?} overlap", x.name, y.name))),
        _ => Ok(members),
    }
}

fn expect(cursor: &mut Cursor, signature: &[u8]) -> Result<()> {
    let position = cursor.position;
    match cursor.take(4)? == signature {
        true => Ok(()),
        false => Err(invalid(format!("the zip archive is damaged at byte {position}"))),
    }
}

/// The number of members, and where their listings start.
fn directory(file: &Mapping) -> Result<(u64, Cursor<'_>)> {
    let at = |position| Cursor::new(file, position, "the zip directory");
    let earliest = file.len().saturating_sub(END_LEN + usize::from(u16::MAX));
    let tail = file.read(earliest..file.len());
    let end = tail.windows(END_LEN).rposition(|record| record.starts_with(END));
    let end = earliest
        + end.ok_or_else(|| invalid(format!("{TRUNCATED}: the zip directory is missing")))?;
    let locator = end.checked_sub(LOCATOR_64_LEN);
    let (mut cursor, [count_size, size]) =
        match locator.filter(|&locator| file.bytes()[locator..].starts_with(LOCATOR_64)) {
            Some(locator) => {
                let mut cursor = at(at(locator + 8).number(8)? as usize);
                expect(&mut cursor, END_64)?;
                cursor.skip(28)?;
                (cursor, [8, 8])
            }
            None => (at(end + 10), [2, 4]),
        };
    let (count, len) = (cursor.number(count_size)?, cursor.number(size)?);
    limits::check(len, limits::HEADER_LEN, "bytes of zip directory")?;
    let start = cursor.number(size)? as usize;
    // A count that is too low would hide members.
    let mut listing = at(start);
    for _ in 0..limits::check(count, limits::TENSORS, "members")? {
        listing.skip(28)?;
        let lens = listing.number(2)? + listing.number(2)? + listing.number(2)?;
        listing.skip(12 + lens)?;
    }
    // Offsets count from an archive's own start, so those of a second one can fit the first.
    if listing.position.saturating_add(4096) < end
        || file.bytes()[listing.position.min(end)..end].windows(END.len()).any(|mark| mark == END)
    {
        return Err(invalid("more follows its zip directory, as after a second save to one file"));
    }
    match (listing.position - start) as u64 == len {
        true => Ok((count, at(start))),
        false => Err(invalid(format!("the zip directory does not hold its {count} members"))),
    }
}

fn member<'a>(cursor: &mut Cursor<'a>) -> Result<Member<'a>> {
    let file = cursor.file;
    expect(cursor, LISTING)?;
    let mut fields = [4, 2, 2, 4, 4, 4, 4, 2, 2, 2, 8, 4];
    for field in &mut fields {
        *field = cursor.number(*field)?;
    }
    let [_, flags, method, _, crc, packed_len, len, name_len, extra_len, comment_len, _, start] =
        fields;
    let name = String::from_utf8_lossy(cursor.take(name_len)?).into_owned();

    // Those of these that do not fit in 32 bits are in the extra field with the tag 1.
    let mut wide = [len, packed_len, start];
    let mut extra = *cursor;
    let extra_end = cursor.skip(extra_len)?.end;
    while extra.position + 4 <= extra_end {
        let (tag, len) = (extra.number(2)?, extra.number(2)?);
        let mut values = extra;
        for value in wide.iter_mut().filter(|value| tag == 1 && **value == u64::from(u32::MAX)) {
            *value = values.number(8)?;
        }
        extra.skip(len)?;
    }
    let [len, packed_len, start] = wide;
    cursor.skip(comment_len)?;

    let mut local = Cursor::new(file, start as usize, "a member of the zip archive");
    expect(&mut local, MEMBER)?;
    local.skip(22)?;
    let names_len = local.number(2)? + local.number(2)?;
    local.skip(names_len)?;
    let bytes = local.skip(packed_len)?;
    let (len, is_encrypted, crc) = (len as usize, flags & 1 != 0, crc as u32);
    Ok(Member { name, len, file, bytes, method, is_encrypted, crc, starts_file: start == 0 })
}

impl Member<'_> {
    /// Where it lies in the archive, unless it must be inflated.
    pub(crate) fn in_place(&self) -> Result<Option<Range<usize>>> {
        let (len, packed_len) = (self.len, self.bytes.len());
        match self.method {
            _ if self.is_encrypted => Err(invalid("it is encrypted")),
            STORED if len == packed_len => Ok(Some(self.bytes.clone())),
            DEFLATED if len as u64 / MAX_EXPANSION <= packed_len as u64 => Ok(None),
            STORED | DEFLATED => Err(invalid(format!(
                "its {packed_len} bytes cannot expand to the {len} that it declares"
            ))),
            other => Err(invalid(format!(
                "it is compressed by zip method {other}; only stored and deflated data can be read"
            ))),
        }
    }

    /// Up to `len` bytes from its start.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        let len = len.min(self.len);
        if let Some(bytes) = self.in_place()? {
            return Ok(self.file.read(bytes.start..bytes.start + len).to_vec());
        }
        let mut head = Vec::new();
        drain(self.inflating().take(len as u64), |piece| {
            head.extend(piece);
            Ok(())
        })?;
        Ok(head)
    }

    fn inflating(&self) -> impl Read {
        DeflateDecoder::new(self.file.stream(self.bytes.clone()))
    }

    /// Where its bytes can be read, after inflating them if need be.
    pub(crate) fn locate(&self, spill: &mut Spill) -> Result<(Backing, Range<usize>)> {
        match self.in_place()? {
            Some(bytes) => Ok((Backing::Here, bytes)),
            None => Ok((Backing::Spill, spill.add(|spill| self.inflate(spill))?)),
        }
    }

    pub(crate) fn inflate(&self, spill: &mut Spill) -> Result<()> {
        Spill::check_room(self.len)?;
        let mut crc = Crc::new();
        let len = drain(self.inflating().take(self.len as u64 + 1), |piece| {
            crc.update(piece);
            spill.push(piece)
        })?;
        if len != self.len {
            let message = format!("it does not expand to the {} bytes that it declares", self.len);
            return Err(invalid(message));
        }
        self.check_crc(&crc)
    }

    /// Inflating does this for the rest.
    pub(crate) fn verify_if_stored(&self) -> Result<()> {
        let Some(bytes) = self.in_place()? else { return Ok(()) };
        let mut crc = Crc::new();
        self.file.pieces(bytes).for_each(|piece| crc.update(piece));
        self.check_crc(&crc)
    }

    fn check_crc(&self, crc: &Crc) -> Result<()> {
        match crc.sum() == self.crc {
            true => Ok(()),
            false => Err(invalid("it is damaged: its CRC checksum is wrong")),
        }
    }
}
