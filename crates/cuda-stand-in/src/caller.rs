//! What the driver keeps for each host thread.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Code, Error};

/// What one host thread has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counters {
    /// Kernels enqueued.
    pub launches: u64,
    /// Calls that make the host wait: synchronisations, blocking copies and blocking frees.
    pub synchronisations: u64,
    /// Bytes copied from a device to the host. A kernel's writes to mapped memory are not copies.
    pub bytes_to_host: u64,
    /// Bytes copied from the host to a device.
    pub bytes_to_device: u64,
    /// Device and pinned allocations that it made, and that nobody has asked to free.
    pub live_allocations: u64,
    /// The size of the device allocations among them.
    pub live_bytes: u64,
    /// Modules loaded.
    pub modules_loaded: u64,
    /// The interpreter's steps: about one for each PTX instruction that a thread ran.
    pub steps: u64,
    /// Bytes that kernels loaded from global memory.
    pub bytes_loaded: u64,
    /// Those of them that came by loads of 128 bits or more.
    pub bytes_loaded_as_vectors: u64,
}

/// Numbers the host threads.
pub(crate) type CallerId = usize;

pub(crate) fn current_id() -> CallerId {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static ID: CallerId = NEXT.fetch_add(1, Ordering::Relaxed));
    ID.with(|id| *id)
}

pub(crate) struct Caller {
    /// The context stack, as device ordinals.
    pub(crate) contexts: Vec<usize>,
    pub(crate) counters: Counters,
    pub(crate) memory_limit: u64,
    pub(crate) compute_capability: (i32, i32),
    pub(crate) last_blocks: u32,
    /// The error of work that failed on the device.
    pub(crate) sticky: Option<Code>,
    pub(crate) message: Option<String>,
}

impl Default for Caller {
    fn default() -> Self {
        Self {
            contexts: Vec::new(),
            counters: Counters::default(),
            memory_limit: u64::MAX,
            compute_capability: (99, 0),
            last_blocks: u32::MAX,
            sticky: None,
            message: None,
        }
    }
}

impl Caller {
    /// Keeps and prints the error's message, since a code alone says little.
    pub(crate) fn note(&mut self, error: Error) -> Code {
        if let (Some(message), None) = (error.message, self.sticky) {
            eprintln!("CUDA stand-in: {message}");
            self.message = Some(message);
        }
        error.code
    }
}
