//! Adding a block to the tally: its whole runs in vectors, a run to a lane, and the rest plainly.

use std::{cell::RefCell, ops::Range};

use super::{
    kernel::{MOST_RUNS, Swept, ones},
    loader::Runs,
    tally::{Judge, RUN, RunSums, Steps, Tally, Totals},
};
use crate::{
    DType,
    backend::SHARING_A_STEP,
    criteria::{parts::Depth, unfinished::pieces},
    scan::{Block, StoredSteps, Working},
    simd::*,
};

/// Sums of squares are trusted in f32 only between this and its inverse.
const SMALLEST_SUM: f32 = 1e-30;

/// It is kept from block to block, since clearing it would cost a thirtieth of the time.
#[derive(Default)]
struct Room {
    swept: Swept,
    steps: Vec<f32>,
}

thread_local!(static ROOM: RefCell<Box<Room>> = RefCell::default());

impl Judge {
    pub(super) fn add_block(&self, tally: &mut Tally, block: &mut Block, depth: Depth) {
        let (start, len) = (block.start(), block.len());
        let first = (start.next_multiple_of(RUN) - start).min(len);
        let (count, mut done) = ((len - first) / RUN, 0);
        let whole = first..first + count * RUN;
        if block.has_lanes() && block.steps().iter().any(Option::is_some) {
            let mut wanted = !u128::MAX.unbounded_shl(count as u32);
            if let Some(selected) = block.selected() {
                let is_whole = |at: usize| selected.count_in(at..at + RUN) == RUN;
                let flags = whole.clone().step_by(RUN).rev().map(is_whole);
                wanted = flags.fold(0, |bits, flag| bits << 1 | u128::from(flag));
            }
            let number = (start + first) / RUN;
            done = ROOM.with_borrow_mut(|room| {
                self.sweep(block, whole.clone(), depth, room, &mut tally.has_fine_steps);
                dispatch!(block.cpu(), simd => self.add_swept(simd, tally, &room.swept, wanted, number))
            });
            if done == wanted && block.compared() == len && whole.len() == len {
                return;
            }
        }
        for (run, places) in pieces(start, len, RUN) {
            if !(whole.contains(&places.start) && done >> ((places.start - first) / RUN) & 1 == 1) {
                self.add_part(tally, run, places.len(), self.sums(block, places));
            }
        }
    }

    fn sweep(
        &self,
        block: &mut Block,
        whole: Range<usize>,
        depth: Depth,
        room: &mut Room,
        has_fine_steps: &mut bool,
    ) {
        let (Room { swept, steps }, cpu, dtypes) = (room, block.cpu(), block.dtypes());
        let stored = self.steps.in_block(block, whole.clone(), steps);
        let is_exact = Working::holding(dtypes) == Working::Single;
        let serves_metrics = depth == Depth::Report && whole.len() == block.len() && is_exact;
        let with_ratios = serves_metrics && block.pair().needs_ratios;
        let is_in_place = matches!(dtypes, [DType::F32, DType::Bf16 | DType::F16]);
        let dtype = if is_in_place { dtypes[1] } else { DType::F32 };
        let ([actual, expected], lookahead) = match is_in_place {
            true => (block.bytes(), block.lookahead()),
            false => block.lanes(Working::Single),
        };
        let runs = Runs {
            actual: &actual[4 * whole.start..4 * whole.end],
            expected: &expected[dtype.size() * whole.start..dtype.size() * whole.end],
            stored,
            steps: self.steps,
            lookahead,
        };
        macro_rules! sweep {
            ($encoding:expr) => {
                match with_ratios {
                    true => dispatch!(cpu, simd => runs.sweep::<_, _, true>(simd, $encoding, swept, has_fine_steps)),
                    false => dispatch!(cpu, simd => runs.sweep::<_, _, false>(simd, $encoding, swept, has_fine_steps)),
                }
            };
        }
        let (metrics, largest_steps) = match dtype {
            DType::Bf16 => sweep!(Bf16Codes),
            DType::F16 => sweep!(F16Codes),
            _ => sweep!(Decoded),
        };
        if serves_metrics && (metrics.squares[0] + metrics.squares[1]).is_finite() {
            block.for_metrics = Some(metrics);
            block.largest_steps = largest_steps.filter(|_| dtypes[0] == DType::F32).map(u64::from);
        }
    }

    /// Gives those of the `wanted` runs that it has added, a bit for each. It leaves those that f32
    /// cannot be trusted with. `number` is the first run's in the tensor.
    #[inline(always)]
    fn add_swept<S: Simd>(
        &self,
        simd: S,
        tally: &mut Tally,
        swept: &Swept,
        wanted: u128,
        number: usize,
    ) -> u128 {
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        let [within, most_growth] = self.bounds_of_clear_runs().map(|bound| bound as f32);
        let (least_steps, mut totals) = (self.least_steps() as f32, [zero; 6]);
        let (mut done, mut cleared, mut ratios) = (0_u128, 0_u128, [0.0; MOST_RUNS]);
        let mut largest = zero;
        // This has no branch and no call, so that its divisions overlap.
        for first in (0..MOST_RUNS).step_by(lanes) {
            let load =
                inlined!(|k: usize| S::f32s::from_slice(simd, &swept.sums[k][first..][..lanes]));
            let (d, dd, de, ee, steps) = (load(0), load(1), load(2), load(3), load(4));
            let here = |runs: u128| (runs >> first) as u64;
            // These are false for a NaN, and so for any run with a value that is not finite.
            let in_range =
                steps.simd_gt(SMALLEST_SUM) & (steps + dd + ee).simd_lt(1.0 / SMALLEST_SUM);
            let trusted = in_range.to_bitmask() & here(wanted);
            let grown = here(swept.straying) & de.simd_gt(ee * most_growth).to_bitmask();
            let weight = S::f32s::splat(simd, RUN as f32) / steps.max(dd * least_steps);
            let ratio = dd / steps;
            let clear = trusted & !here(swept.losing) & !grown & ratio.simd_lt(within).to_bitmask();
            let is_clear = S::mask32s::from_bitmask(simd, clear);
            let terms = [weight.sqrt() * d, weight * dd, weight * de, weight * ee, dd, ee];
            for k in 0..6 {
                totals[k] += terms[k].or_zero(is_clear);
            }
            ratio.or_zero(is_clear).store_slice(&mut ratios[first..][..lanes]);
            largest = largest.max(ratio.or_zero(is_clear));
            done |= u128::from(trusted) << first;
            cleared |= u128::from(clear) << first;
        }
        let mut sums = [0.0; 6];
        for k in 0..6 {
            sums[k] = totals[k].widened_sum().reduce_sum();
        }
        let (largest, mut are_worst) = (largest.reduce_max(), 0_u128);
        for first in (0..MOST_RUNS).step_by(lanes) {
            let own = S::f32s::from_slice(simd, &ratios[first..][..lanes]);
            are_worst |= u128::from(own.simd_eq(largest).to_bitmask()) << first;
        }
        for run in ones(done & !cleared) {
            self.add_run(tally, number + run, swept.run(run));
        }
        let others = ones(swept.straying & !cleared).map(|run| swept.outliers[run].0.overshoots);
        let overshoots = (swept.overshoots - others.sum::<u32>()).into();
        let ([d, dd, de, ee, errors, values], runs) = (sums, f64::from(cleared.count_ones()));
        let (count, plain, largest) =
            (runs * RUN as f64, [errors, values], f64::from(largest).sqrt());
        let (lost, strays) = (0, swept.straying & cleared != 0);
        let own = Totals { count, d, dd, de, ee, plain, runs, overshoots, lost, largest, strays };
        self.add_clear_runs(tally, own, number + are_worst.trailing_zeros() as usize);
        done
    }
}

impl Steps {
    /// The larger step of a block's quantised sides, at some places. If it has to be made, it goes
    /// into `room`.
    fn in_block<'a, 'b: 'a>(
        self,
        block: &Block<'b>,
        places: Range<usize>,
        room: &'a mut Vec<f32>,
    ) -> StoredSteps<'a> {
        let [actual, expected] = block.steps();
        let [Some(x), Some(y)] = [actual.or(expected), expected.or(actual)] else {
            unreachable!("a side is quantised")
        };
        let larger = |x: f32, y: f32| if x > y { x } else { y };
        let are_shared =
            x.are_shared && y.are_shared && places.start.is_multiple_of(SHARING_A_STEP);
        if are_shared {
            let places = places.start / SHARING_A_STEP..places.end / SHARING_A_STEP;
            let least = self.least as f32;
            let without_scale = larger(self.without_scale as f32, least);
            room.resize(places.len(), 0.0);
            let all = room.iter_mut().zip(&x.singles[places.clone()]).zip(&y.singles[places]);
            let raise = move |x, y| {
                let stored = larger(f32::from_le_bytes(x), f32::from_le_bytes(y));
                larger(stored, if stored > 0.0 { least } else { without_scale })
            };
            // Through a reference, the choice of a floor would be compiled to a gather.
            dispatch!(block.cpu(), _simd => all.for_each(move |((step, &x), &y)| *step = raise(x, y)));
        } else if actual.and(expected).is_some() || x.are_shared {
            room.resize(places.len(), 0.0);
            let all = room.iter_mut().zip(places);
            dispatch!(block.cpu(), _simd => for (step, k) in all {
                *step = larger(x.at(k), y.at(k));
            });
        } else {
            return StoredSteps { singles: &x.singles[places], are_shared };
        }
        StoredSteps { singles: bytemuck::cast_slice(room), are_shared }
    }
}

impl Swept {
    fn run(&self, number: usize) -> RunSums {
        let [d, dd, de, ee, steps] = self.sums.each_ref().map(|sums| sums[number].into());
        let strays = self.straying >> number & 1 == 1;
        let (outliers, loss) = if strays { self.outliers[number] } else { <_>::default() };
        let (count, unit, largest_loss, is_broken) = (RUN as f64, 1.0, loss.into(), false);
        RunSums { count, unit, d, dd, de, ee, steps, strays, outliers, largest_loss, is_broken }
    }
}
