//! A few of a tensor's values, by which to know it again.

use crate::{TensorView, Value, scan::spread};

/// Two samples agree if they differ by this share of their spread. Four-bit codes stay inside it,
/// and unrelated tensors are four times as far apart.
const NEAR: f64 = 0.35;

/// Tensors of one shape are sampled at the same places. A NaN or an infinity counts as 0.
pub(super) struct Sample {
    pub values: Vec<f64>,
    /// The gap above 1 in the tensor's type.
    epsilon: f64,
}

impl Sample {
    /// Up to `side` rows by as many columns, so that few pages are read whichever way it is stored.
    pub(super) fn of(tensor: &TensorView, side: usize) -> Self {
        let rows = tensor.shape().iter().copied().find(|&extent| extent != 1).unwrap_or(1).max(1);
        let (row_len, count) = (tensor.len() / rows, side * side);
        let columns = spread(row_len, count / rows.min(side), 1);
        let rows = spread(rows, count / columns.len().max(1), 2);
        let places = rows.iter().flat_map(|row| columns.iter().map(move |k| row * row_len + k));
        let finite = |value: Value| if value.real().is_finite() { value.real() } else { 0.0 };
        Self {
            values: tensor.gather_as(&Vec::from_iter(places), finite),
            epsilon: tensor.dtype().float_format().map_or(0.0, |format| format.epsilon()),
        }
    }

    pub(super) fn is_constant(&self) -> bool {
        self.values.iter().all(|&value| value == self.values[0])
    }

    pub(super) fn norm_about(&self, origin: f64) -> f64 {
        self.values.iter().map(|value| (value - origin).powi(2)).sum::<f64>().sqrt()
    }

    pub(super) fn distance(&self, other: &Self) -> f64 {
        self.values.iter().zip(&other.values).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt()
    }

    /// If the two agree, the share of the allowance that their distance takes.
    pub(super) fn nearness(&self, other: &Self) -> Option<f64> {
        let mean = self.values.iter().sum::<f64>() / self.values.len() as f64;
        let rounding = self.epsilon.max(other.epsilon) * self.norm_about(0.0);
        let (distance, allowed) = (self.distance(other), NEAR * self.norm_about(mean) + rounding);
        (distance <= allowed).then(|| if distance > 0.0 { distance / allowed } else { 0.0 })
    }
}
