//! `paddle`: the kernel of `paddle.allclose`.

use super::{
    parameters::parameters,
    rule::{Bind, Pass, Rule, Tolerance, require_same_type, require_support},
    screen::Screen,
};
use crate::{
    Criterion, DType, Result, Value,
    backend::{DeviceRule, RuleKind},
    scan::{Block, Pair, Precision, sweep},
    simd::*,
};

parameters! {
    /// `|a - e| <= atol + rtol |e|`, give or take 1e-15, or `a = e`
    "paddle" =>
    /// The verdict of `paddle.allclose`. Nothing tests for infinity, so with a positive `rtol`
    /// an infinite expected value accepts every number.
    pub struct Paddle {
        /// The tolerance relative to expected.
        rtol: f64 = 1e-5,
        /// The absolute tolerance.
        atol: f64 = 1e-8,
        /// NaN matches NaN.
        equal_nan: bool = false,
    }
}

const SLACK: f64 = 1e-15;

pub(crate) struct PaddleRule {
    params: Paddle,
    working: Precision,
}

impl Bind for Paddle {
    type Rule = PaddleRule;

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{Bool, F16, F32, F64, I32, I64};
        require_support(dtypes, |dtype| matches!(dtype, F64 | F32 | F16 | Bool | I32 | I64))?;
        require_same_type(dtypes)
    }

    fn bind(&self, pair: &Pair) -> PaddleRule {
        let single = matches!(pair.actual.dtype(), DType::F32 | DType::F16);
        PaddleRule {
            params: self.clone(),
            working: if single { Precision::Single } else { Precision::Double },
        }
    }
}

impl Rule for PaddleRule {
    type Tally = ();

    fn criterion(&self) -> Criterion {
        self.params.clone().into()
    }

    fn close(&self, a: Value, e: Value) -> bool {
        let Paddle { rtol, atol, equal_nan } = self.params;
        let (a, e, working) = (a.real(), e.real(), self.working.format());
        if a.is_nan() || e.is_nan() {
            return equal_nan && a.is_nan() && e.is_nan();
        }
        let error = working.round(a - e).abs();
        let bound = working.round(atol + rtol * e.abs());
        a == e || error <= bound || working.round(error - bound).abs() <= SLACK
    }

    fn screen(&self) -> Option<Screen> {
        Screen::new(self.params.rtol, self.params.atol).filter(|_| self.params.rtol.is_finite())
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        block
            .has_lanes()
            .then(|| sweep!(block, self.working, pairs => clear(pairs, suspects, &self.params)))
    }

    fn on_device(&self, _: Pass) -> Option<DeviceRule> {
        let Paddle { rtol, atol, equal_nan } = self.params;
        Some(DeviceRule::new(RuleKind::Paddle).reals([rtol, atol]).integers([equal_nan]))
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(f64::MAX, &["atol", "rtol"])
    }
}

#[inline(always)]
fn clear<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, suspects: &mut Mask, params: &Paddle) {
    let Paddle { rtol, atol, equal_nan } = *params;
    // The nearest f32 is just above the slack.
    let slack =
        V::all(pairs.simd, if V::IS_SINGLE { (SLACK as f32).next_down().into() } else { SLACK });
    pairs.clear(
        suspects,
        #[inline(always)]
        |a, e| {
            let (error, bound) = ((a - e).abs(), e.abs().affine_in_f64(rtol, atol));
            a.simd_eq(e) | error.simd_le(bound) | (error - bound).simd_le(slack)
        },
    );
    pairs.clear_nans(suspects, equal_nan);
}
