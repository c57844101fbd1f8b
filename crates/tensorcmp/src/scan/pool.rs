//! The pools of threads.

use std::{
    cell::Cell,
    num::NonZero,
    sync::{
        Mutex, OnceLock, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::Interrupt;

/// Below this many elements, waking a thread costs more than it saves.
pub(super) const MIN_PARALLEL_LEN: usize = 1 << 18;

/// Memory is saturated long before this, and the cap bounds the workspaces' total size.
const MAX_THREADS: usize = 64;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });

/// The pool for `len` elements, or `None` to stay on the calling thread.
pub(super) fn for_work(len: usize, threads: usize) -> Option<&'static ThreadPool> {
    // Keyed by process too: a forked child inherits a pool but not its threads.
    static POOLS: Mutex<Vec<((u32, usize), &ThreadPool)>> = Mutex::new(Vec::new());

    // A comparison inside a caller's check must not wait for workers that may all be waiting too.
    if len < MIN_PARALLEL_LEN || IS_WORKER.get() {
        return None;
    }
    let threads = count(threads);
    if threads == 1 {
        return None;
    }
    let key = (std::process::id(), threads);
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, pool)) = pools.iter().find(|(known, _)| *known == key) {
        return Some(pool);
    }
    let builder = ThreadPoolBuilder::new()
        .thread_name(|n| format!("tensorcmp-{n}"))
        .start_handler(|_| IS_WORKER.set(true));
    // If the system has no threads to spare, the answer is still worth having.
    let pool = &*Box::leak(Box::new(builder.num_threads(threads).build().ok()?));
    pools.push((key, pool));
    Some(pool)
}

/// Runs `work` in the pool. Meanwhile this thread asks whether to stop, as only it may.
pub(super) fn run<T: Send>(
    pool: &ThreadPool,
    interrupt: &Interrupt,
    work: impl FnOnce() -> T + Send,
) -> T {
    if !interrupt.is_possible() {
        return pool.install(work);
    }
    let mut result = None;
    pool.in_place_scope(|scope| {
        // Nothing is sent: the channel closes when the work ends, even by a panic.
        let (running, ended) = mpsc::channel::<()>();
        scope.spawn(|_| {
            let _running = running;
            result = Some(work());
        });
        interrupt.poll();
        while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            interrupt.poll();
        }
    });
    result.expect("a scope ends only after its work has")
}

/// How many threads a request for `threads` gets.
pub(super) fn count(threads: usize) -> usize {
    if threads == 0 { cores() } else { threads }.min(MAX_THREADS)
}

fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, NonZero::get))
}
