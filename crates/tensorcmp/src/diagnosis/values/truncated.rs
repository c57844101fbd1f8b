//! `truncated`: actual was rounded toward zero, not to nearest.

use super::super::{
    cause::{Cause, figure, percent},
    sample::Sample,
};
use crate::{
    DType,
    dtype::{exponent_of, pow2},
};

/// One value's error, in steps of the type; negative toward zero.
struct Step {
    error: f64,
    /// Where expected lies in its binade, from 1 to 2.
    mantissa: f64,
    expected: f64,
}

/// The errors of the values that are right to within a few steps, and how many others there are.
fn steps(sample: &Sample, dtype: DType) -> (Vec<Step>, usize) {
    let plain = || sample.live().filter(|p| p.e != 0.0 && !sample.input.is_mask(p.e));
    let step_of = step_in(dtype);
    let step = |a: f64, e: f64| {
        let size = step_of(e);
        let mantissa = e.abs() / if dtype.is_integer() { sample.input.scale } else { binade(e) };
        // Rounding to nearest also takes everything below half a step to zero.
        let error = (a * e.signum() - e.abs()) / size;
        (error.abs() <= 2.5 && e.abs() >= size).then_some(Step { error, mantissa, expected: e })
    };
    let steps: Vec<_> = plain().filter_map(|point| step(point.a, point.e)).collect();
    let others = plain().count() - steps.len();
    (steps, others)
}

/// Whether a small sample leaves room for truncation, so that a larger one is worth reading.
pub(crate) fn is_possible(sample: &Sample, dtype: DType) -> bool {
    let (steps, others) = steps(sample, dtype);
    steps.len() + others < 32 || 2 * steps.len() >= others && mean(steps.iter()) < -0.2
}

fn mean<'a>(steps: impl Iterator<Item = &'a Step>) -> f64 {
    let (sum, count) = steps.fold((0.0, 0.0), |(sum, count), step| (sum + step.error, count + 1.0));
    sum / count
}

/// `dtype` is the narrowest type that holds actual's values.
pub(crate) fn find(sample: &Sample, dtype: DType) -> Option<Cause> {
    let (mut steps, others) = steps(sample, dtype);
    let all = steps.len();
    // Every kind of truncation below moves this many values toward zero, and more.
    let count = |sign: f64| steps.iter().filter(|step| sign * step.error > 0.0).count();
    if others > all || count(-1.0) < 16.max(3 * count(1.0)) {
        return None;
    }
    // One value, rounded down a thousand times, is one piece of evidence.
    steps.sort_unstable_by(|x, y| x.expected.total_cmp(&y.expected));
    let inexact = || steps.iter().filter(|step| step.error != 0.0);
    let distinct = steps
        .chunk_by(|x, y| x.expected == y.expected)
        .filter(|run| run.iter().any(|step| step.error != 0.0))
        .count();
    let share = |holds: &dyn Fn(f64) -> bool| {
        inexact().filter(|step| holds(step.error)).count() as f64 / inexact().count() as f64
    };
    let (toward_zero, average) = (share(&|error| error < 0.0), mean(steps.iter()));
    let on_grid = steps.iter().all(|step| step.error.fract() == 0.0);
    let least_distinct = if dtype.bits() <= 8 && on_grid { 6 } else { 20 };
    if distinct < least_distinct || inexact().count() < 20 {
        return None;
    }

    // A factor just below 1 also moves values toward zero, but large mantissas by more steps.
    let middle = if dtype.is_integer() { 1.0 } else { std::f64::consts::SQRT_2 };
    let half = |upper: bool| steps.iter().filter(move |step| (step.mantissa > middle) == upper);
    let [lower, upper] = [false, true].map(|upper| mean(half(upper)));
    let fewer = half(false).count().min(half(true).count()) as f64;
    let is_level = fewer >= 300.0 && (upper - lower).abs() < 0.085;
    let centred = (average + 0.5).abs() < 0.1 + 1.0 / (all as f64).sqrt();
    let is_exact = !on_grid && share(&|error| -1.0 < error && error < 0.0) >= 0.99;
    let is_truncated = match () {
        // Sums of a few short values are often exact, which draws the mean toward zero.
        () if is_exact => {
            mean(inexact()) < -0.3
                && (is_level || fewer < 300.0 || share(&|error| error < -0.5) > 0.25)
        }
        () if on_grid && fewer < 300.0 => {
            centred && toward_zero == 1.0 && share(&|error| error < -1.0) == 0.0
        }
        () => centred && is_level && toward_zero >= 0.8,
    };
    let text = format!(
        "actual was rounded toward zero and not to nearest, into {dtype}: of the values that \
         differ, {} are nearer to zero than expected, where half should be",
        percent(toward_zero)
    );
    is_truncated.then(|| {
        // If expected was rounded too, either of two neighbours may be the truncated value.
        let chopped = |a: f64, e: f64| match dtype.float_format() {
            _ if on_grid && a.abs() < e.abs() && (a - e).abs() <= step_in(dtype)(e) => a,
            Some(format) => format.round_with(e, f64::trunc),
            None => e.trunc(),
        };
        let fit = sample.fit(|_, point| point.live.then(|| chopped(point.a, point.e)));
        Cause::new("truncated", text, fit)
            .with("dtype", dtype.to_string())
            .with("toward_zero", figure(toward_zero, 3))
    })
}

fn binade(x: f64) -> f64 {
    pow2(exponent_of(x).clamp(-1022, 1023))
}

/// From a value to the step of a type there.
fn step_in(dtype: DType) -> impl Fn(f64) -> f64 {
    let format = dtype.float_format().map(|format| [format.min_normal(), format.epsilon()]);
    move |x| format.map_or(1.0, |[least, epsilon]| binade(x).max(least) * epsilon)
}
