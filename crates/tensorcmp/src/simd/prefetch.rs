//! Keeping memory busy while the kernels work in cache.
//!
//! A block is swept several times, and only the first sweep would touch memory. So each sweep
//! prefetches its share of the next block, and the traffic is spread over all of them.
#![expect(unsafe_code)]

pub(crate) const CACHE_LINE: usize = 64;

/// A kernel's loop takes this many elements at a step: a cache line of f32.
pub(crate) const STEP: usize = 16;

/// The part of the next block that one sweep prefetches.
#[derive(Clone, Copy)]
pub(crate) struct Lookahead {
    /// Where this sweep's share starts, on each side.
    pub starts: [*const u8; 2],
    /// The bytes of each share that go with one step.
    pub bytes_per_step: [usize; 2],
}

impl Lookahead {
    /// Fetches nothing but the start of these bytes, which are at hand.
    pub(crate) fn idle(bytes: &[u8]) -> Self {
        Self { starts: [bytes.as_ptr(); 2], bytes_per_step: [0; 2] }
    }

    /// Fetches the bytes that follow these, whose elements have `size` bytes each.
    pub(crate) fn beyond(bytes: &[u8], size: usize) -> Self {
        Self { starts: [bytes.as_ptr_range().end; 2], bytes_per_step: [STEP * size, 0] }
    }

    /// Prefetches a cache line a side, and moves on by some elements.
    #[inline(always)]
    pub(crate) fn fetch_and_skip(&mut self, elements: usize) {
        prefetch(self.starts[0]);
        prefetch(self.starts[1]);
        self.skip(elements);
    }

    #[inline(always)]
    pub(crate) fn skip(&mut self, elements: usize) {
        for side in 0..2 {
            let bytes = elements * self.bytes_per_step[side] / STEP;
            self.starts[side] = self.starts[side].wrapping_add(bytes);
        }
    }

    /// Prefetches what goes with a step, which is at most `LINES` cache lines a side.
    #[inline(always)]
    pub(crate) fn advance<const LINES: usize>(&self, step: usize) {
        for side in 0..2 {
            let start = self.starts[side].wrapping_add(step * self.bytes_per_step[side]);
            (0..LINES).for_each(|line| prefetch(start.wrapping_add(line * CACHE_LINE)));
        }
    }
}

/// On x86 it fills the second level, as a block and its decoded copy already overflow the first.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint. It never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
