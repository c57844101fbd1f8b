//! Zip archives, as NumPy and PyTorch write them. A stored member is compared where it lies.
//!
//! A reader takes the members that it knows, and the archive enters all the others as unknown.

use std::{cell::Cell, io::Read, ops::Range};

use flate2::{Crc, read::DeflateDecoder};
use rawzip::{CompressionMethod, ErrorKind, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};
use tensorcmp::{DType, Error, Result};

use crate::{
    contents::{Contents, Item},
    error::{TRUNCATED, invalid, utf8_name},
    gzip::drain,
    limits,
    mapping::Mapping,
    spill::Spill,
    stored::{Backing, Stored},
};

/// Deflate cannot do better.
const MAX_EXPANSION: usize = 1032;

/// Of the sizes and the checksum that may follow a member's data.
const MAX_DESCRIPTOR_LEN: usize = 24;

/// Of a member's listing in the directory, up to its name.
const LISTING_LEN: usize = 46;

const SECOND_SAVE: &str = "as after a second save to one file";

pub(crate) struct Archive<'a> {
    /// In the order of their bytes.
    pub members: Vec<Member<'a>>,
    directory: Range<usize>,
    has_comment: bool,
}

pub(crate) struct Member<'a> {
    pub name: &'a str,
    /// Once it is inflated.
    pub len: usize,
    file: &'a Mapping,
    header_start: usize,
    bytes: Range<usize>,
    method: CompressionMethod,
    crc: u32,
    is_encrypted: bool,
    has_descriptor: bool,
    is_taken: Cell<bool>,
}

pub(crate) fn is_recognised(file: &[u8]) -> bool {
    file.starts_with(b"PK\x03\x04") || file.starts_with(b"PK\x05\x06")
}

fn damaged(error: rawzip::Error) -> Error {
    invalid(match error.kind() {
        ErrorKind::MissingEndOfCentralDirectory => {
            format!("{TRUNCATED}: the zip directory is missing")
        }
        ErrorKind::Eof => format!("{TRUNCATED}: a part of the zip archive ends beyond it"),
        // Offsets count from an archive's own start, so those of a second one lead into the first.
        ErrorKind::InvalidSignature { .. } => {
            format!("the zip archive is damaged: a header is out of place, {SECOND_SAVE}")
        }
        _ => format!("the zip archive is damaged: {error}"),
    })
}

impl<'a> Archive<'a> {
    pub(crate) fn open(file: &'a Mapping) -> Result<Self> {
        let zip = ZipArchive::from_slice(file.bytes()).map_err(damaged)?;
        let count = limits::check(zip.entries_hint(), limits::TENSORS, "members")?;
        let directory = zip.directory_offset() as usize..zip.end_offset() as usize;
        let miscounted = || invalid(format!("the zip directory does not hold its {count} members"));
        let mut members = Vec::new();
        for record in zip.entries() {
            let record = record.map_err(damaged)?;
            let listed_len = record.central_directory_offset() - zip.directory_offset();
            limits::check(listed_len, limits::HEADER_LEN, "bytes of zip directory or more")?;
            // A count that is too low would hide members from other readers.
            if members.len() == count {
                return Err(miscounted());
            }
            members.push(Member::new(file, &zip, &record)?);
        }
        if members.len() < count {
            return Err(miscounted());
        }
        members.sort_unstable_by_key(|member| member.header_start);
        let has_comment = !zip.comment().as_bytes().is_empty();
        let archive = Self { members, directory, has_comment };
        archive.check_places().map(|()| archive)
    }

    /// Members that share their bytes could expand without end.
    fn check_places(&self) -> Result<()> {
        if self.members.first().map_or(self.directory.start, |first| first.header_start) > 0 {
            return Err(invalid(format!("more comes before its first member, {SECOND_SAVE}")));
        }
        if let Some([x, y]) = self.members.windows(2).find(|x| x[0].bytes.end > x[1].header_start) {
            return Err(invalid(format!("its members {:?} and {:?} overlap", x.name, y.name)));
        }
        match self.members.last().filter(|last| last.bytes.end > self.directory.start) {
            Some(last) => {
                Err(invalid(format!("its member {:?} overlaps its directory", last.name)))
            }
            None => Ok(()),
        }
    }

    /// Enters all that the reader has not taken. Names are given without `folder`.
    pub(crate) fn add_rest(
        &self,
        folder: &str,
        contents: &mut Contents,
        spill: &mut Spill,
    ) -> Result<()> {
        for member in &self.members {
            let descriptor_len = if member.has_descriptor { MAX_DESCRIPTOR_LEN } else { 0 };
            contents.mark_parsed(member.header_start..member.bytes.end + descriptor_len);
            let is_folder = member.name.ends_with('/') && member.len == 0;
            if member.is_taken.get() || is_folder {
                continue;
            }
            let name = member.name.strip_prefix(folder).unwrap_or(member.name);
            match member.is_from_finder() {
                true => contents.pass_over(name, "it is what macOS keeps about a file")?,
                false => contents.add(name, member.unknown(spill))?,
            }
        }
        if self.has_comment {
            contents.pass_over("(comment)", "it is a comment on the archive")?;
        }
        contents.mark_parsed(self.directory.clone());
        Ok(())
    }
}

impl<'a> Member<'a> {
    fn new(
        file: &'a Mapping,
        zip: &ZipSliceArchive<&[u8]>,
        record: &ZipFileHeaderRecord,
    ) -> Result<Self> {
        // The library lends the name only for as long as `zip` lives, so it is taken from the file.
        let name_start = record.central_directory_offset() as usize + LISTING_LEN;
        let name = file.read(name_start..name_start + record.file_path().as_ref().len());
        let entry = zip.get_entry(record.wayfinder()).map_err(damaged)?;
        let (start, end) = entry.compressed_data_range();
        let header_start = record.local_header_offset() as usize;
        // The library has read this, which the mapping must know to bound its resident pages.
        file.read(header_start..start as usize);
        Ok(Self {
            name: utf8_name(name)?,
            len: record.uncompressed_size_hint() as usize,
            file,
            header_start,
            bytes: start as usize..end as usize,
            method: record.compression_method(),
            crc: record.crc32(),
            is_encrypted: record.flags().is_encrypted(),
            has_descriptor: record.flags().has_data_descriptor(),
            is_taken: Cell::new(false),
        })
    }

    /// Says that entries stand for all in it, or that it is the format's own structure.
    pub(crate) fn take(&self) -> &Self {
        self.is_taken.set(true);
        self
    }

    pub(crate) fn is_from_finder(&self) -> bool {
        let (_, file_name) = self.name.rsplit_once('/').unwrap_or_default();
        self.name.starts_with("__MACOSX/") && file_name.starts_with("._")
    }

    fn unknown(&self, spill: &mut Spill) -> Item {
        let cause = invalid(format!("it also holds {:?}, which is of no known kind", self.name));
        match self.locate(spill) {
            Ok((backing, bytes)) => Item::Unknown(
                Stored::new(DType::U8, vec![bytes.len()], backing, bytes).into(),
                cause,
            ),
            Err(error) => Item::Tensor(Err(error)),
        }
    }

    /// Where it lies in the archive, unless it must be inflated.
    pub(crate) fn in_place(&self) -> Result<Option<Range<usize>>> {
        let (len, packed_len) = (self.len, self.bytes.len());
        match self.method {
            _ if self.is_encrypted => Err(invalid("it is encrypted")),
            CompressionMethod::STORE if len == packed_len => Ok(Some(self.bytes.clone())),
            CompressionMethod::DEFLATE if len / MAX_EXPANSION <= packed_len => Ok(None),
            CompressionMethod::STORE | CompressionMethod::DEFLATE => Err(invalid(format!(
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

    /// The file that has its bytes, to read them now. If they must be inflated, `own` holds it.
    pub(crate) fn open<'m>(
        &'m self,
        own: &'m mut Option<Mapping>,
        spill: &Spill,
    ) -> Result<(&'m Mapping, Range<usize>)> {
        if let Some(bytes) = self.in_place()? {
            return Ok((self.file, bytes));
        }
        Ok((own.insert(spill.apart(self.file.name(), |spill| self.inflate(spill))?), 0..self.len))
    }

    fn inflate(&self, spill: &mut Spill) -> Result<()> {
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
