//! How far a comparison of named tensors has come.

use std::{
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::{Comparison, scan::ShouldStop};

/// How much of both inputs has been compared, in bytes of their elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// So far.
    pub done: u64,
    /// In all.
    pub total: u64,
}

#[derive(Clone)]
pub(crate) struct Observer(Arc<dyn Fn(Progress) + Send + Sync>);

/// We only call it, so a panic leaves nothing of ours half done.
impl RefUnwindSafe for Observer {}
impl UnwindSafe for Observer {}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer(..)")
    }
}

#[derive(Default)]
pub(super) struct Meter {
    finished: AtomicU64,
    /// Of the large tensor in hand: its bytes, its elements, and how many have been scanned.
    bytes: AtomicU64,
    len: AtomicU64,
    scanned: AtomicU64,
}

impl Meter {
    /// Returns the counter for the tensor's scans.
    pub(super) fn begin(&self, bytes: u64, len: usize) -> &AtomicU64 {
        self.bytes.store(bytes, Relaxed);
        self.len.store(len as u64, Relaxed);
        &self.scanned
    }

    pub(super) fn finish(&self, bytes: u64) {
        self.scanned.store(0, Relaxed);
        self.finished.fetch_add(bytes, Relaxed);
    }

    fn done(&self) -> u64 {
        // Some criteria scan a tensor twice.
        let len = self.len.load(Relaxed);
        let part = self.bytes.load(Relaxed) / len.max(1) * self.scanned.load(Relaxed).min(len);
        self.finished.load(Relaxed) + part
    }
}

impl Comparison {
    /// Has `observer` told how far a comparison of named tensors has come.
    ///
    /// It is called on the comparing thread, every 20 ms or more often.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// This comparison, made to call its observer whenever it asks whether to stop.
    pub(super) fn metered(&self, total: u64) -> (Self, Arc<Meter>) {
        let meter = Arc::<Meter>::default();
        let Some(Observer(observe)) = self.observer.clone() else { return (self.clone(), meter) };
        let (shared, should_stop) = (Arc::clone(&meter), self.should_stop.clone());
        let comparison = self.clone().stop_if(move || {
            observe(Progress { done: shared.done(), total });
            should_stop.as_ref().is_some_and(|ShouldStop(ask)| ask())
        });
        (comparison, meter)
    }
}
