//! Surviving SIGBUS, which is what reading a mapped page beyond the end of its file raises.
//!
//! The handler puts zeros in place of the mapping and records the fault, so the read goes on and
//! its result is thrown away later. It is installed only while there is something to guard, and
//! passes every other SIGBUS to the handler that was there before.
#![expect(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    io, mem, ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS, sigaction, siginfo_t};

/// More mappings than Linux allows a process.
const MAX_GUARDS: usize = 1 << 16;

/// A handler may take no lock, so all that it reads is atomic and never moves.
static SLOTS: [Slot; MAX_GUARDS] = [const { Slot::new() }; MAX_GUARDS];
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static PREVIOUS_TAKES_INFO: AtomicBool = AtomicBool::new(false);

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { ever_used: 0, free: Vec::new(), previous: None });

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

struct Slot {
    start: AtomicUsize,
    /// 0 in a free slot.
    len: AtomicUsize,
    has_faulted: AtomicBool,
}

impl Slot {
    const fn new() -> Self {
        let (start, len) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { start, len, has_faulted: AtomicBool::new(false) }
    }
}

struct Registry {
    ever_used: usize,
    free: Vec<usize>,
    /// What our handler replaced, while it is installed.
    previous: Option<sigaction>,
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Guard(usize);

impl Guard {
    /// `mapping` must be a whole mapping of a file, and outlive the guard.
    pub(super) fn new(mapping: &[u8]) -> io::Result<Self> {
        let mut registry = registry();
        if registry.free.is_empty() && registry.ever_used < MAX_GUARDS {
            let unused = registry.ever_used;
            registry.free.push(unused);
            registry.ever_used += 1;
        }
        let number = registry.free.pop().ok_or_else(|| io::Error::other("too many open files"))?;
        registry.previous.get_or_insert_with(install);
        let slot = &SLOTS[number];
        slot.has_faulted.store(false, SeqCst);
        slot.start.store(mapping.as_ptr().addr(), SeqCst);
        slot.len.store(mapping.len(), SeqCst);
        Ok(Self(number))
    }

    pub(super) fn has_faulted(&self) -> bool {
        SLOTS[self.0].has_faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        SLOTS[self.0].len.store(0, SeqCst);
        let mut registry = registry();
        registry.free.push(self.0);
        // A handler that came after ours still expects to find ours behind it.
        if registry.free.len() == registry.ever_used && swap(None).sa_sigaction == our_address() {
            swap(registry.previous.take().as_ref());
        }
    }
}

fn our_address() -> usize {
    on_bus_error as Handler as usize
}

/// Sets the action for SIGBUS, if one is given, and returns the one before.
fn swap(action: Option<&sigaction>) -> sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and both pointers are null or from references.
    unsafe {
        let mut before = mem::zeroed();
        sigaction(SIGBUS, action.map_or(ptr::null(), ptr::from_ref), &mut before);
        before
    }
}

fn install() -> sigaction {
    let previous = swap(None);
    PREVIOUS_HANDLER.store(previous.sa_sigaction, SeqCst);
    PREVIOUS_TAKES_INFO.store(previous.sa_flags & SA_SIGINFO != 0, SeqCst);
    let mut ours = previous;
    (ours.sa_sigaction, ours.sa_flags) = (our_address(), SA_SIGINFO | SA_ONSTACK);
    swap(Some(&ours))
}

extern "C" fn on_bus_error(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `info` to a handler installed with `SA_SIGINFO`.
    let (is_fault, address) = unsafe { ((*info).si_code > 0, (*info).si_addr().addr()) };
    if is_fault && SLOTS.iter().any(|slot| cover(slot, address)) {
        return;
    }
    // SAFETY: the address is of the kind of function that its flags said. `signal` and `raise`
    // may be called in a handler.
    unsafe {
        match PREVIOUS_HANDLER.load(SeqCst) {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                libc::signal(SIGBUS, SIG_DFL);
                libc::raise(SIGBUS);
            }
            handler if PREVIOUS_TAKES_INFO.load(SeqCst) => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// If `address` is in the slot's mapping, puts zeros in its place.
fn cover(slot: &Slot, address: usize) -> bool {
    let (start, len) = (slot.start.load(SeqCst), slot.len.load(SeqCst));
    // The second look rules out a slot that changed hands between the first two.
    if address.wrapping_sub(start) >= len || slot.start.load(SeqCst) != start {
        return false;
    }
    slot.has_faulted.store(true, SeqCst);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
    let start = ptr::without_provenance_mut(start);
    // SAFETY: the range is a mapping of ours, which the interrupted read keeps alive.
    unsafe { libc::mmap(start, len, libc::PROT_READ, flags, -1, 0) == start }
}
