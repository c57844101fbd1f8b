//! The typical magnitude of expected, and what counts as an attention mask.

use std::ops::ControlFlow;

use crate::{
    DType, Result, Value,
    backend::{LiveQuery, Resident},
    cluster::{Assignment, Errand, Kind},
    report::Brief,
    scan::{Block, Fold, Pair, scramble, spread, sweep},
    simd::*,
    wire::Wire,
};

const SAMPLE_LEN: usize = 4096;

/// With fewer live values than this in the sample, look for them everywhere.
const MIN_LIVE: usize = 64;

/// Masks are at or below this: −1e4 with a score added to it, −1e9, or a type's minimum.
pub(crate) fn mask_ceiling(dtypes: [DType; 2]) -> f64 {
    let formats =
        dtypes.into_iter().filter(|dtype| dtype.bits() >= 8).filter_map(DType::float_format);
    -formats.fold(5000.0, |depth: f64, format| depth.min((0.9 * format.max()).floor()))
}

pub(super) fn is_above(value: Value, ceiling: f64) -> bool {
    value.is_complex() || value.real() > ceiling
}

/// The typical magnitude, to the few digits that an estimate deserves and a user can paste.
pub(crate) fn estimate(pair: &Pair) -> f64 {
    let exact = typical_magnitude(pair);
    // Powers of ten this small are exact, so the division gives the f64 nearest to the decimal.
    let mut powers = (0..20).map(|exponent| 10_u64.pow(exponent) as f64);
    match powers.find(|power| (1e3..1e4).contains(&(exact * power))) {
        Some(power) => (exact * power).round() / power,
        None => Brief(exact.into(), 4).value().real(),
    }
}

/// The median of the live magnitudes, or 0 if there are none.
///
/// Large negative data is left out along with the masks. That can only lower the result, whereas
/// one mask taken for data could raise it a billion times.
fn typical_magnitude(pair: &Pair) -> f64 {
    let (len, ceiling) = (pair.len(), mask_ceiling(pair.dtypes()));
    if len > SAMPLE_LEN {
        let magnitude = |value| live_magnitude(value, ceiling).unwrap_or(0.0);
        let mut live = pair.expected.gather_as(&spread(len, SAMPLE_LEN, 0), magnitude);
        live.retain(|&magnitude| magnitude > 0.0);
        if live.len() >= MIN_LIVE {
            return median(live);
        }
    }
    let alone = Pair::alone(pair.expected, pair.hardware);
    let mut live = match alone.resident() {
        Some(resident) => alone.noting_failure(find_live_on(&resident, ceiling)),
        None => alone.scan_anywhere(&FindLive { ceiling }),
    };
    thin(&mut live);
    median(live.into_iter().map(|(_, magnitude)| magnitude).collect())
}

/// A value is live if it is finite, not zero and no mask.
#[inline]
pub(super) fn live_magnitude(value: Value, ceiling: f64) -> Option<f64> {
    let magnitude = value.magnitude().min(f64::MAX);
    (value.is_finite() && magnitude != 0.0 && is_above(value, ceiling)).then_some(magnitude)
}

/// The lower of the two middle values, which is the stricter.
fn median(mut live: Vec<f64>) -> f64 {
    let Some(last) = live.len().checked_sub(1) else { return 0.0 };
    *live.select_nth_unstable_by_key(last / 2, |magnitude| magnitude.to_bits()).1
}

/// A magnitude, after the key by which [`thin`] chooses.
type Keyed = (u64, f64);

/// Collects live magnitudes, each with its scrambled index.
struct FindLive {
    ceiling: f64,
}

/// Keeps the lowest scrambled indices: a fair sample, whatever order they were found in.
fn thin(found: &mut Vec<Keyed>) {
    if found.len() > SAMPLE_LEN {
        found.select_nth_unstable_by_key(SAMPLE_LEN, |&(key, _)| key);
        found.truncate(SAMPLE_LEN);
    }
}

/// All that [`thin`] would keep, and some more. It bisects on the key until they fit.
fn find_live_on(resident: &Resident, mask_ceiling: f64) -> Result<Vec<Keyed>> {
    let capacity = 4 * SAMPLE_LEN as u64;
    let (mut too_low, mut too_high, mut highest_key) = (0, u64::MAX, u64::MAX);
    loop {
        let query = LiveQuery { mask_ceiling, highest_key, capacity };
        let (count, found) = resident.device.find_live(&resident.job(&[]), query)?;
        if count > capacity {
            too_high = highest_key;
        } else if count < SAMPLE_LEN as u64 && too_high - too_low > 1 && highest_key < u64::MAX {
            too_low = highest_key;
        } else {
            return Ok(found.iter().map(|live| (live.key, live.size)).collect());
        }
        // Keys are evenly spread, so this first guess all but always lands.
        highest_key = match highest_key {
            u64::MAX => u64::MAX / count * (capacity / 2),
            _ => too_low.midpoint(too_high),
        };
    }
}

impl Fold for FindLive {
    type Summary = Vec<Keyed>;

    fn start(&self) -> Self::Summary {
        Vec::new()
    }

    fn add(&self, found: &mut Self::Summary, block: &mut Block) -> ControlFlow<()> {
        let start = block.start();
        match block.exact_lanes() {
            Some(precision) => sweep!(block, precision, pairs => self.collect(pairs, start, found)),
            None => found.extend(block.all_values().zip(start..).filter_map(|((_, e), index)| {
                Some((scramble(index), live_magnitude(e, self.ceiling)?))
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

impl Errand for FindLive {
    const KIND: Kind = Kind::FindLive;
    const ROUNDS: bool = false;

    fn brief(&self) -> impl Wire {
        self.ceiling
    }
}

pub(crate) fn serve_find_live(assignment: &Assignment) -> Result<Vec<u8>> {
    assignment.answer(&FindLive { ceiling: assignment.brief()? })
}

impl FindLive {
    #[inline(always)]
    fn collect<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V>,
        start: usize,
        found: &mut Vec<Keyed>,
    ) {
        let (zero, ceiling) = (V::all(pairs.simd, 0.0), V::all(pairs.simd, self.ceiling));
        let live = pairs.reject_unless(
            #[inline(always)]
            |_, e| e.simd_eq(zero) | !(e.finite() & e.simd_gt(ceiling)),
        );
        found.reserve(live.count());
        live.iter().for_each(|k| found.push((scramble(start + k), pairs.expected(k).abs())));
    }
}
