//! A cause on its way to being a finding.

use super::{rounding_model::RoundingModel, sample::Fit};
use crate::{DType, Field, Fields, Finding, report::Brief};

#[derive(Clone)]
pub(super) struct Cause {
    pub code: &'static str,
    /// What happened, with the evidence for it.
    pub text: String,
    pub evidence: Fields,
    pub fit: Fit,
    /// It has numbers of its own for each row or channel, so it can mimic a fault in a few of them.
    pub piecemeal: bool,
    /// Of the types that the values truly have, if those are not the declared ones.
    pub model: Option<RoundingModel>,
    /// A second cause that the same fit shows.
    pub companion: Option<Box<Cause>>,
}

impl Cause {
    pub(super) fn new(code: &'static str, text: String, fit: Fit) -> Self {
        let evidence = Fields::default();
        Self { code, text, evidence, fit, piecemeal: false, model: None, companion: None }
    }

    pub(super) fn with(mut self, key: &'static str, value: impl Into<Field>) -> Self {
        self.evidence.set(key, value);
        self
    }

    /// `lead` introduces the error that remains: "without it", "elsewhere".
    pub(super) fn findings(self, lead: &str, model: &RoundingModel) -> Vec<Finding> {
        let model = &self.model.unwrap_or(*model);
        let Self { code, text, evidence, fit, companion, .. } = self;
        let remaining = figure(fit.rel_l2, 2);
        // Less than this is the rounding of the fit itself.
        let is_exact = fit.left <= if model.dtype == DType::F64 { 0.0 } else { 1e-12 * fit.before };
        let ending = match () {
            () if is_exact => format!("{lead}, nothing differs"),
            () if fit.left <= model.rounding && model.is_quantized => {
                format!("{lead}, rel_l2 is {remaining}, which quantisation explains")
            }
            () if fit.left <= model.rounding => {
                format!("{lead}, rel_l2 is {remaining}, which {} rounding explains", model.dtype)
            }
            () => format!("{lead}, rel_l2 is still {remaining}"),
        };
        let evidence = evidence.with("remaining_rel_l2", remaining);
        let message = if lead.is_empty() { text } else { format!("{text}; {ending}") };
        let companions = companion.map(|cause| cause.findings(lead, model)).unwrap_or_default();
        [Finding { code, message, evidence }].into_iter().chain(companions).collect()
    }
}

/// An estimate, to the digits that it deserves.
pub(super) fn figure(x: f64, digits: usize) -> crate::Value {
    Brief(x.into(), digits).value()
}

/// A share as a percentage, which is 100 only if the share is whole.
pub(super) fn percent(share: f64) -> String {
    let percent = if share < 1.0 { (100.0 * share).min(99.9) } else { 100.0 };
    format!("{}%", figure(percent, if percent > 99.0 { 3 } else { 2 }))
}
