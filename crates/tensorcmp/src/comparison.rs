//! The way in: criteria and settings, applied to tensors.

use std::sync::Arc;

use crate::{
    AsTensor, Criterion, Error, ErrorCode, IntoCriterion, Report, Result, Rules, TensorView, Tier,
    choice::{Hints, baseline_misuse},
    criteria::Allclose,
    judge::Judge,
    named::Observer,
    picture,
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
    pub(crate) criteria: Vec<Criterion>,
    pub(crate) rules: Rules,
    /// For the criteria that come from the rules or by default.
    pub(crate) equal_nan: bool,
    pub(crate) strict: bool,
    pub(crate) wary: bool,
    pub(crate) detail: Detail,
    threads: usize,
    tier: Option<Tier>,
    pub(crate) should_stop: Option<ShouldStop>,
    pub(crate) observer: Option<Observer>,
}

/// How much a report explains. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Detail {
    /// Counts, metrics, the worst elements and warnings.
    Metrics,
    /// The findings too, which is all that JSON holds.
    Findings,
    /// A picture of one failure, for the map in the text.
    Map,
    /// Pictures of the other failures, for the HTML page.
    #[default]
    Full,
}

impl Detail {
    /// `None` is as many as a page has room for.
    pub(crate) fn most_pictures(self) -> Option<usize> {
        match self {
            Self::Metrics | Self::Findings => Some(0),
            Self::Map => Some(1),
            Self::Full => None,
        }
    }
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

    /// Adds criteria and the shorthands `rtol`, `atol` and `equal_nan`, as the command's flags do.
    ///
    /// A shorthand sets that parameter of the one criterion, which must have it. With none, a
    /// tolerance selects `allclose`, and `equal_nan` goes to whatever default is chosen.
    pub(crate) fn criteria_with_shorthands(
        mut self,
        criteria: Vec<Criterion>,
        rtol: Option<&str>,
        atol: Option<&str>,
        equal_nan: Option<bool>,
    ) -> Result<Self> {
        self.criteria.extend(criteria);
        self.equal_nan = equal_nan.unwrap_or(self.equal_nan);
        if self.criteria.is_empty() && rtol.or(atol).is_some() {
            self.criteria.push(Allclose::new().into());
        }
        let equal_nan = equal_nan.map(|switch| if switch { "true" } else { "false" });
        for (key, value) in [("rtol", rtol), ("atol", atol), ("equal_nan", equal_nan)] {
            let misuse = |message| Err(Error::new(ErrorCode::Usage, message));
            match (value, &mut self.criteria[..]) {
                (None, _) | (_, []) => {}
                (Some(value), [criterion]) if criterion.help(key).is_some() => {
                    criterion.set(key, value)?;
                }
                (_, [criterion]) => {
                    let keys: Vec<_> = criterion.params().iter().map(|(key, _)| key).collect();
                    let (name, keys) = (criterion.name(), keys.join(", "));
                    return misuse(format!("{name} has no {key}, only {keys}"));
                }
                _ => {
                    return misuse(format!(
                        "{key} needs just one criterion; with several, write NAME:{key}=VALUE"
                    ));
                }
            }
        }
        self.criteria.iter().try_for_each(Criterion::validate)?;
        Ok(self)
    }

    /// Chooses and pairs named tensors by these rules. A rule's criteria for a name outrank those
    /// added here, which outrank the rules' default.
    pub fn rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// A tensor with a warning fails. This takes the report pass even for a plain answer.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Makes the plain answer false wherever a glance shows that the report could have a warning,
    /// for a caller who then asks for the report.
    pub(crate) fn wary(self) -> Self {
        Self { wary: true, ..self }
    }

    /// The number of threads, up to 64. With 0, the default, there is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// How much a report explains. Less saves time on a failure, and changes no verdict.
    pub fn detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// Forces a CPU tier. Comparing is an error if this CPU lacks it.
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// Lets a long comparison be given up, with the error [`ErrorCode::Interrupted`].
    ///
    /// `should_stop` is called on the comparing thread, every 20 ms or more often.
    pub fn stop_if(self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { should_stop: Some(ShouldStop(Arc::new(should_stop))), ..self }
    }

    /// The full report. Tensors that differ, in shape too, are a report and not an error.
    pub fn compare(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Report> {
        self.on_pair(actual, expected, None, |judge, pair| self.report(judge, pair))
    }

    /// Whether the tensors agree. It stops as soon as that is certain.
    pub fn allclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<bool> {
        self.on_pair(actual, expected, None, |judge, pair| judge.verdict(pair))
    }

    /// As [`Self::compare`], with a trusted run at actual's precision. The default criterion is
    /// then [`Baseline`](crate::criteria::Baseline).
    ///
    /// ```
    /// let (expected, trusted) = ([1.0, 2.0], [1.01, 1.99]);
    /// let comparison = tensorcmp::Comparison::new();
    /// assert!(comparison.compare_with_baseline([0.99, 2.02], expected, trusted)?.passed());
    /// assert!(!comparison.allclose_with_baseline([1.05, 2.0], expected, trusted)?);
    /// # Ok::<(), tensorcmp::Error>(())
    /// ```
    pub fn compare_with_baseline(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        baseline: impl AsTensor,
    ) -> Result<Report> {
        self.on_pair(actual, expected, Some(&baseline.as_tensor()?), |judge, pair| {
            self.report(judge, pair)
        })
    }

    /// Only the answer of [`Self::compare_with_baseline`].
    pub fn allclose_with_baseline(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        baseline: impl AsTensor,
    ) -> Result<bool> {
        self.on_pair(actual, expected, Some(&baseline.as_tensor()?), |judge, pair| {
            judge.verdict(pair)
        })
    }

    /// Each element's verdict, in row-major order.
    ///
    /// It is an error for shapes that differ, and for a criterion that judges only the whole
    /// tensor. `auto` gives its test of elements, and `migraphx` its `allclose` part.
    pub fn isclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Vec<bool>> {
        self.on_pair(actual, expected, None, |judge, pair| judge.element_verdicts(pair))
    }

    fn report(&self, judge: &Judge, pair: &Pair) -> Result<Report> {
        let mut tensor = judge.report("", pair)?;
        let picture = (self.detail >= Detail::Map).then_some(picture::FULL_DETAIL);
        judge.explain(pair, &mut tensor, self.detail >= Detail::Findings, picture)?;
        Ok(Report::new(vec![tensor]))
    }

    /// Every public method goes through here.
    pub(crate) fn run<T>(&self, work: impl FnOnce(Hardware) -> Result<T>) -> Result<T> {
        let interrupt = Interrupt::new(self.should_stop.as_ref());
        let hardware = Hardware::new(self.tier, self.threads, &interrupt)?;
        interrupt.unless_fired(in_default_mode(|| work(hardware)))
    }

    pub(crate) fn on_pair<T>(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        baseline: Option<&TensorView>,
        work: impl FnOnce(&Judge, &Pair) -> Result<T>,
    ) -> Result<T> {
        let (actual, expected) = (&actual.as_tensor()?, &expected.as_tensor()?);
        let mut judge = self.judge(Hints { has_baseline: baseline.is_some(), ..Hints::default() });
        if judge.needs_baseline() != baseline.is_some() {
            return Err(baseline_misuse(baseline.is_some()));
        }
        judge.baseline = baseline;
        self.run(|hardware| work(&judge, &Pair { actual, expected, hardware }))
    }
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
