//! Views that know the steps of their values.

use std::sync::Arc;

use super::{
    Scaled, StepsOf, TensorView,
    view::{Method, Quantization, StorageKind},
};
use crate::{DType, Result, backend::Source, dtype::pow2};

/// Codes and scales of the caller's own lose less than this, unless the scales are far too large.
const MAX_REL_L2: f64 = 0.75;

/// At worst, one value makes all of a block's size, and the others each have the smallest step's error.
fn fitted_rel_l2(scaled: &Scaled) -> Option<f64> {
    /// The RMS error of rounding, in steps, with a little to spare.
    const ROUNDING: f64 = 1.0 / 3.0;
    let (len, dtype) = (scaled.axes.iter().map(|[_, size]| size).product(), scaled.codes.dtype());
    // A byte or a wide float often holds narrower codes.
    let is_own_type = (4..8).contains(&dtype.bits()) || dtype.bits() == 8 && !dtype.is_integer();
    ((8_usize..=256).contains(&len) && scaled.levels.is_none() && is_own_type).then_some(())?;
    let (steps_to_largest, epsilon) = match dtype.float_format() {
        Some(format) => (format.max() / format.min_positive(), format.epsilon()),
        None => (pow2(dtype.bits() as i32 - 1) - 1.0, 0.0),
    };
    // A scale that is a power of two may waste half the range.
    let waste = if scaled.scales.dtype() == DType::F8E8M0 { 2.0 } else { 1.0 };
    Some(ROUNDING * (waste * (len as f64).sqrt() / steps_to_largest).hypot(epsilon))
}

impl<'a> TensorView<'a> {
    /// The parts must have been checked against each other.
    pub(crate) fn of_scaled(scaled: Scaled<'a>, format: &str, method: Method) -> Result<Self> {
        let (shape, scaled) = (scaled.codes.shape().to_vec(), Arc::new(scaled));
        let steps = StorageKind::Steps(StepsOf(scaled.clone()));
        let (max_rel_l2, fitted_rel_l2) = (MAX_REL_L2, fitted_rel_l2(&scaled));
        let quantization =
            Quantization { format: format.into(), max_rel_l2, fitted_rel_l2, method, steps };
        let kind = StorageKind::Scaled(scaled);
        Ok(Self::row_major(kind.clone(), DType::F32, &shape)?.stored_in(kind, Some(quantization)))
    }

    /// A quantised tensor from two sources of f32: its values, and the step of each.
    pub(crate) fn from_quantized_source(
        [values, steps]: [Arc<dyn Source>; 2],
        shape: &[usize],
        format: &str,
        max_rel_l2: Option<f64>,
        method: Method,
    ) -> Result<Self> {
        let (kind, steps) = (StorageKind::Source(values), StorageKind::Source(steps));
        let max_rel_l2 = max_rel_l2.unwrap_or(MAX_REL_L2);
        let quantization =
            Quantization { format: format.into(), max_rel_l2, fitted_rel_l2: None, method, steps };
        Ok(Self::row_major(kind.clone(), DType::F32, shape)?.stored_in(kind, Some(quantization)))
    }

    pub(crate) fn quantization(&self) -> Option<&Quantization<'a>> {
        self.storage.as_ref()?.quantization.as_ref()
    }

    /// The name of its quantised format, if it has one.
    pub(crate) fn format(&self) -> Option<&str> {
        Some(&self.quantization()?.format)
    }

    /// If it is quantised, the distance from each value to the next that could have been stored.
    /// That is 0 in a block that holds only zeros.
    pub(crate) fn steps(&self) -> Option<Self> {
        let steps = self.quantization()?.steps.clone();
        Some(self.clone().kept_in(steps))
    }

    /// Its codes and scales, if it has them in its own shape and order.
    pub(crate) fn as_scaled(&self) -> Option<&Scaled<'a>> {
        let StorageKind::Scaled(scaled) = &self.storage.as_ref()?.kind else { return None };
        let first = self.layout.run_at(0);
        (first.len == scaled.codes.len() && first.stride == 32).then_some(scaled)
    }

    /// The same bits as another type of the same width.
    pub(crate) fn retyped(&self, dtype: DType) -> Self {
        assert_eq!(dtype.bits(), self.dtype.bits());
        Self { dtype, ..self.clone() }
    }
}
