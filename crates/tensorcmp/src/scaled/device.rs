//! Codes with scales, as a device's kernels take them.

use super::steps::numbers_for_device;
use crate::{
    DType, TensorView,
    backend::{Operand, ScaledOperand},
    tensor::Scaled,
};

impl<'a> Scaled<'a> {
    /// `None` if `part` gives none for a part, or if it has what only files have: a table of levels,
    /// columns out of order, or scales that are quantised too.
    pub(crate) fn on_device(
        &self,
        part: impl Fn(&TensorView<'a>) -> Option<Operand<'a>>,
    ) -> Option<ScaledOperand<'a>> {
        if self.levels.is_some() || self.groups.is_some() || self.scales.format().is_some() {
            return None;
        }
        let zero = Some(Operand::Constant(DType::F32, 0));
        Some(ScaledOperand {
            codes: part(&self.codes)?,
            scales: part(&self.scales)?,
            zero_points: self.zero_points.as_ref().map_or(zero, &part)?,
            axes: self.axes.iter().rev().copied().collect(),
            swizzle: self.swizzle,
            numbers: numbers_for_device(self),
        })
    }
}
