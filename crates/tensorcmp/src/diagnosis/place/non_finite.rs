//! `non_finite`: NaNs and infinities, where they are, and whether they come of overflow.

use super::{
    super::{
        cause::{Cause, figure},
        sample::{Point, Sample},
    },
    Place, Wrongness, locate,
    unwritten::is_tail,
    words::Tiling,
};
use crate::{DType, NonFinite, report::Count};

/// For NaNs and infinities that the other side does not share.
pub(crate) fn find(sample: &Sample, counts: &NonFinite) -> Cause {
    let input = sample.input;
    let is_stray = |point: &Point| Wrongness::NonFinite.holds(input, point);
    let strays: Vec<_> = sample.points.iter().filter(|point| is_stray(point)).collect();
    let in_actual = strays.iter().filter(|point| !point.a.is_finite()).count() * 2 >= strays.len();
    let (side, other) = if in_actual { ("actual", "expected") } else { ("expected", "actual") };
    let sides: Vec<_> =
        strays.iter().map(|p| if in_actual { (p.a, p.e) } else { (p.e, p.a) }).collect();
    let kind = match sides.iter().filter(|(own, _)| own.is_nan()).count() {
        0 if sides.iter().all(|(own, _)| *own < 0.0) => "-Inf",
        0 => "Inf",
        nans if nans == sides.len() => "NaN",
        _ => "NaN or Inf",
    };

    let is_full = |place: &Place, inside: &Sample| {
        let strays = inside.points.iter().filter(|point| is_stray(point)).count();
        strays * 10 >= (strays + inside.live().count()) * 9 && !place.is_scattered(input)
    };
    let found = locate(sample, is_stray, Wrongness::NonFinite, is_full);
    let place = match (&found, strays.first()) {
        (Some(found), _) => format!(", namely {}", found.words()),
        (None, Some(point)) => {
            format!(", such as {:?}", input.pair.unravel(point.index / input.parts))
        }
        (None, None) => String::new(),
    };

    let dtype = input.pair.dtypes()[usize::from(!in_actual)];
    let overflow = overflow(sample, &sides, dtype, other);
    let all = |holds: fn(f64, f64) -> bool| sides.iter().all(|&(own, other)| holds(own, other));
    let tiling = found.as_ref().and_then(|found| found.place.tiling(input));
    let is_poison = in_actual
        && kind == "NaN"
        && found.as_ref().is_some_and(|found| {
            matches!(tiling, Some(Tiling::Partial(_)))
                || is_tail(found) && found.place.share(input) < 1.0
        });
    let meaning = match &overflow {
        _ if kind == "-Inf" && sides.iter().all(|&(_, other)| input.is_mask(other)) => {
            format!(
                ": {other} has a finite mask there, so the two only spell their masks differently"
            )
        }
        _ if all(|own, other| own == -other) => {
            format!(": {other} is infinite there too, with the other sign")
        }
        Some(overflow) => format!(": {overflow}"),
        None if kind == "-Inf" => format!(": {side} masks what {other} does not, or takes log 0"),
        None if all(|_, other| other == f64::NEG_INFINITY) => {
            format!(": {other} is -Inf there, so look for Inf - Inf or 0 * Inf at the mask")
        }
        None if all(|own, other| own.is_nan() && other == 0.0) => {
            format!(": {other} is zero there, so look for 0 / 0, as in a row that is all masked")
        }
        None if all(|_, other| other.is_finite()) => {
            format!(": {other} is of ordinary size there, so the result itself does not overflow")
        }
        None => String::new(),
    };
    let count = Count(counts.unmatched).of("element", "elements");
    let text = format!("{side} alone is {kind} at {count}{place}{meaning}");
    let mut cause = Cause::new("non_finite", text, sample.as_is())
        .with("side", side.to_string())
        .with("count", counts.unmatched)
        .with("overflow", overflow.is_some());
    if let Some(found) = &found {
        cause = found.attach(cause);
        if is_poison {
            let text = format!(
                "if the buffer was filled with NaN, {} {} not written",
                found.words(),
                found.verb()
            );
            let unwritten = Cause::new("unwritten", text, cause.fit).with("fill", f64::NAN);
            cause.companion = Some(Box::new(found.attach(unwritten)));
        }
    }
    cause
}

/// `sides` has each stray with its counterpart, and `dtype` is the type of the strays.
fn overflow(sample: &Sample, sides: &[(f64, f64)], dtype: DType, other: &str) -> Option<String> {
    let sizes = sides.iter().map(|(_, other)| other.abs()).filter(|size| size.is_finite());
    let least = sizes.reduce(f64::min)?;
    let largest_of =
        |dtype: DType| dtype.float_format().map_or(f64::INFINITY, |format| format.max());
    let (size, top) = (figure(least, 3), figure(largest_of(dtype), 5));
    if least >= 0.98 * largest_of(dtype) {
        return Some(format!("{other} is {size} or more there, which overflows {dtype} at {top}"));
    }
    let plain = sample.live().filter(|point| !sample.input.is_mask(point.e));
    let (above, all) =
        plain.fold((0, 0), |(n, all), p| (n + usize::from(p.e.abs() > 1.02 * least), all + 1));
    if above > 0 || all < 16 || least <= 2.0 * sample.input.scale {
        return None;
    }
    Some(match least / largest_of(DType::F16) {
        0.98..2.0 => format!("{other} is {size} or more there, so an f16 on the way overflows"),
        _ => format!("{other} is largest there, from {size} up, so something on the way overflows"),
    })
}

/// For a failure in which both sides have their NaNs and infinities in the same places.
pub(crate) fn shared(sample: &Sample, counts: &NonFinite, rule: &str) -> Cause {
    let (kind, count, remedy) = match counts.actual_nan {
        0 => ("infinite", counts.actual_inf, ""),
        nans => ("NaN", nans, " (see equal_nan, if that is meant)"),
    };
    let places = Count(count).of("place", "places");
    let text = format!("both sides are {kind} in the same {places}, which {rule} rejects{remedy}");
    Cause::new("non_finite", text, sample.as_is())
        .with("side", "both".to_string())
        .with("count", count)
}
