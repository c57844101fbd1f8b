//! The pass that keeps every element's verdict.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Rules, device::OnDevice};
use crate::{
    Error, ErrorCode, Result,
    criteria::rule::Pass,
    scan::{Block, Fold, Pair},
    simd::Mask,
};

/// Whether each element, in row-major order, passes every rule.
pub(crate) fn element_verdicts(pair: &Pair, rules: &Rules) -> Result<Vec<bool>> {
    if let Some(rule) = rules.iter().find(|rule| !rule.scope().has_element_verdicts()) {
        let message =
            format!("{} judges the whole tensor, and has no element verdicts", rule.criterion());
        return Err(Error::new(ErrorCode::InvalidCriterion, message));
    }
    if let Some(on_device) = OnDevice::new(pair, rules, Pass::Verdict) {
        let mut close = with_room_for(pair.len())?;
        return on_device.element_verdicts(&mut close).map(|()| close);
    }
    let mut close = with_room_for(pair.len())?;
    close.resize_with(pair.len(), || AtomicBool::new(true));
    pair.scan(&MaskPass { rules, close: &close });
    pair.if_read(close.into_iter().map(AtomicBool::into_inner).collect())
}

fn with_room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut verdicts = Vec::new();
    let message = |_| format!("no memory for {len} element verdicts");
    verdicts
        .try_reserve_exact(len)
        .map_err(|e| Error::new(ErrorCode::InvalidLayout, message(e)))?;
    Ok(verdicts)
}

struct MaskPass<'a> {
    rules: &'a Rules,
    close: &'a [AtomicBool],
}

impl Fold for MaskPass<'_> {
    type Summary = ();

    fn start(&self) {}

    fn add(&self, (): &mut (), block: &mut Block) -> ControlFlow<()> {
        let close = &self.close[block.start()..];
        for rule in self.rules {
            rule.reject(block)
                .iter()
                .flat_map(Mask::iter)
                .for_each(|k| close[k].store(false, Relaxed));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, (): &mut (), (): ()) {}
}
