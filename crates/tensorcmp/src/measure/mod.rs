//! The metrics, gathered a block at a time over the pairs where both values are finite.

mod bytes;
mod device;
mod moduli;
mod moments;
mod steps;
mod sums;
mod surveyed;
mod unusual;
mod wide;

pub(crate) use device::largest_severity;
use moments::{ErrorSums, Spread};
use sums::Summed;

use serde::{Deserialize, Serialize};

use crate::{
    Metrics, NonFinite, Value,
    dtype::hypot,
    scan::{Block, ForMetrics, SurveyPlan, Working, sweep},
    simd::BLOCK,
};

/// What the metrics are computed from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Measures {
    non_finite: NonFinite,
    max_abs_error: Value,
    max_rel_error: f64,
    max_ulp: Value,
    errors: ErrorSums,
    /// Of the real parts, and of the imaginary parts.
    spreads: [Spread; 2],
    /// Set at the first block that is not ordinary, as such blocks come in long stretches.
    is_unusual: bool,
    /// Likewise, at the first whose survey would not do.
    defies_survey: bool,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            non_finite: NonFinite::default(),
            max_abs_error: Value::Int(0),
            max_rel_error: 0.0,
            max_ulp: Value::Int(0),
            errors: ErrorSums::default(),
            spreads: Default::default(),
            is_unusual: false,
            defies_survey: false,
        }
    }
}

/// How bad a pair is, for choosing the worst: its absolute error, and infinite if a NaN or an
/// infinity is on one side only. It is rounded as a sweep would round it, so all tiers agree.
pub(crate) fn severity(actual: Value, expected: Value, working: Working) -> f64 {
    if let (Value::Real(a), Value::Real(e)) = (actual, expected)
        && (a - e).is_finite()
    {
        return as_swept((a - e).abs(), working);
    }
    if !(actual.is_finite() && expected.is_finite()) {
        let shared = actual.equals(expected) || actual.is_nan() && expected.is_nan();
        return if shared { 0.0 } else { f64::INFINITY };
    }
    as_swept(actual.distance(expected).real(), working)
}

fn as_swept(error: f64, working: Working) -> f64 {
    let single = f64::from(error as f32);
    if working == Working::Single && single.is_finite() { single } else { error }
}

impl Measures {
    /// Adds a block, and returns the largest [`severity`] in it. `plan` is for those who come next.
    pub(crate) fn add(&mut self, block: &mut Block, plan: SurveyPlan) -> f64 {
        if block.compared() == 0 {
            return 0.0;
        }
        let swept = block.exact_lanes().and_then(|narrowest| {
            // A tensor of one block can afford every digit.
            let working = if block.pair().len() <= BLOCK { Working::Double } else { narrowest };
            Some(as_swept(self.add_lanes(block, working, plan)?, narrowest))
        });
        let swept = swept.or_else(|| block.has_parts().then(|| self.add_complex(block))?);
        swept.unwrap_or_else(|| self.add_values(block))
    }

    /// Adds a block from what a rule's sweep has found, if that leaves nothing to look for.
    pub(crate) fn add_as_known(&mut self, block: &mut Block) -> Option<ForMetrics> {
        let known = block.for_metrics?;
        let is_new_infinity = known.largest[1].is_infinite() && self.max_rel_error.is_finite();
        if block.pair().needs_ratios && (is_new_infinity || block.largest_steps.is_none()) {
            return None;
        }
        let summed = surveyed::sums(block, Working::Single, SurveyPlan::default())?;
        self.include(block, Working::Single, &summed, false);
        Some(known)
    }

    /// `None`, with nothing added, unless the block is ordinary.
    fn add_complex(&mut self, block: &mut Block) -> Option<f64> {
        const DOUBLE: Working = Working::Double;
        let sums = sweep!(block, complex, parts => moduli::of_ordinary(parts))?;
        let [error, ratio] = sums.largest;
        self.errors.merge(&sums::Units::PLAIN.errors(&sums, block.compared() as f64));
        self.max_abs_error = self.max_abs_error.larger(error.into());
        self.max_rel_error = self.max_rel_error.max(ratio);
        for (k, spread) in self.spreads.iter_mut().enumerate() {
            block.with_part(k, |part| {
                let summed = sums::of_ordinary(part, DOUBLE, spread).unwrap_or_else(|| {
                    let sizes = sweep!(part, DOUBLE, pairs => unusual::sizes(pairs, false));
                    sums::of_any(part, DOUBLE, spread, sizes, part.compared())
                });
                spread.merge(&summed.spread);
                self.max_ulp = self.max_ulp.larger(steps::largest(part, DOUBLE, false));
            });
        }
        Some(error)
    }

    /// `None`, with nothing added, if a difference overflows the lanes.
    fn add_lanes(&mut self, block: &mut Block, working: Working, plan: SurveyPlan) -> Option<f64> {
        let needs_ratio = self.max_rel_error.is_finite();
        if (!needs_ratio || self.max_rel_error == 0.0)
            && let Some(sums) = bytes::sums(block)
            && (!needs_ratio || sums.d == 0.0)
        {
            self.include(
                block,
                working,
                &sums::Units::PLAIN.summed(&sums, block.compared()),
                false,
            );
            return Some(sums.largest[0]);
        }
        if !self.defies_survey && block.pair().len() > BLOCK {
            if let Some(summed) = surveyed::sums(block, working, plan) {
                self.include(block, working, &summed, false);
                return Some(summed.largest_error);
            }
            self.defies_survey = true;
        }
        if !self.is_unusual
            && let Some(summed) = sums::of_ordinary(block, working, &self.spreads[0])
        {
            self.include(block, working, &summed, false);
            return Some(summed.largest_error);
        }
        self.is_unusual = block.padding() == 0;
        let (non_finite, skipped) =
            sweep!(block, working, pairs => unusual::count_non_finite(pairs));
        let mut largest_error = 0.0;
        if skipped < block.compared() {
            let sizes = sweep!(block, working, pairs => unusual::sizes(pairs, skipped > 0));
            largest_error = Some(sizes[2]).filter(|error| error.is_finite())?;
            let summed =
                sums::of_any(block, working, &self.spreads[0], sizes, block.compared() - skipped);
            self.include(block, working, &summed, skipped > 0);
        }
        self.non_finite.merge(&non_finite);
        Some(if non_finite.unmatched > 0 { f64::INFINITY } else { largest_error })
    }

    /// `has_gaps` says that some of the block's pairs are not finite.
    fn include(&mut self, block: &mut Block, working: Working, summed: &Summed, has_gaps: bool) {
        self.errors.merge(&summed.errors);
        self.spreads[0].merge(&summed.spread);
        let (error, mut ratio) = (summed.largest_error, summed.largest_ratio);
        // A difference that only wider lanes could hold would overflow in a rule's own arithmetic.
        let overflows = Working::holding(block.dtypes()).format().round(error).is_infinite();
        block.largest_errors = (!has_gaps && !overflows).then_some([error, ratio]);
        if error == 0.0 {
            return;
        }
        let integers = block.dtypes().iter().all(|dtype| dtype.is_integer());
        let error = if integers { Value::Int(error as i128) } else { Value::Real(error) };
        self.max_abs_error = self.max_abs_error.larger(error);
        if !block.pair().needs_ratios {
            return;
        }
        let is_new_infinity = ratio.is_infinite() && self.max_rel_error.is_finite();
        if is_new_infinity && !sweep!(block, working, pairs => unusual::misses_a_zero(pairs)) {
            // The ratio was only too large for the lanes.
            let finite = block.all_values().filter(|(a, e)| a.is_finite() && e.is_finite());
            ratio = finite.map(|(a, e)| relative_error(a, e)).fold(0.0, f64::max);
        }
        self.max_rel_error = self.max_rel_error.max(ratio);
        if integers {
            self.max_ulp = self.max_ulp.larger(error);
        } else if block.largest_steps.is_some()
            || steps::at_most(block.dtypes(), summed) > self.max_ulp.real()
        {
            self.max_ulp = self.max_ulp.larger(steps::largest(block, working, has_gaps));
        }
    }

    fn add_values(&mut self, block: &Block) -> f64 {
        let dtypes = block.dtypes();
        let mut finite = Vec::with_capacity(block.len());
        let mut worst = 0.0_f64;
        for (a, e) in block.selected_values() {
            worst = worst.max(severity(a, e, Working::holding(dtypes)));
            if !(a.is_finite() && e.is_finite()) {
                self.non_finite.count(a, e);
                continue;
            }
            finite.push((a, e));
            self.max_abs_error = self.max_abs_error.larger(a.distance(e));
            self.max_rel_error = self.max_rel_error.max(relative_error(a, e));
            self.max_ulp = self.max_ulp.larger(dtypes[0].steps(a, e));
        }
        let (errors, spreads) = sums::of_values(&finite);
        self.merge_sums(&errors, &spreads);
        worst
    }

    fn merge_sums(&mut self, errors: &ErrorSums, spreads: &[Spread; 2]) {
        self.errors.merge(errors);
        self.spreads.iter_mut().zip(spreads).for_each(|(spread, other)| spread.merge(other));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.non_finite.merge(&other.non_finite);
        self.max_abs_error = self.max_abs_error.larger(other.max_abs_error);
        self.max_rel_error = self.max_rel_error.max(other.max_rel_error);
        self.max_ulp = self.max_ulp.larger(other.max_ulp);
        self.merge_sums(&other.errors, &other.spreads);
    }

    pub(crate) fn non_finite(&self) -> NonFinite {
        self.non_finite
    }

    /// Whether every finite pair is equal.
    pub(crate) fn has_no_error(&self) -> bool {
        self.max_abs_error.real() == 0.0
    }

    pub(crate) fn metrics(&self) -> Metrics {
        if self.errors.count == 0.0 {
            return Metrics::default();
        }
        Metrics {
            max_abs_error: Some(self.max_abs_error),
            max_rel_error: Some(self.max_rel_error),
            max_ulp: Some(self.max_ulp),
            ..moments::metrics(&self.errors, &self.spreads)
        }
    }
}

/// `|a − e| / |e|` of a finite pair: 0 if they are equal, and else infinite where `e` is zero.
fn relative_error(a: Value, e: Value) -> f64 {
    let (error, size) = (a.distance(e).real(), e.magnitude());
    if error.is_finite() && size.is_finite() {
        return if error == 0.0 { 0.0 } else { error / size };
    }
    let quarters = |x: Value| [x.real() / 4.0, x.imaginary() / 4.0];
    let (a, e) = (quarters(a), quarters(e));
    hypot(a[0] - e[0], a[1] - e[1]) / hypot(e[0], e[1])
}

impl NonFinite {
    /// Counts a pair of which at least one side is not finite.
    pub(crate) fn count(&mut self, a: Value, e: Value) {
        self.actual_nan += u64::from(a.is_nan());
        self.actual_inf += u64::from(!a.is_nan() && !a.is_finite());
        self.expected_nan += u64::from(e.is_nan());
        self.expected_inf += u64::from(!e.is_nan() && !e.is_finite());
        self.unmatched += u64::from(!(a.equals(e) || a.is_nan() && e.is_nan()));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.actual_nan += other.actual_nan;
        self.actual_inf += other.actual_inf;
        self.expected_nan += other.expected_nan;
        self.expected_inf += other.expected_inf;
        self.unmatched += other.unmatched;
    }

    pub(crate) fn all_match(&self, equal_nan: bool) -> bool {
        self.unmatched == 0 && (equal_nan || self.actual_nan == 0)
    }

    pub(crate) fn any(&self) -> bool {
        *self != Self::default()
    }
}
