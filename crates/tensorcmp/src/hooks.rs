//! The caller's own functions, which unlike the options stay on the caller's machine.

use std::{
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

use crate::{
    Result,
    options::Options,
    scan::{Hardware, Interrupt},
    simd::in_default_mode,
};

/// How much of both inputs has been compared, in bytes of their elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// So far.
    pub done: u64,
    /// In all.
    pub total: u64,
}

/// Both are called on the comparing thread, every 20 ms or more often.
#[derive(Clone, Default)]
pub struct Hooks {
    /// Whether to give up, with the error `Interrupted`.
    pub should_stop: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// It is told how far a comparison of named tensors has come.
    pub on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// We only call them, so a panic leaves nothing of ours half done.
impl RefUnwindSafe for Hooks {}
impl UnwindSafe for Hooks {}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hooks(..)")
    }
}

impl Hooks {
    /// All work on elements happens in here.
    pub(crate) fn with_hardware<T>(
        &self,
        options: &Options,
        work: impl FnOnce(Hardware) -> Result<T>,
    ) -> Result<T> {
        let interrupt = Interrupt::new(self.should_stop.as_deref());
        let hardware = Hardware::new(options.tier, options.threads, &interrupt)?;
        interrupt.unless_fired(in_default_mode(|| work(hardware)))
    }
}
