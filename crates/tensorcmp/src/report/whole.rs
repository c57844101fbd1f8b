//! The result for all the tensors.

use serde::Serialize;

use super::{TensorReport, Verdict};
use crate::{Error, simd::in_default_mode};

/// The version of the JSON. Keys are only ever added to a version.
pub(crate) const SCHEMA: u32 = 1;

/// Why a name is not compared, if only common ones are.
pub(crate) const UNCOMMON: &str = "only one input has it";

/// The result of comparing one tensor, or several by name. It prints as the command's text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    schema: u32,
    /// [`Verdict::Pass`], [`Verdict::Fail`], or [`Verdict::Error`] if any tensor's is that.
    pub verdict: Verdict,
    /// The first error, when the verdict is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The recorded inputs of the model on which two captures differ. What follows from them says
    /// nothing about the model.
    pub differing_inputs: Vec<String>,
    /// The first tensor at which an error enters, or else the first that differs. `None` if the
    /// order of execution is unknown.
    pub first_divergence: Option<String>,
    /// How many tensors came out each way.
    pub summary: Summary,
    /// What might pair the tensors that found no partner.
    pub suggestions: Vec<Suggestion>,
    /// How tensors were paired, where neither their names nor the rules said so.
    pub patterns: Vec<Pattern>,
    /// What the inputs hold that was passed over, in natural order.
    pub not_compared: Vec<NotCompared>,
    /// One entry for each name, in the order of execution or else in natural order. Settings and
    /// unknown files come last, and only if the inputs disagree about them.
    pub tensors: Vec<TensorReport>,
    /// Whether that is the order of execution.
    #[serde(skip)]
    pub(crate) is_recorded: bool,
    /// What messages call actual and expected, if they have names.
    #[serde(skip)]
    pub(crate) inputs: Option<[String; 2]>,
    #[serde(skip)]
    pub(crate) config: String,
}

/// Counts of tensors. The first five add up to the number in the report, with any that
/// [`Rules::common`](crate::Rules::common) has excused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// They pass with equal values.
    pub identical: u64,
    /// They pass with some error.
    pub close: u64,
    /// They fail, or their shapes differ.
    pub different: u64,
    /// They are missing or unexpected.
    pub unpaired: u64,
    /// They could not be compared.
    pub errors: u64,
    /// The [`Rules`](crate::Rules) leave them out, or one input may lack them.
    pub ignored: u64,
    /// They are among the different, and were not diagnosed: of many, only the first and the worst are.
    pub undiagnosed: u64,
}

/// A change to the pairing that is worth a try.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// `prefix`, `content`, `same_content`, `transpose`, `unused_rule`, `optional_output`, `padding`
    /// or `architecture`. The list may grow.
    pub code: &'static str,
    /// What was noticed, and the option that acts on it.
    pub message: String,
}

/// One way in which tensors were paired, for all the layers that it holds for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pattern {
    /// `architecture`, `content`, `ranks` or `awq`. The list may grow.
    pub origin: &'static str,
    /// Actual's names, with a placeholder such as `{n}` for each number that varies.
    pub actual: Vec<String>,
    /// Likewise.
    pub expected: Vec<String>,
    /// What was done to bring them together, in words.
    pub steps: Vec<String>,
    /// How often it was used.
    pub count: u64,
    /// Why the values did not settle it, if they did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A file, tensor, value or line of numbers that had no part in the verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotCompared {
    /// Its name, as a tensor in its place would have it.
    pub name: String,
    /// Why it was passed over.
    pub reason: String,
    /// The input that holds it.
    pub side: Side,
}

/// One input of a comparison, or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The output under test.
    Actual,
    /// The reference.
    Expected,
    /// Each has its own.
    Both,
}

impl Report {
    pub(crate) fn new(tensors: Vec<TensorReport>) -> Self {
        let error = tensors.iter().find_map(|tensor| tensor.error.clone());
        let verdict = match error {
            Some(_) => Verdict::Error,
            None if tensors.iter().all(|tensor| tensor.verdict == Verdict::Pass) => Verdict::Pass,
            None => Verdict::Fail,
        };
        let mut summary = Summary::default();
        for tensor in &tensors {
            *match tensor.verdict {
                Verdict::Pass if tensor.is_identical() => &mut summary.identical,
                Verdict::Pass => &mut summary.close,
                Verdict::Fail | Verdict::ShapeMismatch => &mut summary.different,
                Verdict::Missing | Verdict::Unexpected => &mut summary.unpaired,
                Verdict::Error => &mut summary.errors,
            } += 1;
        }
        let (first_divergence, suggestions) = (None, Vec::new());
        Self {
            schema: SCHEMA,
            verdict,
            error,
            differing_inputs: Vec::new(),
            first_divergence,
            summary,
            suggestions,
            tensors,
            patterns: Vec::new(),
            not_compared: Vec::new(),
            is_recorded: false,
            inputs: None,
            config: String::new(),
        }
    }

    /// Names actual and expected, as a comparison that never began could not.
    pub(crate) fn with_inputs(self, inputs: Option<[String; 2]>) -> Self {
        Self { inputs, ..self }
    }

    /// Whether the verdict is [`Verdict::Pass`].
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    /// The pairing that was used, as the command's `--save-config` writes it. With
    /// [`Rules::from_toml`](crate::Rules::from_toml), it pairs the same tensors with no search.
    /// `None` unless tensors were paired by name.
    pub fn to_config(&self) -> Option<&str> {
        Some(&self.config[..]).filter(|text| !text.is_empty())
    }

    /// The report as the command's `--json` prints it.
    pub fn to_json(&self) -> String {
        in_default_mode(|| serde_json::to_string(self).expect("a report has only text keys"))
    }
}

/// The report of a comparison that never began.
impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self { verdict: Verdict::Error, error: Some(error), ..Self::new(Vec::new()) }
    }
}
