//! `unwritten`: a part of actual still holds what the buffer was filled with.

use super::{
    super::{
        cause::{Cause, percent},
        input::median,
        sample::{Point, Sample},
    },
    Located, Place, Span, Wrongness, locate,
    words::Tiling,
};
use crate::{TensorReport, report::Shown};

pub(crate) fn find<'a>(
    sample: &Sample<'a>,
    fill: f64,
    report: &TensorReport,
) -> Option<(Located<'a>, Cause)> {
    let (input, model) = (sample.input, sample.model());
    // A quantiser rounds all small values to zero, wherever they are.
    let small = if model.is_quantized { input.scale } else { input.scale / 64.0 };
    let atol = model.limit * small + 2.0 * model.slack;
    let test = Wrongness::Beyond { rtol: model.limit.min(0.5), atol, fill: Some(fill) };
    let is_wrong = |point: &Point| test.holds(input, point);
    let is_filled = |p: &Point| p.a == fill || input.is_mask(p.a) && input.is_mask(p.e);
    let confirms = |place: &Place, inside: &Sample| {
        let wrong: Vec<_> = inside.points.iter().filter(|point| is_wrong(point)).collect();
        // Equal values can be right ones that share a fault. A lone zero is a sign only at the end.
        let telling = match fill {
            0.0 => wrong.len() > 1 || input.len >= 8 && place.contains(input, input.len - 1),
            _ => wrong.len() > 2 && wrong.iter().any(|point| point.e != wrong[0].e),
        };
        let is_unlikely =
            matches!(place, Place::Diagonal(_)) || place.is_scattered(input) && wrong.len() < 64;

        telling && !is_unlikely && inside.selected().all(is_filled)
    };
    let mut found = locate(sample, is_wrong, test, confirms)?;
    found.widen(|place, inside| {
        let mut others = sample.selected().filter(|point| point.a != fill);
        inside.selected().all(|point| point.a == fill)
            && !others.any(|point| place.contains(input, point.index))
    });
    let rest = sample.without(|point| found.place.contains(input, point.index)).as_is();

    let value = name_of(fill, sample);
    let is_whole = found.place.len(input) == input.len;
    let is_constant = report.metrics.is_some_and(|own| own.pearson.is_none());
    let is_certain = found.inside.points.len() >= found.place.len(input) || is_whole && is_constant;
    if is_whole && !is_certain {
        let text = format!(
            "nearly all of actual is {value}: most of it was not written, or a term is missing"
        );
        found.complete = false;
        let cause = found.attach(Cause::new("unwritten", text, rest).with("fill", fill));
        return Some((found, cause));
    }
    let is_plain = found.place.is_periodic() || [1, input.len].contains(&found.place.len(input));
    let all = if is_plain { "" } else { "all " };
    let meaning = match found.place.tiling(input) {
        _ if is_whole => "nothing was written".into(),
        Some(tiling @ Tiling::Partial(_)) => format!("{} was not written", tiling.words()),
        _ if is_tail(&found) => "the writing stopped early".into(),
        Some(tiling) => format!("a part {} was not written", tiling.words()),
        // The fault that is elsewhere too may be what gives these elements their value.
        None if rest.left > model.rounding => "that part may not have been written".into(),
        None => "that part was not written".to_string(),
    };
    let basis = if is_certain || !found.complete { "" } else { " (a sample of it was read)" };
    let text =
        format!("{} {} {all}{value} in actual: {meaning}{basis}", found.words(), found.verb());
    let cause = found.attach(Cause::new("unwritten", text, rest).with("fill", fill));
    Some((found, cause))
}

/// One value throughout, that is too near to expected's to stand out as a fill.
pub(crate) fn find_constant(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    let points: Vec<_> = sample.selected().collect();
    let fill = points.first()?.a;
    let is_constant = report.metrics?.pearson.is_none()
        && !report.non_finite?.any()
        && points.iter().all(|point| point.a == fill);
    let is_amid = points.iter().any(|p| p.e < fill) && points.iter().any(|p| p.e > fill);
    let fit = (is_constant && is_amid && points.len() >= 8).then(|| sample.as_is())?;
    let text = format!(
        "actual is {} everywhere, although expected varies: nothing was written, \
         or the result does not depend on the input",
        name_of(fill, sample)
    );
    let cause = Cause::new("unwritten", text, sample.without(|_| true).as_is());
    (fit.before > sample.model().rounding).then(|| cause.with("fill", fill).with("complete", true))
}

/// Long runs of a fill that make no one place, as scattered tiles and ragged tails do.
pub(crate) fn find_runs(sample: &Sample, fill: f64) -> Option<Cause> {
    const RUN_LEN: usize = 8;
    const PROBES: usize = 32;
    let input = Some(sample.input).filter(|input| input.parts == 1)?;
    let (filled, others): (Vec<&Point>, Vec<_>) = sample.live().partition(|point| point.a == fill);
    // A threshold, such as a ReLU, a clamp or an underflow, picks its elements by their values.
    let is_typical = |key: fn(f64) -> f64| {
        let middle = median(filled.iter().map(|point| key(point.e)).collect());
        let below = others.iter().filter(|point| Some(key(point.e)) < middle).count();
        (others.len() / 20 + 1..others.len() - others.len() / 20).contains(&below)
    };
    if filled.len() < PROBES || !is_typical(|e| e) || !is_typical(f64::abs) {
        return None;
    }
    let around = |k: usize| {
        let index = filled[k * filled.len() / PROBES].index;
        (0..2 * RUN_LEN - 1)
            .map(move |step| (index + step + 1).saturating_sub(RUN_LEN).min(input.len - 1))
    };
    let indices: Vec<_> = (0..PROBES).flat_map(around).collect();
    let (actual, expected) = (input.actual(&indices), input.expected(&indices));
    let is_lost: Vec<_> =
        actual.iter().zip(&expected).map(|(&a, &e)| a == fill && e != fill).collect();
    let has_run = |near: &&[bool]| near.windows(RUN_LEN).any(|run| run.iter().all(|&lost| lost));
    if is_lost.chunks(2 * RUN_LEN - 1).filter(has_run).count() < PROBES * 3 / 4 {
        return None;
    }
    let share = filled.len() as f64 / sample.selected().count() as f64;
    let text = format!(
        "judging by a sample, {} of actual is {}, in runs that make no one box: those parts were not written",
        percent(share),
        name_of(fill, sample)
    );
    let rest = sample.without(|point| point.a == fill).as_is();
    Some(Cause::new("unwritten", text, rest).with("fill", fill).with("complete", false))
}

fn name_of(fill: f64, sample: &Sample) -> String {
    match fill {
        0.0 => "zero".into(),
        _ => Shown(fill.into(), sample.input.pair.dtypes()[0]).to_string(),
    }
}

pub(super) fn is_tail(found: &Located) -> bool {
    let input = found.inside.input;
    found.place.contains(input, input.len - 1)
        && !matches!(found.place, Place::Diagonal(_))
        && found.place.spans().iter().all(|span| matches!(span, Span::Solid(_)))
}

/// The value that actual has in a good share of the sample's wrong elements.
pub(crate) fn likely_fill(sample: &Sample) -> Option<f64> {
    let (input, limit) = (sample.input, sample.model().limit);
    // A fill has nothing to do with expected, so it is far from it, if only in small rows.
    let is_far = |p: &&Point| match p.a {
        0.0 => sample.gap(p, p.e).abs() > limit / 4.0,
        a => a.is_finite() && !input.is_mask(a) && sample.gap(p, p.e).abs() > limit,
    };
    let mut values: Vec<_> =
        sample.points.iter().filter(is_far).map(|point| point.a + 0.0).collect();
    let wrong = values.len();
    values.truncate(4096);
    values.sort_unstable_by(f64::total_cmp);
    let commonest = values.chunk_by(|x, y| x == y).max_by_key(|run| (run.len(), run[0] == 0.0))?[0];
    let count = |fill: f64| sample.points.iter().filter(|p| p.a == fill && is_far(p)).count();
    // Beside another fault zeros are a small share, but then they fill whole lines of the sample.
    let zeros_stand_out =
        !sample.is_rectified() && count(0.0) >= 16 && !input.model.dtype.is_integer();
    match () {
        () if count(commonest) * 2 > wrong => Some(commonest),
        () if zeros_stand_out => Some(0.0),
        () => None,
    }
}
