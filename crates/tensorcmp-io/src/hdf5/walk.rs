//! A file's groups, datasets and attributes, each named by its path.

use std::sync::Arc;

use hdf5_reader::{
    Attribute, ExternalLinkResolver, Hdf5File, OpenOptions, Storage, StorageBuffer,
    error::Error as Fault, group::Group,
};
use tensorcmp::{ErrorCode, Result, unstable::contain_panic};

use super::dataset::{Reading, damaged, element};
use crate::{
    chunks::{MAX_CHUNK_LEN, most_decoded},
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    error::{invalid, wrong_start},
    limits,
    mapping::Mapping,
    source::Source,
    stored::{Backing, Stored},
};

pub(crate) const READER: FileReader = FileReader {
    name: "hdf5",
    extensions: &["h5", "hdf5"],
    // It holds other things than tensors too.
    is_dedicated: false,
    recognise: |source| Likeness::certain_if(source.head().starts_with(MAGIC)),
    read,
};

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";

struct Bytes(Mapping);

impl Storage for Bytes {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_range(&self, offset: u64, len: usize) -> std::result::Result<StorageBuffer, Fault> {
        let bytes = self.0.range(offset as usize, len as u64, "a part of it");
        let bytes = bytes.map_err(|error| Fault::InvalidData(error.to_string()))?;
        Ok(StorageBuffer::from_vec(self.0.read(bytes).into()))
    }
}

/// With none of its own, the library would pass over such a link in silence.
struct NoLinks;

impl ExternalLinkResolver for NoLinks {
    fn resolve_external_link(&self, name: &str) -> std::result::Result<Option<Hdf5File>, Fault> {
        Err(Fault::InvalidData(format!("it has a link to another file, {name}")))
    }
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let Source { file, .. } = source;
    // A block of the user's own may come first, whose length is a power of two.
    let starts = [0].into_iter().chain((9..40).map(|power| 1 << power));
    let is_signed = |start| file.range(start, 8, "").is_ok_and(|bytes| file.read(bytes) == MAGIC);
    let start = starts
        .into_iter()
        .find(|&start| is_signed(start))
        .ok_or_else(|| wrong_start("an HDF5", source.head()))?;
    let most = most_decoded(file.len()).min(MAX_CHUNK_LEN);
    let options = OpenOptions {
        chunk_cache_bytes: 0,
        external_link_resolver: Some(Arc::new(NoLinks)),
        max_chunk_bytes: most,
        max_read_bytes: most,
        ..OpenOptions::default()
    };
    let mut contents = Contents::default();
    let walked = contain_panic(|| {
        let storage = Arc::new(Bytes(file.part(0..file.len())));
        let parsed = &Hdf5File::from_storage_with_options(storage, options).map_err(damaged)?;
        let (spill_start, spill) = (context.spill.len(), &mut context.spill);
        let reading = Reading { parsed, file, spill, spill_start };
        let mut walk = Walk { reading, contents: &mut contents, above: Vec::new(), groups: 0 };
        walk.group(&parsed.root_group().map_err(damaged)?, "")
    });
    walked.map_err(|error| {
        if error.code() == ErrorCode::Internal {
            invalid("it is a damaged HDF5 file")
        } else {
            error
        }
    })?;
    // The library does not say which bytes it has read, and a file may have free space.
    contents.mark_parsed(start..file.len());
    Ok(contents)
}

struct Walk<'a> {
    reading: Reading<'a>,
    contents: &'a mut Contents,
    /// The addresses of the groups that lead to this one.
    above: Vec<u64>,
    groups: usize,
}

impl Walk<'_> {
    fn group(&mut self, group: &Group, path: &str) -> Result<()> {
        if self.above.contains(&group.address()) {
            return self.contents.pass_over(path, "it is a link to a group that holds it");
        }
        self.above.push(group.address());
        self.groups += 1;
        limits::check(self.above.len(), limits::DEPTH, "levels of groups")?;
        limits::check(self.groups, limits::TENSORS, "groups or more")?;
        self.attributes(path, group.attributes().map_err(damaged)?)?;
        let (groups, datasets) = group.members().map_err(damaged)?;
        let inside = |name: &str| {
            let inner = if path.is_empty() { name.into() } else { format!("{path}/{name}") };
            limits::check(inner.len(), limits::PATH_LEN, "bytes in a name").map(|_| inner)
        };
        for dataset in &datasets {
            let name = inside(dataset.name())?;
            self.attributes(&name, dataset.attributes())?;
            match self.reading.dataset(dataset) {
                Some(Err(error)) if error.code() == ErrorCode::Interrupted => return Err(error),
                Some(stored) => self.contents.add(name, Item::Tensor(stored))?,
                None => self.contents.pass_over(name, "it is text")?,
            }
        }
        groups.iter().try_for_each(|inner| self.group(inner, &inside(inner.name())?))?;
        self.above.pop();
        Ok(())
    }

    /// Numbers, such as a scale, are settings.
    fn attributes(&mut self, owner: &str, attributes: Vec<Attribute>) -> Result<()> {
        for Attribute { name, datatype, shape, raw_data, .. } in attributes {
            let name = format!("{owner}@{name}");
            let shape = Vec::from_iter(shape.iter().map(|&extent| extent as usize));
            let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
            match element(&datatype) {
                Some(Ok((dtype, big_endian)))
                    if count > 0 && count.checked_mul(dtype.size()) == Some(raw_data.len()) =>
                {
                    let bytes = self.reading.spill.add(|spill| spill.push(&raw_data))?;
                    let stored = Stored {
                        big_endian,
                        ..Stored::new(dtype, vec![count], Backing::Spill, bytes)
                    };
                    self.contents.add_only_in(READER.name, name, Item::Setting(stored))?;
                }
                _ => self
                    .contents
                    .pass_over(name, "it is an attribute that holds no plain numbers")?,
            }
        }
        Ok(())
    }
}
