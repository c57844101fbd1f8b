//! What `auto` and `baseline` learn about expected before they judge.

use serde::{Deserialize, Serialize};

use super::precision::coarser;
use crate::{
    DType,
    backend::{Fills, Reduction},
    dtype::{exponent_of, pow2},
    live::Typical,
    report::Brief,
    scan::Pair,
    simd::{Cpu, dispatch},
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Profile {
    /// The median of the live magnitudes, or 0 if there are none.
    pub scale: f64,
    pub fills: Fills,
    /// The error that the accumulator's rounding can leave where large terms cancel.
    pub residue: f64,
    /// The most of that by which a line may be zeroed, negated or doubled.
    pub most_lost: f64,
}

impl Profile {
    /// With no more than the given scale, and attention masks. It reads nothing.
    pub(super) fn given(scale: f64, pair: &Pair) -> Self {
        Self { scale, fills: Fills::masks(pair.dtypes()), residue: 0.0, most_lost: 0.0 }
    }

    /// `dtypes` are those whose rounding is allowed for.
    pub(super) fn measure(pair: &Pair, dtypes: [DType; 2]) -> Self {
        let Typical { live, fills } = pair.typical();
        let has_both_signs = live.iter().any(|&x| x < 0.0) && live.iter().any(|&x| x > 0.0);
        let mut sizes: Vec<_> = live.into_iter().map(|x| x.abs().to_bits()).collect();
        let Some(last) = sizes.len().checked_sub(1) else {
            return Self { scale: 0.0, fills, residue: 0.0, most_lost: 0.0 };
        };
        // The lower of the two middle values is the stricter.
        let (_, &mut median, upper) = sizes.select_nth_unstable(last / 2);
        let scale = to_four_digits(f64::from_bits(median));
        let terms = match () {
            () if pair.dtypes()[1].is_complex() => 128.0 * rms_of_spectrum(pair, scale),
            () if has_both_signs => 32.0 * large_size(median, upper),
            () => 0.0,
        };
        let roundoff = pow2(if coarser(dtypes) == DType::F64 { -53 } else { -24 });
        let residue = terms.min(f64::MAX) * roundoff;
        // One peak sets a spectrum's residue, but spreads only noise, which does not follow the values.
        let is_spectrum = pair.dtypes()[1].is_complex() && scale > residue * pow2(-20);
        Self { scale, fills, residue, most_lost: if is_spectrum { scale / 4.0 } else { residue } }
    }

    /// An error below this does not show that a line is lost, however small the line is.
    pub(super) fn negligible(&self) -> f64 {
        self.scale * pow2(-20) + self.residue.min(self.most_lost) / 4.0
    }
}

/// The few digits that an estimate deserves and a user can paste.
fn to_four_digits(exact: f64) -> f64 {
    // Powers of ten this small are exact, so the division gives the f64 nearest to the decimal.
    let mut powers = (0..20).map(|exponent| 10_u64.pow(exponent) as f64);
    match powers.find(|power| (1e3..1e4).contains(&(exact * power))) {
        Some(power) => (exact * power).round() / power,
        None => Brief(exact.into(), 4).value().real(),
    }
}

/// About the 99th percentile, given the bits of the median and of all that are larger. Values that
/// stand far apart, such as the one-hot term of a gradient, are no terms of the others' sums.
fn large_size(median: u64, upper: &[u64]) -> f64 {
    const GAP: i32 = 4;
    let from = |binade: i32| {
        let least = if binade > 1023 { i64::MAX } else { pow2(binade).to_bits() as i64 };
        dispatch!(Cpu::best(), _simd => upper.iter().filter(|&&size| size as i64 >= least).count())
    };
    let mut top = exponent_of(f64::from_bits(median)).max(-1022);
    let mut above = from(top + 1);
    while above > (upper.len() / 50).max(3) && from(top + GAP + 1) < above {
        // The next binade that has any.
        let known = above;
        while above == known {
            top += 1;
            above = from(top + 1);
        }
    }
    1.5 * pow2(top)
}

/// A transform spreads the rounding of its peaks over all bins, and a sample would miss those peaks.
fn rms_of_spectrum(pair: &Pair, scale: f64) -> f64 {
    let alone = &pair.expected_alone();
    let rows = Reduction::keeping(alone, scale, Fills::NONE).of_each_row(alone);
    let compared: f64 = rows.iter().map(|row| row.compared).sum();
    let rms =
        rows.iter().map(|row| row.size * (row.compared / compared).sqrt()).fold(0.0, f64::hypot);
    // Not even f64 leaves so little noise beside its peaks, so what is this large is a fill.
    if rms * pow2(-58) <= scale { to_four_digits(rms) } else { 0.0 }
}
