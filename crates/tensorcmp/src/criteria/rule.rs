//! What the engine asks of a criterion, once it is bound to a pair of tensors.

use std::{any::Any, ops::ControlFlow};

use super::screen::Screen;
use crate::{
    Criterion, CriterionReport, DType, Error, ErrorCode, Result, Value,
    backend::{Device, DeviceRule, Job, Judgement},
    measure::Measures,
    scan::{Block, Pair},
    simd::Mask,
    wire::Wire,
};

/// A criterion's parameters, on their way to a [`Rule`].
pub(crate) trait Bind {
    type Rule: Rule;

    /// Refuses parameters that are wrong whatever the tensors.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses types that the criterion is not defined for. It reads no element.
    fn check_types(&self, _dtypes: [DType; 2]) -> Result<()> {
        Ok(())
    }

    /// Called only after both checks.
    fn bind(&self, pair: &Pair) -> Self::Rule;
}

/// What a rule passes judgement on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Each element, and the rejected ones are the report's mismatches.
    Elements,
    /// The whole tensor, from its tally.
    Tensor,
    /// The whole tensor, from the metrics.
    Metrics,
    /// The whole tensor. There are element verdicts too, which may or may not count.
    TensorBesideElements { enforced: bool },
}

impl Scope {
    pub(crate) fn judges_elements(self) -> bool {
        matches!(self, Self::Elements | Self::TensorBesideElements { enforced: true })
    }

    pub(crate) fn has_element_verdicts(self) -> bool {
        matches!(self, Self::Elements | Self::TensorBesideElements { .. })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    /// Only the answer is wanted.
    Verdict,
    Report,
}

/// What the engine itself gathered, for a rule to conclude from.
pub(crate) struct Evidence<'a> {
    pub pair: &'a Pair<'a>,
    /// How many elements this rule rejected, and the indices of the first few.
    pub rejected: u64,
    pub first_rejected: &'a [usize],
    /// Empty in the verdict pass, unless some rule's scope is [`Scope::Metrics`].
    pub measures: &'a Measures,
}

/// What a device gathered for a rule, and the means to ask it for more.
pub(crate) struct Gathered<'a> {
    pub total: Judgement,
    pub device: &'a dyn Device,
    pub job: Job<'a>,
    pub pair: &'a Pair<'a>,
}

/// A parameter that admits more elements the larger it is, up to `limit`.
pub(crate) struct Tolerance {
    pub key: &'static str,
    pub limit: f64,
}

impl Tolerance {
    pub(crate) fn up_to(limit: f64, keys: &[&'static str]) -> Vec<Self> {
        keys.iter().map(|&key| Self { key, limit }).collect()
    }
}

pub(crate) trait Rule: Send + Sync + 'static {
    /// What the rule gathers beyond element verdicts. Blocks reach it in any order.
    type Tally: Default + Wire + Send + 'static;

    /// The criterion, with every number that binding chose filled in.
    fn criterion(&self) -> Criterion;

    fn scope(&self) -> Scope {
        Scope::Elements
    }

    /// The plain definition of the element verdict.
    fn close(&self, actual: Value, expected: Value) -> bool;

    /// [`Self::close`], for a rule that also minds the element's place, or asks the caller's check.
    fn accepts(&self, _index: usize, actual: Value, expected: Value) -> bool {
        self.close(actual, expected)
    }

    /// Whether the verdict can differ from [`Self::close`], by an element's place or its bits.
    fn looks_beyond_values(&self) -> bool {
        false
    }

    /// A bound inside which [`Self::close`] is sure to be true.
    fn screen(&self) -> Option<Screen> {
        None
    }

    /// [`Self::close`] in vectors: takes the elements that it accepts out of `suspects`. Returns
    /// `None` if that cannot be done for this block.
    fn sweep(&self, _: &mut Block, _suspects: &mut Mask) -> Option<()> {
        None
    }

    /// Whether [`Self::reconsider`] can give anything.
    fn may_reconsider(&self) -> bool {
        false
    }

    /// Looks closer at elements that it rejected, given in rising order. If it takes any back, it
    /// gives the criterion that accepts those, whose rule does not reconsider again.
    fn reconsider(&self, _: &Pair, _rejected: &[usize]) -> Option<Criterion> {
        None
    }

    /// Adds a block to the tally. `Break` says that the tensor has already failed.
    fn tally(&self, _: &mut Self::Tally, _: &mut Block, _: Pass) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// A rule that tallies must also merge.
    fn merge(&self, _: &mut Self::Tally, _: Self::Tally, _: &Pair) {
        const { assert!(size_of::<Self::Tally>() == 0) }
    }

    /// The rule as a device's kernels take it. Without one, tensors are brought to the CPU.
    /// If the scope is [`Scope::Metrics`], it has no tally of the scan, and judges no element.
    fn on_device(&self, _: Pass) -> Option<DeviceRule> {
        None
    }

    /// The tally, from what a device gathered over all of a job.
    fn tally_from_device(&self, _: &Gathered) -> Result<Self::Tally> {
        Ok(Self::Tally::default())
    }

    /// Whether the part of the rule that looks beyond single elements holds.
    fn holds(&self, _: &Self::Tally, _: &Evidence) -> bool {
        true
    }

    /// Adds the rule's own figures and notes.
    fn describe(&self, _: &Self::Tally, _: &Evidence, _: &mut CriterionReport) {}

    /// The parameters to search for the tightest that every element passes.
    fn tolerances(&self) -> Vec<Tolerance> {
        Vec::new()
    }

    /// The criterion loosened just enough for all that [`Self::tolerances`] does not cover.
    fn relaxed(&self, _: &Self::Tally, _: &Evidence) -> Option<Criterion> {
        (!self.tolerances().is_empty()).then(|| self.criterion())
    }
}

pub(crate) type AnyTally = Box<dyn Any + Send>;

/// A [`Rule`] whose tally's type is hidden, so that different rules fit in one list.
pub(crate) trait AnyRule: Send + Sync {
    fn criterion(&self) -> Criterion;
    fn scope(&self) -> Scope;
    /// Whether this one pair would fail the rule, wherever it stood.
    fn rejects(&self, actual: Value, expected: Value) -> bool;
    /// The rejected elements, if there are any.
    fn reject(&self, block: &mut Block) -> Option<Mask>;
    fn accepts(&self, index: usize, actual: Value, expected: Value) -> bool;
    fn may_reconsider(&self) -> bool;
    fn reconsider(&self, pair: &Pair, rejected: &[usize]) -> Option<Criterion>;
    fn on_device(&self, pass: Pass) -> Option<DeviceRule>;
    fn tally_from_device(&self, gathered: &Gathered) -> Result<AnyTally>;
    fn new_tally(&self) -> AnyTally;
    fn write_tally(&self, tally: &AnyTally, out: &mut Vec<u8>);
    fn read_tally(&self, bytes: &mut &[u8]) -> Option<AnyTally>;
    fn tally(&self, tally: &mut AnyTally, block: &mut Block, pass: Pass) -> ControlFlow<()>;
    fn merge(&self, tally: &mut AnyTally, other: AnyTally, pair: &Pair);
    fn holds(&self, tally: &AnyTally, evidence: &Evidence) -> bool;
    fn describe(&self, tally: &AnyTally, evidence: &Evidence, report: &mut CriterionReport);
    fn tolerances(&self) -> Vec<Tolerance>;
    fn relaxed(&self, tally: &AnyTally, evidence: &Evidence) -> Option<Criterion>;
}

pub(crate) fn unsupported(message: String) -> Error {
    Error::new(ErrorCode::UnsupportedDtype, message)
}

pub(crate) fn require_same_type([actual, expected]: [DType; 2]) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(unsupported(format!(
        "both tensors must have one type, but actual is {actual} and expected is {expected} \
         (allclose and auto take any two)"
    )))
}

pub(crate) fn require_support(dtypes: [DType; 2], supported: impl Fn(DType) -> bool) -> Result<()> {
    match dtypes.into_iter().find(|&dtype| !supported(dtype)) {
        Some(dtype) => Err(unsupported(format!(
            "upstream does not support {dtype} (allclose and auto take every type)"
        ))),
        None => Ok(()),
    }
}
