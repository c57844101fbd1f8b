//! `metric`: bounds on the report's own metrics.

use super::{
    TwoDigitStep,
    parameters::{Parameters, check_tolerance, invalid, parameters},
    parts::*,
};
use crate::{CriterionReport, Field, Fields, Metrics, Result, Value, report::Brief, scan::Pair};

parameters! {
    /// each metric is defined and within its bound, and no NaN or infinity is on one side only
    "metric" =>
    /// It judges the whole tensor. See [`Metrics`] for the definitions.
    pub struct Metric {
        /// The most that `max_abs_error` may be.
        max_abs_error: f64,
        /// The most that `max_rel_error` may be.
        max_rel_error: f64,
        /// The most that `max_ulp` may be.
        max_ulp: f64,
        /// The most that `mean_abs_error` may be.
        max_mean_abs_error: f64,
        /// The most that `rms_error` may be.
        max_rms_error: f64,
        /// The most that `rel_l2` may be.
        max_rel_l2: f64,
        /// The least that `cosine` may be.
        min_cosine: f64,
        /// The least that `pearson` may be.
        min_pearson: f64,
        /// The least that `snr_db` may be.
        min_snr_db: f64,
        /// The least that `max_abs_error` may be.
        min_max_abs_error: f64,
        /// The least that `max_rel_error` may be.
        min_max_rel_error: f64,
        /// The least that `max_ulp` may be.
        min_max_ulp: f64,
        /// The least that `mean_abs_error` may be.
        min_mean_abs_error: f64,
        /// The least that `rms_error` may be.
        min_rms_error: f64,
        /// The least that `rel_l2` may be.
        min_rel_l2: f64,
        /// The most that `cosine` may be.
        max_cosine: f64,
        /// The most that `pearson` may be.
        max_pearson: f64,
        /// The most that `snr_db` may be.
        max_snr_db: f64,
        /// NaN matches NaN.
        equal_nan: bool = false,
    }
}

/// One parameter that was given.
struct Bound {
    key: &'static str,
    limit: f64,
}

impl Bound {
    fn is_upper(&self) -> bool {
        self.key.starts_with("max_")
    }

    fn metric(&self) -> &'static str {
        match self.key {
            own @ ("max_abs_error" | "max_rel_error" | "max_ulp") => own,
            key => &key["max_".len()..],
        }
    }

    fn is_correlation(&self) -> bool {
        matches!(self.metric(), "cosine" | "pearson")
    }

    fn value(&self, metrics: &Metrics) -> Option<Value> {
        metrics.by_name().into_iter().find(|(name, _)| *name == self.metric())?.1
    }

    fn holds(&self, metrics: &Metrics) -> bool {
        let excess = self.value(metrics).map_or(f64::NAN, |value| value.minus(self.limit.into()));
        if self.is_upper() { excess <= 0.0 } else { excess >= 0.0 }
    }

    /// The share of the room that the bound leaves from a perfect result.
    fn margin(&self, metrics: &Metrics) -> f64 {
        let Some(value) = self.value(metrics) else { return f64::INFINITY };
        let distance = |x: f64| match self.metric() {
            _ if self.is_correlation() => 1.0 - x,
            "snr_db" => 10_f64.powf(-x / 20.0),
            _ => x,
        };
        let (used, allowed) = (distance(value.real()), distance(self.limit));
        let higher_is_better = self.is_correlation() || self.metric() == "snr_db";
        if self.is_upper() == higher_is_better {
            share(allowed, used)
        } else {
            share(used, allowed)
        }
    }

    /// The nearest round limit that `value` meets.
    fn met_by(&self, value: Value) -> Option<f64> {
        let value = match value.real() {
            rounded if value.equals(rounded.into()) => rounded,
            rounded if self.is_upper() => rounded.next_up(),
            rounded => rounded.next_down(),
        };
        if self.is_upper() && value >= 0.0 && !self.is_correlation() {
            // The last digits of a sum can differ on another CPU.
            let is_summed = !self.metric().starts_with("max_");
            return TwoDigitStep::round_up(if is_summed { value * (1.0 + 2e-6) } else { value });
        }
        // A correlation's digits start after its nines.
        let scale = if self.is_correlation() { 1.0 - value } else { value }.abs();
        let decimals = 1 - scale.max(f64::MIN_POSITIVE).log10().floor() as i32;
        let units = value * 10_f64.powi(decimals);
        let units = if self.is_upper() { units.ceil() } else { units.floor() };
        let limit: f64 = format!("{units}e{}", -decimals).parse().unwrap_or(value);
        let outward = if self.is_upper() { limit.max(value) } else { limit.min(value) };
        outward.is_finite().then_some(outward)
    }
}

impl Metric {
    fn bounds(&self) -> Vec<Bound> {
        let bound = |(key, value): (_, &Field)| Some(Bound { key, limit: value.as_f64()? });
        self.values().iter().filter_map(bound).collect()
    }

    fn non_finite_values_match(&self, evidence: &Evidence) -> bool {
        evidence.measures.non_finite().all_match(self.equal_nan)
    }
}

impl Bind for Metric {
    fn validate(&self) -> Result<()> {
        let bounds = self.bounds();
        if bounds.is_empty() {
            return Err(invalid("it needs a bound, as in metric:min_cosine=0.999,max_rel_l2=0.01"));
        }
        bounds.iter().try_for_each(|bound| {
            let signed = bound.is_correlation() || bound.metric() == "snr_db";
            if signed && bound.limit.is_finite() {
                Ok(())
            } else {
                check_tolerance(bound.key, bound.limit)
            }
        })
    }

    fn bind(&mut self, _: &Pair) -> Parts {
        Parts { tensor: erased(self.clone()), scope: Scope::Metrics, ..Parts::default() }
    }
}

impl TensorRule for Metric {
    type Tally = ();

    fn holds(&self, (): &(), evidence: &Evidence) -> bool {
        let metrics = evidence.measures.metrics();
        self.non_finite_values_match(evidence) && self.bounds().iter().all(|b| b.holds(&metrics))
    }

    fn conclude(&self, (): &(), evidence: &Evidence, report: &mut CriterionReport) -> Conclusion {
        let metrics = evidence.measures.metrics();
        for bound in self.bounds() {
            let (name, value) = (bound.metric(), bound.value(&metrics));
            report.figures.set(name, value);
            let side = if bound.is_upper() { "above" } else { "below" };
            match value {
                _ if bound.holds(&metrics) => {}
                Some(value) => {
                    let (value, limit) = (Brief(value, 9), Value::Real(bound.limit));
                    report.notes.push(format!("{name} is {value}, {side} {limit}"));
                }
                None => report.notes.push(format!("{name} has no value")),
            }
        }
        if !self.non_finite_values_match(evidence) {
            report.notes.push("a NaN or an infinity has no match".into());
            return Conclusion { margin: f64::INFINITY, relaxed: None };
        }
        let bounds = self.bounds();
        let relax = |changes: Fields, bound: &Bound| {
            Some(changes.with(bound.key, bound.met_by(bound.value(&metrics)?)?))
        };
        Conclusion {
            margin: bounds.iter().map(|bound| bound.margin(&metrics)).fold(0.0, f64::max),
            relaxed: bounds
                .iter()
                .filter(|bound| !bound.holds(&metrics))
                .try_fold(Fields::default(), relax),
        }
    }
}
