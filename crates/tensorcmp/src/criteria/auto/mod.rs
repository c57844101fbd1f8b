//! `auto`: tolerances chosen from the types and the data.

mod elements;
mod lines;
mod ruling;

use std::sync::Arc;

use elements::AutoRule;
use ruling::SumsRule;
use serde::{Deserialize, Serialize};

use super::{
    Allclose,
    parameters::{check_allow, check_tolerance, parameters},
    parts::*,
    precision::{
        check_precision, claimed_precision, coarser, rounded_types, subnormal_error, usual_rtol,
    },
    profile::Profile,
};
use crate::{
    DType, Result, Role,
    backend::{Direction, LineLimit, LineScaling, Lines, Reduction, Tolerance},
    lines::LineScales,
    report::Traits,
    scan::Pair,
};

/// With more columns than this, none has a scale of its own.
const MOST_SCALED_COLUMNS: usize = 1 << 15;

parameters! {
    /// `|a - e| <= rtol (|e| + scale)`, and in each row `rms(a - e) <= rtol/4 (rms(e) + scale/16)`;
    /// if `adaptive`, likewise in each column, and the errors have no bias
    "auto" =>
    /// This is the default, for when you have no numbers in mind. It is a judgement that later
    /// releases correct wherever it proves wrong. A correctly rounded
    /// cast that does not overflow always passes, except into the types that must be equal: integers, bool, f8e8m0 and
    /// floats of fewer than 8 bits.
    pub struct Auto {
        /// The relative tolerance. By default it follows from the coarser type.
        rtol: f64,
        /// The typical magnitude of expected. By default, the median of its non-zero finite values.
        scale: f64,
        /// A row that is far larger than `scale` has its own. By default, true if `adaptive` is.
        per_row: bool,
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// The share of the elements that may fail. It never excuses a NaN or an infinity.
        allow: f64,
        /// The precision that the computation claims. By default, the coarser of the two types.
        precision: DType,
        /// Allows for fills and for sums that cancel, and tests columns and bias. By default, true
        /// unless `scale` is given.
        adaptive: bool,
        ; measured: Option<Measured>
    }
}

/// What binding has read from expected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Measured {
    profile: Profile,
    scales: Option<Arc<LineScales>>,
}

impl Bind for Auto {
    const TAKES: &[Role] = &[Role::Before];
    const MEASURES: bool = true;

    fn validate(&self) -> Result<()> {
        check_tolerance("rtol", self.rtol.unwrap_or(0.0))?;
        check_tolerance("scale", self.scale.unwrap_or(0.0))?;
        check_allow(self.allow).and(check_precision(self.precision))
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        self.precision = claimed_precision(pair, self.precision);
        let dtypes = rounded_types(pair, self.precision);
        let usual = usual_rtol(dtypes);
        let rtol = *self.rtol.get_or_insert(usual);
        let tiny = if usual > 0.0 { subnormal_error(dtypes) } else { 0.0 };
        let plain = |atol| Allclose::new().rtol(rtol).atol(atol).equal_nan(self.equal_nan);
        let traits = Traits {
            precision: self.precision,
            demands_change: true,
            allows_for_rounding: rtol >= usual,
            ..Traits::default()
        };
        // With no relative tolerance, the rule for elements implies all the rest.
        if rtol == 0.0 {
            let elements = AutoRule { plain: plain(tiny), scales: None };
            return Parts { traits, ..Parts::of_elements(elements).allowing(self.allow) };
        }
        let Measured { mut profile, scales } =
            self.measured.clone().unwrap_or_else(|| self.measure(pair, dtypes));
        let is_adaptive = self.is_adaptive();
        self.measured = Some(Measured { profile, scales: scales.clone() });
        profile.residue *= (rtol / usual).min(1.0);
        let atol = (rtol * profile.scale).max(profile.residue).clamp(tiny, f64::MAX);
        let elements = AutoRule { plain: plain(atol), scales: scales.clone() };
        (self.scale, self.adaptive) =
            (Some(profile.scale), self.adaptive.or(is_adaptive.then_some(true)));

        // A correct cast to 8 bits is off by up to half their epsilon, which is their `rtol`.
        let is_halved = coarser(dtypes).bits() == 8 && !coarser(dtypes).is_integer();
        let line_rtol = rtol / if is_halved { 2.0 } else { 4.0 };
        let finds_lost = is_adaptive && line_rtol < 0.25;
        let limit = LineLimit {
            rtol: line_rtol,
            tiny: tiny + profile.residue / 4.0,
            negligible: if finds_lost { tiny + profile.negligible() } else { f64::INFINITY },
        };
        let reduction = Reduction {
            excused_beyond: (self.allow > Some(0.0)).then(|| Tolerance::plain(rtol, atol)),
            ..Reduction::judging(pair, profile.scale, profile.fills, limit)
        };
        let sums =
            SumsRule { reduction, limit, rtol, dtypes, profile, scales, is_halved, is_adaptive };
        Parts {
            lines: Some(Box::new(sums)),
            traits,
            ..Parts::of_elements(elements).allowing(self.allow)
        }
    }
}

impl Auto {
    fn is_adaptive(&self) -> bool {
        self.adaptive.unwrap_or(self.scale.is_none())
    }

    fn measure(&self, pair: &Pair, dtypes: [DType; 2]) -> Measured {
        let is_adaptive = self.is_adaptive();
        let measured =
            (is_adaptive || self.scale.is_none()).then(|| Profile::measure(pair, dtypes));
        let scale = self.scale.or(measured.map(|own| own.scale)).unwrap_or(0.0);
        let profile = match measured.filter(|_| is_adaptive) {
            Some(own) => Profile { scale, ..own },
            None => Profile::given(scale, pair),
        };
        let rows = Lines::new(Direction::Rows, pair);
        let columns =
            Lines::columns(pair, Lines::MIN_LEN / 2, MOST_SCALED_COLUMNS).filter(|_| is_adaptive);
        let scaling = LineScaling { scale, fills: profile.fills.far_from(scale), rows, columns };
        let has_scales = self.per_row.unwrap_or(is_adaptive)
            && scale > 0.0
            && (rows.count > 1 || columns.is_some());
        Measured { profile, scales: has_scales.then(|| Arc::new(LineScales::new(scaling, pair))) }
    }
}
