//! The result of one criterion.

use serde::Serialize;

use super::{Fields, Warning};

/// The result of one criterion on one tensor.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CriterionReport {
    /// The criterion's name.
    pub name: &'static str,
    /// Its parameters, with those that it chose for itself.
    pub params: Fields,
    /// The same in the text form, ready to paste back.
    pub spec: String,
    /// Why it applies, unless it was given or is the usual default: `the bound for Q4_0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Whether it holds.
    pub passed: bool,
    /// For `onednn`: `passed`, `failed` or `mistrusted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    /// The criterion's own numbers.
    pub figures: Fields,
    /// After a failure, criteria in the text form that would just pass, to two digits.
    pub tightest: Vec<String>,
    /// The documentation of the criterion's formula.
    #[serde(skip)]
    pub(crate) usual_rule: &'static str,
    /// The formula, where it is not the criterion's usual one.
    #[serde(skip)]
    pub(crate) rule: Option<Box<str>>,
    /// The figures in words, for the text of a failure.
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
    /// A failure in a few words, if there are no mismatches to count.
    #[serde(skip)]
    pub(crate) headline: Option<String>,
    /// For the text of a pass too.
    #[serde(skip)]
    pub(crate) notices: Vec<String>,
    /// On their way to the tensor's report.
    #[serde(skip)]
    pub(crate) warnings: Vec<Warning>,
}

impl CriterionReport {
    /// The formula that was applied.
    pub(crate) fn rule(&self) -> String {
        self.rule.as_deref().map_or_else(|| plain_text(self.usual_rule, "\n"), String::from)
    }
}

/// Documentation without its markup, and with `separator` between its lines.
pub(crate) fn plain_text(documentation: &str, separator: &str) -> String {
    Vec::from_iter(documentation.lines().map(str::trim)).join(separator).replace('`', "")
}
