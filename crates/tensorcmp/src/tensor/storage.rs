//! Views whose elements have to be fetched, since they do not lie in memory as they stand.
//!
//! A fetch can fail, deep inside a scan. It then yields zeros and marks the view for good, so
//! whoever draws a conclusion from a view must first ask [`TensorView::check_reads`].

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Layout, Run, TensorView, ViewBuilder,
    memory::Memory,
    view::{Folded, Quantization, Storage, StorageKind, Summed},
};
use crate::{
    DType, Result,
    backend::{Batch, DistributedArray, Placement, RunReader, Source},
};

impl<'a> TensorView<'a> {
    /// A row-major view of a source's elements.
    pub(crate) fn from_source(
        source: Arc<dyn Source>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        Self::row_major(StorageKind::Source(source), dtype, shape)
    }

    pub(crate) fn of_summed(summed: Summed<'a>) -> Result<Self> {
        let (dtype, shape) = (summed.dtype, summed.terms[0].shape.clone());
        Self::row_major(StorageKind::Summed(Arc::new(summed)), dtype, &shape)
    }

    pub(crate) fn of_folded(folded: Folded<'a>) -> Result<Self> {
        let shape = folded.weight.shape.clone();
        Self::row_major(StorageKind::Folded(Arc::new(folded)), DType::F32, &shape)
    }

    pub(super) fn row_major(kind: StorageKind<'a>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let view = ViewBuilder::new(Memory::UNBOUNDED_NOWHERE, dtype, shape).build()?;
        let layout = Layout::dense(0, view.len, view.element_bits());
        Ok(Self { layout, ..view }.kept_in(kind))
    }

    pub(super) fn kept_in(self, kind: StorageKind<'a>) -> Self {
        self.stored_in(kind, None)
    }

    pub(super) fn stored_in(
        self,
        kind: StorageKind<'a>,
        quantization: Option<Quantization<'a>>,
    ) -> Self {
        let storage = Some(Arc::new(Storage { kind, failure: OnceLock::new(), quantization }));
        // With no memory of its own, a stray direct read is a panic rather than a wild access.
        Self { storage, memory: [].as_slice().into(), ..self }
    }

    /// The first failure to fetch this view's elements, if there was one.
    pub(crate) fn check_reads(&self) -> Result<()> {
        let failure = self.storage.as_ref().and_then(|storage| storage.failure.get());
        failure.cloned().map_or(Ok(()), Err)?;
        self.memory.watcher.map_or(Ok(()), |watcher| watcher.check())
    }

    /// Whether every fetch is a round trip to a device.
    pub(crate) fn is_remote(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.source().is_none_or(Source::is_remote))
    }

    pub(crate) fn distributed(&self) -> Option<DistributedArray<'_>> {
        self.storage.as_ref()?.source()?.distributed()
    }

    /// The view, but for the failures that it has met, which may have passed.
    pub(super) fn with_errors_cleared(&self) -> Self {
        match &self.storage {
            Some(storage) => {
                self.clone().stored_in(storage.kind.clone(), storage.quantization.clone())
            }
            None => self.clone(),
        }
    }

    /// [`Source::run_reader`], for ranges of logical indices. `own` is the view of the steps that
    /// are wanted, which need not be this view's.
    pub(crate) fn run_reader<'v>(&'v self, own: &'v Self) -> Option<ViewRuns<'v>> {
        let storage = self.storage.as_deref()?;
        let are_own = match (&storage.quantization.as_ref()?.steps, &own.storage.as_ref()?.kind) {
            (StorageKind::Steps(x), StorageKind::Steps(y)) => Arc::ptr_eq(&x.0, &y.0),
            (StorageKind::Source(x), StorageKind::Source(y)) => Arc::ptr_eq(x, y),
            _ => false,
        };
        (are_own && self.layout == own.layout).then_some(())?;
        let reader = storage.source()?.run_reader()?;
        Some(ViewRuns { view: self, storage, reader, moved_by: 0 })
    }

    /// Where a range of logical indices starts in the view's source, if it lies there in order.
    fn position(&self, range: &Range<usize>) -> Option<usize> {
        let (run, bits) = (self.layout.run_at(range.start), self.element_bits());
        (run.len >= range.len() && run.stride == bits as isize).then(|| run.offset as usize / bits)
    }

    /// [`Source::read_nibbles`], for a range of logical indices.
    pub(crate) fn nibbles_from_source(&self, range: Range<usize>, pairs: &mut Vec<u8>) -> bool {
        let mut read = || {
            let storage = self.storage.as_deref()?;
            let first = self.position(&range).filter(|first| first.is_multiple_of(8))?;
            pairs.resize(range.len() / 2, 0);
            let result = storage.source()?.read_nibbles(first..first + range.len(), pairs)?;
            storage.fetch(pairs, |_| result);
            Some(())
        };
        read().is_some()
    }

    /// [`Self::upcoming`], or what the view's source says of it.
    pub(crate) fn upcoming_codes(&self, index: usize) -> Option<(*const u8, usize)> {
        match &self.storage {
            Some(storage) => storage.source()?.upcoming(self.position(&(index..index + 1))?),
            None => self.upcoming(index),
        }
    }

    /// Where the elements are, if that is on a device.
    pub(crate) fn placement(&self) -> Option<Placement<'a>> {
        let StorageKind::Device { device, start } = self.storage.as_ref()?.kind else {
            return None;
        };
        let first = self.layout.run_at(0).offset as usize;
        Some(Placement {
            device,
            dtype: self.dtype,
            address: start.wrapping_add(first as u64 / 8),
            first_bit: first % 8,
            element_bits: self.element_bits(),
            big_endian: self.big_endian,
            negated: self.negated,
            axes: self.layout.axes_inside_out().cloned().collect(),
        })
    }
}

/// A source's reader of runs, as a view of that source sees it.
pub(crate) struct ViewRuns<'v> {
    view: &'v TensorView<'v>,
    storage: &'v Storage<'v>,
    reader: Box<dyn RunReader + 'v>,
    /// From the logical indices of the latest range to its positions.
    moved_by: usize,
}

impl RunReader for ViewRuns<'_> {
    fn start(&mut self, range: Range<usize>) -> bool {
        self.view.position(&range).filter(|_| !self.storage.has_failed()).is_some_and(|first| {
            self.moved_by = first.wrapping_sub(range.start);
            self.reader.start(first..first + range.len())
        })
    }

    fn read(&mut self, part: Range<usize>, batch: &mut Batch) {
        let first = part.start.wrapping_add(self.moved_by);
        self.reader.read(first..first + part.len(), batch);
    }

    fn check(&self) -> Result<()> {
        self.reader.check()
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.reader.upcoming(self.view.position(&(index..index + 1))?)
    }
}

/// A failure marks the view, as that of any other fetch does.
impl Drop for ViewRuns<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.check() {
            self.storage.failure.get_or_init(|| error);
        }
    }
}

impl Storage<'_> {
    /// The codes of a range of `view`'s logical indices.
    pub(crate) fn read(&self, view: &TensorView, range: Range<usize>, codes: &mut [u8]) {
        match view.placement() {
            Some(tensor) => self.fetch(codes, |codes| tensor.device.read(&tensor, range, codes)),
            None => self.read_runs(view, view.layout.runs(range), codes),
        }
    }

    /// The codes at some of `view`'s logical indices.
    pub(crate) fn gather(&self, view: &TensorView, indices: &[usize], codes: &mut [u8]) {
        self.fetch(codes, |codes| match view.placement() {
            Some(tensor) => tensor.device.gather(&tensor, indices, codes),
            None => {
                let position = |&at| view.layout.run_at(at).offset as usize / view.element_bits();
                self.by_position().gather(&indices.iter().map(position).collect::<Vec<_>>(), codes)
            }
        });
    }

    /// The codes of some runs, end to end. Not for a device.
    pub(crate) fn read_runs(
        &self,
        view: &TensorView,
        runs: impl Iterator<Item = Run>,
        mut codes: &mut [u8],
    ) {
        let bits = view.element_bits() as isize;
        for run in runs {
            let part;
            (part, codes) = codes.split_at_mut(run.len * view.dtype.size());
            let position = |k: usize| ((run.offset + k as isize * run.stride) / bits) as usize;
            self.fetch(part, |part| match run.stride == bits {
                true => self.by_position().read(position(0)..position(run.len), part),
                false => {
                    self.by_position().gather(&Vec::from_iter((0..run.len).map(position)), part)
                }
            });
        }
    }

    /// What tells this storage from any other, and the address in it from which offsets count.
    pub(super) fn identity(&self) -> (usize, u64) {
        match self.kind {
            // Devices share one space of addresses.
            StorageKind::Device { start, .. } => (usize::MAX, start),
            _ => (std::ptr::from_ref(self.by_position()).addr(), 0),
        }
    }

    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn source(&self) -> Option<&dyn Source> {
        match &self.kind {
            StorageKind::Device { .. } => None,
            StorageKind::Scaled(scaled) => Some(&**scaled),
            StorageKind::Steps(steps) => Some(steps),
            StorageKind::Tiled(tiled) => Some(&**tiled),
            StorageKind::Summed(summed) => Some(&**summed),
            StorageKind::Folded(folded) => Some(&**folded),
            StorageKind::Source(source) => Some(&**source),
        }
    }

    fn by_position(&self) -> &dyn Source {
        self.source().expect("a device is read by logical index")
    }

    fn fetch(&self, codes: &mut [u8], fetch: impl FnOnce(&mut [u8]) -> Result<()>) {
        if !codes.is_empty()
            && !self.has_failed()
            && let Err(error) = fetch(codes)
        {
            self.failure.get_or_init(|| error);
        }
        if self.has_failed() {
            codes.fill(0);
        }
    }
}
