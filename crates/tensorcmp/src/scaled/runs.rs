//! The reader of runs, where the columns of a block are neighbours.

use std::ops::Range;

use super::{
    codes::{Fetched, Kind, are_whole},
    factors::{self, FactorLists, LoadedFactors},
    lanes::{HalfFactors, OrderedBatch},
    steps::Steps,
};
use crate::{
    Result,
    backend::{BATCH_LEN, Batch, RUN, RunReader, SHARING_A_STEP, first_lanes},
    simd::*,
    tensor::Scaled,
};

pub(super) struct OrderedRuns<'s, 'a> {
    scaled: &'s Scaled<'a>,
    steps: Steps<'s, 'a>,
    kind: Kind,
    reach: f32,
    loaded: LoadedFactors<'s, 'a>,
    /// Of the range.
    start: usize,
    codes: Fetched<'s>,
    /// Those of each `1 << shift` elements of it in turn.
    factors: FactorLists,
    shift: u32,
    /// The same, for each batch. The second halves are filled only if a run may lie in two blocks.
    halves: Vec<[HalfFactors; 2]>,
}

impl<'s, 'a> OrderedRuns<'s, 'a> {
    pub(super) fn new(scaled: &'s Scaled<'a>) -> Option<Self> {
        let (kind, [extent, size]) = (Kind::of(scaled)?, scaled.last_axis());
        (extent | size).is_multiple_of(SHARING_A_STEP).then(|| Self {
            scaled,
            steps: Steps::new(scaled),
            reach: kind.reach(),
            kind,
            loaded: LoadedFactors::for_a_tile(scaled),
            start: 0,
            codes: Fetched::default(),
            factors: FactorLists::default(),
            shift: 0,
            halves: Vec::new(),
        })
    }

    fn are_halves_apart(&self) -> bool {
        self.shift < RUN.ilog2()
    }

    fn fetch_factors(&mut self, range: Range<usize>) {
        let [extent, size] = self.scaled.last_axis();
        self.shift = (range.start | range.len() | extent | size).trailing_zeros();
        self.factors.make_room(range.len() >> self.shift);
        for (stretch, own) in self.scaled.stretches(range) {
            let (lists, places) = self.loaded.of(&stretch);
            if size == 1 << self.shift {
                self.factors.copy(own.start >> self.shift, lists, places);
                continue;
            }
            for ((_, piece), place) in stretch.pieces().zip(places) {
                let [start, end] = [piece.start, piece.end].map(|k| (own.start + k) >> self.shift);
                self.factors.fill(start..end, lists.at(place));
            }
        }
    }

    /// Gives each run of a range of `len` its factors, in its lane.
    #[inline(always)]
    fn spread_factors<S: Convert>(&mut self, simd: S, len: usize) {
        let (shift, count) = (self.shift, 1 + usize::from(self.are_halves_apart()));
        let starts = S::u32s::from_fn(simd, |run| (run * RUN) as u32);
        for (offset, halves) in (0..len).step_by(BATCH_LEN).zip(&mut self.halves) {
            let [scales, zeros, scale_steps] = self.factors.tables_from::<32>(offset >> shift);
            for (half, out) in halves[..count].iter_mut().enumerate() {
                for lane in first_lanes::<S>() {
                    let places = starts + (lane * RUN + half * SHARING_A_STEP) as u32;
                    let are_runs = places.simd_lt((len - offset) as u32);
                    let of = inlined!(|table| simd
                        .look_up(table, 32, places >> shift)
                        .or_zero(are_runs));
                    let (scale, zero, scale_step) = (of(scales), of(zeros), of(scale_steps));
                    out.scale.set(simd, lane, scale);
                    out.zero.set(simd, lane, zero);
                    out.least.set(simd, lane, self.steps.least_in_lanes::<S>(scale, scale_step));
                }
            }
        }
    }

    /// Whether the kernel can subtract those of the range. Only that for integers subtracts any.
    fn takes_zero_points(&self, len: usize) -> bool {
        let is_shared = self.scaled.zero_points.is_none();
        let zeros = &self.factors.zeros[..if is_shared { 1 } else { len >> self.shift }];
        match self.kind {
            Kind::Integers { .. } => dispatch!(Cpu::best(), _simd => are_whole(zeros)),
            _ => zeros.iter().all(|&zero| zero == 0.0),
        }
    }

    /// By their plain definition.
    #[cold]
    fn read_steps(&self, part: Range<usize>, batch: &mut Batch) {
        let mut steps = vec![0.0; part.len()];
        factors::read_singles(&self.steps, part, &mut steps);
        batch.set_steps(bytemuck::cast_slice(&steps));
    }
}

impl RunReader for OrderedRuns<'_, '_> {
    fn start(&mut self, range: Range<usize>) -> bool {
        if !range.start.is_multiple_of(RUN) {
            return false;
        }
        let len = range.len();
        self.start = range.start;
        self.codes.fetch(&self.scaled.codes, range.clone());
        self.fetch_factors(range);
        self.halves.resize(len.div_ceil(BATCH_LEN), <_>::default());
        dispatch!(Cpu::best(), simd => self.spread_factors(simd, len));
        self.kind.takes(&self.codes) && self.takes_zero_points(len)
    }

    fn read(&mut self, part: Range<usize>, batch: &mut Batch) {
        let (offset, mut room) = (part.start - self.start, Vec::new());
        let ordered = OrderedBatch {
            codes: self.codes.batch(offset, part.len(), &mut room),
            halves: &self.halves[offset / BATCH_LEN],
            are_apart: self.are_halves_apart(),
            steps: &self.steps,
        };
        batch.reach = self.reach;
        let flat = ordered.fill(&self.kind, batch) & ((1 << (part.len() / RUN)) - 1);
        if flat != 0 && self.steps.may_have_empty_blocks() {
            self.read_steps(part, batch);
        }
    }

    fn check(&self) -> Result<()> {
        self.scaled.check_reads()
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        self.scaled.codes.upcoming_codes(index)
    }
}
