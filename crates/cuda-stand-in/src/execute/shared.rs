//! A block's shared memory, which remembers who has touched each byte since the last barrier.

use std::ops::Range;

use crate::POISON;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Touch {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

impl Touch {
    fn races_with(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Write, Self::AtomicWrite],
            Self::Write => &[Self::Read, Self::Write, Self::AtomicRead, Self::AtomicWrite],
            Self::AtomicRead => &[Self::Write],
            Self::AtomicWrite => &[Self::Read, Self::Write],
        }
    }
}

#[derive(Clone, Copy, Default)]
struct History {
    /// The interval between barriers that this is about.
    interval: u64,
    /// The first thread to touch the byte in each way. Threads take whole turns, so if that is the running one,
    /// there is no other.
    first: [Option<u16>; 4],
}

#[derive(Default)]
pub(super) struct SharedMemory {
    bytes: Vec<u8>,
    histories: Vec<History>,
    interval: u64,
}

impl SharedMemory {
    pub(super) fn reset(&mut self, size: usize) {
        self.bytes.clear();
        self.bytes.resize(size, POISON);
        self.histories.resize(self.histories.len().max(size), History::default());
        self.pass_barrier();
    }

    pub(super) fn pass_barrier(&mut self) {
        self.interval += 1;
    }

    /// The bytes, or else the thread that this access races with.
    pub(super) fn touch(
        &mut self,
        range: Range<usize>,
        thread: u16,
        touch: Touch,
    ) -> Result<&mut [u8], u16> {
        for history in &mut self.histories[range.clone()] {
            if history.interval == self.interval {
                let mut rivals =
                    touch.races_with().iter().filter_map(|&other| history.first[other as usize]);
                rivals.find(|&rival| rival != thread).map_or(Ok(()), Err)?;
            } else {
                *history = History { interval: self.interval, first: [None; 4] };
            }
            history.first[touch as usize].get_or_insert(thread);
        }
        Ok(&mut self.bytes[range])
    }
}
