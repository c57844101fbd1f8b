//! What a criterion is made of once it is bound: rules for elements, for lines and for the whole tensor.

use std::any::Any;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    CriterionReport, DType, Error, ErrorCode, Fields, Result, Role, Value, Warning,
    backend::{Device, DeviceRule, Job, Judgement, Reduction, TallyKind, Tolerance},
    lines::RowTotals,
    measure::Measures,
    report::Traits,
    scan::{Block, Entry, Pair},
    screen::Screen,
    simd::BitSet,
    wire::{decode, encode},
};

/// A criterion's parameters, on their way to its [`Parts`].
pub(crate) trait Bind: Sized {
    /// The extras that it uses if they are there. Every criterion heeds a mask.
    const TAKES: &[Role] = &[];
    /// Those among them that it cannot do without.
    const NEEDS: &[Role] = &[];
    /// Whether binding may read elements.
    const MEASURES: bool = false;
    /// Whether it judges a tensor of a recorded run with the help of its module's other calls.
    const POOLS: bool = false;

    /// Refuses parameters that are wrong whatever the tensors.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses types that the criterion is not defined for. It reads no element.
    fn check_types(&self, _dtypes: [DType; 2]) -> Result<()> {
        Ok(())
    }

    /// Called only after both checks. It keeps in `self` all that it chooses or measures, so that
    /// the result can be sent to a worker, or loosened, and bound again with no reading.
    fn bind(&mut self, pair: &Pair) -> Parts;

    /// What one call of a module adds to the pool.
    fn figure_to_pool(&self, _: &Pair) -> Option<f64> {
        None
    }

    /// Called before binding, with the median of those figures if the module has several calls.
    fn enter_recorded_run(&mut self, _pooled: Option<f64>) {}
}

/// A tensor passes if every part holds.
#[derive(Default)]
pub(crate) struct Parts {
    pub elements: Option<Box<dyn ElementRule>>,
    pub lines: Option<Box<dyn LineRule>>,
    pub tensor: Option<Box<dyn AnyTensorRule>>,
    pub scope: Scope,
    /// The share of the elements that may be rejected.
    pub allow: f64,
    /// Whether it has only a rule for the tensor, which reads blocks in runs. It then takes long
    /// blocks too, and should come first, as it leaves [`Block::for_metrics`].
    pub reads_runs: bool,
    pub traits: Traits,
}

impl Parts {
    pub(crate) fn of_elements(rule: impl ElementRule + 'static) -> Self {
        Self { elements: Some(Box::new(rule)), ..Self::default() }
    }

    pub(crate) fn allowing(self, share: Option<f64>) -> Self {
        Self { allow: share.unwrap_or(0.0), ..self }
    }

    /// For another project's rule, quirks and all.
    pub(crate) fn upstream(self, traits: Traits) -> Self {
        Self { traits: Traits { is_upstream: true, ..traits }, ..self }
    }
}

/// What a criterion passes judgement on.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Scope {
    /// Each element, and the rejected ones are the report's mismatches.
    #[default]
    Elements,
    /// The whole tensor, from its tally.
    Tensor,
    /// The whole tensor, with the help of the metrics.
    Metrics,
    /// The whole tensor. There are element verdicts too, which may or may not count.
    TensorBesideElements { enforced: bool },
}

/// How much a pass must find out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Verdict,
    /// The verdict, and whether a pass deserves a warning.
    Assertion,
    Report,
}

/// What the engine itself gathered, for a rule to conclude from.
pub(crate) struct Evidence<'a> {
    /// As the rule reads it.
    pub pair: &'a Pair<'a>,
    /// The selected elements, of which there is one at least unless the rule only describes.
    pub compared: u64,
    /// How many of them this rule rejected, and the indices of the first few.
    pub rejected: u64,
    pub first_rejected: &'a [usize],
    /// The largest share of its [`ElementRule::tolerance`] that any uses. Only in a report.
    pub largest_share: f64,
    /// Empty in the verdict pass, unless some rule's scope is [`Scope::Metrics`].
    pub measures: &'a Measures,
}

/// A parameter that admits more elements the larger it is, up to `limit`.
pub(crate) struct Searchable {
    pub key: &'static str,
    pub limit: f64,
}

impl Searchable {
    pub(crate) fn up_to(limit: f64, keys: &[&'static str]) -> Vec<Self> {
        keys.iter().map(|&key| Self { key, limit }).collect()
    }
}

/// What one part has to say in a report.
#[derive(Clone, Default)]
pub(crate) struct Conclusion {
    /// The share of its tolerance that is used.
    pub margin: f64,
    /// The parameters to change for it to hold, beyond those that are [`Searchable`]. `None` if no
    /// change will do.
    pub relaxed: Option<Fields>,
}

impl Conclusion {
    pub(crate) fn needing_no_change(margin: f64) -> Self {
        Self { margin, relaxed: Some(Fields::default()) }
    }
}

/// `used / allowed`, where nothing uses none even of nothing.
pub(crate) fn share(used: f64, allowed: f64) -> f64 {
    if used == 0.0 { 0.0 } else { used / allowed }
}

pub(crate) trait ElementRule: Send + Sync {
    /// The plain definition.
    fn close(&self, actual: Value, expected: Value) -> bool;

    /// [`Self::close`], for a rule that also minds an element's place or its extras, or asks the
    /// caller's check.
    fn accepts(&self, entry: &Entry) -> bool {
        self.close(entry.actual, entry.expected)
    }

    /// Of some entries that [`Self::accepts`] rejects, keeps those that still fail once the rule has
    /// looked at the elements around them.
    fn keep_rejected(&self, _: &mut Vec<Entry>, _: &Pair) {}

    /// Whether the verdict can differ from [`Self::close`]. [`Self::sweep`] must then decide every block.
    fn looks_beyond_values(&self) -> bool {
        false
    }

    /// A bound inside which the rule is sure to accept.
    fn screen(&self) -> Option<Screen> {
        None
    }

    /// The rule in vectors: takes the elements that it accepts out of `suspects`. Returns `None` if
    /// that cannot be done for this block.
    fn sweep(&self, _: &mut Block, _suspects: &mut BitSet) -> Option<()> {
        None
    }

    /// The rule as a device's kernels take it.
    fn on_device(&self) -> DeviceRule;

    /// What to measure each element's error against, for the margin.
    fn tolerance(&self) -> Option<Tolerance> {
        None
    }

    /// The parameters to search for the tightest that every element passes.
    fn searchable(&self) -> Vec<Searchable> {
        Vec::new()
    }

    /// It may add figures and notes to the report.
    fn conclude(&self, evidence: &Evidence, _: &mut CriterionReport) -> Conclusion {
        Conclusion::needing_no_change(evidence.largest_share)
    }
}

pub(crate) trait LineRule: Send + Sync {
    fn reduction(&self) -> &Reduction;

    /// The columns that a verdict will judge, with their limit. A device may sum them with the rows.
    fn columns(&self, _: &Pair) -> Option<Reduction> {
        None
    }

    /// An extra whose errors a scan on the CPU should sum in rows too, beside actual's.
    fn of_extra(&self) -> Option<(Role, &Reduction)> {
        None
    }

    /// It is asked once, after the pass, and may read a little more.
    fn judge(&self, totals: &RowTotals, evidence: &Evidence, depth: Depth) -> Ruling;

    /// An `rel_l2` above which it is sure to fail, if it knows one. With [`Self::of_extra`], that
    /// is only after the pass.
    fn most_relative_error(&self) -> Option<f64> {
        None
    }

    /// The criterion's formula, as it applies to this pair.
    fn formula(&self, usual: &str) -> String {
        usual.into()
    }
}

/// What a [`LineRule`] has found. Only a report needs more than `fails` and the warnings.
#[derive(Default)]
pub(crate) struct Ruling {
    pub fails: bool,
    pub warnings: Vec<Warning>,
    pub conclusion: Conclusion,
    pub figures: Fields,
    pub notes: Vec<String>,
    pub headline: Option<String>,
    /// The elements of a line that fails, from which to show the worst.
    pub focus: Vec<usize>,
}

/// What a device gathered for a rule, and the means to ask it for more.
pub(crate) struct Gathered<'a> {
    pub total: Judgement,
    pub device: &'a dyn Device,
    pub job: Job<'a>,
    pub pair: &'a Pair<'a>,
}

pub(crate) trait TensorRule: Send + Sync {
    /// What it gathers. Blocks reach it in any order.
    type Tally: Default + Serialize + DeserializeOwned + Send + 'static;

    fn add(&self, _: &mut Self::Tally, _: &mut Block, _: Depth) {}

    /// A rule that tallies must also merge.
    fn merge(&self, _: &mut Self::Tally, _: Self::Tally) {
        const { assert!(size_of::<Self::Tally>() == 0) }
    }

    /// What a device's scan must gather, and for which of its rules.
    fn on_device(&self, _: Depth) -> Option<(TallyKind, DeviceRule)> {
        None
    }

    /// The tally, from what a device gathered over all of a job.
    fn tally_from_device(&self, _: &Gathered) -> Result<Self::Tally> {
        Ok(Self::Tally::default())
    }

    fn holds(&self, tally: &Self::Tally, evidence: &Evidence) -> bool;

    /// Why a pass would prove little.
    fn warning(&self, _: &Self::Tally) -> Option<Warning> {
        None
    }

    fn conclude(&self, tally: &Self::Tally, _: &Evidence, _: &mut CriterionReport) -> Conclusion;
}

pub(crate) type AnyTally = Box<dyn Any + Send>;

/// A [`TensorRule`] whose tally's type is hidden, so that different rules fit in one list.
pub(crate) trait AnyTensorRule: Send + Sync {
    fn start(&self) -> AnyTally;
    fn add(&self, tally: &mut AnyTally, block: &mut Block, depth: Depth);
    fn merge(&self, tally: &mut AnyTally, other: AnyTally);
    fn pack(&self, tally: &AnyTally) -> Vec<u8>;
    fn unpack(&self, bytes: &[u8]) -> Result<AnyTally>;
    fn on_device(&self, depth: Depth) -> Option<(TallyKind, DeviceRule)>;
    fn tally_from_device(&self, gathered: &Gathered) -> Result<AnyTally>;
    fn holds(&self, tally: &AnyTally, evidence: &Evidence) -> bool;
    fn warning(&self, tally: &AnyTally) -> Option<Warning>;
    fn conclude(&self, tally: &AnyTally, _: &Evidence, _: &mut CriterionReport) -> Conclusion;
}

pub(crate) fn erased(rule: impl TensorRule + 'static) -> Option<Box<dyn AnyTensorRule>> {
    Some(Box::new(Erased(rule)))
}

struct Erased<R>(R);

const OWN_TALLY: &str = "a rule is given only the tallies that it made";

impl<R: TensorRule> AnyTensorRule for Erased<R> {
    fn start(&self) -> AnyTally {
        Box::new(R::Tally::default())
    }

    fn add(&self, tally: &mut AnyTally, block: &mut Block, depth: Depth) {
        self.0.add(tally.downcast_mut().expect(OWN_TALLY), block, depth);
    }

    fn merge(&self, tally: &mut AnyTally, other: AnyTally) {
        self.0.merge(tally.downcast_mut().expect(OWN_TALLY), *other.downcast().expect(OWN_TALLY));
    }

    fn pack(&self, tally: &AnyTally) -> Vec<u8> {
        encode(tally.downcast_ref::<R::Tally>().expect(OWN_TALLY))
    }

    fn unpack(&self, bytes: &[u8]) -> Result<AnyTally> {
        Ok(Box::new(decode::<R::Tally>(bytes)?))
    }

    fn on_device(&self, depth: Depth) -> Option<(TallyKind, DeviceRule)> {
        self.0.on_device(depth)
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<AnyTally> {
        Ok(Box::new(self.0.tally_from_device(gathered)?))
    }

    fn holds(&self, tally: &AnyTally, evidence: &Evidence) -> bool {
        self.0.holds(tally.downcast_ref().expect(OWN_TALLY), evidence)
    }

    fn warning(&self, tally: &AnyTally) -> Option<Warning> {
        self.0.warning(tally.downcast_ref().expect(OWN_TALLY))
    }

    fn conclude(
        &self,
        tally: &AnyTally,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) -> Conclusion {
        self.0.conclude(tally.downcast_ref().expect(OWN_TALLY), evidence, report)
    }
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
