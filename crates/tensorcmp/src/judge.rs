//! The criteria chosen for one pair of tensors, and the passes that apply them.

use std::borrow::Cow;

use crate::{
    Criterion, Error, ErrorCode, Result, TensorReport, Verdict, criteria::rule::AnyRule, engine,
    scan::Pair,
};

pub(crate) struct Judge<'a> {
    /// At least one.
    pub criteria: Cow<'a, [Criterion]>,
    /// Where they come from, unless that is the caller or the usual default.
    pub origin: Option<String>,
    pub strict: bool,
}

impl Judge<'_> {
    /// Refuses a pair that cannot be judged. It reads no element.
    pub(crate) fn check(&self, pair: &Pair) -> Result<()> {
        self.criteria.iter().try_for_each(|criterion| criterion.check_types(pair.dtypes()))
    }

    fn bind(&self, pair: &Pair) -> Result<Vec<Box<dyn AnyRule>>> {
        self.check(pair)?;
        Ok(self.criteria.iter().map(|criterion| criterion.bind(pair)).collect())
    }

    pub(crate) fn verdict(&self, pair: &Pair) -> Result<bool> {
        if self.strict {
            return Ok(self.report("", pair)?.verdict == Verdict::Pass);
        }
        Ok(shape_mismatch(pair).is_none() && engine::verdict(pair, &self.bind(pair)?)?)
    }

    pub(crate) fn report(&self, name: &str, pair: &Pair) -> Result<TensorReport> {
        let blank = TensorReport::new(name, Some(pair.actual), Some(pair.expected));
        if let message @ Some(_) = shape_mismatch(pair) {
            return Ok(TensorReport { verdict: Verdict::ShapeMismatch, message, ..blank });
        }
        let mut report = engine::report(pair, &self.bind(pair)?, blank)?;
        report.criteria.iter_mut().for_each(|criterion| criterion.origin.clone_from(&self.origin));
        if self.strict && !report.warnings.is_empty() {
            report.verdict = Verdict::Fail;
        }
        Ok(report)
    }

    pub(crate) fn element_verdicts(&self, pair: &Pair) -> Result<Vec<bool>> {
        match shape_mismatch(pair) {
            Some(message) => Err(Error::new(ErrorCode::ShapeMismatch, message)),
            None => engine::element_verdicts(pair, &self.bind(pair)?),
        }
    }
}

pub(crate) fn shape_mismatch(pair: &Pair) -> Option<String> {
    let (actual, expected) = (pair.actual.shape(), pair.expected.shape());
    (actual != expected).then(|| {
        let same_count = pair.actual.len() == pair.expected.len();
        let hint =
            if same_count { "; the element counts agree, so one may need a reshape" } else { "" };
        format!("shape mismatch: actual is {actual:?} and expected is {expected:?}{hint}")
    })
}
