//! GGUF, versions 2 and 3: metadata, a list of tensors, and their aligned data.

use tensorcmp::{DType, Error, Result};

use crate::{
    contents::{Contents, Item},
    context::{Context, FileReader, Likeness},
    cursor::Cursor,
    error::{excerpt, invalid, unsupported, utf8_name, wrong_start},
    ggml::Format,
    limits,
    shards::series,
    source::Source,
    spill::Spill,
    stored::{Backing, Order, Stored, element_count},
};

pub(crate) const READER: FileReader = FileReader {
    name: "gguf",
    extensions: &["gguf"],
    is_dedicated: true,
    recognise: |source| Likeness::certain_if(source.head().starts_with(MAGIC)),
    read,
};

const MAGIC: &[u8] = b"GGUF";

const DEFAULT_ALIGNMENT: u64 = 32;

const PLAIN_TYPES: [(u64, DType); 8] = [
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::Bf16),
];

/// The types of metadata, by number, but for strings and arrays.
const VALUE_TYPES: [Option<DType>; 13] = {
    use DType::*;
    [
        Some(U8),
        Some(I8),
        Some(U16),
        Some(I16),
        Some(DType::U32),
        Some(I32),
        Some(F32),
        Some(Bool),
        None,
        None,
        Some(U64),
        Some(I64),
        Some(F64),
    ]
};
const U32: u64 = 4;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

/// The keys that say where a file came from. All others affect what the model computes.
const PROVENANCE: [&str; 3] = ["general.", "quantize.", "split."];

struct Description {
    name: String,
    shape: Vec<usize>,
    type_id: u64,
    offset: u64,
}

fn read(source: &Source, context: &mut Context) -> Result<Contents> {
    let Source { file, .. } = source;
    if !source.head().starts_with(MAGIC) {
        return Err(wrong_start("a GGUF", source.head()));
    }
    // A split model has no index: its first part stands for all.
    if let Some(parts) = series::siblings(source.path).filter(|_| !source.is_shard) {
        let mut contents = series::read(&parts, context)?;
        contents.mark_parsed(0..file.len());
        return Ok(noting_imatrix(contents));
    }
    let mut contents = Contents::default();
    contents.model.architecture = Some(String::new());
    let mut header = Header(Cursor::new(file, MAGIC.len(), "the header"));
    // Only the version shows the byte order.
    let version = header.0.number(4)? as u32;
    header.0.big_endian = version.swap_bytes() < version;
    if let version @ (..2 | 4..) = version.min(version.swap_bytes()) {
        return Err(invalid(format!("it is GGUF version {version}; only 2 and 3 can be read")));
    }
    let count = limits::check(header.0.number(8)?, limits::TENSORS, "tensors")?;
    let alignment = header.metadata(&mut contents, &mut context.spill)?;
    let tensors: Vec<_> = (0..count).map(|_| header.description()).collect::<Result<_>>()?;
    let data_start = header.0.position.next_multiple_of(alignment as usize);

    contents.mark_parsed(0..header.0.position);
    for Description { name, shape, type_id, offset } in tensors {
        let tensor = match layout(type_id, &shape, header.0.big_endian) {
            Ok((dtype, order, len)) => {
                let start = data_start.saturating_add(offset as usize);
                // A writer may leave out the padding before an empty tensor at the end.
                let start = if len == 0 { 0 } else { start };
                let bytes = file.range(start, len as u64, &format!("tensor {name:?}"))?;
                let stored = Stored::new(dtype, shape, Backing::Here, bytes);
                Ok(Stored { order, big_endian: header.0.big_endian, ..stored })
            }
            Err(error) => Err(error),
        };
        contents.add(name, Item::Tensor(tensor))?;
    }
    Ok(noting_imatrix(contents))
}

/// Tells each quantised tensor if it was made with an importance matrix. Of a split model, only the
/// first part says so.
fn noting_imatrix(mut contents: Contents) -> Contents {
    let has_one = contents.entries.iter().any(|own| own.name.starts_with("quantize.imatrix."));
    for entry in &mut contents.entries {
        if let Item::Tensor(Ok(Stored { order: Order::Quantised { has_imatrix, .. }, .. })) =
            &mut entry.item
        {
            *has_imatrix = has_one;
        }
    }
    contents
}

/// A tensor's type, its order, and the bytes that it takes.
fn layout(type_id: u64, shape: &[usize], big_endian: bool) -> Result<(DType, Order, usize)> {
    let count = element_count(shape)?;
    if let Some(&(_, dtype)) = PLAIN_TYPES.iter().find(|(id, _)| *id == type_id) {
        return Ok((dtype, Order::RowMajor, count * dtype.size()));
    }
    let format = Format::with_id(type_id)
        .ok_or_else(|| unsupported(format!("its GGUF type {type_id} cannot be dequantised")))?;
    let Format { name, block_len, block_size, .. } = format;
    if big_endian {
        return Err(unsupported(format!("{name} cannot be read from a big-endian file")));
    }
    match shape.last().unwrap_or(&1) {
        row if row % block_len == 0 => Ok((
            DType::F32,
            Order::Quantised { format, has_imatrix: false },
            count / block_len * block_size,
        )),
        row => {
            Err(invalid(format!("its rows of {row} are not whole {name} blocks of {block_len}")))
        }
    }
}

fn unknown_type(kind: u64) -> Error {
    invalid(format!("its metadata has a value of unknown type {kind}"))
}

struct Header<'a>(Cursor<'a>);

impl<'a> Header<'a> {
    /// A count of things that each take at least `size` bytes of the header.
    fn count(&mut self, size: u64) -> Result<u64> {
        let count = self.0.number(8)?;
        let end = count.saturating_mul(size).saturating_add(self.0.position as u64);
        limits::check(end, limits::HEADER_LEN, "bytes of header or more").map(|_| count)
    }

    fn string(&mut self) -> Result<&'a [u8]> {
        self.count(1).and_then(|len| self.0.take(len))
    }

    /// Enters the metadata, and returns the alignment.
    fn metadata(&mut self, contents: &mut Contents, spill: &mut Spill) -> Result<u64> {
        let mut alignment = DEFAULT_ALIGNMENT;
        for _ in 0..self.count(1)? {
            let (key, kind) = (utf8_name(self.string()?)?, self.0.number(4)?);
            match (key, kind) {
                ("general.alignment", U32) => alignment = { self.0 }.number(4)?,
                ("general.alignment", _) => return Err(invalid("its alignment is not a u32")),
                ("general.architecture", STRING) => {
                    let name = Header(self.0).string()?;
                    contents.model.architecture = Some(excerpt(name));
                }
                _ => {}
            }
            let value = self.value(kind, spill)?;
            match PROVENANCE.iter().any(|start| key.starts_with(start)) {
                true => contents.pass_over(key, "it says where the GGUF file came from")?,
                false => contents.add_only_in(READER.name, key, value)?,
            }
        }
        match alignment.is_power_of_two() {
            true => Ok(alignment),
            false => Err(invalid(format!("its alignment, {alignment}, is not a power of two"))),
        }
    }

    fn value(&mut self, kind: u64, spill: &mut Spill) -> Result<Item> {
        let is_array = kind == ARRAY;
        let (kind, count) = if is_array { (self.0.number(4)?, self.count(1)?) } else { (kind, 1) };
        if let Some(&Some(dtype)) = VALUE_TYPES.get(kind as usize) {
            let bytes = self.0.skip(count * dtype.size() as u64)?;
            let shape = if is_array { vec![count as usize] } else { Vec::new() };
            let stored = Stored::new(dtype, shape, Backing::Here, bytes);
            return Ok(Item::Setting(Stored { big_endian: self.0.big_endian, ..stored }));
        }
        let bytes = spill.add(|spill| match is_array {
            true => self.push_elements(kind, count, 1, spill),
            false if kind == STRING => spill.push(self.string()?),
            false => Err(unknown_type(kind)),
        })?;
        Ok(Item::Text(Stored::new(DType::U8, vec![bytes.len()], Backing::Spill, bytes)))
    }

    /// An array of strings or of arrays, as one text.
    fn push_elements(
        &mut self,
        kind: u64,
        count: u64,
        depth: usize,
        spill: &mut Spill,
    ) -> Result<()> {
        limits::check(depth, limits::DEPTH, "levels of nested arrays")?;
        if let Some(dtype) = VALUE_TYPES.get(kind as usize).ok_or_else(|| unknown_type(kind))? {
            return spill.push(self.0.take(count * dtype.size() as u64)?);
        }
        (0..count).try_for_each(|_| {
            if kind == STRING {
                spill.push(self.string()?)?;
            } else {
                let (kind, count) = (self.0.number(4)?, self.count(1)?);
                self.push_elements(kind, count, depth + 1, spill)?;
            }
            spill.push(Item::STRING_END)
        })
    }

    fn description(&mut self) -> Result<Description> {
        let name = utf8_name(self.string()?)?.to_owned();
        let rank = limits::check(self.0.number(4)?, limits::RANK, "dimensions")
            .map_err(|error| error.at(format_args!("tensor {name:?}")))?;
        let extents = (0..rank).map(|_| Ok(self.0.number(8)? as usize));
        let mut shape: Vec<_> = extents.collect::<Result<_>>()?;
        // GGUF lists the innermost dimension first.
        shape.reverse();
        Ok(Description { name, shape, type_id: self.0.number(4)?, offset: self.0.number(8)? })
    }
}
