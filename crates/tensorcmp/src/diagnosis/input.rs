//! The pair under diagnosis, as two arrays of real numbers that are read in batches.

use super::rounding_model::RoundingModel;
use crate::{Role, Value, backend::Fills, picture::PicturePlan, scan::Pair};

#[derive(Clone)]
pub(super) struct DiagnosisInput<'a> {
    pub pair: &'a Pair<'a>,
    /// Never empty. A complex tensor gets a last axis for its two parts.
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub len: usize,
    /// 2 if either side is complex, and otherwise 1.
    pub parts: usize,
    pub model: RoundingModel,
    /// The typical magnitude of expected, or 0 before [`Self::calibrate`].
    pub scale: f64,
    pub fills: Fills,
    /// The indices of all the mismatches, in rising order, or else none.
    pub mismatches: &'a [usize],
    /// A picture that is waiting for a pass over the pair.
    pub picture: Option<&'a PicturePlan>,
}

impl<'a> DiagnosisInput<'a> {
    pub(super) fn new(pair: &'a Pair<'a>) -> Self {
        let dtypes = pair.dtypes();
        let parts = if dtypes.iter().any(|dtype| dtype.is_complex()) { 2 } else { 1 };
        let mut shape = pair.shape().to_vec();
        if parts == 2 || shape.is_empty() {
            shape.push(parts);
        }
        Self {
            pair,
            strides: strides_of(&shape),
            shape,
            len: pair.len() * parts,
            parts,
            model: RoundingModel::of(dtypes),
            scale: 0.0,
            fills: Fills::NONE,
            mismatches: &[],
            picture: None,
        }
    }

    /// Learns the scale, and what a mask is, from some of expected's values.
    pub(super) fn calibrate(&mut self, expected: &[f64]) {
        let typical = |masks: Fills| {
            let mut live: Vec<_> = expected.iter().filter_map(|&e| masks.live(e.into())).collect();
            let found = Fills::take_from(&mut live);
            Some((median(live.into_iter().map(f64::abs).collect())?, found))
        };
        let masks = Fills::masks(self.pair.dtypes());
        let (scale, found) = typical(masks).or_else(|| typical(Fills::NONE)).unwrap_or_default();
        (self.scale, self.fills) = (scale, masks.and(found));
        if scale > 0.0 {
            self.fills = self.fills.far_from(scale);
        }
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The axes that have more than one index.
    pub(super) fn axes(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.rank()).filter(|&axis| self.shape[axis] > 1)
    }

    /// The same, less that of a complex number's parts.
    pub(super) fn true_axes(&self) -> impl Iterator<Item = usize> + Clone {
        self.axes().filter(|axis| axis + self.parts <= self.rank())
    }

    pub(super) fn coordinate(&self, flat: usize, axis: usize) -> usize {
        flat / self.strides[axis] % self.shape[axis]
    }

    pub(super) fn is_mask(&self, value: f64) -> bool {
        value <= self.fills.low
    }

    pub(super) fn actual(&self, indices: &[usize]) -> Vec<f64> {
        self.read(0, indices)
    }

    pub(super) fn expected(&self, indices: &[usize]) -> Vec<f64> {
        self.read(1, indices)
    }

    /// Whether each is selected. `None` if there is no mask. The others read as zeros.
    pub(super) fn selection(&self, indices: &[usize]) -> Option<Vec<bool>> {
        self.pair.extra(Role::Where)?;
        self.pair.selection(&Vec::from_iter(indices.iter().map(|index| index / self.parts)))
    }

    fn read(&self, side: usize, indices: &[usize]) -> Vec<f64> {
        if self.parts == 1 {
            return self.pair.gather_side(side, indices, Value::real);
        }
        let elements: Vec<_> = indices.iter().map(|index| index / 2).collect();
        let values = self.pair.gather_side(side, &elements, |value| value).into_iter().zip(indices);
        values.map(|(value, index)| value.parts()[index % 2].real()).collect()
    }
}

/// The row-major strides of a shape, in elements.
pub(super) fn strides_of(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
