//! A tensor of which a worker has only some boxes.

use std::{
    ops::Range,
    panic::RefUnwindSafe,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{DType, Result, TensorView, backend::Source, tensor::copy_codes, wire::garbled};

/// What keeps a view's elements alive.
pub trait Held: Send + Sync + RefUnwindSafe {
    /// The view.
    fn view(&self) -> &TensorView<'_>;
}

/// A box of a larger tensor.
pub struct Patch {
    /// The coordinates of its first element.
    pub origin: Vec<usize>,
    /// Its elements.
    pub tensor: Box<dyn Held>,
}

pub(crate) struct Patchwork {
    patches: Vec<Patch>,
    shape: Vec<usize>,
    element_size: usize,
    /// The patch that was read last. The next to be wanted is usually that or the one after.
    latest: AtomicUsize,
}

impl Patchwork {
    pub(crate) fn new(patches: Vec<Patch>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let fits = |Patch { origin, tensor }: &Patch| {
            let view = tensor.view();
            view.dtype() == dtype && [origin.len(), view.shape().len()] == [shape.len(); 2]
        };
        if !patches.iter().all(fits) {
            return Err(garbled());
        }
        Ok(Self { patches, shape: shape.into(), element_size: dtype.size(), latest: 0.into() })
    }

    /// The patch's own indices of the elements from `index` on, as far as they are consecutive in
    /// both. `None` if it lacks that element.
    fn run_in(&self, patch: &Patch, mut index: usize) -> Option<Range<usize>> {
        let axes = self.shape.iter().zip(&patch.origin).zip(patch.tensor.view().shape());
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

impl Source for Patchwork {
    fn read(&self, mut range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        while !range.is_empty() {
            let latest = self.latest.load(Relaxed);
            let (number, run) = ((latest..self.patches.len()).chain(0..latest))
                .find_map(|number| Some((number, self.run_in(&self.patches[number], range.start)?)))
                .ok_or_else(garbled)?;
            self.latest.store(number, Relaxed);
            let (view, len) = (self.patches[number].tensor.view(), run.len().min(range.len()));
            let part;
            (part, codes) = codes.split_at_mut(len * self.element_size);
            copy_codes(view, run.start..run.start + len, part);
            view.check_reads()?;
            range.start += len;
        }
        Ok(())
    }
}
