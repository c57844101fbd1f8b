//! `paddle`: the kernel of `paddle.allclose`.

use super::{parameters::parameters, parts::*};
use crate::{
    DType, Result, Value,
    backend::{DeviceRule, RuleKind, Tolerance},
    report::Traits,
    scan::{Block, Pair, Working, sweep},
    screen::Screen,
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
    working: Working,
}

impl Bind for Paddle {
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{Bool, F16, F32, F64, I32, I64};
        require_support(dtypes, |dtype| matches!(dtype, F64 | F32 | F16 | Bool | I32 | I64))?;
        require_same_type(dtypes)
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let single = matches!(pair.dtypes()[0], DType::F32 | DType::F16);
        let working = if single { Working::Single } else { Working::Double };
        Parts::of_elements(PaddleRule { params: self.clone(), working }).upstream(Traits::default())
    }
}

impl ElementRule for PaddleRule {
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

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        block
            .has_lanes()
            .then(|| sweep!(block, self.working, pairs => clear(pairs, suspects, &self.params)))
    }

    fn on_device(&self) -> DeviceRule {
        let Paddle { rtol, atol, equal_nan } = self.params;
        DeviceRule::new(RuleKind::Paddle).reals([rtol, atol]).integers([equal_nan])
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(Tolerance::plain(self.params.rtol, self.params.atol))
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, &["atol", "rtol"])
    }
}

#[inline(always)]
fn clear<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, suspects: &mut BitSet, params: &Paddle) {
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
