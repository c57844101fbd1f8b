//! What upstream prints. None of it affects the verdict.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::squares::{Squares, difference};
use crate::{
    CriterionReport, DType, Fields, Result, Value,
    backend::{Job, ScanKind},
    criteria::parts::{Evidence, Gathered},
    dispatch::{Pass, RemotePass, sent_as_it_is},
    dtype::FloatFormat,
    report::{Brief, Count, Shown},
    scan::{Block, Fold, sweep},
    simd::*,
};

/// Tensors with fewer elements than this are printed whole.
const PRINTED_WHOLE: u64 = 32;

const SIDES: [&str; 2] = ["actual", "expected"];

/// Indices worth pointing at, and what else takes a look at single elements.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Landmarks {
    first_mismatch: Option<usize>,
    first_non_finite: [Option<usize>; 2],
    /// The last element whose difference is NaN.
    last_nan: Option<usize>,
    /// The largest difference after that one, if it is known yet.
    max_diff_after_nan: Option<f64>,
    not_all_zero: [bool; 2],
}

/// The format in whose steps upstream's `float_equal` counts; `None` for integers.
fn step_format(dtype: DType) -> Option<FloatFormat> {
    dtype
        .float_format()
        .map(|_| if dtype == DType::F64 { FloatFormat::F64 } else { FloatFormat::F32 })
}

fn float_equal(dtype: DType, a: Value, e: Value) -> bool {
    let Some(format) = step_format(dtype) else { return a == e };
    a.is_finite()
        && e.is_finite()
        && (format.ordinal(a.real()) - format.ordinal(e.real())).abs() <= 1
}

fn earlier(x: Option<usize>, y: Option<usize>) -> Option<usize> {
    x.into_iter().chain(y).min()
}

impl Landmarks {
    /// Within a tile, blocks come in rising order, so the first one found is the first.
    pub(super) fn add(&mut self, block: &mut Block, squares: &Squares) {
        let (dtype, start) = (block.dtypes()[0], block.start());
        let first = |mask: BitSet| mask.iter().next().map(|k| start + k);
        let finite = squares.sum.is_finite();
        if self.first_mismatch.is_none() && !(finite && squares.max_diff == 0.0) {
            self.first_mismatch =
                first(match block.exact_lanes().filter(|_| !dtype.is_integer()) {
                    Some(working) => sweep!(block, working, pairs => reject_unequal(pairs)),
                    None => block.reject_each(|a, e| float_equal(dtype, a, e)),
                });
        }
        let (zero, largest) =
            step_format(dtype).map_or((0.0, f64::MAX), |f| (f.min_positive(), f.max()));
        if finite {
            (0..2).for_each(|side| self.not_all_zero[side] |= squares.sizes[side] > zero);
            return;
        }
        for side in 0..2 {
            if !self.not_all_zero[side] {
                self.not_all_zero[side] = reject_above(block, side, zero).any();
            }
            if self.first_non_finite[side].is_none() {
                self.first_non_finite[side] = first(reject_above(block, side, largest));
            }
        }
        if squares.sum.is_nan() {
            let is_nan = |&k: &usize| matches!(block.values(k), (a, e) if e.minus(a).is_nan());
            self.last_nan = (0..block.len()).rfind(is_nan).map(|k| start + k);
        }
    }

    pub(super) fn from_device(Gathered { total, device, job, .. }: &Gathered) -> Result<Self> {
        let ([_, actual_nonzero, expected_nonzero, ..], end) = (total.sums, job.range.end);
        let [.., mismatch, actual_non_finite, expected_non_finite, past_nan] =
            total.maxima.map(|x| x as usize);
        let first = |from_end: usize| (from_end > 0).then(|| end - from_end);
        let max_diff_after_nan = match past_nan {
            0 => None,
            _ if past_nan == end => Some(f64::NAN),
            _ => {
                let rest = Job { range: past_nan..end, ..job.clone() };
                Some(device.scan(&rest, ScanKind::Count)?.total.maxima[0])
            }
        };
        Ok(Self {
            first_mismatch: first(mismatch),
            first_non_finite: [actual_non_finite, expected_non_finite].map(first),
            last_nan: past_nan.checked_sub(1),
            max_diff_after_nan,
            not_all_zero: [actual_nonzero > 0.0, expected_nonzero > 0.0],
        })
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.first_mismatch = earlier(self.first_mismatch, other.first_mismatch);
        self.last_nan = self.last_nan.max(other.last_nan);
        for side in 0..2 {
            self.first_non_finite[side] =
                earlier(self.first_non_finite[side], other.first_non_finite[side]);
            self.not_all_zero[side] |= other.not_all_zero[side];
        }
    }
}

/// The elements of one side that are NaN, or larger in magnitude than `limit`.
fn reject_above(block: &mut Block, side: usize, limit: f64) -> BitSet {
    match block.exact_lanes() {
        Some(working) => sweep!(block, working, pairs => lanes_above(pairs, side, limit)),
        None => block.reject_each(|a, e| [a, e][side].magnitude() <= limit),
    }
}

#[inline(always)]
fn lanes_above<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>, side: usize, limit: f64) -> BitSet {
    let limit = V::all(pairs.simd, limit);
    pairs.reject_unless(
        #[inline(always)]
        |a, e| if side == 0 { a } else { e }.abs().simd_le(limit),
    )
}

#[inline(always)]
fn reject_unequal<S: Simd, V: Lanes<S>>(pairs: Pairs<S, V>) -> BitSet {
    let rounder = Rounder::new(V::Element::FORMAT, Overflow::Infinity);
    pairs.reject_unless(
        #[inline(always)]
        |a, e| rounder.steps(a, e.abs(), e).simd_le(V::Element::bits(1)) & a.finite() & e.finite(),
    )
}

/// In upstream's running maximum, a NaN wipes out all that came before it.
pub(crate) struct MaxDiffAfter(pub usize);

impl Fold for MaxDiffAfter {
    type Summary = f64;

    fn start(&self) -> f64 {
        f64::NAN
    }

    fn add(&self, largest: &mut f64, block: &mut Block) -> ControlFlow<()> {
        let dtype = block.dtypes()[0];
        *largest = match (self.0 + 1).checked_sub(block.start()) {
            None => largest.max(Squares::of(block).max_diff),
            Some(skipped) => {
                let after = (skipped..block.len()).map(|k| block.values(k));
                after.map(|(a, e)| difference(dtype, a, e)[0]).fold(*largest, f64::max)
            }
        };
        ControlFlow::Continue(())
    }

    fn merge(&self, largest: &mut f64, other: f64) {
        *largest = largest.max(other);
    }
}

impl Pass for MaxDiffAfter {
    const ROUNDS: bool = false;

    sent_as_it_is!();

    fn remote(&self) -> RemotePass<impl Serialize> {
        RemotePass::<()>::MaxDiffAfter(self.0)
    }
}

impl Landmarks {
    pub(super) fn describe(
        &self,
        squares: &Squares,
        rms_tol: f64,
        tests_elements: bool,
        evidence: &Evidence,
        report: &mut CriterionReport,
    ) {
        let (pair, rms_error) = (evidence.pair, squares.rms_error(evidence.compared));
        let after = |nan| self.max_diff_after_nan.unwrap_or_else(|| pair.run(&MaxDiffAfter(nan)));
        let max_diff = self.last_nan.map_or(squares.max_diff, after);
        report.figures = Fields::default()
            .with("rms_error", (evidence.compared > 0).then_some(rms_error))
            .with("rms_tol", rms_tol)
            .with("max_diff", max_diff)
            .with("first_mismatch", self.first_mismatch)
            .with("not_close", tests_elements.then_some(evidence.rejected));
        let [rms_error, rms_tol, max_diff] =
            [rms_error, rms_tol, max_diff].map(|x| Brief(x.into(), 6));
        report.notes.push(format!(
            "rms_error is {rms_error} against rms_tol {rms_tol}; max_diff is {max_diff}"
        ));
        if evidence.rejected > 0 {
            let count = Count(evidence.rejected).of("element is", "elements are");
            report.notes.push(format!("{count} not close"));
        }
        for entry in pair.gather(self.first_mismatch.as_slice()) {
            let [a, e] = [entry.actual, entry.expected].map(|x| Shown(x, pair.dtypes()[0]));
            report.notes.push(format!("first mismatch at {}: {a} against {e}", entry.index));
        }
        (0..2).for_each(|side| self.describe_side(side, evidence, report));
    }

    fn describe_side(&self, side: usize, evidence: &Evidence, report: &mut CriterionReport) {
        let (name, pair) = (SIDES[side], evidence.pair);
        let (all_zero, non_finite) = (!self.not_all_zero[side], self.first_non_finite[side]);
        report.figures.set(["actual_all_zero", "expected_all_zero"][side], all_zero);
        report
            .figures
            .set(["actual_first_non_finite", "expected_first_non_finite"][side], non_finite);
        if all_zero && evidence.compared > 0 {
            report.notices.push(format!("{name} is all zeros"));
        }
        if let Some(index) = non_finite {
            let value = pair.gather_side(side, &[index], |value| value)[0];
            report.notes.push(format!("{name} is not finite at {index}: {value}"));
        }
        if !report.passed && evidence.compared < PRINTED_WHOLE {
            let all = pair.sample(PRINTED_WHOLE as usize).into_iter();
            let values: Vec<_> = all.map(|entry| [entry.actual, entry.expected][side]).collect();
            let texts: Vec<_> =
                values.iter().map(|&x| Shown(x, pair.dtypes()[side]).to_string()).collect();
            report.notes.push(format!("{name}: {}", texts.join(", ")));
            report.figures.set(name, values);
        }
    }
}
