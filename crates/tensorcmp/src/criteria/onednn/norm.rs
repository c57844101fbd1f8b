//! Norm mode: the L2 norm of the difference against that of the reference.

use serde::{Deserialize, Serialize};

use super::{OnednnElement, conversion::Conversion};
use crate::{
    CriterionReport, Fields,
    backend::Judgement,
    criteria::parts::Depth,
    report::Brief,
    scan::{Block, sweep},
    simd::*,
};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Series {
    l1: f64,
    /// Each square is taken in f32.
    squares: f64,
    /// Passes over NaN.
    largest: f32,
}

impl Series {
    fn norms(&self) -> [f64; 3] {
        [self.l1, self.squares.sqrt(), self.largest.into()]
    }

    fn merge(&mut self, other: &Self) {
        self.l1 += other.l1;
        self.squares += other.squares;
        self.largest = self.largest.max(other.largest);
    }
}

/// The verdict pass fills in only the squares of `exp` and `diff`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Norms {
    exp: Series,
    got: Series,
    diff: Series,
    max_rel: f32,
}

fn ratio(diff: f64, exp: f64) -> f32 {
    match (diff, exp) {
        (0.0, 0.0) => 0.0,
        (_, 0.0) => f32::INFINITY,
        _ => (diff / exp) as f32,
    }
}

impl From<&Judgement> for Norms {
    fn from(Judgement { sums, maxima, .. }: &Judgement) -> Self {
        let series = |k| Series { l1: sums[k], squares: sums[3 + k], largest: maxima[k] as f32 };
        let [exp, got, diff] = [0, 1, 2].map(series);
        Self { exp, got, diff, max_rel: maxima[3] as f32 }
    }
}

impl Norms {
    pub(super) fn of(block: &mut Block, conversion: &Conversion, depth: Depth) -> Self {
        if block.has_lanes() {
            return match depth {
                Depth::Verdict | Depth::Assertion => {
                    sweep!(block, f32, pairs => conversion.specialised(#[inline(always)] |conversion| Self::for_verdict(pairs, conversion)))
                }
                Depth::Report => {
                    sweep!(block, f32, pairs => Self::of_lanes::<_, true>(pairs, *conversion, true))
                }
            };
        }
        let series = |x: f32| Series {
            l1: x.abs().into(),
            squares: conversion.flush(x * x).into(),
            largest: x.abs(),
        };
        let mut norms = Self::default();
        for element in block.selected_values().map(|(a, e)| conversion.element(0, a, e)) {
            let OnednnElement { exp, got, diff, rel, .. } = element;
            if !(exp.is_infinite() || conversion.is_exempt(&element)) {
                norms.merge(&Self {
                    exp: series(exp),
                    got: series(got),
                    diff: series(diff),
                    max_rel: rel,
                });
            }
        }
        norms
    }

    /// A float is skipped only opposite an infinity, which would show in the sum.
    #[inline(always)]
    fn for_verdict<S: Simd>(pairs: Pairs<S, S::f32s>, conversion: Conversion) -> Self {
        let norms = Self::of_lanes::<_, false>(pairs, conversion, conversion.is_integer());
        if norms.exp.squares.is_finite() {
            norms
        } else {
            Self::of_lanes::<_, false>(pairs, conversion, true)
        }
    }

    #[inline(always)]
    fn of_lanes<S: Simd, const EVERYTHING: bool>(
        pairs: Pairs<S, S::f32s>,
        conversion: Conversion,
        skips: bool,
    ) -> Self {
        let (zero, wide_zero) = (S::f32s::splat(pairs.simd, 0.0), S::f64s::splat(pairs.simd, 0.0));
        let (mut l1, mut squares, mut largest, mut max_rel) =
            ([wide_zero; 3], [wide_zero; 3], [zero; 3], zero);
        pairs.for_each(
            #[inline(always)]
            |a, e| {
                let lanes = conversion.elements(a, e);
                let kept = !if conversion.is_integer() {
                    conversion.exempt_lanes(&lanes)
                } else {
                    lanes.exp.abs().simd_eq(f32::INFINITY)
                };
                let series = [lanes.exp, lanes.diff, lanes.got];
                for k in 0..if EVERYTHING { 3 } else { 2 } {
                    let x = if skips { series[k].or_zero(kept) } else { series[k] };
                    squares[k] += conversion.flush_lanes(x * x).widened_sum();
                    if EVERYTHING {
                        l1[k] += x.abs().widened_sum();
                        largest[k] = largest[k].raised_to(x.abs());
                    }
                }
                if EVERYTHING {
                    max_rel = max_rel.raised_to(conversion.rel_lanes(&lanes).or_zero(kept));
                }
            },
        );
        let mut series = [Series::default(); 3];
        for k in 0..3 {
            series[k] = Series {
                l1: l1[k].reduce_sum(),
                squares: squares[k].reduce_sum(),
                largest: largest[k].reduce_max(),
            };
        }
        let [exp, diff, got] = series;
        Self { exp, got, diff, max_rel: max_rel.reduce_max() }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.exp.merge(&other.exp);
        self.got.merge(&other.got);
        self.diff.merge(&other.diff);
        self.max_rel = self.max_rel.max(other.max_rel);
    }

    pub(super) fn rel_l2(&self) -> f32 {
        ratio(self.diff.squares.sqrt(), self.exp.squares.sqrt())
    }

    pub(super) fn describe(&self, compared: u64, report: &mut CriterionReport) {
        const KEYS: [[&str; 4]; 3] = [
            ["rel_l1", "l1_expected", "l1_actual", "l1_diff"],
            ["rel_l2", "l2_expected", "l2_actual", "l2_diff"],
            ["rel_linf", "linf_expected", "linf_actual", "linf_diff"],
        ];
        report.figures = Fields::default()
            .with("errors", u64::from(!report.passed))
            .with("total", compared.min(1))
            .with("max_rel", self.max_rel);
        for (norm, keys) in KEYS.into_iter().enumerate() {
            let [exp, got, diff] =
                [self.exp, self.got, self.diff].map(|series| series.norms()[norm]);
            let mut figures = Vec::new();
            for (key, value) in keys.into_iter().zip([ratio(diff, exp).into(), exp, got, diff]) {
                report.figures.set(key, value);
                figures.push(format!("{key} {}", Brief(value.into(), 4)));
            }
            report.notes.push(figures.join(", "));
        }
        report.notes.push(format!("max_rel {}", Brief(self.max_rel.into(), 4)));
    }
}
