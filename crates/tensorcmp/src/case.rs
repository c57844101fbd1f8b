//! One name's operands with the criteria chosen for them, and what is done for each goal.

use serde::{Deserialize, Serialize};

use crate::{
    Criterion, Detail, Error, ErrorCode, Operands, Report, Result, Role, TensorReport, TensorView,
    Verdict,
    choice::{Choice, Hints, unused},
    criteria::Rule,
    diagnosis, dispatch, engine, extras,
    goal::{Goal, Outcome},
    options::Options,
    picture::{self, PicturePlan},
    report::SentReport,
    scan::{Failure, Hardware, Pair},
};

/// Beyond this many elements, an assertion does not wait for the pass that draws a failure.
const MOST_DRAWN_IN_ASSERTION: usize = 1 << 24;

pub(crate) struct Case<'a> {
    pub name: &'a str,
    pub operands: Operands<&'a TensorView<'a>>,
    pub choice: Choice<'a>,
    pub options: &'a Options,
    /// See [`Pair::needs_ratios`].
    pub needs_ratios: bool,
}

/// A report that a closer look may yet add to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reported {
    #[serde(with = "SentReport")]
    pub report: TensorReport,
    /// The bound criteria that are behind its mismatches.
    pub rejecting: Vec<Criterion>,
    /// The indices of them all, in rising order, if they are few and the tensor is large.
    pub mismatches: Vec<usize>,
}

impl From<TensorReport> for Reported {
    fn from(report: TensorReport) -> Self {
        Self { report, rejecting: Vec::new(), mismatches: Vec::new() }
    }
}

/// What a closer look adds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Look {
    pub diagnoses: bool,
    /// Whether earlier tensors of a run may have added their rounding.
    pub is_recorded: bool,
    /// The size of a failure's picture, in bytes.
    pub picture: Option<usize>,
}

impl<'a> Case<'a> {
    /// A plan of one, for tensors that have no name.
    pub(crate) fn alone(
        options: &'a Options,
        operands: Operands<&'a TensorView<'a>>,
        goal: Goal,
    ) -> Result<Self> {
        if let Some(name) = &options.overrides.mask_name {
            let message = format!("where: {name:?} is no file, and a lone tensor has no name");
            return Err(Error::new(ErrorCode::Usage, message));
        }
        let roles = &Vec::from_iter(operands.extras().map(|(role, _)| role));
        // The criterion for quantised tensors has no verdict on an element.
        let is_quantized = goal != Goal::ElementVerdicts
            && operands.actual.format().or(operands.expected.format()).is_some();
        let choice = options.choose(Hints { rules: &[], roles, is_quantized })?;
        choice.check_needs(roles)?;
        match roles.iter().find(|&&role| !choice.takes(role)) {
            Some(&role) => Err(unused(role)),
            None => Ok(Self { name: "", operands, choice, options, needs_ratios: true }),
        }
    }

    /// For [`Self::alone`].
    pub(crate) fn run(&self, hardware: Hardware, goal: Goal) -> Result<Outcome> {
        if matches!(goal, Goal::Verdict | Goal::Assertion)
            && let Some(passes) = self.passes_as_copies(hardware, goal)?
            && (passes || goal == Goal::Verdict)
        {
            return Ok(Outcome::Verdict(passes));
        }
        self.with_pair(hardware, |pair| {
            let rules = self.bind(pair)?;
            if goal == Goal::ElementVerdicts {
                let rules = rules
                    .ok_or_else(|| Error::new(ErrorCode::ShapeMismatch, self.shape_mismatch()))?;
                let outcome = |close| Outcome::ElementVerdicts(pair.shape().into(), close);
                return Ok(
                    engine::element_verdicts(pair, &rules)?.map_or(Outcome::Deferred, outcome)
                );
            }
            if goal != Goal::Report && !(goal == Goal::Assertion && self.options.strict) {
                let passes = self.passes_under(pair, rules.as_deref(), goal);
                if passes || goal == Goal::Verdict {
                    return Ok(Outcome::Verdict(passes));
                }
            }
            let mut reported = self.report_under(pair, rules.as_deref());
            let draws = self.options.detail >= Detail::Map
                && (goal == Goal::Report || pair.len() <= MOST_DRAWN_IN_ASSERTION);
            let diagnoses = self.options.detail >= Detail::Findings;
            self.look_at(
                pair,
                &mut reported,
                Look {
                    diagnoses,
                    is_recorded: false,
                    picture: draws.then_some(picture::FULL_DETAIL),
                },
            );
            Ok(Outcome::Report(Box::new(Report::new(vec![reported.report]))))
        })
    }

    /// For an assertion, it is also false where the report could have a warning.
    pub(crate) fn passes(&self, hardware: Hardware, goal: Goal) -> Result<bool> {
        if let Some(passes) = self.passes_as_copies(hardware, goal)? {
            return Ok(passes);
        }
        self.with_pair(hardware, |pair| {
            Ok(self.passes_under(pair, self.bind(pair)?.as_deref(), goal))
        })
    }

    /// A criterion that measures makes several trips to a device. For small tensors, one copy is quicker.
    fn passes_as_copies(&self, hardware: Hardware, goal: Goal) -> Result<Option<bool>> {
        let actual = self.operands.actual;
        // Copies would hide that two operands are the same memory.
        let is_worth_it = actual.is_remote()
            && !self.options.strict
            && self.choice.criteria.iter().any(Criterion::measures)
            && self
                .operands
                .iter()
                .skip(1)
                .all(|view| !view.is_empty() && !actual.is_same_as(view));
        if !is_worth_it {
            return Ok(None);
        }
        let passes = |operands: Operands<&TensorView>| {
            Case { operands, choice: self.choice.clone(), ..*self }.passes(hardware, goal)
        };
        dispatch::with_small_copies(&self.operands, passes)?.transpose()
    }

    /// All but the closer look at a failure.
    pub(crate) fn report(&self, hardware: Hardware) -> Result<Reported> {
        self.with_pair(hardware, |pair| {
            let mut reported = self.report_under(pair, self.bind(pair)?.as_deref());
            let diagnoses = !reported.report.differs() && self.options.detail >= Detail::Findings;
            self.look_at(
                pair,
                &mut reported,
                Look { diagnoses, is_recorded: false, picture: None },
            );
            Ok(reported)
        })
    }

    pub(crate) fn look_closer(
        &self,
        hardware: Hardware,
        reported: &mut Reported,
        look: Look,
    ) -> Result<()> {
        self.with_pair(hardware, |pair| {
            self.look_at(pair, reported, look);
            Ok(())
        })
    }

    /// What it adds to the pool of its module's calls. An error is left for its own comparison to report.
    pub(crate) fn figure_to_pool(&self, hardware: Hardware) -> Option<f64> {
        let first =
            |pair: &Pair| Ok(self.choice.criteria.iter().find_map(|own| own.figure_to_pool(pair)));
        self.has_one_shape().then(|| self.with_pair(hardware, first).ok())??
    }

    /// Whether the shapes agree, or the error that any goal would meet before it reads an element.
    pub(crate) fn is_comparable(&self, hardware: Hardware) -> Result<bool> {
        self.with_pair(hardware, |_| Ok(self.has_one_shape()))
    }

    fn has_one_shape(&self) -> bool {
        self.operands.actual.shape() == self.operands.expected.shape()
    }

    /// Everything that reads the operands does it in here. This is the one place that asks whether
    /// the reading went well, and whatever `work` made of a bad one is thrown away.
    pub(crate) fn with_pair<T>(
        &self,
        hardware: Hardware,
        work: impl FnOnce(&Pair) -> Result<T>,
    ) -> Result<T> {
        let Operands { actual, expected, .. } = self.operands;
        let (mut operands, mut fitted) = (Operands::of(actual, expected), Vec::new());
        if self.has_one_shape() {
            for (role, view) in self.operands.extras() {
                fitted.push((role, extras::fit(role, view, expected.shape())?));
            }
            for (role, side) in Role::STEPS.into_iter().zip([actual, expected]) {
                if side.format().is_some() && self.choice.takes(role) {
                    fitted.extend(side.steps().map(|steps| (role, steps)));
                }
            }
            let dtypes = [actual.dtype(), expected.dtype()];
            self.choice.criteria.iter().try_for_each(|criterion| criterion.check_types(dtypes))?;
            if self.operands.has(Role::Before) && dtypes.iter().any(|dtype| dtype.is_complex()) {
                let message = "before is for real numbers; view the complex ones as pairs of those";
                return Err(Error::new(ErrorCode::UnsupportedDtype, message));
            }
        }
        operands =
            fitted.iter().fold(operands, |operands, (role, view)| operands.with(*role, view));
        let failure = Failure::default();
        let mut pair = Pair::new(operands, hardware, &failure);
        pair.needs_ratios = self.needs_ratios;
        let result = work(&pair);
        pair.check_reads().and(result)
    }

    /// `None` if the shapes differ.
    fn bind(&self, pair: &Pair) -> Result<Option<Vec<Rule>>> {
        if !self.has_one_shape() {
            return Ok(None);
        }
        extras::check_values(pair, &self.operands)?;
        Ok(Some(
            self.choice
                .criteria
                .iter()
                .map(|criterion| Rule::bind(criterion.clone(), pair))
                .collect(),
        ))
    }

    fn passes_under(&self, pair: &Pair, rules: Option<&[Rule]>, goal: Goal) -> bool {
        if self.options.strict {
            return self.report_under(pair, rules).report.verdict == Verdict::Pass;
        }
        rules.is_some_and(|rules| match goal == Goal::Assertion && self.choice.warns {
            // What such a rule lets pass is known only after the pass.
            true if rules.iter().any(Rule::sums_an_extra) => {
                engine::passes_beyond_doubt(pair, rules) && !diagnosis::may_warn(pair, rules)
            }
            true => !diagnosis::may_warn(pair, rules) && engine::passes_beyond_doubt(pair, rules),
            false => engine::verdict(pair, rules),
        })
    }

    fn report_under(&self, pair: &Pair, rules: Option<&[Rule]>) -> Reported {
        let mut report =
            TensorReport::new(self.name, Some(self.operands.actual), Some(self.operands.expected));
        let Some(rules) = rules else {
            let message = Some(self.shape_mismatch());
            return TensorReport { verdict: Verdict::ShapeMismatch, message, ..report }.into();
        };
        let mismatches = engine::report(pair, rules, &mut report);
        if !self.choice.warns {
            report.warnings.clear();
        } else if report.verdict == Verdict::Pass {
            report.warnings.extend(diagnosis::warnings(pair, rules, &report));
        }
        for criterion in &mut report.criteria {
            let origins = [self.choice.origin.clone(), criterion.origin.take()];
            criterion.origin =
                origins.into_iter().flatten().reduce(|first, second| format!("{first}, {second}"));
        }
        if self.options.strict && !report.warnings.is_empty() {
            report.verdict = Verdict::Fail;
        }
        let failed = rules.iter().zip(&report.criteria).filter(|(_, own)| !own.passed);
        let rejecting = picture::rejecting(failed.map(|(rule, _)| rule), &report);
        Reported { report, rejecting, mismatches }
    }

    fn look_at(&self, pair: &Pair, reported: &mut Reported, look: Look) {
        let Reported { report, rejecting, mismatches } = reported;
        // A mask cannot be laid over both of two shapes.
        if pair.check_reads().is_err() || !self.has_one_shape() && self.operands.has(Role::Where) {
            return;
        }
        let plan = look
            .picture
            .and_then(|bytes| PicturePlan::new(pair, rejecting, mismatches, report, bytes));
        if look.diagnoses {
            diagnosis::diagnose(pair, report, mismatches, plan.as_ref(), look.is_recorded);
        }
        report.picture = plan.map(|plan| plan.finish(pair, report));
    }

    pub(crate) fn shape_mismatch(&self) -> String {
        let Operands { actual, expected, .. } = self.operands;
        let hint = match actual.len() == expected.len() {
            true => "; the element counts agree, so one may need a reshape",
            false => "",
        };
        let (actual, expected) = (actual.shape(), expected.shape());
        format!("shape mismatch: actual is {actual:?} and expected is {expected:?}{hint}")
    }
}
