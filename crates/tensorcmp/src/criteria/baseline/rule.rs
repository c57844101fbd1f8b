//! The rule for lines, which may learn the baseline's errors in the same reading as actual's.

use std::sync::{Arc, OnceLock};

use super::{
    bounds::{Allowances, Bounds},
    ruling::{Judge, Terms},
    trusted::Trusted,
};
use crate::{
    Role,
    backend::Reduction,
    criteria::{parts::*, profile::Profile},
    lines::RowTotals,
};

pub(super) struct BaselineRule {
    pub profile: Profile,
    pub of_actual: Reduction,
    /// Unless binding has measured the baseline.
    pub of_baseline: Option<Reduction>,
    pub allowed: Allowances,
    pub terms: Terms,
    /// Set once the baseline is measured: in binding, or else after the first pass.
    pub judge: OnceLock<Judge>,
}

impl BaselineRule {
    pub(super) fn judge_by(&self, trusted: Arc<Trusted>) -> Judge {
        Judge { bounds: Bounds::new(trusted, self.of_actual, self.allowed), terms: self.terms }
    }
}

impl LineRule for BaselineRule {
    fn reduction(&self) -> &Reduction {
        self.judge.get().map_or(&self.of_actual, |judge| &judge.bounds.reduction)
    }

    fn of_extra(&self) -> Option<(Role, &Reduction)> {
        Some((Role::Baseline, self.of_baseline.as_ref().filter(|_| self.judge.get().is_none())?))
    }

    fn most_relative_error(&self) -> Option<f64> {
        let bounds = &self.judge.get()?.bounds;
        let whole = bounds.whole(&bounds.trusted.rows.each);
        whole.relative(whole.bound)
    }

    fn judge(&self, totals: &RowTotals, evidence: &Evidence, depth: Depth) -> Ruling {
        let (summed, pair) = (*self.reduction(), evidence.pair);
        // A pass that was interrupted lacks some rows.
        if pair.hardware.go_on().is_err() {
            return Ruling { fails: true, ..Ruling::default() };
        }
        let judge = self.judge.get_or_init(|| {
            // Only an empty tensor has none.
            let rows = self.of_baseline.zip(totals.of_extra.as_ref()).map(|(own, x)| own.kept(x));
            let trusted = Trusted::new(pair, self.profile, rows.unwrap_or_default(), None);
            self.judge_by(Arc::new(trusted))
        });
        // A baseline whose usual error is beyond `auto`'s tolerance changes what a peak is.
        let rows = match judge.bounds.reduction {
            wanted if wanted.peak_beyond == summed.peak_beyond => summed.kept(totals),
            wanted => wanted.of_each_row(pair),
        };
        judge.rule_on(&rows, evidence, depth)
    }
}
