//! The pass that keeps every element's verdict.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::Serialize;

use super::{device::OnDevice, summary::criteria};
use crate::{
    Error, ErrorCode, Result,
    criteria::Rule,
    dispatch::{Pass, RemotePass, Resident, Task, sent_as_it_is},
    scan::{Block, Fold, Pair},
    simd::BitSet,
};

/// Whether each element, in row-major order, passes every rule. `None` if a cluster holds an
/// operand, and has been left the request.
pub(crate) fn element_verdicts(pair: &Pair, rules: &[Rule]) -> Result<Option<Vec<bool>>> {
    if let Some(rule) = rules.iter().find(|rule| rule.parts.elements.is_none()) {
        let message =
            format!("{} judges the whole tensor, and has no element verdicts", rule.criterion);
        return Err(Error::new(ErrorCode::InvalidCriterion, message));
    }
    if let Some(deferred) = pair.defer(VerdictsPass { rules, close: &[] }.remote()) {
        return deferred.map(|()| None);
    }
    let (mut close, len) = (Vec::new(), pair.len());
    let no_memory =
        |_| Error::new(ErrorCode::InvalidLayout, format!("no memory for {len} element verdicts"));
    close.try_reserve_exact(len).map_err(no_memory)?;
    close.resize_with(len, || AtomicBool::new(true));
    pair.run(&VerdictsPass { rules, close: &close });
    Ok(Some(close.into_iter().map(AtomicBool::into_inner).collect()))
}

struct VerdictsPass<'a> {
    rules: &'a [Rule],
    close: &'a [AtomicBool],
}

impl Fold for VerdictsPass<'_> {
    type Summary = ();

    fn start(&self) {}

    fn add(&self, (): &mut (), block: &mut Block) -> ControlFlow<()> {
        let close = &self.close[block.start()..];
        for rule in self.rules {
            rule.reject(block)
                .iter()
                .flat_map(BitSet::iter)
                .for_each(|k| close[k].store(false, Relaxed));
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, (): &mut (), (): ()) {}
}

impl Pass for VerdictsPass<'_> {
    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::ElementVerdicts(criteria(self.rules))
    }

    fn on_device(&self, resident: &Resident) -> Option<Result<()>> {
        let on_device = OnDevice::new(resident, self.rules)?;
        Some(on_device.each_rejected(|index| self.close[index].store(false, Relaxed)))
    }
}

/// The verdicts of a partition alone, a byte each. They stay with the worker that finds them.
pub(crate) fn partition_verdicts(task: &Task, rules: &[Rule]) -> Vec<u8> {
    task.pair.scan_partition(&InOrder(rules), task.partition)
}

struct InOrder<'a>(&'a [Rule]);

impl Fold for InOrder<'_> {
    type Summary = Vec<u8>;

    fn start(&self) -> Vec<u8> {
        Vec::new()
    }

    /// A partition is scanned in row-major order.
    fn add(&self, close: &mut Vec<u8>, block: &mut Block) -> ControlFlow<()> {
        let start = close.len();
        close.resize(start + block.len(), 1);
        for rule in self.0 {
            rule.reject(block).iter().flat_map(BitSet::iter).for_each(|k| close[start + k] = 0);
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, close: &mut Vec<u8>, other: Vec<u8>) {
        close.extend(other);
    }
}
