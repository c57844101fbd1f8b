//! What a device is told, and hands back, when it reads runs of elements for `quantized`.
//!
//! Each `repr(C)` struct is the twin of one in `runs.cu`, where its fields are explained.
#![expect(missing_docs)]

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::summaries::records;

records! {
    RunRule {
        run_len: u64,
        has_steps: [u32; 2],
        equal_nan: u32,
        is_reversed: u32,
        epsilon: f64,
        least: f64,
        without_scale: f64,
        nearest: f64,
        far: f64,
        lost: f64,
        clear_below: f64,
        grown_from: f64,
        least_steps: f64,
    }
    ClearRuns {
        count: f64,
        runs: f64,
        d: f64,
        dd: f64,
        de: f64,
        ee: f64,
        plain: [f64; 2],
        overshoots: f64,
        strays: f64,
        worst_ratio: f64,
        worst_run: f64,
        needs_host: f64,
    }
    DoubtedRun {
        number: u64,
        count: f64,
        d: f64,
        dd: f64,
        de: f64,
        ee: f64,
        steps: f64,
        largest_loss: f64,
        overshoots: u32,
        far: u32,
        lost: u32,
        strays: u16,
        is_broken: u16,
    }
}

/// All the runs of one tile.
pub enum TileOfRuns<'a> {
    /// The totals of those that plainly pass, and the sums of each of the others, in rising order.
    Summed(&'a ClearRuns, &'a [DoubtedRun]),
    /// The host must read these elements itself.
    Unread(Range<usize>),
}
