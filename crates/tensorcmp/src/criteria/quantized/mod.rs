//! `quantized`: is the error what quantisation explains?

mod blocks;
mod clear;
mod device;
mod doubts;
mod kernel;
mod ruling;
mod sweep;
mod tally;

pub(crate) use tally::Steps;

use super::{
    parameters::{check_tolerance, parameters},
    parts::*,
    precision::{epsilon, subnormal_error},
};
use crate::{DType, Result, Role, backend::RUN, report::Traits, scan::Pair, tensor::Method};

parameters! {
    /// `rms(a - e) <= max_block_steps rms(step)` in each block of 32 elements;
    /// over the whole tensor the error is within `max_steps`, and has no bias
    "quantized" =>
    /// An element's step is the distance to the next value that its own scale could give. It is the
    /// default if a side is quantised, and of two such sides the larger step counts.
    pub struct Quantized {
        /// The most RMS error in a block, in steps. By default 1, but more for a block whose values
        /// still follow expected's, if the quantiser does not simply round.
        max_block_steps: f64,
        /// The most RMS error over the whole tensor, in steps.
        max_steps: f64 = 0.8,
        /// The most error that may be a common factor or offset, in steps.
        max_bias: f64 = 0.1,
        /// The most that `rel_l2` may be. By default, the bound of the format.
        max_rel_l2: f64,
        /// The share of the elements that may be lost. By default 0.0002, but any if the quantiser
        /// does not simply round.
        max_lost: f64,
        /// NaN matches NaN.
        equal_nan: bool = false,
        ; steps: Option<Steps>
    }
}

impl Steps {
    /// It reads a sample of expected.
    pub(crate) fn of(pair: &Pair) -> Self {
        /// A block that holds only zeros may stand for this share of a typical value.
        const NEGLIGIBLE: f64 = 1.0 / 1024.0;
        let (dtypes, operands) = (pair.dtypes(), pair.operands());
        let is_reversed =
            operands.actual.format().is_none() && operands.expected.format().is_some();
        let mut sides = [operands.actual, operands.expected];
        sides.rotate_left(is_reversed.into());
        let least = if sides.iter().any(|side| side.format().is_some()) {
            let sample = pair.expected_alone().sample(64);
            let sizes = sample.iter().map(|entry| entry.expected.magnitude());
            let mut sizes = Vec::from_iter(sizes.filter(|size| size.is_normal()));
            sizes.sort_unstable_by(f64::total_cmp);
            NEGLIGIBLE * sizes.get(sizes.len() / 2).unwrap_or(&0.0)
        } else {
            0.0
        };
        let [x, y] = dtypes.map(DType::is_integer);
        Self {
            epsilon: dtypes.map(epsilon).into_iter().fold(0.0, f64::max),
            least: if x == y { 2.0 * subnormal_error(dtypes) } else { 1.0 },
            without_scale: least,
            methods: sides
                .map(|side| side.quantization().map_or(Method::Unknown, |own| own.method)),
            fitted_rel_l2: sides
                .iter()
                .filter_map(|side| side.quantization())
                .map(|own| own.fitted_rel_l2)
                .sum(),
            are_both_quantized: sides.iter().all(|side| side.format().is_some()),
            is_one_format: sides[0].format().is_some() && sides[0].format() == sides[1].format(),
            is_reversed,
        }
    }
}

impl Bind for Quantized {
    const TAKES: &[Role] = &Role::STEPS;
    const MEASURES: bool = true;

    fn validate(&self) -> Result<()> {
        check_tolerance("max_block_steps", self.max_block_steps.unwrap_or(0.0))?;
        check_tolerance("max_steps", self.max_steps)?;
        check_tolerance("max_bias", self.max_bias)?;
        check_tolerance("max_lost", self.max_lost.unwrap_or(0.0))?;
        check_tolerance("max_rel_l2", self.max_rel_l2.unwrap_or(0.0))
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        match dtypes.into_iter().find(|dtype| dtype.is_complex()) {
            Some(dtype) => Err(unsupported(format!("it is for real numbers, not {dtype}"))),
            None => Ok(()),
        }
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let steps = *self.steps.get_or_insert_with(|| Steps::of(pair));
        let sides = [pair.operands().actual, pair.operands().expected];
        let bounds = sides.into_iter().filter_map(|side| Some(side.quantization()?.max_rel_l2));
        self.max_rel_l2 = self.max_rel_l2.or(bounds.reduce(f64::max));
        let Self { max_block_steps, max_steps, max_bias, max_rel_l2, max_lost, equal_nan, .. } =
            *self;
        let limits = tally::Limits::new(max_block_steps, steps.method(), equal_nan);
        let judge = tally::Judge { steps, limits, len: pair.len() };
        let columns = pair.shape().last().map_or(1, |len| len.div_ceil(RUN).max(1));
        let runs = [pair.len().div_ceil(RUN) / columns, columns];
        let traits =
            Traits { gives_own_warnings: true, has_own_measure: true, ..Traits::default() };
        Parts {
            tensor: erased(ruling::QuantizedRule {
                judge,
                runs,
                max_steps,
                max_bias,
                max_rel_l2,
                max_lost,
            }),
            scope: Scope::Tensor,
            reads_runs: true,
            traits,
            ..Parts::default()
        }
    }
}
