//! Ctrl-C during work that has released the interpreter lock.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use tensorcmp::{
    Result,
    unstable::{Hooks, contain_panic},
};

use crate::errors::{contained, raise};

/// Looking for a signal takes the interpreter lock, so it is done no more often than this.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// As much as a main thread has, since some readers recurse.
const STACK_LEN: usize = 8 << 20;

/// Does `work` on a thread of its own, so that a signal is answered even where it cannot stop, as
/// in a library's parser or on a pipe. The flag that it is given is then set, and it is left to end.
pub(crate) fn abandoned_on_signal<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (is_abandoned, (sender, receiver)) = (Arc::<AtomicBool>::default(), mpsc::channel());
    let flag = Arc::clone(&is_abandoned);
    let run = move || drop(sender.send(contain_panic(|| work(flag))));
    thread::Builder::new().stack_size(STACK_LEN).spawn(run)?;
    py.detach(move || {
        loop {
            // The thread always sends, so the only error is that the time is up.
            if let Ok(result) = receiver.recv_timeout(SIGNAL_INTERVAL) {
                return result.map_err(raise);
            }
            Python::attach(|py| py.check_signals())
                .inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?;
        }
    })
}

/// The first exception from Python during some work. It ends that work, and outranks its result.
#[derive(Clone, Default)]
pub(crate) struct Raised(Arc<AssertUnwindSafe<OnceLock<PyErr>>>);

impl Raised {
    pub(crate) fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn keep<T>(&self, result: PyResult<T>) -> Option<T> {
        result.map_err(|error| self.0.set(error)).ok()
    }

    /// Does `work` without the interpreter lock. Its hooks run Python's signal handlers.
    pub(crate) fn detached<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(Hooks) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (raised, last_look) = (self.clone(), Mutex::new(Instant::now()));
        let should_stop = move || {
            let mut last_look = last_look.lock().unwrap_or_else(PoisonError::into_inner);
            if last_look.elapsed() >= SIGNAL_INTERVAL {
                raised.keep(Python::attach(|py| py.check_signals()));
                *last_look = Instant::now();
            }
            raised.is_set()
        };
        let hooks = Hooks { should_stop: Some(Arc::new(should_stop)), ..Hooks::default() };
        let result = py.detach(|| contained(|| work(hooks)));
        self.0.get().map_or(result, |error| Err(error.clone_ref(py)))
    }
}
