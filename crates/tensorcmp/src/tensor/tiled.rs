//! A tensor that is joined from boxes, with no copy.

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{
    Piece, TensorView, copy_codes,
    view::{StorageKind, Tiled},
};
use crate::{DType, Error, ErrorCode, Result, backend::Source};

fn invalid(message: &str) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}

impl<'a> TensorView<'a> {
    /// Reading an element that no piece has is an error.
    pub(crate) fn tiled(pieces: Vec<Piece<'a>>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let fits = |Piece { origin, tensor }: &Piece| {
            tensor.dtype() == dtype && [origin.len(), tensor.shape().len()] == [shape.len(); 2]
        };
        if !pieces.iter().all(fits) {
            return Err(invalid("the pieces of a tensor must have its type and its rank"));
        }
        let tiled = Tiled { pieces, shape: shape.into(), latest: 0.into() };
        Self::row_major(StorageKind::Tiled(Arc::new(tiled)), dtype, shape)
    }
}

impl Tiled<'_> {
    /// The piece's own indices of the elements from `index` on, as far as they are consecutive in
    /// both. `None` if it lacks that element.
    fn run_in(&self, piece: &Piece, mut index: usize) -> Option<Range<usize>> {
        let axes = self.shape.iter().zip(&piece.origin).zip(piece.tensor.shape());
        let (mut start, mut stride, mut run_len) = (0, 1, None);
        for ((&whole, &origin), &extent) in axes.rev() {
            let at = (index % whole).checked_sub(origin).filter(|&at| at < extent)?;
            (index, start, stride) = (index / whole, start + at * stride, stride * extent);
            if extent < whole {
                run_len.get_or_insert(stride - start);
            }
        }
        Some(start..run_len.map_or(stride, |len| start + len))
    }
}

impl Source for Tiled<'_> {
    fn read(&self, mut range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        while !range.is_empty() {
            let latest = self.latest.load(Relaxed);
            let (number, run) = ((latest..self.pieces.len()).chain(0..latest))
                .find_map(|number| Some((number, self.run_in(&self.pieces[number], range.start)?)))
                .ok_or_else(|| invalid("no piece has one of the elements"))?;
            self.latest.store(number, Relaxed);
            let (view, len) = (&self.pieces[number].tensor, run.len().min(range.len()));
            let part;
            (part, codes) = codes.split_at_mut(len * view.dtype().size());
            copy_codes(view, run.start..run.start + len, part);
            view.check_reads()?;
            range.start += len;
        }
        Ok(())
    }
}
