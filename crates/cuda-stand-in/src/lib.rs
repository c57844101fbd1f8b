//! A CUDA driver for tests on Linux. It needs no GPU: it interprets PTX, and is stricter than a real driver.
//!
//! Call [`install`] before cudarc first touches the driver; from Python, load the shared library with `ctypes.CDLL`.
//! There are then two devices, of compute capability 99.0 and with two multiprocessors each.
//!
//! | Mistake | What happens |
//! |---|---|
//! | A missing stream wait | Work runs only when something orders it before a host synchronisation, so stale data is read. |
//! | Reading memory that was never written | Global, shared and local memory start full of [`POISON`]. |
//! | An access out of bounds, misaligned, after a free or on the other device | A fault. |
//! | A race in shared memory, or a barrier that some thread does not reach | A fault. |
//! | Relying on the order of blocks | They run in a scrambled order. Races in global memory are not detected. |
//! | An unknown instruction, or an `.approx` or `.ftz` one | The module does not load. |
//!
//! A fault belongs to the host thread that enqueued the work, and fails its calls until it takes the message with
//! [`StandIn::take_fault`]. Settings and counters are for each host thread too, so tests can run in parallel.
//! Contexts, streams, modules and memory are shared, so a test that needs its work to stay pending should use
//! non-blocking streams, and no other thread should synchronise the context.
//!
//! The library can also stand between a program and NVRTC, to plant faults or to record kernels: see [`variables`].
//! And it serves as HIP and hiprtc, by a shim over the same driver.
//!
//! To add an instruction that computes one value, add a row to a table in `semantics`. Any other is lowered in `ptx`.

mod api;
mod caller;
mod control;
mod driver;
mod error;
mod execute;
mod memory;
mod program;
mod ptx;
mod recording;
mod semantics;
mod streams;
pub mod variables;

pub use caller::Counters;
pub use control::{StandIn, install, install_with_cache, library_path};

/// The byte that fills fresh memory. It makes a huge, finite, positive number of every wide type.
///
/// Allocations of 1 GiB or more hold zeros instead, and cost nothing until they are written.
pub const POISON: u8 = 0x7b;
