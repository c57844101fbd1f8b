//! Arrays that are stored in chunks of one shape, as HDF5's and Zarr's are.
//!
//! The chunks are decoded end to end, padding and all. That is a blocked layout, which the engine
//! reads as it is, so nothing is reordered and only one chunk is in memory at a time.

use std::sync::Arc;

use tensorcmp::{
    DType, Result, TensorView,
    unstable::{Piece, ViewExt},
};

use crate::{
    error::invalid,
    limits,
    spill::Spill,
    stored::{Backing, Order, Parts, Scheme, Stored, Strided, element_count},
};

/// That of a layout tag.
const MAX_RANK: usize = 12;

pub(crate) const MAX_CHUNK_LEN: usize = 1 << 31;

/// The most bytes that so many stored ones may stand for. A chunk of zeros packs very well, and one
/// that is left out takes no room at all.
pub(crate) fn most_decoded(stored_len: usize) -> usize {
    stored_len.saturating_mul(1 << 15).saturating_add(16 << 20)
}

#[derive(Clone)]
pub(crate) struct Grid {
    pub dtype: DType,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    pub chunk: Vec<usize>,
    /// The axes as a chunk stores them, outermost first.
    pub order: Vec<usize>,
    /// The element that a missing chunk is full of.
    pub fill: Result<Vec<u8>>,
}

impl Grid {
    pub(crate) fn check(&self) -> Result<()> {
        limits::check(self.shape.len(), MAX_RANK, "dimensions in chunks")?;
        if self.chunk.len() != self.shape.len() || self.chunk.contains(&0) {
            return Err(invalid(format!(
                "chunks of {:?} do not suit the shape {:?}",
                self.chunk, self.shape
            )));
        }
        element_count(&self.shape)?;
        limits::check(
            element_count(&self.chunk)? * self.dtype.size(),
            MAX_CHUNK_LEN,
            "bytes in a chunk",
        )
        .map(drop)
    }

    /// In bytes.
    pub(crate) fn chunk_len(&self) -> usize {
        self.chunk.iter().product::<usize>() * self.dtype.size()
    }

    /// How many chunks lie along each axis.
    pub(crate) fn counts(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.chunk).map(|(whole, own)| whole.div_ceil(*own)).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.counts().into_iter().fold(1, usize::saturating_mul)
    }

    /// Each chunk's place, in row-major order.
    pub(crate) fn places(&self) -> impl Iterator<Item = Vec<usize>> {
        let counts = self.counts();
        (0..self.count()).map(move |mut number| {
            let mut place = counts.clone();
            for own in place.iter_mut().rev() {
                (*own, number) = (number % *own, number / *own);
            }
            place
        })
    }

    fn stored(&self, shape: Vec<usize>, backing: Backing, bytes: std::ops::Range<usize>) -> Stored {
        Stored {
            big_endian: self.big_endian,
            packed: false,
            ..Stored::new(self.dtype, shape, backing, bytes)
        }
    }

    /// For an array of which no chunk is stored.
    pub(crate) fn filled(&self, spill: &mut Spill) -> Result<Stored> {
        let fill = if self.count() == 0 { Vec::new() } else { self.fill.clone()? };
        let stored =
            self.stored(self.shape.clone(), Backing::Spill, spill.add(|spill| spill.push(&fill))?);
        Ok(stored.strided(strided(vec![0; self.shape.len()])))
    }

    /// `chunk` gives the bytes at each place in turn, unless that one is missing. They come from
    /// `stored_len` bytes in all.
    pub(crate) fn decoded(
        &self,
        stored_len: usize,
        spill: &mut Spill,
        mut chunk: impl FnMut(&[usize]) -> Result<Option<Vec<u8>>>,
    ) -> Result<Stored> {
        let (len, total) = (self.chunk_len(), self.count().saturating_mul(self.chunk_len()));
        limits::check(
            total,
            most_decoded(stored_len),
            &format!("bytes, expanded from {stored_len}"),
        )?;
        Spill::check_room(total)?;
        let mut push = |spill: &mut Spill, place: Vec<usize>| match chunk(&place)? {
            Some(bytes) if bytes.len() == len => spill.push(&bytes),
            Some(bytes) => Err(invalid(format!(
                "its chunk {place:?} has {} bytes, and should have {len}",
                bytes.len()
            ))),
            None => spill.push(&self.fill.clone()?.repeat(len / self.dtype.size())),
        };
        let bytes = spill.add(|spill| self.places().try_for_each(|place| push(spill, place)))?;
        if self.order.is_sorted() && self.chunk.get(1..) == self.shape.get(1..) {
            let len = self.shape.iter().product::<usize>() * self.dtype.size();
            return Ok(self.stored(
                self.shape.clone(),
                Backing::Spill,
                bytes.start..bytes.start + len,
            ));
        }
        let outer = (b'A'..).take(self.shape.len()).map(|letter| char::from(letter).to_string());
        let inner = self
            .order
            .iter()
            .map(|&axis| format!("{}{}", self.chunk[axis], char::from(b'a' + axis as u8)));
        Ok(Stored {
            order: Order::Tag(outer.chain(inner).collect()),
            ..self.stored(self.shape.clone(), Backing::Spill, bytes)
        })
    }

    /// For a chunk that lies in a file as it is: its first element's coordinates, and what it holds
    /// of the array.
    pub(crate) fn in_place(
        &self,
        place: &[usize],
        backing: Backing,
        bytes: std::ops::Range<usize>,
    ) -> (Vec<usize>, Stored) {
        let origin = Vec::from_iter(place.iter().zip(&self.chunk).map(|(k, extent)| k * extent));
        let shape =
            (0..place.len()).map(|axis| self.chunk[axis].min(self.shape[axis] - origin[axis]));
        let (mut strides, mut stride) = (vec![0; place.len()], 1);
        for &axis in self.order.iter().rev() {
            (strides[axis], stride) = (stride, stride * self.chunk[axis] as isize);
        }
        let stored = self.stored(shape.collect(), backing, bytes).strided(strided(strides));
        (origin, stored)
    }
}

fn strided(strides: Vec<isize>) -> Strided {
    Strided { first: 0, strides, lanes: 1, negated: false, conjugated: false, is_widened: false }
}

/// Boxes that together make up a tensor.
struct Tiles {
    origins: Vec<Vec<usize>>,
    shape: Vec<usize>,
}

/// One tensor from boxes of it, each after its first element's coordinates. There is at least one.
pub(crate) fn tiled(shape: Vec<usize>, mut boxes: Vec<(Vec<usize>, Stored)>) -> Result<Stored> {
    let mut count = 0_usize;
    for (origin, stored) in &boxes {
        let mut ends = origin.iter().zip(&stored.shape).zip(&shape);
        if [origin.len(), stored.shape.len()] != [shape.len(); 2]
            || ends.any(|((start, len), whole)| start.saturating_add(*len) > *whole)
        {
            return Err(invalid(format!(
                "its part of {:?} at {origin:?} lies outside {shape:?}",
                stored.shape
            )));
        }
        count = count.saturating_add(element_count(&stored.shape)?);
    }
    // With the right count, boxes can overlap only if they leave a gap, and reading that is an error.
    if count != element_count(&shape)? {
        return Err(invalid(format!(
            "its parts have {count} elements, which do not make up {shape:?}"
        )));
    }
    boxes.sort_by(|x, y| x.0.cmp(&y.0));
    if boxes.len() == 1 {
        return Ok(boxes.swap_remove(0).1);
    }
    let (origins, parts) = boxes.into_iter().map(|(origin, stored)| (origin, Some(stored))).unzip();
    Ok(Stored::joined(parts, Arc::new(Tiles { origins, shape })))
}

impl Scheme for Tiles {
    fn view<'a>(&self, parts: &Parts<'a, '_>) -> Result<TensorView<'a>> {
        let piece = |(k, origin): (usize, &Vec<usize>)| {
            Ok(Piece {
                origin: origin.clone(),
                tensor: parts.get(k).expect("each box is there").view()?,
            })
        };
        let pieces: Vec<_> = self.origins.iter().enumerate().map(piece).collect::<Result<_>>()?;
        let dtype = pieces[0].tensor.dtype();
        TensorView::tiled(pieces, dtype, &self.shape)
    }
}
