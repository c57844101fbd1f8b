//! A pair of tensors that one device can compare where they are.

use super::{Device, DeviceRule, Job, Operand, TallyKind};
use crate::TensorView;

pub(crate) struct Resident<'a> {
    pub device: &'a dyn Device,
    operands: [Operand<'a>; 2],
    len: usize,
}

impl<'a> Resident<'a> {
    /// `None` if the tensors are empty, or if either would have to move.
    pub(crate) fn of(actual: &TensorView<'a>, expected: &TensorView<'a>) -> Option<Self> {
        let device = actual.device().or(expected.device()).filter(|_| !actual.is_empty())?;
        let operand = |view: &TensorView<'a>| match view.placement() {
            Some(place) => {
                (place.device.name() == device.name()).then_some(Operand::Resident(place))
            }
            None => view.only_code().map(|code| Operand::Constant(view.dtype(), code)),
        };
        Some(Self { device, operands: [operand(actual)?, operand(expected)?], len: actual.len() })
    }

    /// Judging every element by `rules`, with no tally.
    pub(crate) fn job<'j>(&'j self, rules: &'j [DeviceRule]) -> Job<'j> {
        Job {
            operands: &self.operands,
            range: 0..self.len,
            rules,
            judges: !rules.is_empty(),
            tally: TallyKind::None,
        }
    }
}
