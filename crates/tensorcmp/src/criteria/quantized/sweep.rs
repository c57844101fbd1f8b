//! The sweep that adds the runs of a block to the tally, a batch at a time, and gathers what the
//! metrics need.

use std::ops::Range;

use super::{
    clear::{ClearRuns, Unclear},
    kernel::{Floors, Runs, Sums},
    tally::{Judge, Tally},
};
use crate::{
    DType,
    backend::{BATCH_LEN, Batch, RUN, RunReader, first_lanes},
    scan::ForMetrics,
    simd::*,
};

/// Where the runs of one side come from.
pub(super) enum Side<'a> {
    /// It has started on them.
    Reader(&'a mut dyn RunReader),
    /// The bytes of values of one of [`Batch::TYPES`], and of steps in f32.
    Plain { dtype: DType, values: &'a [u8], steps: Option<&'a [u8]> },
}

pub(super) struct Sweep<'a> {
    pub judge: &'a Judge,
    pub tally: &'a mut Tally,
    pub sides: [Side<'a>; 2],
    /// The logical indices of whole runs.
    pub range: Range<usize>,
    /// A bit for each of those that is not all selected.
    pub masked: u128,
    pub ahead: Lookahead,
    /// The numbers among them of those that it has not added.
    pub left: Vec<usize>,
}

impl Sweep<'_> {
    /// With `RATIOS`, it also gives the most steps of f32 between the sides. Without, its bound on
    /// the relative error is infinite.
    #[inline(always)]
    pub(super) fn run<S: Simd, const RATIOS: bool>(
        &mut self,
        simd: S,
        batches: &mut [Batch; 2],
    ) -> (ForMetrics, Option<u32>) {
        let (judge, zero, mut ahead) = (self.judge, S::f32s::splat(simd, 0.0), self.ahead);
        let (mut total, mut clear) = (Sums::new(simd), ClearRuns::new(simd, judge));
        let (floors, mut largest_in_parts) = (Floors::of(&judge.steps), [0.0; _]);
        let mut hints = self.tally.hints;
        let (len, first_run) = (self.range.len(), self.range.start / RUN);
        for offset in (0..len).step_by(BATCH_LEN) {
            self.read(offset, batches);
            for lane in first_lanes::<S>() {
                let (runs, first) = (Runs::new(simd, batches, lane, floors), offset / RUN + lane);
                let own = runs.sums::<RATIOS>(&mut hints, &mut ahead);
                total.merge(&own);
                let here = (1 << (len / RUN).saturating_sub(first).min(S::f32s::LEN)) - 1;
                let masked = here & self.masked.unbounded_shr(first as u32) as u64;
                let [unclear, mut untrusted] = clear.add(&own, first, here & !masked);
                if unclear != 0 {
                    let sums = Unclear::new(simd, &own);
                    untrusted |= sums.add_to(judge, self.tally, first_run + first, unclear);
                }
                if untrusted | masked != 0 {
                    self.leave(first, untrusted | masked);
                }
            }
            if (offset + BATCH_LEN).is_multiple_of(BLOCK) || offset + BATCH_LEN >= len {
                largest_in_parts[offset / BLOCK] = total.largest[0].reduce_max();
                total.largest[0] = zero;
            }
        }
        self.tally.hints = hints;
        let (totals, worst) = clear.finish();
        judge.add_clear_runs(self.tally, totals, first_run + worst);
        let sum = inlined!(|k: usize| total.plain[k].widened_sum().reduce_sum());
        let metrics = ForMetrics {
            squares: [sum(1), sum(3)],
            expects_zeros: self.expects_zeros(),
            sums: [sum(4), sum(0), sum(2), sum(5)],
            largest: [
                largest_in_parts.into_iter().fold(0.0, f32::max).into(),
                if RATIOS { total.largest[1].largest() } else { f64::INFINITY },
            ],
            largest_in_parts,
        };
        (metrics, RATIOS.then_some(total.apart.reduce_max()))
    }

    #[cold]
    fn leave(&mut self, first: usize, lanes: u64) {
        self.left.extend(ones(lanes).map(|lane| first + lane));
    }

    /// The batch that begins so many elements into the range.
    #[inline(never)]
    fn read(&mut self, offset: usize, batches: &mut [Batch; 2]) {
        let (start, end) = (self.range.start, self.range.len().min(offset + BATCH_LEN));
        // Expected comes first, as it more often waits for memory.
        for (side, batch) in self.sides.iter_mut().zip(batches).rev() {
            match side {
                Side::Reader(reader) => reader.read(start + offset..start + end, batch),
                Side::Plain { dtype, values, steps } => {
                    batch.set_values(*dtype, &values[offset * dtype.size()..end * dtype.size()]);
                    match steps {
                        Some(steps) => batch.set_steps(&steps[4 * offset..4 * end]),
                        None if offset == 0 => batch.clear_steps(),
                        None => {}
                    }
                }
            }
        }
    }

    fn expects_zeros(&self) -> bool {
        matches!(self.sides[1], Side::Plain { values, .. } if values.iter().all(|&byte| byte == 0))
    }
}
