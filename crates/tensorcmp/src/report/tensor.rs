//! The result for one tensor.

use serde::{Deserialize, Serialize};

use super::picture::Picture;
use super::{CriterionReport, Finding, Metrics, NonFinite, Warning};
use crate::{DType, Error, TensorView, Value};

/// The result for one tensor. What needs the values is `None` or empty if they were not compared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorReport {
    /// Empty for a tensor compared on its own.
    pub name: String,
    /// What actual calls it, if a map or a pattern paired it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_name: Option<String>,
    /// The ranks that its failure comes from, if actual was joined from ranks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u64>,
    /// How it came out.
    pub verdict: Verdict,
    /// Why it could not be compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// What is wrong with a name, a shape or the replicas of the ranks, in words.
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
    /// The quantised format that actual was decoded from, such as `Q4_0`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_format: Option<String>,
    /// The same for expected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_format: Option<String>,
    /// Where the elements were compared: `cpu`, or a GPU such as `cuda:0`.
    pub device: Option<&'static str>,
    /// One entry for each criterion, in the order given.
    pub criteria: Vec<CriterionReport>,
    /// The number of elements in `shape`.
    pub elements: u64,
    /// Those among them that count: all, unless a mask selects fewer.
    pub compared: Option<u64>,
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

/// How a comparison came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// Where the error of a tensor in a recorded run comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Divergence {
    /// No earlier tensor accounts for it.
    Enters,
    /// An earlier tensor has an error of about that size.
    Inherited,
}

/// One of the worst elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

impl TensorReport {
    /// Whether the shapes differ or a criterion fails. A mere warning does not count.
    pub(crate) fn differs(&self) -> bool {
        self.verdict == Verdict::ShapeMismatch || self.has_failed_criterion()
    }

    /// Whether its likeliest cause is one that a sound computation has too.
    pub(crate) fn is_put_down_to_rounding(&self) -> bool {
        self.findings.first().is_some_and(|first| matches!(first.code, "noise" | "cancellation"))
    }

    /// Whether diagnosis has found a fault, and knows what it is.
    pub(crate) fn has_cause(&self) -> bool {
        !self.is_put_down_to_rounding()
            && self.findings.first().is_some_and(|first| first.code != "unexplained")
    }

    /// Only then is there anything to draw.
    pub(crate) fn has_failed_criterion(&self) -> bool {
        self.criteria.iter().any(|criterion| !criterion.passed)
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
            actual_name: None,
            ranks: Vec::new(),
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
            actual_format: actual.and_then(TensorView::format).map(String::from),
            expected_format: expected.and_then(TensorView::format).map(String::from),
            device: None,
            criteria: Vec::new(),
            elements: len as u64,
            compared: None,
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
            criterion.offered.shrink_to_fit();
            criterion.notes.shrink_to_fit();
        }
        self
    }

    /// Whether its type and shape are worth showing. Those of a setting that differs only say how
    /// it is stored, and what could not be read has none.
    pub(super) fn has_form(&self) -> bool {
        let is_setting = self.verdict == Verdict::Fail && self.criteria.is_empty();
        !is_setting && self.actual_dtype.or(self.expected_dtype).is_some()
    }

    pub(crate) fn is_identical(&self) -> bool {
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

    /// The relative error above which a criterion says that it would fail, in the whole or in a typical row.
    pub(crate) fn detectable(&self) -> Option<[f64; 2]> {
        let figure = |key| self.criteria.iter().find_map(|c| c.figures.get(key)?.as_f64());
        Some([figure("detectable_rel_l2")?, figure("detectable_row_rel_l2")?])
    }
}
