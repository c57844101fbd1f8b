//! A tensor that is joined from boxes, with no copy.

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{
    Piece, TensorView, copy_codes,
    view::{Quantization, StorageKind, Tiled},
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
        let kind = |pieces| {
            StorageKind::Tiled(Arc::new(Tiled { pieces, shape: shape.into(), latest: 0.into() }))
        };
        let quantized = pieces.iter().filter_map(|piece| piece.tensor.quantization());
        let Some(coarsest) = quantized.max_by(|x, y| x.max_rel_l2.total_cmp(&y.max_rel_l2)) else {
            return Self::row_major(kind(pieces), dtype, shape);
        };
        let steps = pieces.iter().map(|Piece { origin, tensor }| {
            let none = || Self::constant(&[0; 4], DType::F32, tensor.shape());
            Ok(Piece { origin: origin.clone(), tensor: tensor.steps().map_or_else(none, Ok)? })
        });
        let quantization =
            Quantization { steps: kind(steps.collect::<Result<_>>()?), ..coarsest.clone() };
        let kind = kind(pieces);
        Ok(Self::row_major(kind.clone(), dtype, shape)?.stored_in(kind, Some(quantization)))
    }

    /// Tensors of one type, end to end along `axis`.
    pub(crate) fn joined(parts: &[Self], axis: usize) -> Result<Self> {
        let [first, others @ ..] = parts else { return Err(invalid("there is nothing to join")) };
        let (mut shape, mut pieces) = (first.shape.clone(), Vec::new());
        let mut origin = vec![0; shape.len()];
        for part in parts {
            let mut extents = part.shape.iter().zip(&shape).enumerate();
            let fits = part.dtype == first.dtype
                && axis < shape.len()
                && part.shape.len() == shape.len()
                && extents.all(|(k, (own, whole))| k == axis || own == whole);
            if !fits {
                let [first, part] = [first, part].map(|x| format!("{} {:?}", x.dtype, x.shape));
                return Err(invalid(&format!(
                    "{first} and {part} cannot be joined on axis {axis}"
                )));
            }
            part.refuse_if_distributed()?;
            if part.is_remote() != first.is_remote() {
                let message = "a tensor on a device cannot be joined to one on the host";
                return Err(Error::new(ErrorCode::Usage, message));
            }
            pieces.push(Piece { origin: origin.clone(), tensor: part.clone() });
            origin[axis] = origin[axis].saturating_add(part.shape[axis]);
        }
        shape[axis] = origin[axis];
        if others.is_empty() { Ok(first.clone()) } else { Self::tiled(pieces, first.dtype, &shape) }
    }

    /// The same tensor with a row-major layout, which any step can rearrange.
    pub(super) fn as_tile(&self) -> Result<Self> {
        self.refuse_if_distributed()?;
        let piece = Piece { origin: vec![0; self.shape.len()], tensor: self.clone() };
        Self::tiled(vec![piece], self.dtype, &self.shape)
    }

    /// A cluster's workers can be told of another order, but not of other elements.
    pub(crate) fn refuse_if_distributed(&self) -> Result<()> {
        let message = "a Dask array cannot be sliced, joined or summed by a rule; do that in Dask";
        self.distributed().map_or(Ok(()), |_| Err(Error::new(ErrorCode::Usage, message)))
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

    /// It is asked for every block, so the first piece speaks for all.
    fn is_remote(&self) -> bool {
        self.pieces.first().is_some_and(|piece| piece.tensor.is_remote())
    }
}
