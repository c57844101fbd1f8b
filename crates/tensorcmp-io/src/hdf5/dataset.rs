//! One dataset's type and elements.

use std::collections::HashMap;

use hdf5_reader::{
    ByteOrder, Dataset, Datatype, Hdf5File,
    messages::{
        HdfMessage,
        layout::{ChunkIndexing, DataLayout},
    },
};
use tensorcmp::{DType, Error, Result};

use crate::{
    chunks::{Grid, most_decoded},
    error::{excerpt, invalid, unsupported},
    limits,
    mapping::Mapping,
    spill::Spill,
    stored::{Backing, Stored, element_count},
};

pub(super) fn damaged(error: hdf5_reader::error::Error) -> Error {
    invalid(format!("it cannot be read as HDF5: {}", error.to_string().escape_debug()))
}

/// The type, and whether it is big-endian. `None` for text.
pub(super) fn element(datatype: &Datatype) -> Option<Result<(DType, bool)>> {
    let named = |name: String, order: &ByteOrder| {
        let dtype = name.parse().ok().filter(|own: &DType| own.bits() >= 8);
        let dtype = dtype.ok_or_else(|| unsupported(format!("its type {name} cannot be compared")));
        dtype.map(|dtype| (dtype, *order == ByteOrder::BigEndian))
    };
    let bits = |size: &u8| 8 * usize::from(*size);
    Some(match datatype {
        Datatype::FixedPoint { size, signed, byte_order } => {
            named(format!("{}int{}", if *signed { "" } else { "u" }, bits(size)), byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => {
            named(format!("float{}", bits(size)), byte_order)
        }
        Datatype::Enum { base, members } => match element(base)? {
            Ok((DType::I8, _)) if members.iter().map(|own| &own.name).eq(["FALSE", "TRUE"]) => {
                Ok((DType::Bool, false))
            }
            other => other,
        },
        // h5py's complex numbers.
        Datatype::Compound { size, fields }
            if let [re, im] = &fields[..]
                && let Datatype::FloatingPoint { size: part, byte_order } = &re.datatype
                && [&re.name, &im.name] == ["r", "i"]
                && re.datatype == im.datatype
                && [re.byte_offset, im.byte_offset, *size]
                    == [0, 1, 2].map(|k| k * u32::from(*part)) =>
        {
            named(format!("complex{}", 2 * bits(part)), byte_order)
        }
        Datatype::String { .. } => return None,
        Datatype::VarLen { kind: hdf5_reader::VarLenKind::String, .. } => return None,
        _ => Err(unsupported(
            "it holds records, references or opaque bytes, which cannot be compared",
        )),
    })
}

/// As [`element`], with what only a dataset says of its type.
fn own_element(dataset: &Dataset) -> Option<Result<(DType, bool)>> {
    // Keras stores bf16 as opaque bytes, and names it in an attribute.
    if let Datatype::Opaque { size, .. } = dataset.dtype()
        && let Ok(name) = dataset.attribute("dtype").and_then(|own| own.read_string())
    {
        let dtype = name.parse().ok().filter(|own: &DType| own.size() == *size as usize);
        let unknown =
            || unsupported(format!("its type {:?} cannot be compared", excerpt(name.as_bytes())));
        return Some(dtype.map(|dtype| (dtype, false)).ok_or_else(unknown));
    }
    let plain = element(dataset.dtype())?;
    let Datatype::FloatingPoint { .. } = dataset.dtype() else { return Some(plain) };
    // The library takes every float for IEEE's. These bytes are the widths of its two fields.
    let fields = dataset
        .raw_datatype()
        .map_err(damaged)
        .map(|own| [13, 15].map(|at| own.get(at).copied().unwrap_or(0)));
    Some(plain.and_then(|(dtype, big_endian)| match (dtype, fields?) {
        (DType::F16, [8, 7]) => Ok((DType::Bf16, big_endian)),
        (DType::F16, [5, 10]) | (DType::F32, [8, 23]) | (DType::F64, [11, 52]) => {
            Ok((dtype, big_endian))
        }
        (_, [exponent, mantissa]) => Err(unsupported(format!(
            "its floats have {exponent} and {mantissa} bits, and cannot be compared"
        ))),
    }))
}

/// Some indices number the chunks of the largest shape that a dataset may take. The library counts
/// those of its present shape, and so would put them in the wrong places.
fn check_numbering(grid: &Grid, largest: &[u64]) -> Result<()> {
    let mut inner = largest.iter().zip(&grid.chunk).zip(grid.counts()).skip(1);
    match inner.all(|((&most, &chunk), count)| most.div_ceil(chunk as u64) == count as u64) {
        true => Ok(()),
        false => Err(unsupported(format!(
            "its chunks are indexed for a maxshape of {largest:?}, which cannot be read; \
             write it with no maxshape, or with None for the axes that grow"
        ))),
    }
}

pub(super) struct Reading<'a> {
    pub parsed: &'a Hdf5File,
    pub file: &'a Mapping,
    pub spill: &'a mut Spill,
    /// What is before this in the spill came from other files.
    pub spill_start: usize,
}

impl Reading<'_> {
    /// `None` for text.
    pub(super) fn dataset(&mut self, dataset: &Dataset) -> Option<Result<Stored>> {
        Some(own_element(dataset)?.and_then(|element| self.elements(dataset, element)))
    }

    fn elements(
        &mut self,
        dataset: &Dataset,
        (dtype, big_endian): (DType, bool),
    ) -> Result<Stored> {
        limits::check(dataset.ndim(), limits::RANK, "dimensions")?;
        // Links can name one dataset any number of times.
        limits::check(
            self.spill.len() - self.spill_start,
            most_decoded(self.file.len()),
            "bytes once decoded, or more",
        )?;
        let is_null = dataset.ndim() == 0 && dataset.num_elements().map_err(damaged)? == 0;
        let shape =
            if is_null { vec![0] } else { dataset.shape().iter().map(|&n| n as usize).collect() };
        let len = element_count(&shape)? * dtype.size();
        let plain = |backing, bytes| Stored {
            big_endian,
            packed: false,
            ..Stored::new(dtype, shape.clone(), backing, bytes)
        };
        let header = self.parsed.get_or_parse_header(dataset.address()).map_err(damaged)?;
        if header.messages.iter().any(|own| matches!(own, HdfMessage::ExternalFiles(_))) {
            return Err(unsupported("its elements are in another file"));
        }
        let layout = header.messages.iter().find_map(|own| {
            if let HdfMessage::DataLayout(own) = own { Some(&own.layout) } else { None }
        });
        let fill = dataset
            .fill_value()
            .and_then(|own| own.value.clone())
            .filter(|own| own.len() == dtype.size());
        let grid = |chunk| {
            let (order, fill) =
                ((0..shape.len()).collect(), Ok(fill.unwrap_or(vec![0; dtype.size()])));
            Grid { dtype, big_endian, shape: shape.clone(), chunk, order, fill }
        };
        let superblock = self.parsed.superblock();
        let is_unwritten =
            |address: u64| address.trailing_ones() >= 8 * u32::from(superblock.offset_size);
        match layout.ok_or_else(|| invalid("it has no layout"))? {
            _ if len == 0 => Ok(plain(Backing::Here, 0..0)),
            DataLayout::Compact { data } => {
                Ok(plain(Backing::Spill, self.spill.add(|spill| spill.push(data))?))
            }
            DataLayout::Contiguous { address, .. } | DataLayout::Chunked { address, .. }
                if is_unwritten(*address) =>
            {
                grid(shape.clone()).filled(self.spill)
            }
            DataLayout::Contiguous { address, size } => {
                let start = address.saturating_add(superblock.base_address) as usize;
                Ok(plain(Backing::Here, self.file.range(start, *size, "its data")?))
            }
            DataLayout::Chunked { chunk_indexing, .. } => {
                let dims = dataset.chunks().unwrap_or_default();
                let grid = grid(dims.iter().map(|&n| n as usize).collect());
                grid.check()?;
                if let Some(ChunkIndexing::FixedArray { .. } | ChunkIndexing::Implicit) =
                    chunk_indexing
                {
                    check_numbering(&grid, dataset.max_dims().unwrap_or_default())?;
                }
                self.chunks(dataset, &grid)
            }
        }
    }

    fn chunks(&mut self, dataset: &Dataset, grid: &Grid) -> Result<Stored> {
        let chunks = || -> Result<_> {
            Ok(dataset.iter_chunks().map_err(damaged)?.map(|chunk| {
                let chunk = chunk.map_err(damaged)?;
                let place = chunk
                    .offsets()
                    .iter()
                    .zip(&grid.chunk)
                    .map(|(&at, extent)| at as usize / extent);
                Ok((Vec::from_iter(place), chunk))
            }))
        };
        // Nearly always, every chunk is there and they come in order.
        let (mut coming, mut is_irregular) = (chunks()?, false);
        let in_order = grid.decoded(self.file.len(), self.spill, |wanted| {
            match coming.next().transpose()? {
                Some((place, chunk)) if place == wanted => Ok(Some(chunk.bytes().into())),
                _ => {
                    is_irregular = true;
                    Err(invalid("its chunks are out of order"))
                }
            }
        });
        if !is_irregular {
            return in_order;
        }
        let mut places = HashMap::new();
        let all = self.spill.apart(self.file.name(), |spill| {
            chunks()?.try_for_each(|own: Result<_>| {
                let (place, chunk) = own?;
                places.insert(place, spill.add(|spill| spill.push(chunk.bytes()))?);
                limits::check(
                    spill.len(),
                    most_decoded(self.file.len()),
                    "bytes once decoded, or more",
                )
                .map(drop)
            })
        })?;
        grid.decoded(self.file.len(), self.spill, |place| {
            Ok(places.get(place).map(|bytes| all.read(bytes.clone()).into()))
        })
    }
}
