//! `auto`: tolerances chosen from the types and the data.

mod large_rows;
mod rows;
pub(super) mod scale;

use std::sync::Arc;

use large_rows::LargeRows;
use rows::RowRule;

use super::{
    Allclose,
    parameters::{check_allow, check_tolerance, invalid, parameters},
    parts::*,
};
use crate::{
    CriterionReport, DType, Result, Role, Value,
    backend::{DeviceRule, Direction, LineLimit, Lines, Reduction, Tolerance},
    report::{Count, Traits},
    scan::{Block, Entry, Pair},
    screen::Screen,
    simd::BitSet,
};

parameters! {
    /// `|a - e| <= rtol (|e| + scale)`, and in each row `rms(a - e) <= rtol/4 (rms(e) + scale/16)`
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
        /// A row that is far larger than `scale` has its own. By default, true unless `scale` is given.
        per_row: bool,
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// The share of the elements that may fail. It never excuses a NaN or an infinity.
        allow: f64,
        /// The precision that the computation claims. By default, the coarser of the two types.
        precision: DType,
        ; large_rows: Option<Arc<LargeRows>>
    }
}

/// `None` for a type whose values must be equal.
pub(crate) fn default_rtol(dtype: DType) -> Option<f64> {
    let format = dtype.float_format().filter(|format| format.has_zero() && dtype.bits() >= 8)?;
    Some(match dtype.part() {
        DType::F64 => 1e-10,
        DType::F32 => 5e-5,
        DType::F16 | DType::Tf32 | DType::Bf16 => 4.0 * format.epsilon(),
        _ => format.epsilon(),
    })
}

pub(super) fn check_precision(precision: Option<DType>) -> Result<()> {
    match precision.filter(|&dtype| default_rtol(dtype).is_none()) {
        Some(dtype) => {
            Err(invalid(format!("precision must be a float of 8 bits or more, not {dtype}")))
        }
        None => Ok(()),
    }
}

/// The types whose rounding is allowed for. A claimed precision takes the place of any float that is
/// as coarse, and of both if both are finer.
pub(super) fn rounded_types(pair: &Pair, precision: Option<DType>) -> [DType; 2] {
    let stored = pair.stored().dtypes();
    let Some(claimed) = precision.filter(|_| !stored.into_iter().any(DType::is_integer)) else {
        return stored;
    };
    // A finer type can still have the coarser subnormals, as f16 has beside bf16.
    let finer = stored
        .into_iter()
        .filter(|&own| default_rtol(own).is_some() && default_rtol(own) <= default_rtol(claimed));
    [
        claimed,
        finer.min_by_key(|own| own.float_format().map(|format| format.bias)).unwrap_or(claimed),
    ]
}

/// The most that rounding to a subnormal can add.
pub(super) fn subnormal_error(dtypes: [DType; 2]) -> f64 {
    let formats = dtypes.into_iter().filter_map(DType::float_format);
    formats.map(|format| format.min_positive() / 2.0).fold(0.0, f64::max)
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
        let has_row_scales =
            self.per_row.unwrap_or(self.scale.is_none()) && self.large_rows.is_none();
        let (elements, rows) = self.rules(pair);
        Parts {
            may_reconsider: has_row_scales && rows.is_some() && elements.rows.count > 1,
            lines: rows.map(|rows| Box::new(rows) as _),
            traits: Traits { precision: self.precision, demands_change: true, ..Traits::default() },
            ..Parts::of_elements(elements).allowing(self.allow)
        }
    }

    fn reconsider(&self, pair: &Pair, rejected: &[usize]) -> Option<Self> {
        let large =
            LargeRows::around(rejected, &Lines::new(Direction::Rows, pair), self.scale?, pair);
        let large_rows = Some(Arc::new(Some(large).filter(|large| large.count() > 0)?));
        let mut amended = Self { large_rows, per_row: Some(true), ..self.clone() };
        let (elements, _) = amended.rules(pair);
        pair.gather(rejected).iter().any(|entry| elements.accepts(entry)).then_some(amended)
    }
}

impl Auto {
    /// With no relative tolerance, the rule for elements implies that for rows.
    fn rules(&mut self, pair: &Pair) -> (AutoRule, Option<RowRule>) {
        let dtypes = rounded_types(pair, self.precision);
        let (usual, tiny) = match dtypes.map(default_rtol) {
            [Some(x), Some(y)] => (x.max(y), subnormal_error(dtypes)),
            _ => (0.0, 0.0),
        };
        let rtol = *self.rtol.get_or_insert(usual);
        let scale = (rtol > 0.0).then(|| *self.scale.get_or_insert_with(|| scale::estimate(pair)));
        let atol = (rtol * scale.unwrap_or(0.0)).clamp(tiny, f64::MAX);
        let rows = scale.map(|scale| {
            // A correct cast to 8 bits is off by up to half their epsilon, which is their `rtol`.
            let is_halved = dtypes.iter().any(|dtype| dtype.bits() == 8 && !dtype.is_integer());
            let limit = LineLimit { rtol: rtol / if is_halved { 2.0 } else { 4.0 }, tiny };
            let excused_beyond = (self.allow > Some(0.0)).then(|| Tolerance::plain(rtol, atol));
            let reduction = Reduction { excused_beyond, ..Reduction::judging(pair, scale, limit) };
            RowRule { reduction, rtol, scale, is_halved }
        });
        let elements = AutoRule {
            plain: Allclose::new().rtol(rtol).atol(atol).equal_nan(self.equal_nan),
            rows: Lines::new(Direction::Rows, pair),
            large_rows: self.large_rows.clone(),
        };
        (elements, rows)
    }
}

struct AutoRule {
    plain: Allclose,
    rows: Lines,
    large_rows: Option<Arc<LargeRows>>,
}

impl ElementRule for AutoRule {
    fn close(&self, a: Value, e: Value) -> bool {
        self.plain.close(a, e)
    }

    fn accepts(&self, &Entry { index, actual, expected, .. }: &Entry) -> bool {
        let passes_at = |scale: f64| {
            let atol = (self.plain.rtol * scale).min(f64::MAX);
            self.plain.clone().atol(atol).close(actual, expected)
        };
        let own_scale = || self.large_rows.as_ref()?.scale(self.rows.row_of(index));
        self.close(actual, expected) || own_scale().is_some_and(passes_at)
    }

    fn looks_beyond_values(&self) -> bool {
        self.large_rows.is_some()
    }

    fn screen(&self) -> Option<Screen> {
        self.plain.screen()
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        let swept = self.plain.sweep(block, suspects);
        if self.large_rows.is_none() {
            return swept;
        }
        suspects.retain(|k| !self.accepts(&block.entry(k)));
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule { needs_host_recheck: self.large_rows.is_some(), ..self.plain.on_device() }
    }

    fn tolerance(&self) -> Option<Tolerance> {
        self.plain.tolerance()
    }

    fn searchable(&self) -> Vec<Searchable> {
        Searchable::up_to(f64::MAX, if self.plain.rtol > 0.0 { &["rtol"] } else { &[] })
    }

    fn conclude(&self, evidence: &Evidence, report: &mut CriterionReport) -> Conclusion {
        let Allclose { rtol, atol, .. } = self.plain;
        report.figures.set("atol", atol);
        if rtol == 0.0 {
            report.formula = Some(if atol == 0.0 {
                "a = e".into()
            } else {
                format!("|a - e| <= {atol:e}").into()
            });
        }
        if let Some(large) = &self.large_rows {
            let (count, all) = (Count(large.count() as u64), Count(self.rows.count as u64));
            report.notes.push(format!(
                "{count} of {all} rows are far larger than scale, and have their own"
            ));
        }
        self.plain.conclude(evidence, report)
    }
}
