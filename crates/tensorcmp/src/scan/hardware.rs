//! The CPU tier and the threads that a scan runs on.

use std::sync::atomic::AtomicU64;

use super::Interrupt;
use crate::{Result, Tier, simd::Cpu};

/// How the work is run. None of it changes a verdict.
#[derive(Clone, Copy)]
pub(crate) struct Hardware<'a> {
    pub(super) interrupt: &'a Interrupt<'a>,
    pub cpu: Cpu,
    /// Off in the scalar tier.
    pub(super) vectorised: bool,
    /// 0 for one per core.
    pub(super) threads: usize,
    /// Off where a worker has a whole tensor to itself.
    pub(super) is_on_caller: bool,
    /// Counts the elements that are scanned.
    pub(super) scanned: Option<&'a AtomicU64>,
}

impl<'a> Hardware<'a> {
    pub(crate) fn new(
        tier: Option<Tier>,
        threads: usize,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let chosen = tier.unwrap_or_else(Tier::best);
        let (cpu, vectorised) = (chosen.cpu()?, chosen != Tier::Scalar);
        Ok(Self { interrupt, cpu, vectorised, threads, is_on_caller: true, scanned: None })
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.cpu
    }

    pub(crate) fn counting(self, scanned: &'a AtomicU64) -> Self {
        Self { scanned: Some(scanned), ..self }
    }

    /// For long work outside a scan: an error if the caller has asked to stop.
    pub(crate) fn go_on(&self) -> Result<()> {
        self.interrupt.poll();
        self.interrupt.unless_fired(Ok(()))
    }
}
