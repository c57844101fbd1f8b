//! What one file's pickles may cost. Objects can be shared, so a small file could ask for anything.

use tensorcmp::Result;

use crate::{error::invalid, limits, mapping::Mapping, spill::Spill};

/// Enough for half a million tensors, and little enough to be reached in a process of 512 MiB.
const MAX_MEMORY: usize = 320 << 20;

const MAX_VISITS: usize = 1 << 24;

/// What the allocator keeps beside a block, at most.
const BLOCK_OVERHEAD: usize = 32;

pub(crate) struct Budget {
    memory: usize,
    visits: usize,
    /// What is before this in the spill came from other files.
    spill_start: usize,
    max_decoded_len: usize,
}

impl Budget {
    pub(crate) fn new(file: &Mapping, spill: &Spill) -> Self {
        Self { memory: 0, visits: 0, spill_start: spill.len(), max_decoded_len: file.len() * 1024 }
    }

    /// Counts values, once for each path that leads to them.
    pub(crate) fn visit(&mut self, count: usize) -> Result<()> {
        self.visits += count;
        limits::check(self.visits, MAX_VISITS, "values or more").map(drop)
    }

    /// Counts a block of memory.
    pub(crate) fn allocate(&mut self, len: usize) -> Result<()> {
        self.spend(len.saturating_add(BLOCK_OVERHEAD))
    }

    pub(crate) fn spend(&mut self, len: usize) -> Result<()> {
        self.memory = self.memory.saturating_add(len);
        match self.memory <= MAX_MEMORY {
            true => Ok(()),
            false => Err(invalid(format!(
                "its pickle describes too much to hold in memory; the limit is {} MiB",
                MAX_MEMORY >> 20
            ))),
        }
    }

    /// Makes room for `count` more items. Doubling would overshoot the limit by too much.
    #[inline]
    pub(crate) fn reserve<T>(&mut self, items: &mut Vec<T>, count: usize) -> Result<()> {
        if items.capacity() - items.len() >= count { Ok(()) } else { self.grow(items, count) }
    }

    fn grow<T>(&mut self, items: &mut Vec<T>, count: usize) -> Result<()> {
        let count = count.max(items.len() / 8);
        let len = (items.len() + count - items.capacity()) * size_of::<T>();
        if items.capacity() == 0 { self.allocate(len) } else { self.spend(len) }?;
        let refused = |_| invalid("there is not enough memory to read its pickle");
        items.try_reserve_exact(count).map_err(refused)
    }

    #[inline]
    pub(crate) fn push<T>(&mut self, items: &mut Vec<T>, item: T) -> Result<()> {
        self.reserve(items, 1).map(|()| items.push(item))
    }

    /// For a list that was grown here.
    pub(crate) fn free<T>(&mut self, items: Vec<T>) {
        self.memory = self.memory.saturating_sub(items.capacity() * size_of::<T>());
    }

    /// A pickle can name one array any number of times, and each is decoded anew.
    pub(crate) fn check_decoded(&self, spill: &Spill) -> Result<()> {
        let decoded = spill.len() - self.spill_start;
        limits::check(decoded, self.max_decoded_len, "bytes once decoded, or more").map(drop)
    }
}
