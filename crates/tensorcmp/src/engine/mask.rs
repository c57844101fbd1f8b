//! The pass that keeps every element's verdict.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Rules, appeal, device::OnDevice};
use crate::{
    Criterion, Error, ErrorCode, Result,
    cluster::{Assignment, Errand, Kind},
    criteria::{SentRules, rule::Pass},
    scan::{Block, Fold, Pair},
    simd::Mask,
    wire::Wire,
};

/// Whether each element, in row-major order, passes every rule.
pub(crate) fn element_verdicts(pair: &Pair, rules: &Rules) -> Result<Vec<bool>> {
    check_scopes(rules)?;
    let amended = appeal::hear_first(pair, rules)?;
    let rules = amended.as_deref().unwrap_or(rules);
    if let Some(on_device) = OnDevice::new(pair, rules, Pass::Verdict) {
        let mut close = with_room_for(pair.len())?;
        return on_device.element_verdicts(&mut close).map(|()| close);
    }
    let mut close = with_room_for(pair.len())?;
    close.resize_with(pair.len(), || AtomicBool::new(true));
    pair.scan(&MaskPass { rules, close: &close });
    pair.if_read(close.into_iter().map(AtomicBool::into_inner).collect())
}

fn check_scopes(rules: &Rules) -> Result<()> {
    if let Some(rule) = rules.iter().find(|rule| !rule.scope().has_element_verdicts()) {
        let message =
            format!("{} judges the whole tensor, and has no element verdicts", rule.criterion());
        return Err(Error::new(ErrorCode::InvalidCriterion, message));
    }
    Ok(())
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

/// The verdicts of a share alone, a byte each. They stay with the worker that finds them.
struct ShareMask<'a>(&'a Rules);

impl Fold for ShareMask<'_> {
    type Summary = Vec<u8>;

    fn start(&self) -> Vec<u8> {
        Vec::new()
    }

    /// A share is scanned in row-major order.
    fn add(&self, close: &mut Vec<u8>, block: &mut Block) -> ControlFlow<()> {
        let start = close.len();
        close.resize(start + block.len(), 1);
        for rule in self.0 {
            rule.reject(block).iter().flat_map(Mask::iter).for_each(|k| close[start + k] = 0);
        }
        ControlFlow::Continue(())
    }

    fn merge(&self, close: &mut Vec<u8>, other: Vec<u8>) {
        close.extend(other);
    }
}

impl Errand for ShareMask<'_> {
    const KIND: Kind = Kind::Mask;

    fn brief(&self) -> impl Wire {
        SentRules::of(self.0)
    }
}

pub(crate) fn mask_order(pair: &Pair, rules: &Rules) -> Result<Vec<u8>> {
    check_scopes(rules)?;
    let amended = appeal::hear_first(pair, rules)?;
    pair.if_read(pair.order(&ShareMask(amended.as_deref().unwrap_or(rules))))
}

pub(crate) fn serve_mask(assignment: &Assignment, own: &[Criterion]) -> Result<Vec<u8>> {
    Ok(assignment.pair.scan_share(&ShareMask(&SentRules::bind(assignment, own)?), assignment.share))
}
