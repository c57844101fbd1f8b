//! The driver's state, and the running of enqueued work.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use crate::caller::{self, Caller, CallerId};
use crate::error::{Code, Result};
use crate::execute::Processor;
use crate::memory::Memory;
use crate::program::Program;
use crate::recording;
use crate::streams::{Kind, Position, StreamId, Streams, Work};

pub(crate) const DEVICES: usize = 2;

/// A `CUcontext`, `CUstream`, `CUevent`, `CUmodule` or `CUfunction`.
pub(crate) type Handle = usize;

pub(crate) const LEGACY_STREAM: Handle = 1;
const PER_THREAD_STREAM: Handle = 2;

/// Each kind of handle is an index plus its own base, so that one is never taken for another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Object {
    Context = 1,
    Stream,
    Event,
    Module,
    Function,
}

impl Object {
    pub(crate) fn handle(self, index: usize) -> Handle {
        (self as usize) << 28 | index
    }

    /// The index of a handle, if it is of this kind and `is_live`.
    pub(crate) fn index(
        self,
        handle: Handle,
        is_live: impl FnOnce(usize) -> bool,
    ) -> Result<usize> {
        let index = handle ^ self.handle(0);
        let code =
            if matches!(self, Self::Context) { Code::InvalidContext } else { Code::InvalidHandle };
        if index >> 28 == 0 && is_live(index) {
            Ok(index)
        } else {
            Err(code.because(format!("{handle:#x} is no live {self:?}")))
        }
    }
}

pub(crate) struct Event {
    pub(crate) device: usize,
    pub(crate) recorded: Option<Position>,
}

pub(crate) struct Module {
    pub(crate) device: usize,
    pub(crate) program: Arc<Program>,
}

#[derive(Default)]
pub(crate) struct Driver {
    pub(crate) initialised: bool,
    /// How often each device's primary context is retained.
    pub(crate) retained: [usize; DEVICES],
    pub(crate) memory: Memory,
    pub(crate) streams: Streams,
    pub(crate) events: Vec<Option<Event>>,
    pub(crate) modules: Vec<Option<Module>>,
    /// The index of a module, and of a kernel in it.
    pub(crate) functions: Vec<(usize, usize)>,
    callers: HashMap<CallerId, Caller>,
    processor: Processor,
}

impl Driver {
    /// There is one lock, which is held while kernels run.
    pub(crate) fn lock() -> MutexGuard<'static, Self> {
        static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
        DRIVER.lock().expect("a panic in the driver aborts the process")
    }

    pub(crate) fn caller(&mut self) -> &mut Caller {
        self.caller_by_id(caller::current_id())
    }

    pub(crate) fn caller_by_id(&mut self, id: CallerId) -> &mut Caller {
        self.callers.entry(id).or_default()
    }

    fn check_sticky(&mut self) -> Result {
        self.caller().sticky.map_or(Ok(()), |code| Err(code.into()))
    }

    /// The device of the current context.
    pub(crate) fn device(&mut self) -> Result<usize> {
        self.check_sticky()?;
        match self.caller().contexts.last().copied() {
            Some(device) if self.retained[device] > 0 => Ok(device),
            Some(_) => Err(Code::InvalidContext.because("the current context was released")),
            None => Err(Code::InvalidContext.into()),
        }
    }

    /// Refuses an object that belongs to another context than the current one.
    pub(crate) fn check_current(&mut self, object: Object, device: usize) -> Result {
        if self.device()? != device {
            return Err(
                Code::InvalidHandle.because(format!("the {object:?} belongs to another context"))
            );
        }
        Ok(())
    }

    /// A stream of any context.
    pub(crate) fn any_stream(&mut self, handle: Handle) -> Result<StreamId> {
        let kind = match handle {
            0 | LEGACY_STREAM => Kind::Legacy,
            PER_THREAD_STREAM => Kind::PerThread(caller::current_id()),
            _ => {
                return Object::Stream
                    .index(handle, |id| self.streams.all.get(id).is_some_and(|s| !s.destroyed));
            }
        };
        let device = self.device()?;
        Ok(self.streams.implicit(device, kind))
    }

    /// A stream of the current context.
    pub(crate) fn stream(&mut self, handle: Handle) -> Result<StreamId> {
        let id = self.any_stream(handle)?;
        self.check_current(Object::Stream, self.streams.all[id].device)?;
        Ok(id)
    }

    pub(crate) fn enqueue(&mut self, stream: StreamId, work: Work) -> Position {
        self.streams.push(stream, caller::current_id(), work, None)
    }

    /// Makes the host wait.
    pub(crate) fn synchronise(&mut self, goals: impl IntoIterator<Item = Position>) -> Result {
        self.caller().counters.synchronisations += 1;
        self.advance(goals)
    }

    /// The wait within a blocking free. It leaves other threads' streams alone, so as not to disturb their tests.
    pub(crate) fn synchronise_own_work(&mut self) -> Result {
        let device = self.device()?;
        self.synchronise(self.streams.busy(device, Some(caller::current_id())))
    }

    /// Runs the work that is ordered before the goals, and no other.
    pub(crate) fn advance(&mut self, goals: impl IntoIterator<Item = Position>) -> Result {
        for goal in goals {
            while let Some((id, work)) = self.streams.next_before(goal) {
                if let Err(error) = self.run(id, work) {
                    let caller = self.caller_by_id(id);
                    let code = caller.note(error);
                    caller.sticky.get_or_insert(code);
                }
            }
        }
        self.check_sticky()
    }

    fn run(&mut self, id: CallerId, work: Work) -> Result {
        match work {
            Work::Marker => {}
            Work::Launch(_) if self.caller_by_id(id).sticky.is_some() => {}
            Work::Launch(launch) => {
                let run = |memory: &mut Memory| self.processor.run(&launch, memory);
                let effort = recording::launched(&launch, &mut self.memory, run)?;
                let counters = &mut self.caller_by_id(id).counters;
                counters.steps += effort.steps;
                counters.bytes_loaded += effort.bytes_loaded;
                counters.bytes_loaded_as_vectors += effort.bytes_loaded_as_vectors;
            }
            Work::Write { to, bytes } => {
                self.memory.bytes(to, bytes.len(), None)?.copy_from_slice(&bytes)
            }
            Work::Copy { to, from, size } => {
                let bytes = self.memory.bytes(from, size, None)?.to_vec();
                self.run(id, Work::Write { to, bytes })?;
            }
            Work::Fill { to, pattern, size } => {
                let bytes = self.memory.bytes(to, size, None)?;
                bytes
                    .iter_mut()
                    .zip(pattern.iter().cycle())
                    .for_each(|(byte, value)| *byte = *value);
            }
            Work::Allocate(address) => {
                self.memory.find(address).into_iter().for_each(|found| found.ready = true)
            }
            Work::Free(address) => self.memory.free(address),
        }
        Ok(())
    }
}
