//! The result of one criterion.

use serde::{Deserialize, Serialize, Serializer};

use super::Fields;
use crate::{
    DType, Value,
    wire::{Word, word},
};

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
    /// Why it applies, unless it was given or is a default: the rule for its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Whether it holds.
    pub passed: bool,
    /// The share of its tolerance that was used: at most 1 if it holds, and above 1 if not.
    #[serde(serialize_with = "as_value")]
    pub margin: Option<f64>,
    /// For `onednn`: `passed`, `failed` or `mistrusted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    /// The criterion's own numbers.
    pub figures: Fields,
    /// After a failure, criteria in the text form that would just pass, to two digits.
    pub tightest: Vec<String>,
    /// Those among them that zeros would not pass.
    #[serde(skip)]
    pub(crate) offered: Vec<String>,
    #[serde(skip)]
    pub(crate) traits: Traits,
    /// The documentation of the criterion's formula.
    #[serde(skip)]
    pub(crate) usual_formula: &'static str,
    /// The formula, where it is not the criterion's usual one.
    #[serde(skip)]
    pub(crate) formula: Option<Box<str>>,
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
    /// Likewise: causes that the criterion knows for certain.
    #[serde(skip)]
    pub(crate) findings: Vec<Finding>,
    /// Likewise: the elements of a part that fails, from which to show the worst.
    #[serde(skip)]
    pub(crate) focus: Vec<usize>,
}

/// JSON has no infinity of its own.
fn as_value<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    number.map(Value::Real).serialize(serializer)
}

/// What a bound criterion declares about itself, so that nothing else need know it by name.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Traits {
    /// It is another project's rule, quirks and all.
    pub is_upstream: bool,
    /// Its tolerance is small and relative, so a pass with a large `rel_l2` can only be a quirk.
    pub promises_small_error: bool,
    /// NaN can match NaN, although it has no `equal_nan`.
    pub may_accept_shared_nan: bool,
    /// Even the same infinity on both sides fails.
    pub rejects_shared_infinity: bool,
    /// It has a caller's check, which must not be asked about an element twice.
    pub asks_caller: bool,
    /// It already allows for the rounding of a sound kernel.
    pub allows_for_rounding: bool,
    /// It already allows for the error that builds up through a model.
    pub allows_for_build_up: bool,
    /// It reads what no device's kernel does, so the CPU must fetch the elements.
    pub needs_host: bool,
    /// It says for itself when a pass proves little, so no constant is tried in actual's place.
    pub gives_own_warnings: bool,
    /// The elements mean something other than their values, so no plain tolerance is a remedy.
    pub has_own_measure: bool,
    /// The elements are indices, in which no cause that is about values can be found.
    pub compares_indices: bool,
    /// It judges the change from `before`.
    pub judges_change: bool,
    /// With `before`, it fails if nothing at all has changed that should have.
    pub demands_change: bool,
    /// The precision that the computation claims.
    pub precision: Option<DType>,
}

impl Traits {
    /// For a rule with this relative tolerance.
    pub(crate) fn relative(tolerance: f64) -> Self {
        Self { promises_small_error: tolerance <= 0.2, ..Self::default() }
    }
}

/// A reason why a pass proves little.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// A name for programs, such as `empty` or `mistrusted`. The list may grow.
    #[serde(deserialize_with = "word")]
    pub code: Word,
    /// The same for people.
    pub message: String,
}

/// A likely cause of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// A name for programs, such as `unwritten` or `scaled`. The list may grow.
    #[serde(deserialize_with = "word")]
    pub code: Word,
    /// The same for people.
    pub message: String,
    /// The numbers behind the message. `remaining_rel_l2` is the error without this cause.
    pub evidence: Fields,
}

impl CriterionReport {
    /// The formula that was applied.
    pub(crate) fn formula(&self) -> String {
        self.formula.as_deref().map_or_else(|| plain_text(self.usual_formula, "\n"), String::from)
    }
}

/// Documentation without its markup, and with `separator` between its lines.
pub(crate) fn plain_text(documentation: &str, separator: &str) -> String {
    Vec::from_iter(documentation.lines().map(str::trim)).join(separator).replace('`', "")
}
