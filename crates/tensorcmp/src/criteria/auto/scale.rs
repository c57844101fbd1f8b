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
    let maxima = dtypes.into_iter().filter_map(DType::float_format).map(|format| format.max());
    // In a type that stops short of 240, the minimum is an ordinary value.
    -maxima
        .filter(|&max| max >= 240.0)
        .fold(5000.0, |depth: f64, max| depth.min((0.9 * max).floor()))
}

pub(super) fn is_above(value: Value, ceiling: f64) -> bool {
    value.is_complex() || value.real() > ceiling
}

/// The typical magnitude, to the few digits that an estimate deserves and a user can paste.
pub(super) fn estimate(pair: &Pair) -> f64 {
    Brief(typical_magnitude(pair).into(), 4).value().real()
}

/// The median of the non-zero finite magnitudes that are not masks, or 0 if there are none.
fn typical_magnitude(pair: &Pair) -> f64 {
    let (len, ceiling) = (pair.len(), mask_ceiling(pair.dtypes()));
    let (mut live, mut deep) = (Vec::with_capacity(len.min(SAMPLE_LEN)), Vec::new());
    for value in sample_indices(len).map(|index| pair.expected.value(index)) {
        if value.is_finite() && value.magnitude() != 0.0 {
            let magnitudes = if is_above(value, ceiling) { &mut live } else { &mut deep };
            magnitudes.push(value.magnitude().min(f64::MAX));
        }
    }
    let typical = if live.len() < MIN_LIVE && len > SAMPLE_LEN {
        let mut found = Pair::alone(pair.expected, pair.hardware).scan(&FindLive { ceiling });
        thin(&mut found);
        median(&mut found.into_iter().map(|(_, magnitude)| magnitude).collect::<Vec<_>>())
    } else {
        median(&mut live)
    };
    // Large negative values are data if they are varied and the rest are large too.
    if typical.is_none_or(|typical| typical >= 100.0) && is_varied(&mut deep) {
        live.append(&mut deep);
        return median(&mut live).unwrap_or(0.0);
    }
    typical.unwrap_or(0.0)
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

/// Masks gather around a few constants, even when added to scores or to each other.
fn is_varied(magnitudes: &mut [f64]) -> bool {
    const MOST_MASK_VALUES: usize = 4;
    magnitudes.sort_unstable_by(f64::total_cmp);
    let mut clusters = magnitudes.to_vec();
    clusters.dedup_by(|next, first| *next <= 1.1 * *first);
    clusters.len() > MOST_MASK_VALUES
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
            None => block.reject_each(|_, e| {
                !(e.is_finite() && e.magnitude() != 0.0 && is_above(e, self.ceiling))
            }),
        };
        let entry = |k| (scramble(block.start() + k), block.values(k).1.magnitude().min(f64::MAX));
        found.extend(live.iter().map(entry));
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
