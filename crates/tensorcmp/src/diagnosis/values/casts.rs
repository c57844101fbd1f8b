//! `signed_zero`, `flushed`, `wrapped`, `clamped` and `ties`: a cast with other rules for its special cases.

use super::super::{
    cause::{Cause, figure},
    sample::{Point, Sample},
};
use crate::{DType, dtype::FloatFormat, report::Shown};

const SIDES: [&str; 2] = ["actual", "expected"];

pub(crate) fn find(sample: &Sample) -> Option<Cause> {
    let differing: &Vec<_> = &sample.live().filter(|point| point.a != point.e).collect();
    if differing.is_empty() {
        return signed_zero(sample);
    }
    let on_side = |side| flushed(sample, side).or_else(|| wrapped(sample, differing, side));
    on_side(0)
        .or_else(|| on_side(1))
        .or_else(|| ties(sample, differing))
        .or_else(|| clamped(sample))
}

/// One side's value, and then the other's.
fn seen_from(side: usize, point: &Point) -> (f64, f64) {
    if side == 0 { (point.a, point.e) } else { (point.e, point.a) }
}

fn signed_zero(sample: &Sample) -> Option<Cause> {
    let differs =
        |p: &&Point| p.a == 0.0 && p.e == 0.0 && p.a.is_sign_negative() != p.e.is_sign_negative();
    let first = sample.selected().find(differs)?;
    let [own, other] = [first.a, first.e].map(|x| if x.is_sign_negative() { "-0" } else { "+0" });
    let text = format!(
        "the signs of zeros differ: actual has {own} where expected has {other}, as 0 - x and -x do, \
         and only a comparison of bits minds that"
    );
    Some(Cause::new("signed_zero", text, sample.as_is()))
}

fn flushed(sample: &Sample, side: usize) -> Option<Cause> {
    let stored = sample.input.pair.dtypes()[side].part();
    [stored, DType::F32, DType::F16].into_iter().find_map(|dtype| {
        let format = dtype.float_format().filter(|_| !stored.is_integer() && dtype.bits() <= stored.bits())?;
        let subnormals = format.min_positive()..format.min_normal();
        let is_subnormal = |x: f64| subnormals.contains(&x.abs());
        let is_lost = |point: &Point| matches!(seen_from(side, point), (0.0, other) if is_subnormal(other));
        let lost = sample.live().filter(|point| is_lost(point)).count();
        (lost >= 2 && !sample.live().any(|point| is_subnormal(seen_from(side, point).0))).then_some(())?;
        // Zeros in place of normal values too are a wider fault.
        let is_gone = |(own, other): (f64, f64)| own == 0.0 && other.abs() > 1.1 * format.min_normal();
        let rest = sample.without(is_lost);
        let fit = rest.as_is();
        (fit.left <= 2.0 * sample.model().rounding && !rest.live().any(|p| is_gone(seen_from(side, p)))).then_some(())?;
        let text = format!(
            "{} is zero wherever {} is below {}, the smallest normal {dtype}: subnormals were flushed to zero",
            SIDES[side],
            SIDES[1 - side],
            figure(format.min_normal(), 3)
        );
        Some(Cause::new("flushed", text, fit).with("side", SIDES[side].to_string()).with("dtype", dtype.to_string()))
    })
}

/// This side wraps round, where the other stops at the end of the range or is wider.
fn wrapped(sample: &Sample, differing: &[&Point], side: usize) -> Option<Cause> {
    let dtypes = sample.input.pair.dtypes();
    dtypes[side].is_integer().then_some(())?;
    let narrow = [
        DType::I4,
        DType::U4,
        DType::I8,
        DType::U8,
        DType::I16,
        DType::U16,
        DType::I32,
        DType::U32,
    ];
    [dtypes[side]].into_iter().chain(narrow).filter(|t| (2..=32).contains(&t.bits())).find_map(|dtype| {
        let span = (1_u64 << dtype.bits()) as f64;
        let low = if dtype.decode(dtype.trim(u128::MAX)).real() < 0.0 { -span / 2.0 } else { 0.0 };
        let high = low + span - 1.0;
        let is_beyond = |p: &&&Point| !(low - 0.5..=high + 0.5).contains(&seen_from(side, p).1);
        let is_wrapped = |p: &&Point| {
            let (own, other) = seen_from(side, p);
            let has_wrapped = ((other - own) / span).round() != 0.0 && (other - own + 1.0).rem_euclid(span) <= 2.0;
            // What has just left the range comes back at its far end.
            let is_lowest = other == low || other == -high;
            let has_saturated = other == high && own < high - 1.0 || is_lowest && own > other + 1.0;
            (low..=high).contains(&own) && (has_wrapped || has_saturated)
        };
        let wrong: Vec<_> = differing.iter().filter(|p| (p.a - p.e).abs() > 1.0).collect();
        let far = wrong.iter().filter(|p| (p.a - p.e).abs() > span / 2.0).count();
        (2 * far > wrong.len() && wrong.iter().all(|p| is_wrapped(p))).then_some(())?;
        let (own, other) = seen_from(side, wrong[0]);
        let there = if wrong.iter().any(is_beyond) { "is beyond its range" } else { "saturates" };
        let text = format!(
            "{} wraps round in {dtype} where {} {there}, so {other} became {own}: clamp before the cast",
            SIDES[side],
            SIDES[1 - side]
        );
        let rest = sample.without(|point| (point.a - point.e).abs() > 1.0).as_is();
        Some(Cause::new("wrapped", text, rest).with("side", SIDES[side].to_string()).with("dtype", dtype.to_string()))
    })
}

/// Actual stops at a limit that expected goes beyond.
fn clamped(sample: &Sample) -> Option<Cause> {
    let plain = || sample.live().filter(|point| !sample.input.is_mask(point.a));
    let ends = [f64::min, f64::max].map(|end| plain().map(|point| point.a).reduce(end));
    let [low, high] = [ends[0]?, ends[1]?];
    // Zeros in place of masks have a cause of their own.
    let is_held = |p: &Point| {
        (p.a != 0.0 || !sample.input.is_mask(p.e))
            && (p.a == low && p.e < low || p.a == high && p.e > high)
    };
    let held =
        || plain().filter(|point| is_held(point) && point.error.abs() > sample.model().epsilon);
    let first = held().next()?;
    let rest = sample.without(is_held);
    let is_all = rest.as_is().left <= sample.model().rounding
        && rest.largest_error() <= 2.0 * sample.model().limit;
    (is_all
        && held().count() >= 3
        && held().any(|point| point.e != first.e)
        && rest.live().count() >= 8)
        .then_some(())?;
    let limit = held().map(|point| point.a).reduce(f64::max)?;
    let shown = Shown(limit.into(), sample.input.pair.dtypes()[0]);
    let text = format!(
        "actual stops at {shown} where expected goes beyond it: it was clamped, or it saturated"
    );
    Some(Cause::new("clamped", text, rest.as_is()).with("limit", limit))
}

/// The place of a value on its type's number line, in steps. It is half-way between two for a tie.
fn steps(x: f64, format: Option<FloatFormat>) -> f64 {
    let Some(format) = format else { return x };
    let [below, above] =
        [f64::floor, f64::ceil].map(|to_integer| format.round_with(x.abs(), to_integer));
    let part = if above > below { (x.abs() - below) / (above - below) } else { 0.0 };
    (format.ordinal(below.min(format.max())) as f64 + part).copysign(x)
}

/// Rounding to even differs from any other rule only where that gives an odd result.
fn ties(sample: &Sample, differing: &[&Point]) -> Option<Cause> {
    const LEAST_TIES: usize = 10;
    let dtype = sample.input.pair.dtypes()[0].part();
    // Codes are often kept in a wide float.
    let format = dtype.float_format().filter(|_| dtype.bits() <= 16);
    (format.is_some() || sample.live().all(|point| point.a.fract() == 0.0)).then_some(())?;
    let mut ties = Vec::new();
    for point in differing {
        let (a, e) = (steps(point.a, format), steps(point.e, format));
        // An exact reference says what rounding to even would have made of it.
        let e = if e.fract() == 0.0 { e } else { e.round_ties_even() };
        match (a - e).abs() {
            0.0 => {}
            1.0 if matches!(steps(point.e, format).fract().abs(), 0.0 | 0.5) => ties.push([a, e]),
            _ => return None,
        }
    }
    // Zeros in the place of ones are one step off too.
    ties.iter().any(|tie| *tie != ties[0]).then_some(())?;
    let is_odd = |x: f64| x.rem_euclid(2.0) == 1.0;
    let side = (0..2)
        .find(|&side| ties.len() >= LEAST_TIES && ties.iter().all(|tie| is_odd(tie[side])))?;
    let all = |holds: fn(f64, f64) -> bool| ties.iter().all(|tie| holds(tie[side], tie[1 - side]));
    let rule = match () {
        () if all(|own, even| own.abs() > even.abs()) => "away from zero",
        () if all(|own, even| own.abs() < even.abs()) => "toward zero",
        () if all(|own, even| own > even) => "up",
        () if all(|own, even| own < even) => "down",
        () => return None,
    };
    let text = format!(
        "{} rounds ties {rule}, and {} to even: the values that differ are one step apart, and always odd in {0}",
        SIDES[side],
        SIDES[1 - side]
    );
    let fit = sample.fit(|_, point| point.live.then_some(point.a));
    Some(
        Cause::new("ties", text, fit)
            .with("side", SIDES[side].to_string())
            .with("rule", rule.to_string()),
    )
}
