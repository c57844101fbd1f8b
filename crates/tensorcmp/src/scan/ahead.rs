//! Sharing the prefetching of the next block among the sweeps over this one.

use crate::simd::{Lookahead, STEP};

/// The next block's bytes, and how many sweeps share the job of prefetching them.
pub(super) struct Ahead {
    starts: [*const u8; 2],
    bytes_per_step: [usize; 2],
    sweeps: usize,
    /// The sweeps that have taken their share.
    done: usize,
}

impl Ahead {
    /// Takes each side's address and bits per element.
    pub(super) fn new(upcoming: [(*const u8, usize); 2], sweeps: usize) -> Self {
        let sweeps = sweeps.max(1);
        // To prefetch what is not mapped takes a walk through the page tables every time.
        static AT_HAND: u8 = 0;
        Self {
            starts: upcoming.map(|(start, bits)| if bits == 0 { &AT_HAND } else { start }),
            bytes_per_step: upcoming.map(|(_, bits)| (STEP * bits / 8).div_ceil(sweeps)),
            sweeps,
            done: 0,
        }
    }

    /// The next sweep's share, in a block of `len`.
    pub(super) fn take(&mut self, len: usize) -> Lookahead {
        let Self { starts, bytes_per_step, sweeps, done } = *self;
        let steps_done = done.min(sweeps - 1) * len.div_ceil(STEP);
        self.done += 1;
        let start = |side: usize| starts[side].wrapping_add(steps_done * bytes_per_step[side]);
        Lookahead { starts: [start(0), start(1)], bytes_per_step }
    }

    pub(super) fn done(&self) -> usize {
        self.done
    }
}
