//! The pass that keeps every element's verdict.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::Rules;
use crate::{
    Error, ErrorCode, Result,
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
    let mut close = Vec::new();
    close.try_reserve_exact(pair.len()).map_err(|_| {
        Error::new(
            ErrorCode::InvalidLayout,
            format!("no memory for {} element verdicts", pair.len()),
        )
    })?;
    close.resize_with(pair.len(), || AtomicBool::new(true));
    pair.scan(&MaskPass { rules, close: &close });
    pair.if_read(close.into_iter().map(AtomicBool::into_inner).collect())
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
