//! The typical magnitude of expected.

use crate::{report::Brief, scan::Pair};

/// The median of the live magnitudes, to the few digits that an estimate deserves and a user can
/// paste. It is 0 if there are none.
///
/// Large negative data is left out along with attention masks. That can only lower the result,
/// whereas one mask taken for data could raise it a billion times.
pub(crate) fn estimate(pair: &Pair) -> f64 {
    let exact = median(pair.live_magnitudes());
    // Powers of ten this small are exact, so the division gives the f64 nearest to the decimal.
    let mut powers = (0..20).map(|exponent| 10_u64.pow(exponent) as f64);
    match powers.find(|power| (1e3..1e4).contains(&(exact * power))) {
        Some(power) => (exact * power).round() / power,
        None => Brief(exact.into(), 4).value().real(),
    }
}

/// The lower of the two middle values, which is the stricter.
fn median(mut live: Vec<f64>) -> f64 {
    let Some(last) = live.len().checked_sub(1) else { return 0.0 };
    *live.select_nth_unstable_by_key(last / 2, |magnitude| magnitude.to_bits()).1
}
