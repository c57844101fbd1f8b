//! Operands that one device can compare where they are.

use crate::{
    Operands, Result, Role, TensorView,
    backend::{Device, DeviceRule, Job, Operand, Placement, TallyKind},
    scan::Pair,
    tensor::Scaled,
};

pub(crate) struct Resident<'a> {
    pub device: &'a dyn Device,
    pub pair: &'a Pair<'a>,
    operands: Operands<Operand<'a>>,
}

impl<'a> Resident<'a> {
    /// `None` if the CPU must compare them.
    pub(crate) fn of(pair: &'a Pair<'a>) -> Option<Self> {
        Self::together(pair).filter(|resident| resident.device.runs_kernels())
    }

    /// `None` if the tensors are empty, or if any would have to move.
    pub(crate) fn together(pair: &'a Pair<'a>) -> Option<Self> {
        // Kernels work the steps out from each side's scales.
        let views = pair.scanned().keeping(|role| !Role::STEPS.contains(&role));
        let stored = |view| scaled_in(view).map_or(view, |own| &own.codes).placement();
        let device = views.iter().find_map(|&view| stored(view)).filter(|_| pair.len() > 0)?.device;
        let plain = |view: &TensorView<'a>| match view.placement() {
            Some(place) => {
                (place.device.name() == device.name()).then_some(Operand::Resident(place))
            }
            None => view.only_code().map(|code| Operand::Constant(view.dtype(), code)),
        };
        let side = |view: &TensorView<'a>| match scaled_in(view) {
            Some(scaled) => Some(Operand::Scaled(Box::new(scaled.on_device(plain)?))),
            None => plain(view),
        };
        let mut operands = Operands::of(side(views.actual)?, side(views.expected)?);
        for (role, view) in views.extras() {
            operands = operands.with(role, plain(view)?);
        }
        has_room(&operands).then_some(Self { device, pair, operands })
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

/// `None` for a view that repeats its values, since kernels find a code by its element's index.
fn scaled_in<'v, 'a>(view: &'v TensorView<'a>) -> Option<&'v Scaled<'a>> {
    view.as_scaled().filter(|scaled| scaled.codes.len() == view.len())
}

/// Whether a kernel's arguments can hold the parts of the scaled sides, if there are any.
fn has_room(operands: &Operands<Operand>) -> bool {
    let block_axes = operands.iter().filter_map(|operand| match operand {
        Operand::Scaled(scaled) => Some(scaled.axes.len()),
        _ => None,
    });
    let strides = |place: &Placement| place.axes.iter().map(|axis| 1 + axis.blocks.len()).sum();
    block_axes.max().is_none_or(|most| {
        let all = operands.iter().flat_map(Operand::places).map(strides);
        all.fold(most, usize::max) <= Job::MAX_STRIDES_WITH_SCALES
    })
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
