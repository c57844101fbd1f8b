//! Fair samples of the elements that count, however rare those are.

use std::ops::ControlFlow;

use serde::Serialize;

use crate::{
    DType, Operands, Result, Role, Value,
    backend::LiveQuery,
    dispatch::{Pass, RemotePass, Resident, sent_as_it_is},
    scan::{Block, Entry, Fold, Pair, scramble, spread, sweep},
    simd::*,
};

const SAMPLE_LEN: usize = 4096;

/// With fewer live values than this in a sample, they are looked for everywhere.
const MIN_LIVE: usize = 64;

/// Attention masks are at or below this: −1e4 with a score added to it, −1e9, or a type's minimum.
pub(crate) fn mask_ceiling(dtypes: [DType; 2]) -> f64 {
    let formats =
        dtypes.into_iter().filter(|dtype| dtype.bits() >= 8).filter_map(DType::float_format);
    -formats.fold(5000.0, |depth: f64, format| depth.min((0.9 * format.max()).floor()))
}

pub(crate) fn is_above(value: Value, ceiling: f64) -> bool {
    value.is_complex() || value.real() > ceiling
}

/// A value is live if it is finite, not zero and no attention mask.
#[inline]
pub(crate) fn live_magnitude(value: Value, ceiling: f64) -> Option<f64> {
    let magnitude = value.magnitude().min(f64::MAX);
    (value.is_finite() && magnitude != 0.0 && is_above(value, ceiling)).then_some(magnitude)
}

impl Pair<'_> {
    /// Some of the live magnitudes of expected.
    pub(crate) fn live_magnitudes(&self) -> Vec<f64> {
        let (alone, mask_ceiling) = (self.expected_alone(), mask_ceiling(self.dtypes()));
        if self.len() > SAMPLE_LEN {
            let magnitude = |value| live_magnitude(value, mask_ceiling).unwrap_or(0.0);
            let mut live = alone.gather_side(1, &spread(self.len(), SAMPLE_LEN, 0), magnitude);
            live.retain(|&magnitude| magnitude > 0.0);
            if live.len() >= MIN_LIVE {
                return live;
            }
        }
        alone.find_live(mask_ceiling).into_iter().map(|(_, magnitude)| magnitude).collect()
    }

    /// Up to `len` selected entries, from all over the tensor. It is empty only if none is selected.
    pub(crate) fn sample(&self, len: usize) -> Vec<Entry> {
        let Some(mask) = self.extra(Role::Where) else {
            return self.gather(&spread(self.len(), len, 0));
        };
        let tried = spread(self.len(), 8 * len, 0);
        let flags = self.selection(&tried).into_iter().flatten();
        let mut found: Vec<_> =
            tried.iter().zip(flags).filter(|(_, flag)| *flag).map(|(&k, _)| k).collect();
        if found.len() < len && tried.len() < self.len() {
            let live = self.with_operands(Operands::of(mask, mask)).find_live(-1.0);
            found = live.into_iter().map(|(index, _)| index).collect();
            found.sort_unstable();
        }
        self.gather(&Vec::from_iter(spread(found.len(), len, 0).into_iter().map(|k| found[k])))
    }

    fn find_live(&self, mask_ceiling: f64) -> Vec<Found> {
        let mut live = self.run(&FindLive { mask_ceiling });
        thin(&mut live);
        live
    }
}

/// An index, and the magnitude there.
type Found = (usize, f64);

/// Collects the live values of expected.
pub(crate) struct FindLive {
    pub mask_ceiling: f64,
}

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
            None => found.extend(block.all_values().zip(start..).filter_map(|((_, e), index)| {
                Some((index, live_magnitude(e, self.mask_ceiling)?))
            })),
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
        RemotePass::<()>::FindLive { mask_ceiling: self.mask_ceiling }
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<Vec<Found>>> {
        Some(self.bisect(resident))
    }
}

impl FindLive {
    /// All that [`thin`] would keep, and some more. It bisects on the scrambled index until they fit.
    fn bisect(&self, resident: &Resident) -> Result<Vec<Found>> {
        let (capacity, mask_ceiling) = (4 * SAMPLE_LEN as u64, self.mask_ceiling);
        let (mut too_low, mut too_high, mut highest_key) = (0, u64::MAX, u64::MAX);
        loop {
            let query = LiveQuery { mask_ceiling, highest_key, capacity };
            let (count, found) = resident.device.find_live(&resident.job(&[]), query)?;
            if count > capacity {
                too_high = highest_key;
            } else if count < SAMPLE_LEN as u64 && too_high - too_low > 1 && highest_key < u64::MAX
            {
                too_low = highest_key;
            } else {
                return Ok(found.iter().map(|live| (live.index as usize, live.size)).collect());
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
        let (zero, ceiling) = (V::all(pairs.simd, 0.0), V::all(pairs.simd, self.mask_ceiling));
        let live = pairs.reject_unless(
            #[inline(always)]
            |_, e| e.simd_eq(zero) | !(e.finite() & e.simd_gt(ceiling)),
        );
        found.reserve(live.count());
        live.iter().for_each(|k| found.push((start + k, pairs.expected(k).abs())));
    }
}
