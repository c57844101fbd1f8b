//! The criteria chosen for one pair of tensors, and the passes that apply them.

use std::borrow::Cow;

use crate::{
    Criterion, Error, ErrorCode, Result, TensorReport, TensorView, Verdict,
    criteria::rule::AnyRule, diagnosis, engine, picture::Draft, scan::Pair,
};

pub(crate) struct Judge<'a> {
    /// At least one.
    pub criteria: Cow<'a, [Criterion]>,
    /// Where they come from, unless that is the caller or the usual default.
    pub origin: Option<String>,
    pub strict: bool,
    pub wary: bool,
    pub baseline: Option<&'a TensorView<'a>>,
}

impl<'a> Judge<'a> {
    pub(crate) fn by(criteria: &'a [Criterion]) -> Self {
        Self { criteria: criteria.into(), origin: None, strict: false, wary: false, baseline: None }
    }

    pub(crate) fn needs_baseline(&self) -> bool {
        self.criteria.iter().any(|criterion| matches!(criterion, Criterion::Baseline(_)))
    }

    /// Refuses a pair that cannot be judged. It reads no element.
    pub(crate) fn check(&self, pair: &Pair) -> Result<()> {
        let expected = pair.expected.shape();
        if let Some(shape) = self.baseline.map(TensorView::shape).filter(|&own| own != expected) {
            let message = format!("the baseline is {shape:?}, but expected is {expected:?}");
            return Err(Error::new(ErrorCode::ShapeMismatch, message));
        }
        self.criteria.iter().try_for_each(|criterion| criterion.check_types(pair.dtypes()))
    }

    fn bind(&self, pair: &Pair) -> Result<Vec<Box<dyn AnyRule>>> {
        self.check(pair)?;
        let bind = |criterion: &Criterion| match (criterion, self.baseline) {
            (Criterion::Baseline(params), Some(baseline)) => {
                Criterion::from(params.trusting(baseline, pair)).bind(pair)
            }
            _ => criterion.bind(pair),
        };
        let rules = self.criteria.iter().map(bind).collect();
        self.baseline.map_or(Ok(()), TensorView::check_reads).map(|()| rules)
    }

    pub(crate) fn verdict(&self, pair: &Pair) -> Result<bool> {
        if self.strict {
            return Ok(self.report("", pair)?.verdict == Verdict::Pass);
        }
        if shape_mismatch(pair).is_some() {
            return Ok(false);
        }
        let rules = self.bind(pair)?;
        let is_doubted =
            self.wary && diagnosis::may_warn(pair, self.baseline, &self.criteria, &rules);
        Ok(!is_doubted && engine::verdict(pair, &rules)?)
    }

    /// All but the findings.
    pub(crate) fn report(&self, name: &str, pair: &Pair) -> Result<TensorReport> {
        let blank = TensorReport::new(name, Some(pair.actual), Some(pair.expected));
        if let message @ Some(_) = shape_mismatch(pair) {
            return Ok(TensorReport { verdict: Verdict::ShapeMismatch, message, ..blank });
        }
        let rules = self.bind(pair)?;
        let mut report = engine::report(pair, &rules, blank)?;
        if report.verdict == Verdict::Pass {
            report.warnings.extend(diagnosis::warnings(pair, self.baseline, &rules, &report)?);
        }
        report.criteria.iter_mut().for_each(|criterion| criterion.origin.clone_from(&self.origin));
        if self.strict && !report.warnings.is_empty() {
            report.verdict = Verdict::Fail;
        }
        Ok(report)
    }

    /// Adds the findings if it `diagnoses`, and gives a failure a picture of about so many bytes.
    pub(crate) fn explain(
        &self,
        pair: &Pair,
        report: &mut TensorReport,
        diagnoses: bool,
        picture: Option<usize>,
    ) -> Result<()> {
        let draft = picture.and_then(|bytes| Draft::new(pair, &self.criteria, report, bytes));
        if diagnoses {
            diagnosis::diagnose(pair, report, draft.as_ref())?;
        }
        report.picture = draft.and_then(|draft| draft.finish(pair, report));
        Ok(())
    }

    pub(crate) fn element_verdicts(&self, pair: &Pair) -> Result<Vec<bool>> {
        match shape_mismatch(pair) {
            Some(message) => Err(Error::new(ErrorCode::ShapeMismatch, message)),
            None => engine::element_verdicts(pair, &self.bind(pair)?),
        }
    }

    pub(crate) fn mask_order(&self, pair: &Pair) -> Result<Vec<u8>> {
        match shape_mismatch(pair) {
            Some(message) => Err(Error::new(ErrorCode::ShapeMismatch, message)),
            None => engine::mask_order(pair, &self.bind(pair)?),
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
