//! The front end for Rust.

use std::sync::Arc;

use crate::{
    AsTensor, DType, Detail, Error, ErrorCode, Inspection, IntoCriterion, NamedTensors, Operands,
    Progress, Report, Result, Role, Rules, Tier,
    goal::{Goal, Outcome},
    hooks::Hooks,
    inspect::inspect,
    options::Options,
    run::{Inputs, run},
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
    options: Options,
    hooks: Hooks,
}

impl Comparison {
    /// Until it is given a criterion, a comparison uses [`Auto`](crate::criteria::Auto), or
    /// [`Quantized`](crate::criteria::Quantized) if a side is quantised.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a criterion. All of them must hold.
    pub fn criterion(mut self, criterion: impl IntoCriterion) -> Result<Self> {
        self.options.criteria.push(criterion.into_criterion()?);
        Ok(self)
    }

    /// Chooses and pairs named tensors by these rules. A rule's criteria for a name outrank those
    /// added here, which outrank the rules' default.
    pub fn rules(mut self, rules: Rules) -> Self {
        self.options.rules = rules;
        self
    }

    /// The share of the elements that may fail, for the one criterion or for the default. It never
    /// excuses a NaN or an infinity.
    pub fn allow(mut self, share: f64) -> Self {
        self.options.overrides.allow = Some(share);
        self
    }

    /// Whether NaN matches NaN, for the one criterion or for the default.
    pub fn equal_nan(mut self, equal_nan: bool) -> Self {
        self.options.equal_nan = Some(equal_nan);
        self
    }

    /// The precision that the computation claims, for the one criterion or for the default. It
    /// takes the place of the coarser of the two types.
    pub fn precision(mut self, precision: DType) -> Self {
        self.options.overrides.precision = Some(precision);
        self
    }

    /// For named tensors: the tensor of this name in expected is [the mask](Role::Where) of all
    /// those whose leading extents it fits. It may be the keyword of a capture's input.
    pub fn where_named(mut self, name: impl Into<String>) -> Self {
        self.options.overrides.mask_name = Some(name.into());
        self
    }

    /// A tensor with a warning fails. This takes the report pass even for a plain answer.
    pub fn strict(mut self, strict: bool) -> Self {
        self.options.strict = strict;
        self
    }

    /// The number of threads, up to 64. With 0, the default, there is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    /// How much a report explains. Less saves time on a failure, and changes no verdict.
    pub fn detail(mut self, detail: Detail) -> Self {
        self.options.detail = detail;
        self
    }

    /// Forces a CPU tier. Comparing is an error if this CPU lacks it.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.options.tier = Some(tier);
        self
    }

    /// Lets a long comparison be given up, with the error [`ErrorCode::Interrupted`].
    ///
    /// `should_stop` is called on the comparing thread, every 20 ms or more often.
    pub fn stop_if(mut self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.hooks.should_stop = Some(Arc::new(should_stop));
        self
    }

    /// Has `observer` told how far a comparison of named tensors has come.
    ///
    /// It is called on the comparing thread, every 20 ms or more often.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.hooks.on_progress = Some(Arc::new(observer));
        self
    }

    /// The full report. Tensors that differ, in shape too, are a report and not an error.
    pub fn compare(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Report> {
        self.compare_operands(Operands::new(&actual, &expected))
    }

    /// Whether the tensors agree. It stops as soon as that is certain.
    pub fn allclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<bool> {
        self.allclose_operands(Operands::new(&actual, &expected))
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
        self.compare_operands(Operands::new(&actual, &expected).with(Role::Baseline, &baseline))
    }

    /// Only the answer of [`Self::compare_with_baseline`].
    pub fn allclose_with_baseline(
        &self,
        actual: impl AsTensor,
        expected: impl AsTensor,
        baseline: impl AsTensor,
    ) -> Result<bool> {
        self.allclose_operands(Operands::new(&actual, &expected).with(Role::Baseline, &baseline))
    }

    /// Each element's verdict, in row-major order.
    ///
    /// It is an error for shapes that differ, and for a criterion that judges only the whole
    /// tensor. `auto` gives its test of elements, and `migraphx` its `allclose` part.
    pub fn isclose(&self, actual: impl AsTensor, expected: impl AsTensor) -> Result<Vec<bool>> {
        self.isclose_operands(Operands::new(&actual, &expected))
    }

    /// The report on tensors paired by name. A name that only one side has is a failure.
    ///
    /// A tensor that cannot be compared gets [`Verdict::Error`](crate::Verdict::Error), and the rest
    /// are still compared.
    pub fn compare_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<Report> {
        self.compare_operands(Operands::of(actual, expected))
    }

    /// Whether tensors paired by name all agree. An error outranks a difference, as in a report.
    pub fn allclose_named(&self, actual: &NamedTensors, expected: &NamedTensors) -> Result<bool> {
        self.allclose_operands(Operands::of(actual, expected))
    }

    /// [`Self::compare`] or [`Self::compare_named`], with further operands such as a mask.
    pub fn compare_operands(&self, operands: impl Comparable) -> Result<Report> {
        match operands.run(self, Goal::Report)? {
            Outcome::Report(report) => Ok(*report),
            _ => unreachable!("the goal is a report"),
        }
    }

    /// Only the answer of [`Self::compare_operands`].
    pub fn allclose_operands(&self, operands: impl Comparable) -> Result<bool> {
        Ok(matches!(operands.run(self, Goal::Verdict)?, Outcome::Verdict(true)))
    }

    /// [`Self::isclose`], with further operands. An element that is not selected counts as close.
    pub fn isclose_operands(&self, operands: impl Comparable) -> Result<Vec<bool>> {
        match operands.run(self, Goal::ElementVerdicts)? {
            Outcome::ElementVerdicts(_, close) => Ok(close),
            _ => unreachable!("only Python has views of a cluster"),
        }
    }

    /// Describes each tensor, with this comparison's threads and tier.
    pub fn inspect(&self, tensors: &NamedTensors) -> Result<Inspection> {
        inspect(&self.options, &self.hooks, tensors)
    }
}

pub(crate) mod sealed {
    use super::{Comparison, Goal, Outcome, Result};

    pub trait Sealed {
        fn run(self, comparison: &Comparison, goal: Goal) -> Result<Outcome>;
    }
}

/// The [`Operands`] that a comparison takes: single tensors, from [`Operands::new`], or references
/// to [`NamedTensors`], from [`Operands::of`].
pub trait Comparable: sealed::Sealed {}

impl<T: sealed::Sealed> Comparable for T {}

impl<'a> Operands<&'a dyn AsTensor> {
    /// Two single tensors, which may be of different Rust types.
    pub fn new(actual: &'a dyn AsTensor, expected: &'a dyn AsTensor) -> Self {
        Self::of(actual, expected)
    }
}

impl sealed::Sealed for Operands<&dyn AsTensor> {
    fn run(self, Comparison { options, hooks }: &Comparison, goal: Goal) -> Result<Outcome> {
        let views = self.try_map(|tensor| tensor.as_tensor())?;
        run(options, hooks, Inputs::Tensors(views.each_ref()), goal)
    }
}

impl<'a> sealed::Sealed for Operands<&'a NamedTensors<'a>> {
    fn run(mut self, Comparison { options, hooks }: &Comparison, goal: Goal) -> Result<Outcome> {
        if let Some((role, _)) = self.actual.attached {
            let message = format!("{} belongs to expected, not to actual", role.demands().noun);
            return Err(Error::new(ErrorCode::Usage, message));
        }
        if let Some((role, tensors)) = &self.expected.attached {
            self = self.with(*role, tensors);
        }
        run(options, hooks, Inputs::Named(self), goal)
    }
}

impl NamedTensors<'_> {
    /// Gives these tensors, as expected, a trusted run at actual's precision with the same names and
    /// shapes. The default criterion is then [`Baseline`](crate::criteria::Baseline).
    #[must_use]
    pub fn with_baseline(mut self, baseline: Self) -> Self {
        self.attached = Some((Role::Baseline, Box::new(baseline)));
        self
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
