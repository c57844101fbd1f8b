//! Adding a block to the tally: its whole runs in vectors, and the rest plainly.

use std::{cell::RefCell, ops::Range};

use super::{
    sweep::{Side, Sweep},
    tally::{Judge, Tally},
};
use crate::{
    DType,
    backend::{Batch, RUN},
    criteria::{parts::Depth, unfinished::pieces},
    scan::{Block, Working},
    simd::*,
};

thread_local!(static BATCHES: RefCell<Box<[Batch; 2]>> = RefCell::default());

impl Judge {
    pub(super) fn add_block(&self, tally: &mut Tally, block: &mut Block, depth: Depth) {
        let (start, len) = (block.start(), block.len());
        let (mut whole, mut left) = (len..len, Vec::new());
        if block.has_lanes() && (block.has_steps(0) || block.has_steps(1)) {
            let first = (start.next_multiple_of(RUN) - start).min(len);
            whole = first..first + (len - first) / RUN * RUN;
            left = self.sweep(tally, block, whole.clone(), depth);
        }
        let left =
            left.into_iter().map(|run| whole.start + run * RUN..whole.start + (run + 1) * RUN);
        for part in left.chain([0..whole.start, whole.end..len]).filter(|part| !part.is_empty()) {
            for (run, places) in pieces(start + part.start, part.len(), RUN) {
                let places = part.start + places.start..part.start + places.end;
                self.add_part(tally, run, places.len(), self.sums(block, places));
            }
        }
    }

    /// Adds the runs at some places. It gives the numbers among them of those that it has left.
    fn sweep(
        &self,
        tally: &mut Tally,
        block: &mut Block,
        whole: Range<usize>,
        depth: Depth,
    ) -> Vec<usize> {
        let (cpu, dtypes) = (block.cpu(), block.dtypes());
        let is_exact = Working::holding(dtypes) == Working::Single;
        let (is_reversed, needs_ratios) = (self.steps.is_reversed, block.pair().needs_ratios);
        // The sweep divides by the side that is not quantised, and the metrics by expected.
        let serves_metrics = depth == Depth::Report
            && whole.len() == block.len()
            && is_exact
            && !(is_reversed && needs_ratios);
        // A block with a mask is never long, so its runs have a bit each.
        let masked = block.selected().map_or(0, |selected| {
            let flags = whole.clone().step_by(RUN).map(|at| selected.count_in(at..at + RUN) < RUN);
            flags.rev().fold(0, |bits, flag| bits << 1 | u128::from(flag))
        });
        let range = block.start() + whole.start..block.start() + whole.end;
        let (mut sides, ahead) = sides(block, whole);
        sides.rotate_left(is_reversed.into());
        let mut sweep = Sweep { judge: self, tally, sides, range, masked, ahead, left: Vec::new() };
        let (metrics, largest_steps) = BATCHES.with_borrow_mut(|batches| {
            batches.iter_mut().for_each(|batch| batch.cpu = cpu);
            match serves_metrics && needs_ratios {
                true => dispatch!(cpu, simd => sweep.run::<_, true>(simd, batches)),
                false => dispatch!(cpu, simd => sweep.run::<_, false>(simd, batches)),
            }
        });
        let left = sweep.left;
        if serves_metrics && (metrics.squares[0] + metrics.squares[1]).is_finite() {
            block.for_metrics = Some(if is_reversed { metrics.reversed() } else { metrics });
            block.largest_steps = largest_steps.filter(|_| dtypes[0] == DType::F32).map(u64::from);
        }
        left
    }
}

/// The quickest way to the runs at some places.
fn sides<'b>(block: &'b mut Block, places: Range<usize>) -> ([Side<'b>; 2], Lookahead) {
    let (range, dtypes) =
        (block.start() + places.start..block.start() + places.end, block.dtypes());
    let mut readers = block.take_run_readers();
    for reader in &mut readers {
        reader.take_if(|reader| places.is_empty() || !reader.start(range.clone()));
    }
    let steps = [0, 1].map(|side| readers[side].is_none().then(|| block.steps(side))?);
    let is_in_place = dtypes.iter().all(|dtype| Batch::TYPES.contains(dtype));
    let (values, ahead) = match is_in_place {
        true => {
            let bytes = |side: usize| readers[side].is_none().then(|| block.side_bytes(side));
            ([0, 1].map(|side| bytes(side).unwrap_or_default()), block.lookahead())
        }
        false => block.lanes(Working::Single),
    };
    let side = |side: usize| {
        let dtype = if is_in_place { dtypes[side] } else { DType::F32 };
        let part = |size: usize| size * places.start..size * places.end;
        match readers[side].take() {
            Some(reader) => Side::Reader(reader),
            None => Side::Plain {
                dtype,
                values: &values[side][part(dtype.size())],
                steps: steps[side].map(|steps| &steps[part(4)]),
            },
        }
    };
    ([0, 1].map(side), ahead)
}
