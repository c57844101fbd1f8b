//! What a caller wants of a comparison, and what it gets.

use serde::{Deserialize, Serialize};

use crate::Report;

/// What a caller wants of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// Only the answer, as soon as it is certain.
    Verdict,
    /// The answer if it is a pass beyond doubt. If it is a failure, or a glance shows that the
    /// report could have a warning, then the report.
    Assertion,
    /// The report.
    Report,
    /// Each element's verdict, for one tensor a side.
    ElementVerdicts,
}

/// What a comparison gives for its [`Goal`].
#[derive(Debug)]
pub enum Outcome {
    /// For a verdict, or an assertion that needs no report.
    Verdict(bool),
    /// For a report, or any other assertion.
    Report(Box<Report>),
    /// The shape, and each element's verdict in row-major order.
    ElementVerdicts(Vec<usize>, Vec<bool>),
    /// For the element verdicts of tensors on a cluster, which has been given the request.
    Deferred,
}
