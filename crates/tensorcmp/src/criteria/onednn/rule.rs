//! The two modes as rules.

use serde::{Deserialize, Serialize};

use super::{
    Onednn,
    conversion::Conversion,
    norm::Norms,
    points::{Points, Seen},
};
use crate::{
    CriterionReport, DType, Fields, Result, Value,
    backend::{DeviceRule, TallyKind},
    criteria::{TwoDigitStep, parts::*},
    report::Traits,
    scan::{Block, Entry, Pair},
    screen::Screen,
    simd::BitSet,
};

#[derive(Clone)]
struct OnednnRule {
    params: Onednn,
    conversion: Conversion,
    points: Points,
}

/// Only the one for the mode in use is filled.
#[derive(Default, Serialize, Deserialize)]
struct OnednnTally {
    seen: Seen,
    norms: Norms,
}

impl Bind for Onednn {
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{Bf16, F8E4M3Fn, F8E5M2, F16, F32, F64, I8, I32, U8};
        require_support(dtypes, |t| {
            matches!(t, F64 | F32 | F16 | Bf16 | F8E5M2 | F8E4M3Fn | I8 | U8 | I32)
        })
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let conversion = Conversion::new(self, pair.dtypes());
        let rule =
            OnednnRule { params: self.clone(), conversion, points: Points::new(self, conversion) };
        let parts = match self.norm {
            true => Parts { scope: Scope::Tensor, ..Parts::default() },
            false => Parts::of_elements(rule.clone()),
        };
        Parts { tensor: erased(rule), ..parts }.upstream(Traits {
            may_accept_shared_nan: true,
            asks_caller: self.check.is_some(),
            ..Traits::relative(self.threshold)
        })
    }
}

impl ElementRule for OnednnRule {
    fn close(&self, a: Value, e: Value) -> bool {
        self.points.accepts(&self.conversion.element(0, a, e))
    }

    fn accepts(&self, entry: &Entry) -> bool {
        let element = self.conversion.element(entry.index, entry.actual, entry.expected);
        self.points.accepts(&element)
            || self.params.check.as_ref().is_some_and(|check| check.accepts(&element))
    }

    fn looks_beyond_values(&self) -> bool {
        self.params.check.is_some()
    }

    fn screen(&self) -> Option<Screen> {
        self.conversion.screen()
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        let swept = self.points.clear_outright(block, suspects);
        let Some(check) = &self.params.check else {
            return swept.map(|()| self.points.clear_allowed(block, suspects));
        };
        suspects.retain(|k| {
            let (a, e) = block.values(k);
            let element = self.conversion.element(block.start() + k, a, e);
            !(self.points.accepts_outright(&element)
                || check.accepts(&element)
                || self.points.makes_allowance(&element))
        });
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule { needs_host_recheck: self.params.check.is_some(), ..self.points.on_device() }
    }

    fn searchable(&self) -> Vec<Searchable> {
        // A search would put the same elements to the caller's check over and over.
        Searchable::up_to(
            f32::MAX.into(),
            if self.params.check.is_none() { &["threshold"] } else { &[] },
        )
    }
}

impl TensorRule for OnednnRule {
    type Tally = OnednnTally;

    fn add(&self, tally: &mut OnednnTally, block: &mut Block, depth: Depth) {
        if self.params.norm {
            tally.norms.merge(&Norms::of(block, &self.conversion, depth));
        } else if depth == Depth::Report {
            tally.seen.merge(&Seen::of(block, &self.conversion));
        }
    }

    fn merge(&self, tally: &mut OnednnTally, other: OnednnTally) {
        tally.seen.merge(&other.seen);
        tally.norms.merge(&other.norms);
    }

    fn on_device(&self, depth: Depth) -> Option<(TallyKind, DeviceRule)> {
        let kind = match (self.params.norm, depth) {
            (true, _) => TallyKind::OnednnNorms,
            (false, Depth::Report) => TallyKind::OnednnPoints,
            (false, Depth::Verdict | Depth::Assertion) => return None,
        };
        Some((kind, self.points.on_device()))
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<OnednnTally> {
        Ok(match self.params.norm {
            true => OnednnTally { norms: Norms::from(&gathered.total), ..OnednnTally::default() },
            false => OnednnTally { seen: Seen::from(&gathered.total), ..OnednnTally::default() },
        })
    }

    fn holds(&self, tally: &OnednnTally, _: &Evidence) -> bool {
        !self.params.norm || tally.norms.rel_l2() <= self.conversion.threshold
    }

    fn conclude(
        &self,
        tally: &OnednnTally,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) -> Conclusion {
        report.state = Some(if report.passed { "passed" } else { "failed" });
        if self.params.norm {
            tally.norms.describe(evidence.compared, report);
        } else {
            tally.seen.describe(&self.params, &self.conversion, evidence, report);
        }
        if let Some(label) = &self.params.label {
            report.notes.iter_mut().for_each(|note| *note = format!("[{label}] {note}"));
        }
        let threshold = f64::from(self.conversion.threshold);
        if !self.params.norm {
            return Conclusion::needing_no_change(share(tally.seen.max_error.into(), threshold));
        }
        // The ratio is an f32, and the threshold will be rounded to one too.
        let ratio = tally.norms.rel_l2();
        let just_below = TwoDigitStep::round_up(ratio.next_down().max(0.0).into())
            .filter(|&t| t as f32 >= ratio);
        let enough =
            just_below.or(TwoDigitStep::round_up(ratio.into())).filter(|_| ratio.is_finite());
        let relaxed = enough.map(|enough| Fields::default().with("threshold", enough));
        Conclusion { margin: share(ratio.into(), threshold), relaxed }
    }
}
