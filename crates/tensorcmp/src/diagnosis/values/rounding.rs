//! `low_precision` and `noise`: errors with no structure, told apart by their size.

use std::ops::Range;

use super::{
    super::{
        cause::{Cause, figure},
        codes::holds,
        input::median,
        lean::Lean,
        rounding_model::RoundingModel,
        sample::{Fit, Sample},
    },
    affine::{Affine, near_one},
};
use crate::DType;

/// Narrowest first.
const NARROW_TYPES: [DType; 6] =
    [DType::F8E5M2, DType::F8E4M3Fn, DType::Bf16, DType::F16, DType::Tf32, DType::F32];

/// A sum that is kept in a narrow type has a [`growth`] of about 2.5. Rounding that has come through
/// earlier layers has from 1 to 1.7.
const SUMS_GROWTH: f64 = 2.0;

/// A type narrower than `declared` that holds all of these values, too many for that to be chance.
pub(crate) fn narrower_type(
    values: impl Iterator<Item = f64> + Clone,
    declared: DType,
) -> Option<DType> {
    let digits = |dtype: DType| dtype.float_format().map(|format| format.mantissa_bits);
    let declared = digits(declared)?;
    let values = values.filter(|x| x.is_finite() && *x != 0.0);
    let is_narrower = |dtype: &DType| digits(*dtype).is_some_and(|digits| digits + 3 <= declared);
    let dtype = NARROW_TYPES
        .into_iter()
        .filter(is_narrower)
        .find(|&t| values.clone().all(|x| holds(t, x)))?;
    let mut distinct: Vec<_> = values.take(256).map(f64::to_bits).collect();
    distinct.sort_unstable();
    distinct.dedup();
    (distinct.len() >= 4).then_some(dtype)
}

/// One side has only the values of a narrower type than the other, and than its own.
pub(crate) fn narrowed_side(sample: &Sample) -> Option<(usize, DType)> {
    let input = sample.input;
    let values =
        |side: usize| sample.live().map(move |p| [p.a, p.e][side]).filter(|&x| !input.is_mask(x));
    (0..2).find_map(|side| {
        let dtype = narrower_type(values(side), input.model.dtype)?;
        let others = values(1 - side).take(256);
        let is_alone = others.clone().filter(|&x| !holds(dtype, x)).count() * 2 > others.count();
        // A reference may well be narrow and exact, with a small factor or term as the fault.
        let is_innocent = || {
            side == 1
                && Affine::new(sample).best().is_some_and(|cause| cause.fit.share_left() < 0.2)
        };
        (is_alone && !is_innocent()).then_some((side, dtype))
    })
}

/// `low_precision`, by the values themselves. The sample's model is that of the narrow type.
pub(crate) fn by_values(sample: &Sample, side: usize, dtype: DType) -> Cause {
    let (name, declared) = (["actual", "expected"][side], sample.input.pair.dtypes()[side]);
    let round = |x: f64| dtype.float_format().map_or(x, |format| format.round(x));
    let fit = sample
        .fit(|_, p| p.live.then(|| if side == 0 { round(p.e) } else { p.a + (p.e - round(p.a)) }));
    let text = format!(
        "{name} is {declared}, but every value sampled fits in {dtype}, \
         so it has been through that type"
    );
    Cause::new("low_precision", text, fit)
        .with("dtype", dtype.to_string())
        .with("side", name.to_string())
}

/// What an error is like that no cause accounts for.
pub(crate) struct Texture {
    fit: Fit,
    /// The share of its energy that the best factors or terms take out.
    affine_share: f64,
    /// The share that is a smooth function of expected, as an approximation's error is.
    smooth_share: f64,
    /// Most errors have one sign, or point one way from zero.
    leans: bool,
    /// Most elements have a fair part of it.
    is_widespread: bool,
    largest: f64,
    /// See [`growth`].
    growth: f64,
    /// The one factor that fits best, and what it leaves.
    overall: (f64, Fit),
}

impl Texture {
    pub(crate) fn of(
        sample: &Sample,
        affine: &Affine,
        affine_share: f64,
        smooth_share: f64,
    ) -> Self {
        let fit = sample.as_is();
        let errors = sample.live().map(|p| (p.a - p.e).abs() / p.a.abs().max(p.e.abs()));
        Self {
            fit,
            affine_share,
            smooth_share,
            leans: Lean::of(sample).is_some(),
            is_widespread: median(errors.collect())
                .is_some_and(|typical| typical * 8.0 >= fit.before)
                && is_even(sample, fit.before),
            largest: sample.largest_error(),
            growth: growth(sample),
            overall: affine.overall_factor(),
        }
    }

    /// `noise`, if rounding explains it.
    pub(crate) fn noise(&self, sample: &Sample) -> Option<Cause> {
        let (model, Fit { before, rel_l2, .. }) = (sample.model(), self.fit);
        let is_shapeless =
            before <= model.faint || self.affine_share < 0.5 && self.smooth_share < 0.25;
        let is_summed_narrowly = model.dtype.bits() == 16
            && self.growth >= SUMS_GROWTH
            && before > 0.75 * model.rounding;
        if self.leans && before > model.epsilon / 2.0 || is_summed_narrowly {
            return None;
        }
        // Long sums, and values rounded on the way, wander further than `auto` allows.
        let [room, room_for_one] = match self.is_widespread {
            true if model.is_wide() => [3.0, 3.0],
            true if model.dtype.bits() > 8 => [1.5, 2.5],
            _ => [1.0, 1.0],
        };
        let is_small =
            before <= room * model.rounding && self.largest <= room_for_one * model.limit;
        // In f16, errors of this size could as well be those of bf16 inputs.
        let is_inherited = model.dtype == DType::Bf16
            && self.is_widespread
            && self.growth < SUMS_GROWTH
            && before <= 3.0 * model.rounding
            && self.largest <= 4.0 * model.limit;
        let size = match () {
            () if !rel_l2.is_finite() => return None,
            () if before > 0.0 && is_small && is_shapeless && model.slack > 0.0 => {
                format!("rel_l2 is {}, which {} rounding explains", figure(rel_l2, 2), model.dtype)
            }
            () if before > 0.0 && is_inherited && is_shapeless => format!(
                "rel_l2 is {}, which bf16 rounding explains if several layers came before",
                figure(rel_l2, 2)
            ),
            () if is_off_by_one(sample) => "none is more than 1, which rounding explains".into(),
            () => return None,
        };
        // Beyond the rounding of one sound kernel, noise is only the likeliest account.
        let advice = match before > model.rounding && !model.dtype.is_integer() {
            true => "the tolerance may be too tight, though a faint fault can look the same",
            false => "the tolerance is too tight",
        };
        let text = format!("the errors show no pattern, and {size}: {advice}");
        Some(Cause::new("noise", text, self.fit).with("dtype", model.dtype.to_string()))
    }

    /// `low_precision`, by the size of the errors.
    pub(crate) fn low_precision(&self, sample: &Sample) -> Option<Cause> {
        let (model, Fit { before, rel_l2, freedom, .. }) = (sample.model(), self.fit);
        let (factor, unbiased) = self.overall;
        // Inputs that are cut short, as tensor cores do for tf32, shrink every product a little.
        let is_shrunk = factor < 1.0
            && (0.2..0.8).contains(&unbiased.share_left())
            && 1.0 - self.affine_share > 0.6 * unbiased.share_left().powi(2);
        let is_shapeless =
            is_shrunk && model.is_wide() || self.affine_share < 0.8 && self.smooth_share < 0.25;
        if !(is_shapeless
            && self.is_widespread
            && freedom >= 32.0
            && before > 0.75 * model.rounding)
            || self.leans && !is_shrunk
            || model.dtype.is_integer()
        {
            return None;
        }
        let rms = |dtype: DType| before / RoundingModel::of_one(dtype).epsilon;
        let (dtype, story) = match model.dtype {
            DType::F64 if (0.02..100.0).contains(&rms(DType::F32)) => {
                (DType::F32, "those of f32".into())
            }
            _ if model.is_wide() && (0.02..0.85).contains(&rms(DType::F16)) => {
                (DType::Tf32, "those of tf32 or f16".into())
            }
            own if own != DType::Bf16
                && model.epsilon < 1e-3
                && (0.1..1.2).contains(&rms(DType::Bf16)) =>
            {
                (DType::Bf16, "those of bf16, or of sums kept in f16".into())
            }
            DType::F16 | DType::Bf16 if rms(model.dtype) < 4.0 && self.growth >= SUMS_GROWTH => {
                (model.dtype, format!("those of sums kept in {}", model.dtype))
            }
            _ => return None,
        };
        let story: String = story;
        let bias = match is_shrunk {
            true => format!(
                ", and a factor of {} suggests inputs cut short, not rounded",
                near_one(factor)
            ),
            false => String::new(),
        };
        // A few large values with little error can hide the others' from rel_l2.
        let (measure, size) =
            if rel_l2 > before { ("rel_l2", rel_l2) } else { ("a typical value's error", before) };
        let text = format!(
            "the errors are {story}: they are all over the sample, but {measure} is {}, \
             where one rounding to {} leaves {}{bias}",
            figure(size, 2),
            model.dtype,
            figure(0.21 * model.epsilon, 2)
        );
        Some(Cause::new("low_precision", text, self.fit).with("dtype", dtype.to_string()))
    }
}

/// How many times larger the errors of large values are than those of small ones. NaN if there
/// are not both.
fn growth(sample: &Sample) -> f64 {
    let mean_error = |sizes: Range<f64>| {
        let points = sample.live().filter(|point| sizes.contains(&(point.e.abs() / point.floor)));
        let errors = points.map(|point| (point.a - point.e).abs() / point.floor);
        let (sum, count) =
            errors.fold((0.0, 0.0), |(sum, count), error| (sum + error, count + 1.0));
        sum / count
    };
    mean_error(1.5..f64::INFINITY) / mean_error(0.0..0.5)
}

/// Quantised outputs that fell on the other side of a rounding boundary.
fn is_off_by_one(sample: &Sample) -> bool {
    let count = |step: f64| sample.live().filter(|point| point.a - point.e == step).count();
    let (up, down, all) = (count(1.0), count(-1.0), sample.live().count());
    sample.input.pair.dtypes().iter().all(|dtype| dtype.is_integer() && dtype.bits() == 8)
        && sample.input.scale >= 4.0
        && up + down + count(0.0) == all
        && up.min(down) * 3 >= up.max(down).max(6)
        && (up + down) * 4 <= all
}

/// Whether a typical index of each axis has about its share of an error of this RMS.
fn is_even(sample: &Sample, rms: f64) -> bool {
    let mut stride = sample.points.len();
    sample.dims.iter().all(|&dim| {
        stride /= dim;
        let mut lines = vec![[0.0; 2]; dim];
        for (points, line) in sample.points.chunks(stride).zip((0..dim).cycle()) {
            for point in points.iter().filter(|point| point.live) {
                lines[line] = [lines[line][0] + point.error.powi(2), lines[line][1] + 1.0];
            }
        }
        let means =
            lines.into_iter().filter(|[_, count]| *count >= 16.0).map(|[sum, count]| sum / count);
        median(means.collect()).is_none_or(|typical| 4.0 * typical >= rms * rms)
    })
}
