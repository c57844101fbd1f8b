//! Giving up part-way, when the caller asks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, ErrorCode, Result};

/// The caller's question, "should I stop?".
type ShouldStop = dyn Fn() -> bool + Send + Sync;

/// Its answer, over one whole comparison. Once that is yes, every scan ends early, and what the
/// scans return must be thrown away.
pub(crate) struct Interrupt<'a> {
    should_stop: Option<&'a ShouldStop>,
    stopped: AtomicBool,
}

impl<'a> Interrupt<'a> {
    pub(crate) fn new(should_stop: Option<&'a ShouldStop>) -> Self {
        Self { should_stop, stopped: AtomicBool::new(false) }
    }

    pub(super) fn is_possible(&self) -> bool {
        self.should_stop.is_some()
    }

    /// Only on the thread that began the comparison.
    pub(super) fn poll(&self) {
        if !self.has_fired() && self.should_stop.is_some_and(|ask| ask()) {
            self.stopped.store(true, Relaxed);
        }
    }

    pub(super) fn has_fired(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    pub(crate) fn unless_fired<T>(&self, result: Result<T>) -> Result<T> {
        if self.has_fired() {
            Err(Error::new(ErrorCode::Interrupted, "interrupted"))
        } else {
            result
        }
    }
}
