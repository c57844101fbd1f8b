//! The typical magnitude of expected, and what counts as an attention mask.

use std::ops::ControlFlow;

use crate::{
    DType, Value,
    report::Brief,
    scan::{Block, Fold, Pair, sweep},
    simd::*,
};

const SAMPLE_LEN: usize = 4096;

/// With fewer live values than this in the sample, look for them everywhere.
const MIN_LIVE: usize = 64;

/// Masks are at or below this: −1e4 with a score added to it, −1e9, or a type's minimum.
pub(super) fn mask_ceiling(dtypes: [DType; 2]) -> f64 {
    let formats =
        dtypes.into_iter().filter(|dtype| dtype.bits() >= 8).filter_map(DType::float_format);
    -formats.fold(5000.0, |depth: f64, format| depth.min((0.9 * format.max()).floor()))
}

pub(super) fn is_above(value: Value, ceiling: f64) -> bool {
    value.is_complex() || value.real() > ceiling
}

/// The typical magnitude, to the few digits that an estimate deserves and a user can paste.
pub(super) fn estimate(pair: &Pair) -> f64 {
    Brief(typical_magnitude(pair).into(), 4).value().real()
}

/// The median of the live magnitudes, or 0 if there are none.
///
/// Large negative data is left out along with the masks. That can only lower the result, whereas
/// one mask taken for data could raise it a billion times.
fn typical_magnitude(pair: &Pair) -> f64 {
    let (len, ceiling) = (pair.len(), mask_ceiling(pair.dtypes()));
    let mut live = Vec::with_capacity(len.min(SAMPLE_LEN));
    live.extend(
        sample_indices(len).filter_map(|index| live_magnitude(pair.expected.value(index), ceiling)),
    );
    if live.len() < MIN_LIVE && len > SAMPLE_LEN {
        let mut found = Pair::alone(pair.expected, pair.hardware).scan(&FindLive { ceiling });
        thin(&mut found);
        live = found.into_iter().map(|(_, magnitude)| magnitude).collect();
    }
    median(&mut live).unwrap_or(0.0)
}

/// A value is live if it is finite, not zero and no mask.
#[inline]
fn live_magnitude(value: Value, ceiling: f64) -> Option<f64> {
    let magnitude = value.magnitude().min(f64::MAX);
    (value.is_finite() && magnitude != 0.0 && is_above(value, ceiling)).then_some(magnitude)
}

/// One index from each of equal stretches, at a scrambled place so that no row length aliases.
fn sample_indices(len: usize) -> impl Iterator<Item = usize> {
    let count = len.min(SAMPLE_LEN);
    (0..count).map(move |k| {
        if len == count {
            return k;
        }
        let position = (k as u128) << 32 | u128::from(scramble(k) >> 32);
        (position * len as u128 / ((SAMPLE_LEN as u128) << 32)) as usize
    })
}

/// The SplitMix64 generator's `index`-th output. No two indices share one.
fn scramble(index: usize) -> u64 {
    let mut x = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The lower of the two middle values, which is the stricter.
fn median(magnitudes: &mut [f64]) -> Option<f64> {
    let middle = magnitudes.len().checked_sub(1)? / 2;
    Some(*magnitudes.select_nth_unstable_by_key(middle, |x| x.to_bits()).1)
}

/// Collects live magnitudes, each with its scrambled index.
struct FindLive {
    ceiling: f64,
}

/// Keeps the lowest scrambled indices: a fair sample, whatever order they were found in.
fn thin(found: &mut Vec<(u64, f64)>) {
    if found.len() > SAMPLE_LEN {
        found.select_nth_unstable_by_key(SAMPLE_LEN, |&(key, _)| key);
        found.truncate(SAMPLE_LEN);
    }
}

impl Fold for FindLive {
    type Summary = Vec<(u64, f64)>;

    fn start(&self) -> Self::Summary {
        Vec::new()
    }

    fn add(&self, found: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let live = match block.exact_lanes() {
            Some(precision) => sweep!(block, precision, pairs => live_lanes(pairs, self.ceiling)),
            None => Mask::filled(block.len()),
        };
        let entry = |k| {
            Some((scramble(block.start() + k), live_magnitude(block.values(k).1, self.ceiling)?))
        };
        found.extend(live.iter().filter_map(entry));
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

#[inline(always)]
fn live_lanes<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, ceiling: f64) -> Mask {
    let (zero, ceiling) = (V::all(pairs.simd, 0.0), V::all(pairs.simd, ceiling));
    pairs.reject_unless(
        #[inline(always)]
        |_, e| e.simd_eq(zero) | !(e.finite() & e.simd_gt(ceiling)),
    )
}
