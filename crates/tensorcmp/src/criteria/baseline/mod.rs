//! `baseline`: is actual's error any worse than a trusted run's?

mod bounds;
mod rule;
mod ruling;
mod trusted;

use std::sync::{Arc, OnceLock};

use bounds::Allowances;
use rule::BaselineRule;
use ruling::Terms;
use serde::{Deserialize, Serialize};
use trusted::{LineErrors, Trusted};

use super::{
    parameters::{check_tolerance, invalid, parameters},
    parts::*,
    precision::{
        check_precision, claimed_precision, coarser, epsilon, is_wide, rounded_types,
        subnormal_error, usual_rtol,
    },
    profile::Profile,
};
use crate::{
    DType, Result, Role, Value,
    backend::Reduction,
    report::{Brief, Traits},
    scan::Pair,
};

/// Deep in a model, one token of a sound run can have over ten times the error that it has in another.
const LUCK_IN_A_MODEL: f64 = 8.0;

/// The RMS of one rounding, relative to the values and in epsilons.
const ONE_ROUNDING: f64 = 0.213;

parameters! {
    /// `rms(a - e) <= factor rms(baseline - e)`, unless `rms(a - e) <= floor rms(e)`;
    /// likewise for the median error, and with more room for each row, column and element
    "baseline" =>
    /// It judges the whole tensor, and needs a third one: a trusted run at actual's precision. See
    /// [`Comparison::compare_with_baseline`](crate::Comparison::compare_with_baseline).
    pub struct Baseline {
        /// How many times the baseline's error actual's may be.
        factor: f64 = 2.0,
        /// A relative error that always passes. By default, `factor` times that of a correct cast.
        floor: f64,
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// The precision that the computation claims. By default, the coarser of the two types.
        precision: DType,
        /// How many times `factor` one row may reach by chance. By default 1, and 8 in a capture.
        luck: f64,
        ; measured: Measured
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Measured {
    /// The baseline's usual relative error over all calls of this tensor's module.
    pooled: Option<f64>,
    trusted: Option<Arc<Trusted>>,
}

impl Bind for Baseline {
    const TAKES: &[Role] = &[Role::Baseline];
    const NEEDS: &[Role] = &[Role::Baseline];
    const MEASURES: bool = true;
    const POOLS: bool = true;

    fn validate(&self) -> Result<()> {
        check_tolerance("factor", self.factor)?;
        if let Some(luck) = self.luck.filter(|luck| !(1.0..=f64::MAX).contains(luck)) {
            return Err(invalid(format!(
                "luck must be finite and at least 1, but is {}",
                Value::Real(luck)
            )));
        }
        check_tolerance("floor", self.floor.unwrap_or(0.0)).and(check_precision(self.precision))
    }

    fn figure_to_pool(&self, pair: &Pair) -> Option<f64> {
        let dtypes = rounded_types(pair, claimed_precision(pair, self.precision));
        let reduction =
            Trusted::reduction(pair, Profile::measure(pair, dtypes), usual_rtol(dtypes));
        Some(LineErrors::new(reduction.of_each_row(&pair.led_by(Role::Baseline))).usual)
    }

    fn enter_recorded_run(&mut self, pooled: Option<f64>) {
        self.luck.get_or_insert(LUCK_IN_A_MODEL);
        self.measured.pooled = pooled;
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        self.precision = claimed_precision(pair, self.precision);
        let dtypes = rounded_types(pair, self.precision);
        let (profile, own, mut of_baseline) = match &self.measured.trusted {
            Some(trusted) => (trusted.profile, trusted.dtype, None),
            None => {
                let profile = Profile::measure(pair, dtypes);
                let reduction = Trusted::reduction(pair, profile, usual_rtol(dtypes));
                (profile, pair.led_by(Role::Baseline).dtypes()[0], Some(reduction))
            }
        };
        if let Some(reduction) = of_baseline.take_if(|_| !self.can_wait_for_the_pass(pair)) {
            let rows = reduction.of_each_row(&pair.led_by(Role::Baseline));
            let trusted = Trusted::new(pair, profile, rows, self.measured.pooled);
            self.measured.trusted = Some(Arc::new(trusted));
        }
        // Only rounding that the baseline has too is allowed for, unless the caller claims a precision.
        let is_finer =
            self.precision.is_none() && !own.is_integer() && epsilon(own) < epsilon(dtypes[0]);
        let shared = if is_finer { [own, dtypes[1]] } else { dtypes };
        let usual_floor = self.default_floor(shared);
        let floor = *self.floor.get_or_insert(usual_floor);
        let allowed = Allowances {
            factor: self.factor,
            luck: self.luck.unwrap_or(1.0),
            floor,
            tiny: if floor > 0.0 { subnormal_error(shared) } else { 0.0 },
            rtol: if floor > 0.0 { usual_rtol(dtypes) } else { 0.0 },
        };
        let plain = Reduction::keeping(pair, profile.scale, profile.fills);
        let finer = (coarser(shared) != coarser(dtypes)).then_some(own);
        let mut rule = BaselineRule {
            profile,
            of_actual: Reduction { peak_beyond: Some(allowed.rtol), ..plain },
            of_baseline,
            allowed,
            terms: Terms { equal_nan: self.equal_nan, dtypes, finer },
            judge: OnceLock::new(),
        };
        if let Some(trusted) = self.measured.trusted.clone() {
            rule.judge = rule.judge_by(trusted).into();
        }
        Parts {
            lines: Some(Box::new(rule)),
            scope: Scope::Metrics,
            traits: Traits {
                allows_for_build_up: true,
                precision: self.precision,
                ..Traits::default()
            },
            ..Parts::default()
        }
    }
}

impl Baseline {
    /// Whether the pass can measure the baseline too, which spares a reading of expected. With luck
    /// to allow for, it would nearly always have to be made again.
    fn can_wait_for_the_pass(&self, pair: &Pair) -> bool {
        let own = pair.led_by(Role::Baseline);
        let is_local = !pair.is_remote() && !own.is_remote();
        let is_in_order = own.operands().actual.layout.as_transposed().is_none();
        is_local && is_in_order && self.luck.is_none() && self.measured.pooled.is_none()
    }

    /// Sums in 32 bits or more gather a few roundings, in an order that two sound runs do not share.
    fn default_floor(&self, dtypes: [DType; 2]) -> f64 {
        match coarser(dtypes) {
            _ if dtypes.into_iter().any(DType::is_integer) => 0.0,
            dtype if is_wide(dtype) => 4.0 * epsilon(dtype),
            dtype => Brief((self.factor * ONE_ROUNDING * epsilon(dtype)).into(), 2).value().real(),
        }
    }
}
