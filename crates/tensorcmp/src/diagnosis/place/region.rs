//! `region` and `periodic`: the errors keep to one place.

use super::{
    super::{
        cause::{Cause, figure, percent},
        input::median,
        sample::{Fit, Point, Sample},
    },
    Located, Place, Wrongness, locate, masked,
    words::Tiling,
};

/// The place, and the error outside it.
pub(crate) fn find<'a>(sample: &Sample<'a>) -> Option<(Located<'a>, Fit)> {
    let (input, model, threshold) = (sample.input, sample.model(), sample.threshold());
    let is_wrong = |point: &Point| point.error.abs() > threshold;
    let share_wrong = |sample: &Sample| {
        sample.live().filter(|point| is_wrong(point)).count() as f64 / sample.live().count() as f64
    };
    if share_wrong(sample) > 0.9 || input.len < 8 {
        return None;
    }
    let outside = |place: &Place| sample.as_is_where(|p| !place.contains(input, p.index));
    let worst_stray = model.limit.max(2.0 * threshold);
    let confirms = |place: &Place, inside: &Sample| {
        let (rest, within) = (outside(place), inside.as_is());
        let contrast = if rest.left <= model.rounding { 3.0 } else { 10.0 };
        let is_plain_box = matches!(place, Place::Box(_)) && place.len(input) >= 64;
        let is_full = share_wrong(inside)
            > if is_plain_box && !place.is_scattered(input) { 0.12 } else { 0.55 };
        place.share(input) <= 0.9
            && rest.freedom >= 4.0
            && sample.live().all(|p| p.error.abs() <= worst_stray || place.contains(input, p.index))
            && within.left >= contrast * rest.left
            && is_full
            && !(input.axes().count() == 1 && place.is_scattered(input))
    };
    let found = locate(sample, is_wrong, test_like(sample, threshold), confirms)?;
    let rest = outside(&found.place);
    Some((found, rest))
}

/// A test that needs no local scale, and agrees with `threshold` on the sample as far as it can.
fn test_like(sample: &Sample, threshold: f64) -> Wrongness {
    let excess = |p: &Point| (p.a - p.e).abs() - threshold * p.a.abs().max(p.e.abs());
    let (wrong, right): (Vec<&Point>, _) = sample.live().partition(|p| p.error.abs() > threshold);
    let noise = right.into_iter().map(excess).fold(0.0, f64::max);
    let fault = median(wrong.into_iter().map(excess).collect()).unwrap_or(0.0);
    let usual = threshold * sample.input.scale;
    let atol = (2.0 * noise).min(fault / 2.0).max(usual.min(fault / 8.0)).max(usual / 32.0);
    Wrongness::Beyond { rtol: threshold, atol: atol + 2.0 * sample.model().slack, fill: None }
}

pub(crate) fn cause(found: &Located, rest: Fit) -> Cause {
    let (input, place) = (found.inside.input, &found.place);
    let tiling = match place.tiling(input) {
        Some(tiling @ Tiling::Partial(_)) => format!(", which is {}", tiling.words()),
        Some(tiling) => format!(", {}", tiling.words()),
        None => String::new(),
    };
    let rel_l2 = figure(found.inside.as_is().rel_l2, 2);
    let all = |holds: &dyn Fn(&Point) -> bool| found.inside.live().all(holds);
    let inside = match () {
        () if all(&|p| input.is_mask(p.a)) => "actual is masked and expected is not".into(),
        () if all(&|p| input.is_mask(p.e)) => "expected is masked and actual is not".into(),
        () if all(&|p| p.e == 0.0) => "expected is zero".into(),
        () => masked::shares(&found.inside, "it").unwrap_or_else(|| format!("rel_l2 is {rel_l2}")),
    };
    let (words, share) = (found.words(), percent(place.share(input)));
    let errors = if rest.left > input.model.rounding { "worst errors" } else { "errors" };
    let text = format!(
        "the {errors} are confined to {words}{tiling}: in that {share} of the tensor, {inside}"
    );
    let code = if place.is_periodic() { "periodic" } else { "region" };
    found.attach(Cause::new(code, text, rest).with("rel_l2_inside", rel_l2))
}
