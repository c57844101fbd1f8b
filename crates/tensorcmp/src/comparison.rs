//! The way in: criteria and settings, applied to tensors.

use crate::{
    AsTensor, Criterion, Error, ErrorCode, IntoCriterion, NamedTensors, Report, Result,
    TensorReport, Tier, Verdict,
    criteria::rule::AnyRule,
    engine,
    named::{Pairing, pair_up},
    scan::{Hardware, Interrupt, Pair, ShouldStop},
    simd::in_default_mode,
};

/// Criteria, and how to run them. For one criterion, [`compare`] and [`allclose`] are shorter.
///
/// ```
/// use tensorcmp::{Comparison, criteria::Metric};
///
/// let comparison = Comparison::new()
///     .criterion("ulp:max=2")?
///     .criterion(Metric::new().min_cosine(0.999))?
///     .threads(4);
/// assert!(comparison.allclose([1.0_f32, 2.000_000_2], [1.0, 2.0])?);
/// # Ok::<(), tensorcmp::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Comparison {
    criteria: Vec<Criterion>,
    strict: bool,
    threads: usize,
    tier: Option<Tier>,
    should_stop: Option<ShouldStop>,
}

impl Comparison {
    /// Until it is given a criterion, a comparison uses [`Auto`](crate::criteria::Auto).
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a criterion. All of them must hold.
    pub fn criterion(mut self, criterion: impl IntoCriterion) -> Result<Self> {
        self.criteria.push(criterion.into_criterion()?);
        Ok(self)
    }

    /// A tensor with a warning fails. This takes the report pass even for a plain answer.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// The number of threads, up to 64. With 0, the default, there is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Forces a CPU tier. Comparing is an error if this CPU lacks it.
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// Lets a long comparison be given up, with the error [`ErrorCode::Interrupted`].
    ///
    /// `should_stop` is called on the comparing thread, every 20 ms or more often.
    pub fn stop_if(self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { should_stop: Some(ShouldStop(std::sync::Arc::new(should_stop))), ..self }
    }

    /// The full report. Tensors that differ, in shape too, are a report and not an error.
    pub fn compare(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Report> {
        self.on_pair(actual, expected, |pair| Ok(Report::new(vec![self.report("", pair)?])))
    }

    /// Whether the tensors agree. It stops as soon as that is certain.
    pub fn allclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<bool> {
        self.on_pair(actual, expected, |pair| self.verdict(pair))
    }

    /// Each element's verdict, in row-major order.
    ///
    /// It is an error for shapes that differ, and for a criterion that judges only the whole
    /// tensor. `auto` gives its test of elements, and `migraphx` its `allclose` part.
    pub fn isclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Vec<bool>> {
        self.on_pair(actual, expected, |pair| match shape_mismatch(pair) {
            Some(message) => Err(Error::new(ErrorCode::ShapeMismatch, message)),
            None => engine::element_verdicts(pair, &self.bind(pair)?),
        })
    }

    /// The report on tensors paired by name. A name that only one side has is a failure.
    ///
    /// A tensor that cannot be compared gets [`Verdict::Error`], and the rest are still compared.
    pub fn compare_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<Report> {
        self.run(|hardware| self.report_named(actual, expected, hardware))
    }

    /// Whether tensors paired by name all agree. An error outranks a difference, as in a report.
    pub fn allclose_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<bool> {
        self.run(|hardware| self.verdict_named(actual, expected, hardware))
    }

    fn report_named(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        hardware: Hardware,
    ) -> Result<Report> {
        let report_on = |pairing: &Pairing| {
            let blank = || TensorReport::new(pairing.name, pairing.actual, pairing.expected);
            let unpaired =
                |verdict, message| TensorReport { verdict, message: Some(message), ..blank() };
            match (pairing.actual, pairing.expected) {
                (None, _) => {
                    unpaired(Verdict::Missing, format!("missing from {}", actual.source()))
                }
                (_, None) => unpaired(
                    Verdict::Unexpected,
                    format!("unexpected: not in {}", expected.source()),
                ),
                (Some(actual), Some(expected)) => self
                    .report(pairing.name, &Pair { actual, expected, hardware })
                    .unwrap_or_else(|error| TensorReport { error: Some(error), ..blank() }),
            }
        };
        let mut report = Report::new(pair_up(actual, expected)?.iter().map(report_on).collect());
        let culprit = report.tensors.iter().find(|tensor| tensor.error.is_some());
        report.error = report
            .error
            .take()
            .zip(culprit)
            .map(|(error, tensor)| locate(error, &tensor.name, actual, expected));
        Ok(report)
    }

    fn verdict_named(
        &self,
        actual: &NamedTensors,
        expected: &NamedTensors,
        hardware: Hardware,
    ) -> Result<bool> {
        let (mut pairs, mut all_paired) = (Vec::new(), true);
        for pairing in pair_up(actual, expected)? {
            let pair = pairing.actual.zip(pairing.expected).map(|(actual, expected)| Pair {
                actual,
                expected,
                hardware,
            });
            match pair.filter(|pair| shape_mismatch(pair).is_none()) {
                Some(pair) => {
                    self.check_types(&pair)
                        .map_err(|error| locate(error, pairing.name, actual, expected))?;
                    pairs.push(pair);
                }
                None => all_paired = false,
            }
        }
        pairs.iter().try_fold(all_paired, |agree, pair| Ok(agree && self.verdict(pair)?))
    }

    /// Every public method goes through here.
    pub(crate) fn run<T>(&self, work: impl FnOnce(Hardware) -> Result<T>) -> Result<T> {
        let interrupt = Interrupt::new(self.should_stop.as_ref());
        let hardware = Hardware::new(self.tier, self.threads, &interrupt)?;
        interrupt.unless_fired(in_default_mode(|| work(hardware)))
    }

    fn on_pair<T>(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        work: impl FnOnce(&Pair) -> Result<T>,
    ) -> Result<T> {
        let (actual, expected) = (&actual.as_tensor()?, &expected.as_tensor()?);
        self.run(|hardware| work(&Pair { actual, expected, hardware }))
    }

    fn check_types(&self, pair: &Pair) -> Result<()> {
        self.criteria.iter().try_for_each(|criterion| criterion.check_types(pair.dtypes()))
    }

    fn bind(&self, pair: &Pair) -> Result<Vec<Box<dyn AnyRule>>> {
        self.check_types(pair)?;
        Ok(match &self.criteria[..] {
            [] => vec![Criterion::default().bind(pair)],
            given => given.iter().map(|criterion| criterion.bind(pair)).collect(),
        })
    }

    fn verdict(&self, pair: &Pair) -> Result<bool> {
        if self.strict {
            return Ok(self.report("", pair)?.verdict == Verdict::Pass);
        }
        Ok(shape_mismatch(pair).is_none() && engine::verdict(pair, &self.bind(pair)?))
    }

    fn report(&self, name: &str, pair: &Pair) -> Result<TensorReport> {
        let blank = TensorReport::new(name, Some(pair.actual), Some(pair.expected));
        if let message @ Some(_) = shape_mismatch(pair) {
            return Ok(TensorReport { verdict: Verdict::ShapeMismatch, message, ..blank });
        }
        let mut report = engine::report(pair, &self.bind(pair)?, blank);
        if self.strict && !report.warnings.is_empty() {
            report.verdict = Verdict::Fail;
        }
        Ok(report)
    }
}

fn shape_mismatch(pair: &Pair) -> Option<String> {
    let (actual, expected) = (pair.actual.shape(), pair.expected.shape());
    (actual != expected).then(|| {
        let same_count = pair.actual.len() == pair.expected.len();
        let hint =
            if same_count { "; the element counts agree, so one may need a reshape" } else { "" };
        format!("shape mismatch: actual is {actual:?} and expected is {expected:?}{hint}")
    })
}

fn locate(error: Error, name: &str, actual: &NamedTensors, expected: &NamedTensors) -> Error {
    error.at(format_args!("{} against {}: tensor {name:?}", actual.source(), expected.source()))
}

/// The full report under one criterion.
///
/// ```
/// let report = tensorcmp::compare([1.0_f32, 2.0, 3.5], [1.0_f32, 2.0, 3.0], "auto")?;
/// assert!(!report.passed());
/// assert_eq!(report.tensors[0].mismatches, Some(1));
/// assert_eq!(report.tensors[0].worst[0].index, [2]);
/// println!("{report}");
/// # Ok::<(), tensorcmp::Error>(())
/// ```
pub fn compare(
    actual: impl AsTensor,
    expected: impl AsTensor,
    criterion: impl IntoCriterion,
) -> Result<Report> {
    Comparison::new().criterion(criterion)?.compare(actual, expected)
}

/// Whether the tensors agree under one criterion. See [`Comparison::allclose`].
///
/// ```
/// assert!(tensorcmp::allclose([90_i32], [100_i32], "xla")?);
/// assert!(!tensorcmp::allclose([i8::MIN], [i8::MAX], "allclose:atol=1")?);
/// # Ok::<(), tensorcmp::Error>(())
/// ```
pub fn allclose(
    actual: impl AsTensor,
    expected: impl AsTensor,
    criterion: impl IntoCriterion,
) -> Result<bool> {
    Comparison::new().criterion(criterion)?.allclose(actual, expected)
}

/// Each element's verdict under one criterion. See [`Comparison::isclose`].
///
/// ```
/// assert_eq!(tensorcmp::isclose([1.0, 1.1, 1.2], [1.0; 3], "cutlass")?, [true, true, false]);
/// # Ok::<(), tensorcmp::Error>(())
/// ```
pub fn isclose(
    actual: impl AsTensor,
    expected: impl AsTensor,
    criterion: impl IntoCriterion,
) -> Result<Vec<bool>> {
    Comparison::new().criterion(criterion)?.isclose(actual, expected)
}
