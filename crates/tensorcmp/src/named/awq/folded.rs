//! The original's tensors, as AWQ has them just before it rounds.

use std::{ops::Range, sync::Arc};

use crate::{DType, Result, TensorView, backend::Source, tensor::Folded};

/// AWQ's search clips a group to no less than this share of its largest weight.
pub(super) const LEAST_KEPT: f32 = 0.5;

const LARGEST_CODE: f32 = 15.0;

pub(super) fn singles(view: &TensorView, range: Range<usize>) -> Vec<f32> {
    let mut singles = vec![0.0; range.len()];
    match view.dtype().fits_f32() {
        true => view.read_singles(range, &mut singles),
        false => singles.iter_mut().zip(view.values(range)).for_each(|(x, y)| *x = y.real() as f32),
    }
    singles
}

/// A norm or a bias, with each element times its factor.
pub(super) fn times<'a>(vector: &TensorView, factors: &[f32]) -> Result<TensorView<'a>> {
    let values = singles(vector, 0..vector.len());
    vector.check_reads()?;
    let products = values.iter().zip(factors).map(|(x, factor)| (x * factor).to_le_bytes());
    TensorView::from_source(Arc::new(Products(products.collect())), DType::F32, vector.shape())
}

struct Products(Vec<[u8; 4]>);

impl Source for Products {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        codes.copy_from_slice(self.0[range].as_flattened());
        Ok(())
    }
}

impl Source for Folded<'_> {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        let (width, size) = (self.columns.len(), self.weight.len() / self.scales.len());
        let groups = range.start / size..range.end.div_ceil(size);
        let mut values = singles(&self.weight, groups.start * size..groups.end * size);
        let [scales, zeros] = [&self.scales, &self.zero_points].map(|x| singles(x, groups.clone()));
        for (k, group) in values.chunks_exact_mut(size).enumerate() {
            let first = (groups.start + k) * size;
            let (row, columns) = (self.rows[first / width], &self.columns[first % width..]);
            group.iter_mut().zip(columns).for_each(|(x, column)| *x *= column * row);
            let kept = LEAST_KEPT * group.iter().fold(0.0, |most, x| x.abs().max(most));
            let low = (-zeros[k] * scales[k]).min(-kept);
            let high = ((LARGEST_CODE - zeros[k]) * scales[k]).max(kept);
            // A NaN is kept, which `max` and `min` would not do.
            group.iter_mut().filter(|x| !x.is_nan()).for_each(|x| *x = x.max(low).min(high));
        }
        let wanted = &values[range.start % size..];
        codes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(wanted)
            .for_each(|(code, x)| *code = x.to_le_bytes());
        [&self.weight, &self.scales, &self.zero_points]
            .into_iter()
            .try_for_each(TensorView::check_reads)
    }

    fn is_remote(&self) -> bool {
        self.weight.is_remote()
    }
}
