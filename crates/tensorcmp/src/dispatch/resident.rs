//! Operands that one device can compare where they are.

use crate::{
    Operands, TensorView,
    backend::{Device, DeviceRule, Job, Operand, TallyKind},
    scan::Pair,
};

pub(crate) struct Resident<'a> {
    pub device: &'a dyn Device,
    pub pair: &'a Pair<'a>,
    operands: Operands<Operand<'a>>,
}

impl<'a> Resident<'a> {
    /// `None` if the tensors are empty, or if any would have to move.
    pub(crate) fn of(pair: &'a Pair<'a>) -> Option<Self> {
        let views = pair.scanned();
        let device =
            views.iter().find_map(|view| view.placement()).filter(|_| pair.len() > 0)?.device;
        let operand = |view: &TensorView<'a>| match view.placement() {
            Some(place) => {
                (place.device.name() == device.name()).then_some(Operand::Resident(place))
            }
            None => view.only_code().map(|code| Operand::Constant(view.dtype(), code)),
        };
        let operands = views.try_map(|view| operand(view).ok_or(())).ok()?;
        Some(Self { device, pair, operands })
    }

    /// Judging every element by `rules`, with no tally.
    pub(crate) fn job<'j>(&'j self, rules: &'j [DeviceRule]) -> Job<'j> {
        Job {
            operands: &self.operands,
            range: 0..self.pair.len(),
            rules,
            judges: !rules.is_empty(),
            tally: TallyKind::None,
            reduction: None,
            change: self.pair.rounding(),
        }
    }
}
