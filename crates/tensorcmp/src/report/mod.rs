//! The result of a comparison, as plain data. Its field names are those of the JSON.

mod fields;
mod html;
mod junit;
mod map;
mod number;
mod summary;
mod table;
mod text;

pub use fields::{Field, Fields};
pub(crate) use number::{Brief, Count, Shown};
use serde::{Serialize, Serializer};
pub(crate) use table::Table;

use crate::{Criterion, DType, Error, TensorView, Value, picture::Picture, simd::in_default_mode};

/// The version of the JSON. Keys are only ever added to a version.
pub(crate) const SCHEMA: u32 = 1;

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
    /// The first tensor at which an error enters, or else the first that differs. `None` if the
    /// order of execution is unknown.
    pub first_divergence: Option<String>,
    /// How many tensors came out each way.
    pub summary: Summary,
    /// What might pair the tensors that found no partner.
    pub suggestions: Vec<Suggestion>,
    /// One entry for each name, in the order of execution or else in natural order.
    pub tensors: Vec<TensorReport>,
    /// Whether that is the order of execution.
    #[serde(skip)]
    pub(crate) is_recorded: bool,
}

/// Counts of tensors. The first five add up to the number in the report.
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
    /// The [`Rules`](crate::Rules) leave them out.
    pub ignored: u64,
    /// They are among the different, and were not diagnosed: of many, only the first and the worst are.
    pub undiagnosed: u64,
}

/// A change to the pairing that is worth a try.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// `prefix`, `same_content`, `transpose`, `unused_rule` or `optional_output`. The list may grow.
    pub code: &'static str,
    /// What was noticed, and the option that acts on it.
    pub message: String,
}

/// Where the error of a tensor in a recorded run comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Divergence {
    /// No earlier tensor accounts for it.
    Enters,
    /// An earlier tensor has an error of about that size.
    Inherited,
}

/// How a comparison came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every criterion holds.
    Pass,
    /// A criterion does not hold, or there is a warning and warnings are set to fail.
    Fail,
    /// The comparison could not be made.
    Error,
    /// Only expected has a tensor of this name.
    Missing,
    /// Only actual has a tensor of this name.
    Unexpected,
    /// The shapes differ. There is no broadcasting.
    ShapeMismatch,
}

/// The result for one tensor. What needs the values is `None` or empty if they were not compared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorReport {
    /// Empty for a tensor compared on its own.
    pub name: String,
    /// How it came out.
    pub verdict: Verdict,
    /// Why it could not be compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// What is wrong with a name or a shape, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// For a tensor that differs, if the order of execution is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divergence: Option<Divergence>,
    /// Actual's shape, or expected's if actual is missing.
    pub shape: Vec<usize>,
    /// Expected's shape, if it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_shape: Option<Vec<usize>>,
    /// Actual's element type.
    pub actual_dtype: Option<DType>,
    /// Expected's element type.
    pub expected_dtype: Option<DType>,
    /// Where the elements were compared: `cpu`, or a GPU such as `cuda:0`.
    pub device: Option<&'static str>,
    /// One entry for each criterion, in the order given.
    pub criteria: Vec<CriterionReport>,
    /// The number of elements in `shape`.
    pub elements: u64,
    /// The elements that some criterion rejects. `None` if all of them judge the whole tensor.
    pub mismatches: Option<u64>,
    /// Measures of the error, over the pairs where both values are finite.
    pub metrics: Option<Metrics>,
    /// The values that the metrics leave out.
    pub non_finite: Option<NonFinite>,
    /// The few mismatches with the largest absolute error, a stray NaN or infinity first. If a
    /// whole-tensor test applies and there are no mismatches, the largest errors of all.
    pub worst: Vec<WorstElement>,
    /// Likely causes of a failure, the likeliest first. A pass can have `truncated`.
    pub findings: Vec<Finding>,
    /// Reasons why a pass proves little.
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub(crate) picture: Option<Box<Picture>>,
}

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
    #[serde(skip)]
    /// The formula, where it is not the criterion's usual one.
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

/// Measures of the error `a − e`. `None` means undefined.
///
/// Each is within 1e-6 of exact, and the same for any number of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The largest `|a − e|`; exact between integers.
    pub max_abs_error: Option<Value>,
    /// The largest `|a − e| / |e|`; infinite if a zero of expected is missed.
    pub max_rel_error: Option<f64>,
    /// The most steps of actual's type between `a`, and `e` rounded into that type; infinite if
    /// `e` overflows it.
    pub max_ulp: Option<Value>,
    /// The mean of `|a − e|`.
    pub mean_abs_error: Option<f64>,
    /// The root of the mean of `|a − e|²`.
    pub rms_error: Option<f64>,
    /// `‖a − e‖ / ‖e‖`, and 0 whenever the tensors are equal.
    pub rel_l2: Option<f64>,
    /// The cosine of the angle between the tensors; undefined if either is all zero.
    pub cosine: Option<f64>,
    /// Their correlation; undefined if either is constant.
    pub pearson: Option<f64>,
    /// `20 log₁₀(‖e‖ / ‖a − e‖)`; undefined if both are all zero. The 1e-6 holds for the ratio.
    pub snr_db: Option<f64>,
}

/// Counts of NaNs and infinities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NonFinite {
    /// NaNs in actual.
    pub actual_nan: u64,
    /// Infinities in actual.
    pub actual_inf: u64,
    /// NaNs in expected.
    pub expected_nan: u64,
    /// Infinities in expected.
    pub expected_inf: u64,
    /// Pairs with a NaN or an infinity that the other side does not share.
    pub unmatched: u64,
}

/// One of the worst elements.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorstElement {
    /// Its coordinates.
    pub index: Vec<usize>,
    /// Its value in actual.
    pub actual: Value,
    /// Its value in expected.
    pub expected: Value,
    /// `|actual − expected|`; exact between integers.
    pub error: Value,
}

/// A likely cause of a failure.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A name for programs, such as `unwritten` or `scaled`. The list may grow.
    pub code: &'static str,
    /// The same for people.
    pub message: String,
    /// The numbers behind the message. `remaining_rel_l2` is the error without this cause.
    pub evidence: Fields,
}

/// A reason why a pass proves little.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A name for programs, such as `empty` or `mistrusted`. The list may grow.
    pub code: &'static str,
    /// The same for people.
    pub message: String,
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
            first_divergence,
            summary,
            suggestions,
            tensors,
            is_recorded: false,
        }
    }

    /// Whether the verdict is [`Verdict::Pass`].
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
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

impl TensorReport {
    /// Whether the shapes differ or a criterion fails. A mere warning does not count.
    pub(crate) fn differs(&self) -> bool {
        self.verdict == Verdict::ShapeMismatch
            || self.criteria.iter().any(|criterion| !criterion.passed)
    }

    /// A report with nothing compared yet.
    pub(crate) fn new(
        name: &str,
        actual: Option<&TensorView>,
        expected: Option<&TensorView>,
    ) -> Self {
        let (shape, len) = actual.or(expected).map_or((&[][..], 0), |t| (t.shape(), t.len()));
        Self {
            name: name.into(),
            verdict: Verdict::Error,
            error: None,
            message: None,
            divergence: None,
            shape: shape.into(),
            expected_shape: expected
                .map(TensorView::shape)
                .filter(|&other| other != shape)
                .map(Vec::from),
            actual_dtype: actual.map(TensorView::dtype),
            expected_dtype: expected.map(TensorView::dtype),
            device: None,
            criteria: Vec::new(),
            elements: len as u64,
            mismatches: None,
            metrics: None,
            non_finite: None,
            worst: Vec::new(),
            findings: Vec::new(),
            warnings: Vec::new(),
            picture: None,
        }
    }

    /// With no room to grow, which adds up over many tensors.
    pub(crate) fn compacted(mut self, is_brief: bool) -> Self {
        if is_brief {
            self.worst.truncate(1);
            self.criteria.iter_mut().for_each(|criterion| criterion.notes.clear());
        }
        self.worst.shrink_to_fit();
        self.findings.shrink_to_fit();
        self.warnings.shrink_to_fit();
        self.criteria.shrink_to_fit();
        for criterion in &mut self.criteria {
            criterion.params.shrink_to_fit();
            criterion.figures.shrink_to_fit();
            criterion.tightest.shrink_to_fit();
            criterion.notes.shrink_to_fit();
        }
        self
    }

    fn is_identical(&self) -> bool {
        let error = self.metrics.and_then(|metrics| metrics.max_abs_error);
        self.badness() == 0.0 && error.is_none_or(|error| error.real() == 0.0)
    }

    /// For ranking: the relative error, and infinite for a wrong shape or a stray NaN or infinity.
    pub(crate) fn badness(&self) -> f64 {
        match (self.metrics, self.non_finite) {
            (Some(metrics), Some(NonFinite { unmatched: 0, .. })) => metrics.rel_l2.unwrap_or(0.0),
            _ => f64::INFINITY,
        }
    }

    /// The relative error above which `baseline` fails, in the whole or in a typical row.
    pub(crate) fn detectable(&self) -> Option<[f64; 2]> {
        let figure = |key| self.criteria.iter().find_map(|c| c.figures.get(key)?.as_f64());
        Some([figure("detectable_rel_l2")?, figure("detectable_row_rel_l2")?])
    }
}

impl CriterionReport {
    /// The formula that was applied.
    pub(crate) fn rule(&self) -> String {
        let usual =
            || Criterion::all().find(|known| known.name() == self.name).map(|known| known.rule());
        self.rule.as_deref().map(String::from).or_else(usual).unwrap_or_default()
    }

    pub(crate) fn new(criterion: &Criterion, passed: bool) -> Self {
        Self {
            name: criterion.name(),
            params: criterion.params().without_nulls(),
            spec: criterion.to_string(),
            origin: None,
            passed,
            state: None,
            figures: Fields::default(),
            tightest: Vec::new(),
            rule: None,
            notes: Vec::new(),
            headline: None,
            notices: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Metrics {
    pub(crate) fn by_name(&self) -> [(&'static str, Option<Value>); 9] {
        let real = |metric: Option<f64>| metric.map(Value::Real);
        [
            ("max_abs_error", self.max_abs_error),
            ("max_rel_error", real(self.max_rel_error)),
            ("max_ulp", self.max_ulp),
            ("mean_abs_error", real(self.mean_abs_error)),
            ("rms_error", real(self.rms_error)),
            ("rel_l2", real(self.rel_l2)),
            ("cosine", real(self.cosine)),
            ("pearson", real(self.pearson)),
            ("snr_db", real(self.snr_db)),
        ]
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by_name())
    }
}
