//! The sweep that sums each run of a block, and gathers what the metrics need on the way.

use fearless_simd::u16x16;

use super::{
    loader::{COARSE, Loader, OF_EACH, Runs, SHARED},
    metrics::Metrics,
    tally::{Outliers, RUN},
};
use crate::{backend::SHARING_A_STEP, scan::ForMetrics, simd::*};

pub(super) const MOST_RUNS: usize = BLOCK / RUN;

/// What the sweep finds in each run. Beyond the last, it is left over from earlier blocks.
#[repr(C, align(64))]
pub(super) struct Swept {
    /// Those of `d`, `d²`, `d e`, `e²` and the squared step.
    pub sums: [[f32; MOST_RUNS]; 5],
    /// The same for a batch of runs, each still in its lanes.
    in_lanes: [[[f32; MOST_LANES]; MOST_LANES]; 5],
    /// A bit for each run in which an element is not the nearest value.
    pub straying: u128,
    /// For each of those, its outliers and its largest loss.
    pub outliers: [(Outliers, f32); MOST_RUNS],
    /// A bit for each that has lost an element.
    pub losing: u128,
    /// The overshoots of all runs together.
    pub overshoots: u32,
}

impl Default for Swept {
    fn default() -> Self {
        let (sums, in_lanes) = ([[0.0; _]; _], [[[0.0; _]; _]; _]);
        Self {
            sums,
            in_lanes,
            straying: 0,
            outliers: [<_>::default(); _],
            losing: 0,
            overshoots: 0,
        }
    }
}

impl Runs<'_> {
    /// `encoding` is expected's. With `RATIOS`, it also gives the most steps of f32 between the sides.
    /// Unless an earlier block `has_fine_steps`, it first tries without the types' own step.
    #[inline(always)]
    pub(super) fn sweep<S: Convert, E: Encoding<S, S::f32s>, const RATIOS: bool>(
        &self,
        simd: S,
        encoding: E,
        swept: &mut Swept,
        has_fine_steps: &mut bool,
    ) -> (ForMetrics, Option<u32>) {
        if self.stored.are_shared && !*has_fine_steps {
            let found = self.sum(Loader::<S, E, COARSE>::new(simd, encoding, self), swept);
            *has_fine_steps = self.may_have_fine_steps(swept);
            if !*has_fine_steps {
                self.sum_stored_steps(swept);
                return self.finish::<S, RATIOS>(found);
            }
        }
        let found = match self.stored.are_shared {
            true => self.sum(Loader::<S, E, SHARED>::new(simd, encoding, self), swept),
            false => self.sum(Loader::<S, E, OF_EACH>::new(simd, encoding, self), swept),
        };
        self.finish::<S, RATIOS>(found)
    }

    /// Whether the types' own step may exceed a stored one. No value's square is more than its run's sum.
    #[inline(always)]
    fn may_have_fine_steps(&self, Swept { sums: [.., values, _], .. }: &Swept) -> bool {
        let share = self.steps.epsilon.powi(2) as f32;
        let runs = self.squared_steps().zip(values);
        runs.fold(false, |any, ([x, y], ee)| any | (share * ee > x) | (share * ee > y))
    }

    #[inline(always)]
    fn sum_stored_steps(&self, Swept { sums: [.., steps], .. }: &mut Swept) {
        for ([x, y], sum) in self.squared_steps().zip(steps) {
            *sum = SHARING_A_STEP as f32 * (x + y);
        }
    }

    /// The two of each run, if they are shared.
    #[inline(always)]
    fn squared_steps(&self) -> impl Iterator<Item = [f32; 2]> {
        const { assert!(RUN == 2 * SHARING_A_STEP) };
        let square = |step| f32::from_le_bytes(step).powi(2);
        self.stored.singles.as_chunks().0.iter().map(move |&[x, y]| [square(x), square(y)])
    }

    #[inline(always)]
    fn finish<S: Simd, const RATIOS: bool>(
        &self,
        metrics: Metrics<S, RATIOS>,
    ) -> (ForMetrics, Option<u32>) {
        metrics.finish(self.expected.iter().all(|&byte| byte == 0))
    }

    #[inline(always)]
    fn sum<S: Convert, E: Encoding<S, S::f32s>, const STEPS: u8, const RATIOS: bool>(
        &self,
        loader: Loader<S, E, STEPS>,
        swept: &mut Swept,
    ) -> Metrics<S, RATIOS> {
        let mut metrics = Metrics::new(loader.simd);
        let (simd, lanes, mut ahead) = (loader.simd, S::f32s::LEN, self.lookahead);
        let (count, zero) = (self.actual.len() / 4 / RUN, S::f32s::splat(simd, 0.0));
        let mut strays = [0_u16; MOST_LANES];
        swept.straying = 0;
        // Adding up the lanes of many runs together costs a third of what it does one by one.
        for first in (0..count).step_by(lanes) {
            let numbers = first..count.min(first + lanes);
            for (lane, run) in (0..MOST_LANES).zip(loader.runs(self, numbers.clone())) {
                for _ in 0..RUN * E::SIZE / CACHE_LINE {
                    ahead.fetch_and_skip(CACHE_LINE / E::SIZE);
                }
                let own;
                (own, strays[lane]) = loader.sums(run, &mut metrics);
                let wanted = own.into_iter().take(if STEPS == COARSE { 4 } else { 5 });
                for (sum, all) in wanted.zip(&mut swept.in_lanes) {
                    sum.store_slice(&mut all[lane][..lanes]);
                }
            }
            let mut across = inlined!(|k: usize| {
                let mut vectors = [zero; MOST_LANES];
                for (vector, own) in vectors.iter_mut().zip(&swept.in_lanes[k]).take(lanes) {
                    *vector = S::f32s::from_slice(simd, &own[..lanes]);
                }
                let all = simd.reduce_each(&mut vectors, inlined!(|x: S::f32s, y| x + y));
                all.store_slice(&mut swept.sums[k][first..][..lanes]);
                all
            });
            let of_runs = [across(0), across(1), across(2), across(3)];
            if STEPS != COARSE {
                across(4);
            }
            metrics.add_runs(of_runs, numbers.len());
            let are_none = u16x16::simd_from(simd, strays).simd_eq(0).to_bitmask();
            swept.straying |= u128::from(!are_none & ((1 << numbers.len()) - 1)) << first;
        }
        // One loop for the whole block, since the end of each costs a mispredicted branch.
        (swept.losing, swept.overshoots) = (0, 0);
        for number in ones(swept.straying) {
            for run in loader.runs(self, number..number + 1) {
                let found @ (outliers, _) = loader.outliers(run);
                swept.outliers[number] = found;
                swept.overshoots += outliers.overshoots;
                if outliers.lost > 0 {
                    swept.losing |= 1 << number;
                }
            }
        }
        metrics
    }
}

/// The places of the bits that are set.
#[inline(always)]
pub(super) fn ones(mut bits: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
