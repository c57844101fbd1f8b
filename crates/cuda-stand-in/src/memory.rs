//! Global memory: device allocations, and pinned host memory that is mapped into both devices.

use std::ops::Range;

use memmap2::{MmapMut, MmapOptions};

use crate::POISON;
use crate::caller::CallerId;
use crate::error::{Code, Error, Result};

/// Device addresses are never reused, and lie where the host cannot read, so that trying it crashes.
const FIRST_ADDRESS: u64 = 1 << 56;
const ALIGNMENT: u64 = 256;
const GAP: u64 = 1 << 20;
const LARGEST: usize = 64 << 30;
const UNPOISONED: usize = 1 << 30;

pub(crate) struct Allocation {
    pub(crate) address: u64,
    pub(crate) bytes: MmapMut,
    pub(crate) device: usize,
    pub(crate) pinned: bool,
    /// Who answers for it. Nobody does for a module's variable, or once a free is enqueued.
    pub(crate) owner: Option<CallerId>,
    /// False until the stream of an asynchronous allocation reaches it.
    pub(crate) ready: bool,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Sorted by address.
    live: Vec<Allocation>,
    freed: Vec<Range<u64>>,
    used_addresses: u64,
}

impl Memory {
    pub(crate) fn allocate(
        &mut self,
        size: usize,
        device: usize,
        pinned: bool,
    ) -> Result<&mut Allocation> {
        match size {
            0 => return Err(Code::InvalidValue.because("an allocation of no bytes")),
            LARGEST.. => return Err(Code::OutOfMemory.into()),
            _ => {}
        }
        let mut bytes = MmapOptions::new()
            .len(size)
            .no_reserve_swap()
            .map_anon()
            .map_err(|_| Code::OutOfMemory)?;
        if size < UNPOISONED {
            bytes.fill(POISON);
        }
        let address =
            if pinned { bytes.as_mut_ptr() as u64 } else { FIRST_ADDRESS + self.used_addresses };
        self.used_addresses += (size as u64 + GAP).next_multiple_of(ALIGNMENT);
        let index = self.live.partition_point(|other| other.address < address);
        self.live
            .insert(index, Allocation { address, bytes, device, pinned, owner: None, ready: true });
        Ok(&mut self.live[index])
    }

    pub(crate) fn free(&mut self, address: u64) {
        if let Some(index) = self.index_of(address) {
            self.freed.push(address..address + self.live.remove(index).bytes.len() as u64);
        }
    }

    /// The allocation that holds an address.
    pub(crate) fn find(&mut self, address: u64) -> Option<&mut Allocation> {
        self.index_of(address).map(|index| &mut self.live[index])
    }

    /// The bytes that a kernel on `device` touches, or with no device, a copy.
    #[inline]
    pub(crate) fn bytes(
        &mut self,
        address: u64,
        size: usize,
        device: Option<usize>,
    ) -> Result<&mut [u8]> {
        let Some(index) = self.index_of(address) else { return Err(self.stray(address)) };
        let allocation = &mut self.live[index];
        if !allocation.ready {
            return Err(Code::IllegalAddress
                .because(format!("{address:#x} is used before its stream allocates it")));
        }
        if !allocation.pinned && device.is_some_and(|device| device != allocation.device) {
            return Err(Code::IllegalAddress.because(format!("{address:#x} is on another device")));
        }
        let (start, length) = ((address - allocation.address) as usize, allocation.bytes.len());
        allocation.bytes[start..]
            .get_mut(..size)
            .ok_or_else(|| out_of_bounds(address, size, start, length))
    }

    #[inline]
    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.index_below(address)?;
        (address - self.live[index].address < self.live[index].bytes.len() as u64).then_some(index)
    }

    #[inline]
    fn index_below(&self, address: u64) -> Option<usize> {
        self.live.partition_point(|allocation| allocation.address <= address).checked_sub(1)
    }

    #[cold]
    fn stray(&self, address: u64) -> Error {
        let below = self.index_below(address).map(|index| &self.live[index]);
        let cause = match below.map(|below| (address - below.address, below.bytes.len() as u64)) {
            _ if self.freed.iter().any(|range| range.contains(&address)) => "was freed".into(),
            Some((offset, length)) if offset < length + GAP / 2 => {
                format!("is out of bounds: offset {offset} in {length} bytes")
            }
            _ => "is out of bounds of every allocation".into(),
        };
        Code::IllegalAddress.because(format!("{address:#x} {cause}"))
    }
}

#[cold]
pub(crate) fn out_of_bounds(address: u64, size: usize, offset: usize, length: usize) -> Error {
    Code::IllegalAddress.because(format!(
        "{address:#x} is out of bounds: {size} bytes at offset {offset} in {length} bytes"
    ))
}
