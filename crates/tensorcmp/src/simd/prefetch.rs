//! Keeping memory busy while the kernels work in cache.
//!
//! A block is swept several times, and only the first sweep would touch memory. So each sweep
//! prefetches its share of the next block, and the traffic is spread over all of them.
#![expect(unsafe_code)]

pub(crate) const CACHE_LINE: usize = 64;

/// The part of the next block that one sweep prefetches.
#[derive(Clone, Copy)]
pub(crate) struct Lookahead {
    /// Where this sweep's share starts, on each side.
    pub starts: [*const u8; 2],
    /// The bytes of each share that go with one group of elements.
    pub bytes_per_group: [usize; 2],
}

impl Lookahead {
    /// Prefetches the lines that go with a group.
    #[inline(always)]
    pub(crate) fn advance(&self, group: usize) {
        let start = |side: usize| self.starts[side].wrapping_add(group * self.bytes_per_group[side]);
        let (actual, expected) = (start(0), start(1));
        let most = self.bytes_per_group[0].max(self.bytes_per_group[1]);
        let mut offset = 0;
        loop {
            prefetch(actual.wrapping_add(offset));
            prefetch(expected.wrapping_add(offset));
            offset += CACHE_LINE;
            if offset >= most {
                return;
            }
        }
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint. It never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
