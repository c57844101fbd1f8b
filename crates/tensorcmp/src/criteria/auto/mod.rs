//! `auto`: tolerances chosen from the types and the data.

mod large_rows;
pub(super) mod rows;
pub(super) mod scale;

use std::{ops::ControlFlow, sync::Arc};

pub(crate) use large_rows::LargeRows;
use rows::{RowTally, Rows};
pub(crate) use scale::mask_ceiling;

use super::{
    Allclose, Rung,
    parameters::{check_tolerance, parameters},
    rule::{Bind, Evidence, Gathered, Pass, Rule, Tolerance},
    screen::Screen,
};
use crate::{
    Criterion, CriterionReport, DType, Result, Value,
    backend::DeviceRule,
    report::{Brief, Count},
    scan::{Block, Pair},
    simd::Mask,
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
        ; large_rows: Option<Arc<LargeRows>>
    }
}

impl Auto {
    pub(crate) fn large_rows(&self) -> Option<&LargeRows> {
        self.large_rows.as_deref()
    }

    pub(crate) fn with_large_rows(self, rows: LargeRows) -> Self {
        Self { large_rows: Some(Arc::new(rows)), ..self.per_row(true) }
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

pub(crate) struct AutoRule {
    params: Auto,
    atol: f64,
    elements: Allclose,
    /// With no relative tolerance, the elements' test implies the rows'.
    rows: Option<Rows>,
    may_reconsider: bool,
}

impl Bind for Auto {
    type Rule = AutoRule;

    fn validate(&self) -> Result<()> {
        check_tolerance("rtol", self.rtol.unwrap_or(0.0))?;
        check_tolerance("scale", self.scale.unwrap_or(0.0))
    }

    fn bind(&self, pair: &Pair) -> AutoRule {
        let dtypes = pair.dtypes();
        let (mut rtol, mut tiny) = (0.0, 0.0);
        if let [Some(x), Some(y)] = dtypes.map(default_rtol) {
            let formats = dtypes.into_iter().filter_map(DType::float_format);
            rtol = x.max(y);
            tiny = formats.map(|format| format.min_positive() / 2.0).fold(0.0, f64::max);
        }
        let rtol = self.rtol.unwrap_or(rtol);
        let mut params = self.clone().rtol(rtol);
        let (mut atol, mut rows) = (tiny, None);
        if rtol > 0.0 {
            let scale = *params.scale.get_or_insert_with(|| scale::estimate(pair));
            atol = (rtol * scale).clamp(tiny, f64::MAX);
            rows = Some(Rows::new(pair, rtol, scale, tiny));
        }
        let elements = Allclose::new().rtol(rtol).atol(atol).equal_nan(self.equal_nan);
        let may_reconsider = self.per_row.unwrap_or(self.scale.is_none())
            && self.large_rows.is_none()
            && rows.as_ref().is_some_and(|rows| rows.count() > 1);
        AutoRule { params, atol, elements, rows, may_reconsider }
    }
}

impl AutoRule {
    fn passes_in_its_row(&self, large: &LargeRows, index: usize, a: Value, e: Value) -> bool {
        let own = self.rows.as_ref().and_then(|rows| large.scale(rows.number_of(index)));
        let atol = own.zip(self.params.rtol).map(|(scale, rtol)| (rtol * scale).min(f64::MAX));
        atol.is_some_and(|atol| self.elements.clone().atol(atol).close(a, e))
    }
}

impl Rule for AutoRule {
    type Tally = RowTally;

    fn criterion(&self) -> Criterion {
        self.params.clone().into()
    }

    fn close(&self, a: Value, e: Value) -> bool {
        self.elements.close(a, e)
    }

    fn accepts(&self, index: usize, a: Value, e: Value) -> bool {
        let large = self.params.large_rows();
        self.close(a, e) || large.is_some_and(|large| self.passes_in_its_row(large, index, a, e))
    }

    fn looks_beyond_values(&self) -> bool {
        self.params.large_rows.is_some()
    }

    fn screen(&self) -> Option<Screen> {
        self.elements.screen()
    }

    fn sweep(&self, block: &mut Block, suspects: &mut Mask) -> Option<()> {
        let swept = self.elements.sweep(block, suspects);
        if self.params.large_rows.is_none() {
            return swept;
        }
        suspects.retain(
            |k| !matches!(block.values(k), (a, e) if self.accepts(block.start() + k, a, e)),
        );
        Some(())
    }

    fn may_reconsider(&self) -> bool {
        self.may_reconsider
    }

    fn reconsider(&self, pair: &Pair, rejected: &[usize]) -> Option<Criterion> {
        let rows = self.rows.as_ref().filter(|_| self.may_reconsider)?;
        let large = LargeRows::around(rejected, rows, self.params.scale?, pair);
        let takes_one_back = large.count() > 0
            && pair.gather(rejected).any(|(at, a, e)| self.passes_in_its_row(&large, at, a, e));
        takes_one_back.then(|| self.params.clone().with_large_rows(large).into())
    }

    fn tally(&self, tally: &mut RowTally, block: &mut Block, _: Pass) -> ControlFlow<()> {
        self.rows.iter().for_each(|rows| rows.add(tally, block));
        if tally.judged.failed > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn merge(&self, tally: &mut RowTally, other: RowTally, pair: &Pair) {
        self.rows.iter().for_each(|rows| rows.merge(tally, &other, pair));
    }

    fn on_device(&self, pass: Pass) -> Option<DeviceRule> {
        let asks_caller = self.params.large_rows.is_some();
        let form = DeviceRule { asks_caller, ..self.elements.on_device(pass)? };
        Some(match &self.rows {
            Some(rows) => rows.on_device(form),
            None => form,
        })
    }

    fn tally_from_device(&self, gathered: &Gathered) -> Result<RowTally> {
        self.rows.as_ref().map_or(Ok(RowTally::default()), |rows| rows.tally_from_device(gathered))
    }

    fn holds(&self, tally: &RowTally, _: &Evidence) -> bool {
        tally.judged.failed == 0
    }

    fn describe(&self, tally: &RowTally, evidence: &Evidence, report: &mut CriterionReport) {
        report.figures.set("atol", self.atol);
        let Some(rows) = &self.rows else {
            report.rule = Some(if self.atol == 0.0 {
                "a = e".into()
            } else {
                format!("|a - e| <= {:e}", self.atol).into()
            });
            return;
        };
        if !report.passed && rows::has_byte_float(evidence.pair.dtypes()) {
            report.rule = Some(report.rule().replace("rtol/4", "rtol/2").into());
        }
        if let Some(large) = self.params.large_rows() {
            let (count, all) = (Count(large.count() as u64), Count(rows.count() as u64));
            report.notes.push(format!(
                "{count} of {all} rows are far larger than scale, and have their own"
            ));
        }
        let first = tally.judged.first_failed.map(|row| rows.range(row));
        let first_index = first.clone().map(|range| evidence.pair.actual.unravel(range.start));
        report.figures.set("rows", rows.count());
        report.figures.set("failed_rows", tally.judged.failed);
        report.figures.set("first_failed_row", first_index.clone());
        if let (Some(range), Some(index)) = (first, first_index) {
            let (failed, all) = (Count(tally.judged.failed), Count(rows.count() as u64));
            let (len, excess) = (Count(range.len() as u64), Brief(tally.judged.excess.into(), 2));
            report.notes.push(format!(
                "{failed} of {all} rows fail, by up to {excess} times; the first is {len} elements from {index:?}"
            ));
        }
    }

    fn tolerances(&self) -> Vec<Tolerance> {
        Tolerance::up_to(f64::MAX, if self.rows.is_some() { &["rtol"] } else { &[] })
    }

    fn relaxed(&self, tally: &RowTally, _: &Evidence) -> Option<Criterion> {
        let rtol = self.params.rtol.filter(|_| self.rows.is_some())?;
        let needed = if tally.judged.failed > 0 {
            Rung::round_up(rtol * tally.judged.excess)?
        } else {
            rtol
        };
        Some(self.params.clone().rtol(needed).into())
    }
}
