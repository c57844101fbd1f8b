//! Sums that merge without cancellation, and the metrics that follow from them.

use serde::{Deserialize, Serialize};

use super::wide::Wide;
use crate::Metrics;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ErrorSums {
    pub count: f64,
    /// Σ |a − e|
    pub absolute: Wide,
    /// Σ |a − e|²
    pub squared: Wide,
}

impl ErrorSums {
    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.absolute += other.absolute;
        self.squared += other.squared;
    }
}

/// One side's values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Series {
    /// The mean is `origin + offset`. Apart, they resolve a spread far below an f64 step.
    pub origin: f64,
    pub offset: Wide,
    /// Σ (x − mean)²
    pub deviation: Wide,
}

impl Series {
    pub(super) fn mean(&self) -> Wide {
        Wide::from(self.origin) + self.offset
    }

    fn mean_above(&self, other: &Self) -> Wide {
        (Wide::from(self.origin) - Wide::from(other.origin)) + (self.offset - other.offset)
    }
}

/// How actual and expected vary, alone and together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Spread {
    pub count: f64,
    pub sides: [Series; 2],
    /// Σ (a − mean a)(e − mean e)
    pub joint: Wide,
}

impl Spread {
    /// The pairwise update of Chan, Golub and LeVeque.
    pub(super) fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            return self.clone_from(other);
        }
        if other.count == 0.0 {
            return;
        }
        let share = other.count / (self.count + other.count);
        let weight = self.count * share;
        let gaps = [0, 1].map(|side| other.sides[side].mean_above(&self.sides[side]));
        for ((own, other), gap) in self.sides.iter_mut().zip(&other.sides).zip(gaps) {
            own.offset += gap * share;
            own.deviation += other.deviation + gap * gap * weight;
        }
        self.joint += other.joint + gaps[0] * gaps[1] * weight;
        self.count += other.count;
    }
}

/// The metrics that come from sums, over at least one pair.
pub(super) fn metrics(errors: &ErrorSums, spreads: &[Spread; 2]) -> Metrics {
    let total = |term: &dyn Fn(&Spread) -> Wide| term(&spreads[0]) + term(&spreads[1]);
    let means = |s: &Spread, i: usize, j: usize| s.sides[i].mean() * s.sides[j].mean() * s.count;
    let deviations = [0, 1].map(|side| total(&|s| s.sides[side].deviation));
    let squares = [0, 1].map(|side| deviations[side] + total(&|s| means(s, side, side)));
    let joint = total(&|s| s.joint);
    let products = joint + total(&|s| means(s, 0, 1));
    let bias = total(&|s| {
        let gap = s.sides[0].mean_above(&s.sides[1]);
        gap * gap * s.count
    });

    let noise = errors.squared;
    let noise_to_signal = if noise.is_zero() { noise } else { noise / squares[1] };
    let silent = noise.is_zero() && squares[1].is_zero();
    Metrics {
        mean_abs_error: Some((errors.absolute * errors.count.recip()).to_f64()),
        rms_error: Some((noise * errors.count.recip()).sqrt().to_f64()),
        rel_l2: Some(noise_to_signal.sqrt().to_f64()),
        snr_db: (!silent).then(|| 0.0 - 10.0 * noise_to_signal.log10()),
        cosine: correlation(squares, products, noise, Wide::default()),
        pearson: correlation(deviations, joint, noise, bias),
        ..Metrics::default()
    }
}

/// Σxy / √(Σx² Σy²), where Σ(x − y)² is `noise − bias`.
fn correlation(squares: [Wide; 2], products: Wide, noise: Wide, bias: Wide) -> Option<f64> {
    if !squares.iter().all(|sum| sum.is_positive()) {
        return None;
    }
    let [x, y] = squares.map(Wide::sqrt);
    let correlation = if (noise / (x * y)).to_f64() < 0.25 {
        // Near 1, the law of cosines keeps the digits that tell 0.9999999 from 0.99999999.
        1.0 - ((noise - bias - (x - y) * (x - y)) / (x * y)).to_f64() / 2.0
    } else {
        (products / (x * y)).to_f64()
    };
    Some(correlation.clamp(-1.0, 1.0))
}
