//! The criteria chosen for one pair of tensors, and the passes that apply them.

use std::borrow::Cow;

use crate::{
    Comparison, Criterion, Error, ErrorCode, Result, TensorReport, TensorView, Verdict,
    criteria::{Baseline, rule::AnyRule},
    diagnosis, engine,
    named::{NameRule, Quantised},
    picture::Picture,
    scan::Pair,
};

/// What is known about a pair that bears on the choice of its criteria.
#[derive(Default)]
pub(crate) struct Hints<'a> {
    pub rule: Option<&'a NameRule>,
    pub has_baseline: bool,
    pub quantised: Option<&'a Quantised>,
}

pub(crate) struct Judge<'a> {
    /// At least one.
    criteria: Cow<'a, [Criterion]>,
    /// Where they come from, unless that is the caller or the usual default.
    origin: Option<String>,
    strict: bool,
    wary: bool,
    pub baseline: Option<&'a TensorView<'a>>,
}

impl Comparison {
    /// A rule for the name comes first, then the criteria given, and then the defaults.
    pub(crate) fn judge<'a>(&'a self, hints: Hints<'a>) -> Judge<'a> {
        let (mut criteria, origin) = match hints {
            Hints { rule: Some(rule), .. } => (Cow::from(&rule.criteria), Some(rule.title())),
            _ if !self.criteria.is_empty() => {
                return Judge { strict: self.strict, wary: self.wary, ..Judge::by(&self.criteria) };
            }
            _ if !self.rules.criteria.is_empty() => (Cow::from(&self.rules.criteria), None),
            Hints { has_baseline: true, .. } => (vec![Baseline::new().into()].into(), None),
            Hints { quantised: Some(Quantised { format, bound }), .. } => {
                (std::slice::from_ref(bound).into(), Some(format!("the bound for {format}")))
            }
            _ => (vec![Criterion::default()].into(), None),
        };
        if self.equal_nan {
            // A criterion that has no such switch stays as it is.
            criteria.to_mut().iter_mut().for_each(|c| drop(c.set("equal_nan", "true")));
        }
        Judge { criteria, origin, strict: self.strict, wary: self.wary, baseline: None }
    }

    /// Some criterion must use a baseline if there is one, or it would be ignored in silence.
    pub(crate) fn check_baseline(&self, has_baseline: bool) -> Result<()> {
        let rules = self.rules.by_name.iter().map(Some).chain([None]);
        let mut judges =
            rules.map(|rule| self.judge(Hints { rule, has_baseline, quantised: None }));
        let is_needed = judges.any(|judge| judge.needs_baseline());
        if is_needed == has_baseline { Ok(()) } else { Err(baseline_misuse(has_baseline)) }
    }
}

pub(crate) fn baseline_misuse(has_baseline: bool) -> Error {
    let message = match has_baseline {
        true => "there is a baseline, but no criterion that uses it; add the criterion baseline",
        false => "the criterion baseline needs a baseline: a trusted run at actual's precision",
    };
    Error::new(ErrorCode::Usage, message)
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
        let is_doubted = self.wary && diagnosis::may_warn(pair, &self.criteria, &rules);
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
            report.warnings.extend(diagnosis::warnings(pair, &rules, &report)?);
        }
        report.criteria.iter_mut().for_each(|criterion| criterion.origin.clone_from(&self.origin));
        if self.strict && !report.warnings.is_empty() {
            report.verdict = Verdict::Fail;
        }
        Ok(report)
    }

    /// Gives a failure's report a picture of about `bytes`.
    pub(crate) fn illustrate(&self, pair: &Pair, report: &mut TensorReport, bytes: usize) {
        report.picture = Picture::of(pair, &self.criteria, report, bytes);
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
