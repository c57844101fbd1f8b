//! Views whose elements have to be fetched: from a [`Source`], or from a [`Device`].
//!
//! A fetch can fail, deep inside a scan. It then yields zeros and marks the view for good, so
//! whoever draws a conclusion from a view must first ask [`TensorView::check_reads`].

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{Run, TensorView, ViewBuilder, memory::Memory};
use crate::{
    DType, Error, Result,
    backend::{Device, Placement, Scattered, Source},
};

pub(crate) struct Elsewhere<'a> {
    store: Store<'a>,
    failure: OnceLock<Error>,
}

#[derive(Clone)]
pub(super) enum Store<'a> {
    /// The layout's offsets count bits of the source's elements, end to end.
    Source(Arc<dyn Source>),
    /// They count from the address `start`.
    Device { device: &'a dyn Device, start: u64 },
}

impl<'a> TensorView<'a> {
    /// A row-major view of a source's elements.
    pub(crate) fn from_source(
        source: Arc<dyn Source>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let view = ViewBuilder::new(Memory::UNBOUNDED_NOWHERE, dtype, shape).build()?;
        let layout = super::Layout::dense(0, view.len, view.element_bits);
        Ok(Self { layout, ..view }.kept_in(Store::Source(source)))
    }

    pub(super) fn kept_in(self, store: Store<'a>) -> Self {
        let elsewhere = Some(Arc::new(Elsewhere { store, failure: OnceLock::new() }));
        // With no memory of its own, a stray direct read is a panic rather than a wild access.
        Self { elsewhere, memory: [].as_slice().into(), ..self }
    }

    /// The first failure to fetch this view's elements, if there was one.
    pub(crate) fn check_reads(&self) -> Result<()> {
        let failure = self.elsewhere.as_ref().and_then(|elsewhere| elsewhere.failure.get());
        failure.cloned().map_or(Ok(()), Err)?;
        self.memory.watcher.map_or(Ok(()), |watcher| watcher.check())
    }

    /// Whether every fetch is a round trip to a device.
    pub(crate) fn is_remote(&self) -> bool {
        self.elsewhere.as_ref().is_some_and(|elsewhere| match &elsewhere.store {
            Store::Source(source) => source.is_remote(),
            Store::Device { .. } => true,
        })
    }

    pub(crate) fn scattered(&self) -> Option<Scattered<'_>> {
        match &self.elsewhere.as_ref()?.store {
            Store::Source(source) => source.scattered(),
            Store::Device { .. } => None,
        }
    }

    /// The view, but for the failures that it has met, which may have passed.
    pub(super) fn afresh(&self) -> Self {
        match &self.elsewhere {
            Some(elsewhere) => self.clone().kept_in(elsewhere.store.clone()),
            None => self.clone(),
        }
    }

    /// For a fetch by other means. After an error, it marks the view and gives a default.
    pub(crate) fn noting_failure<T: Default>(&self, fetched: Result<T>) -> T {
        let elsewhere = self.elsewhere.as_ref().expect("only fetching can fail");
        fetched.map_err(|error| elsewhere.failure.get_or_init(|| error)).unwrap_or_default()
    }

    pub(crate) fn device(&self) -> Option<&'a dyn Device> {
        match self.elsewhere.as_ref()?.store {
            Store::Device { device, .. } => Some(device),
            Store::Source(_) => None,
        }
    }

    /// Where the elements are, if that is on a device.
    pub(crate) fn placement(&self) -> Option<Placement<'a>> {
        let Store::Device { device, start } = self.elsewhere.as_ref()?.store else { return None };
        let first = self.layout.run_at(0).offset as usize;
        Some(Placement {
            device,
            dtype: self.dtype,
            address: start.wrapping_add(first as u64 / 8),
            first_bit: first % 8,
            element_bits: self.element_bits,
            big_endian: self.big_endian,
            negated: self.negated,
            axes: self.layout.axes_inside_out().cloned().collect(),
        })
    }
}

impl Elsewhere<'_> {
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
                let position = |&at| view.layout.run_at(at).offset as usize / view.element_bits;
                self.source().gather(&indices.iter().map(position).collect::<Vec<_>>(), codes)
            }
        });
    }

    /// The codes of some runs, end to end. Only for a source.
    pub(crate) fn read_runs(
        &self,
        view: &TensorView,
        runs: impl Iterator<Item = Run>,
        mut codes: &mut [u8],
    ) {
        let bits = view.element_bits as isize;
        for run in runs {
            let part;
            (part, codes) = codes.split_at_mut(run.len * view.dtype.size());
            let position = |k: usize| ((run.offset + k as isize * run.stride) / bits) as usize;
            self.fetch(part, |part| match run.stride == bits {
                true => self.source().read(position(0)..position(run.len), part),
                false => self.source().gather(&Vec::from_iter((0..run.len).map(position)), part),
            });
        }
    }

    /// What tells this store from any other, and the address in it from which offsets count.
    pub(super) fn identity(&self) -> (usize, u64) {
        match &self.store {
            Store::Source(source) => (Arc::as_ptr(source).addr(), 0),
            // Devices share one space of addresses.
            Store::Device { start, .. } => (usize::MAX, *start),
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn source(&self) -> &dyn Source {
        match &self.store {
            Store::Source(source) => &**source,
            Store::Device { .. } => unreachable!("a device is read by logical index"),
        }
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
