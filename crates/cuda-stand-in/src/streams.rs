//! Streams as queues. Nothing leaves one until the host waits for it, or for something ordered after it.

use std::collections::VecDeque;

use crate::caller::CallerId;
use crate::execute::Launch;

pub(crate) type StreamId = usize;

/// The point in a stream after its first `count` items.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    stream: StreamId,
    count: usize,
}

pub(crate) enum Work {
    /// Only orders other work.
    Marker,
    Launch(Launch),
    Write {
        to: u64,
        bytes: Vec<u8>,
    },
    Copy {
        to: u64,
        from: u64,
        size: usize,
    },
    Fill {
        to: u64,
        pattern: Vec<u8>,
        size: usize,
    },
    Allocate(u64),
    Free(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Legacy,
    PerThread(CallerId),
    Blocking,
    NonBlocking,
}

struct Item {
    work: Work,
    caller: CallerId,
    after: Vec<Position>,
}

pub(crate) struct Stream {
    pub(crate) device: usize,
    pub(crate) kind: Kind,
    pub(crate) destroyed: bool,
    /// Whether a query has already found it busy.
    pub(crate) polled: bool,
    pending: VecDeque<Item>,
    done: usize,
}

#[derive(Default)]
pub(crate) struct Streams {
    pub(crate) all: Vec<Stream>,
}

impl Streams {
    pub(crate) fn create(&mut self, device: usize, kind: Kind) -> StreamId {
        self.all.push(Stream {
            device,
            kind,
            destroyed: false,
            polled: false,
            pending: VecDeque::new(),
            done: 0,
        });
        self.all.len() - 1
    }

    /// The legacy or per-thread stream, which is made on first use.
    pub(crate) fn implicit(&mut self, device: usize, kind: Kind) -> StreamId {
        let known =
            self.all.iter().position(|stream| stream.device == device && stream.kind == kind);
        known.unwrap_or_else(|| self.create(device, kind))
    }

    /// Appends work that also waits for `event`, and returns the position after it.
    pub(crate) fn push(
        &mut self,
        id: StreamId,
        caller: CallerId,
        work: Work,
        event: Option<Position>,
    ) -> Position {
        let Stream { device, kind, .. } = self.all[id];
        // The legacy stream and the blocking streams wait for each other.
        let mut after = self.ends(device, |other| match (kind, other.kind) {
            (Kind::NonBlocking, _) | (_, Kind::NonBlocking) => false,
            (own, other) => (own == Kind::Legacy) != (other == Kind::Legacy),
        });
        after.extend(event);
        self.all[id].pending.push_back(Item { work, caller, after });
        self.all[id].polled = false;
        self.end(id)
    }

    pub(crate) fn is_idle(&self, id: StreamId) -> bool {
        self.all[id].pending.is_empty()
    }

    pub(crate) fn end(&self, stream: StreamId) -> Position {
        Position { stream, count: self.all[stream].done + self.all[stream].pending.len() }
    }

    /// The ends of a device's busy streams: all of them, or those that hold work of one caller.
    pub(crate) fn busy(&self, device: usize, caller: Option<CallerId>) -> Vec<Position> {
        self.ends(device, |stream| {
            caller.is_none_or(|caller| stream.pending.iter().any(|item| item.caller == caller))
        })
    }

    fn ends(&self, device: usize, chosen: impl Fn(&Stream) -> bool) -> Vec<Position> {
        let busy =
            (0..self.all.len()).filter(|&id| self.all[id].device == device && !self.is_idle(id));
        busy.filter(|&id| chosen(&self.all[id])).map(|id| self.end(id)).collect()
    }

    /// Takes the next work that must run before `goal` is reached.
    pub(crate) fn next_before(&mut self, goal: Position) -> Option<(CallerId, Work)> {
        let reached = |position: &Position| self.all[position.stream].done >= position.count;
        if reached(&goal) {
            return None;
        }
        if let Some(&earlier) =
            self.all[goal.stream].pending[0].after.iter().find(|position| !reached(position))
        {
            return self.next_before(earlier);
        }
        let stream = &mut self.all[goal.stream];
        stream.done += 1;
        stream.pending.pop_front().map(|item| (item.caller, item.work))
    }
}
