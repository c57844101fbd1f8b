//! How far a comparison of named tensors has come.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{Progress, hooks::Hooks};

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

/// Hooks that tell of progress whenever they are asked whether to stop.
pub(super) fn metered(hooks: &Hooks, total: u64) -> (Hooks, Arc<Meter>) {
    let meter = Arc::<Meter>::default();
    let Hooks { should_stop, on_progress: Some(observe) } = hooks.clone() else {
        return (hooks.clone(), meter);
    };
    let shared = Arc::clone(&meter);
    let should_stop = move || {
        observe(Progress { done: shared.done(), total });
        should_stop.as_ref().is_some_and(|ask| ask())
    };
    (Hooks { should_stop: Some(Arc::new(should_stop)), on_progress: None }, meter)
}
