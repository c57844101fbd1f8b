//! `Report`: a result, rendered only in the forms that are asked for.

use pyo3::prelude::*;
use tensorcmp::unstable::ReportExt;

#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Report(pub tensorcmp::Report);

#[pymethods]
impl Report {
    fn passed(&self) -> bool {
        self.0.passed()
    }

    fn first_divergence(&self) -> Option<&str> {
        self.0.first_divergence.as_deref()
    }

    fn warning_lines(&self) -> Vec<String> {
        self.0.warning_lines()
    }

    fn json(&self) -> String {
        self.0.to_json()
    }

    fn config(&self) -> Option<&str> {
        self.0.to_config()
    }

    fn junit(&self) -> String {
        self.0.to_junit()
    }

    fn html(&self) -> String {
        self.0.to_html()
    }

    /// Every failing tensor is listed if they all fit on a screen.
    fn text(&self) -> String {
        // The short form lists this many too.
        const SHORT: u64 = 4;
        const FEW: u64 = 20;
        let counts = self.0.summary;
        let failing = counts.different + counts.unpaired + counts.errors;
        if (SHORT + 1..=FEW).contains(&failing) { self.full_text() } else { self.0.to_string() }
    }

    fn full_text(&self) -> String {
        format!("{:#}", self.0)
    }
}
