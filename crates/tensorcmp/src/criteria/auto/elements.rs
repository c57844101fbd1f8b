//! The test of each element.

use std::sync::Arc;

use crate::{
    CriterionReport, Value,
    backend::{DeviceRule, Tolerance},
    criteria::{Allclose, parts::*},
    lines::LineScales,
    scan::{Block, Entry, Pair},
    screen::Screen,
    simd::BitSet,
};

pub(super) struct AutoRule {
    /// For an element at the tensor's own scale.
    pub plain: Allclose,
    pub scales: Option<Arc<LineScales>>,
}

impl AutoRule {
    /// For an element that has `factor` times the tensor's scale, and that the plain rule rejects.
    fn passes_at(&self, scales: &LineScales, factor: f64, (a, e): (Value, Value)) -> bool {
        let atol = (self.plain.rtol * scales.scaling.scale * factor).min(f64::MAX);
        factor > 1.0 && self.plain.clone().atol(atol).close(a, e)
    }
}

impl ElementRule for AutoRule {
    fn close(&self, a: Value, e: Value) -> bool {
        self.plain.close(a, e)
    }

    fn keep_rejected(&self, rejected: &mut Vec<Entry>, pair: &Pair) {
        let Some(scales) = self.scales.as_ref().filter(|_| !rejected.is_empty()) else { return };
        let indices: Vec<_> = rejected.iter().map(|entry| entry.index).collect();
        let mut factors = scales.factors(&indices, pair).into_iter();
        rejected.retain(|x| {
            !self.passes_at(scales, factors.next().unwrap_or(1.0), (x.actual, x.expected))
        });
    }

    fn looks_beyond_values(&self) -> bool {
        self.scales.is_some()
    }

    fn screen(&self) -> Option<Screen> {
        self.plain.screen()
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        let swept = self.plain.sweep(block, suspects);
        let Some(scales) = &self.scales else { return swept };
        if swept.is_none() {
            suspects.retain(|k| !matches!(block.values(k), (a, e) if self.close(a, e)));
        }
        if suspects.any() {
            scales.clear(block, suspects, |block, k, factor| {
                self.passes_at(scales, factor, block.values(k))
            });
        }
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule {
            scaling: self.scales.as_ref().map(|own| own.scaling),
            ..self.plain.on_device()
        }
    }

    fn tolerance(&self) -> Option<Tolerance> {
        self.plain.tolerance()
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, if self.plain.rtol > 0.0 { &["rtol"] } else { &[] })
    }

    fn conclude(&self, evidence: &Evidence, report: &mut CriterionReport) -> Conclusion {
        let Allclose { rtol, atol, .. } = self.plain;
        report.figures.set("atol", atol);
        if rtol == 0.0 {
            report.formula = Some(if atol == 0.0 {
                "a = e".into()
            } else {
                format!("|a - e| <= {atol:e}").into()
            });
        }
        self.plain.conclude(evidence, report)
    }
}
