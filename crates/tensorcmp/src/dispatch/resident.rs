//! Operands that one device can compare where they are.

use crate::{
    Operands, Result, TensorView,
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

/// Lends `work` copies on the host, if the operands are on one device and it finds them small.
pub(crate) fn with_small_copies<T>(
    operands: &Operands<&TensorView>,
    work: impl FnOnce(Operands<&TensorView>) -> T,
) -> Result<Option<T>> {
    let places = operands.iter().map(|view| view.placement().filter(|_| !view.is_empty()));
    let Some(places) = places.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let device = places[0].device;
    if places.iter().any(|place| place.device.name() != device.name()) {
        return Ok(None);
    }
    let Some(codes) = device.read_if_small(&places)? else { return Ok(None) };
    let mut codes = codes.iter();
    let copies = operands.try_map(|view| {
        let own = codes.next().expect("each operand has its codes");
        TensorView::builder(own, view.dtype(), view.shape()).build()
    })?;
    Ok(Some(work(copies.each_ref())))
}
