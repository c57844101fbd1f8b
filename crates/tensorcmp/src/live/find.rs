//! The search of a whole tensor for live values.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::{
    Result,
    backend::{Fills, LiveQuery},
    dispatch::{Pass, RemotePass, Resident, sent_as_it_is},
    scan::{Block, Fold, Pair, Working, scramble, sweep},
    simd::*,
};

pub(super) const SAMPLE_LEN: usize = 4096;

impl Pair<'_> {
    /// A fair sample of them.
    pub(super) fn find_live(&self, fills: Fills) -> Vec<Found> {
        let mut live = self.run(&FindLive(self.exactly(fills)));
        thin(&mut live);
        live
    }

    /// Rounded so that every working type of this pair sees the same fills.
    pub(crate) fn exactly(&self, Fills { low, high }: Fills) -> Fills {
        let format = Working::holding(self.dtypes()).format();
        Fills { low: format.round(low), high: format.round(high) }
    }
}

/// An index, and the live value there.
type Found = (usize, f64);

/// Collects the live values of expected.
pub(crate) struct FindLive(pub Fills);

/// Keeps the lowest scrambled indices: a fair sample, whatever order they were found in.
fn thin(found: &mut Vec<Found>) {
    if found.len() > SAMPLE_LEN {
        found.select_nth_unstable_by_key(SAMPLE_LEN, |&(index, _)| scramble(index));
        found.truncate(SAMPLE_LEN);
    }
}

impl Fold for FindLive {
    type Summary = Vec<Found>;

    fn start(&self) -> Self::Summary {
        Vec::new()
    }

    fn add(&self, found: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let start = block.start();
        match block.exact_lanes() {
            Some(working) => sweep!(block, working, pairs => self.collect(pairs, start, found)),
            None => found.extend(
                block
                    .all_values()
                    .zip(start..)
                    .filter_map(|((_, e), index)| Some((index, self.0.live(e)?))),
            ),
        }
        if found.len() > 2 * SAMPLE_LEN {
            thin(found);
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, found: &mut Self::Summary, other: Self::Summary) {
        found.extend(other);
        thin(found);
    }
}

impl Pass for FindLive {
    const ROUNDS: bool = false;

    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::FindLive(self.0)
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<Vec<Found>>> {
        Some(self.bisect(resident))
    }
}

impl FindLive {
    /// All that [`thin`] would keep, and some more. It bisects on the scrambled index until they fit.
    fn bisect(&self, resident: &Resident) -> Result<Vec<Found>> {
        let (capacity, fills) = (4 * SAMPLE_LEN as u64, self.0);
        let (mut too_low, mut too_high, mut highest_key) = (0, u64::MAX, u64::MAX);
        loop {
            let query = LiveQuery { fills, highest_key, capacity };
            let (count, found) = resident.device.find_live(&resident.job(&[]), query)?;
            if count > capacity {
                too_high = highest_key;
            } else if count < SAMPLE_LEN as u64 && too_high - too_low > 1 && highest_key < u64::MAX
            {
                too_low = highest_key;
            } else {
                return Ok(found.iter().map(|live| (live.index as usize, live.value)).collect());
            }
            // Keys are evenly spread, so this first guess all but always lands.
            highest_key = match highest_key {
                u64::MAX => u64::MAX / count * (capacity / 2),
                _ => too_low.midpoint(too_high),
            };
        }
    }

    #[inline(always)]
    fn collect<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V>,
        start: usize,
        found: &mut Vec<Found>,
    ) {
        let all = inlined!(|x: f64| V::all(pairs.simd, x));
        let (zero, low, high) = (all(0.0), all(self.0.low), all(self.0.high));
        let live = pairs.reject_unless(
            #[inline(always)]
            |_, e| e.simd_eq(zero) | !(e.simd_gt(low) & e.simd_lt(high)),
        );
        found.reserve(live.count());
        live.iter().for_each(|k| found.push((start + k, pairs.expected(k))));
    }
}
