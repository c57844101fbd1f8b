//! `logits`: each row as the distribution that its softmax gives.

mod kernel;
mod part;
mod ruling;
mod tally;

use ruling::{LogitsRule, Trusted};
pub(crate) use tally::Judge as LogitsPass;

use super::{
    parameters::{check_tolerance, invalid, parameters},
    parts::*,
    precision::{check_precision, default_rtol, epsilon, rounded_types},
};
use crate::{DType, Result, Role, Value, report::Traits, scan::Pair};

parameters! {
    /// `KL(softmax(e) || softmax(a))` is small in each row and on average,
    /// and the top classes agree unless they tie
    "logits" =>
    /// Rows lie along the last axis, and a shift of a row changes nothing. With no bound given, the
    /// bounds follow from the types' rounding, or from a baseline. Otherwise only those given apply.
    pub struct Logits {
        /// The most that the mean KL divergence of the rows may be, in nats.
        max_kl: f64,
        /// The most that the KL divergence of any one row may be.
        max_row_kl: f64,
        /// The least share of the rows whose top classes agree.
        min_top1: f64,
        /// The precision that the computation claims. By default, the coarser of the two types.
        precision: DType,
        ; trusted: Option<Trusted>
    }
}

impl Bind for Logits {
    const TAKES: &[Role] = &[Role::Baseline];
    const MEASURES: bool = true;

    fn validate(&self) -> Result<()> {
        if let Some(share) = self.min_top1.filter(|share| !(0.0..=1.0).contains(share)) {
            let share = Value::Real(share);
            return Err(invalid(format!("min_top1 is a share, from 0 to 1, but is {share}")));
        }
        check_tolerance("max_kl", self.max_kl.unwrap_or(0.0))?;
        check_tolerance("max_row_kl", self.max_row_kl.unwrap_or(0.0))?;
        check_precision(self.precision)
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        match dtypes.into_iter().find(|dtype| dtype.is_complex() || dtype.is_integer()) {
            Some(dtype) => Err(unsupported(format!("logits are floats, not {dtype}"))),
            None => Ok(()),
        }
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let mut judge = LogitsPass::new(pair);
        if let (None, Some(baseline)) = (self.trusted, pair.extra(Role::Baseline)) {
            let own = pair.with_sides([baseline, pair.operands().expected]);
            self.trusted = Some(Trusted::of(&own.run(&judge)));
        }
        // Wide types keep their sums in their own precision, and so gather many roundings.
        let rounding = |dtype| epsilon(dtype).max(default_rtol(dtype).unwrap_or(0.0) / 4.0);
        judge.epsilon =
            rounded_types(pair, self.precision).map(rounding).into_iter().fold(0.0, f64::max);
        judge.cast_error = epsilon(pair.dtypes()[0]) / 2.0;
        let Self { max_kl, max_row_kl, min_top1, precision, trusted, .. } = *self;
        let traits = Traits {
            needs_host: true,
            gives_own_warnings: true,
            has_own_measure: true,
            precision,
            ..Traits::default()
        };
        Parts {
            tensor: erased(LogitsRule::new(judge, [max_kl, max_row_kl, min_top1], trusted)),
            scope: Scope::Tensor,
            traits,
            ..Parts::default()
        }
    }
}
