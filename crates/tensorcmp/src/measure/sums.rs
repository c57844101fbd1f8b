//! A block's sums, accurate at any magnitude.
//!
//! Each side is summed about an origin near its mean, so that a small spread survives a large
//! mean, and in a unit near its largest value, so that squares stay in range.

use super::{
    moments::{ErrorSums, Series, Spread},
    wide::Wide,
};
use crate::{
    Value,
    dtype::{FloatFormat, exponent_of, hypot, pow2},
    scan::{Block, Working, sweep},
    simd::*,
};

/// A lane adds this many terms before moving to f64, which bounds its error by about 5e-7.
const TERMS_PER_LANE: usize = 16;

/// For a sum that has no gaps, and so does not ask which elements are present.
const NONE: &BitSet = &BitSet { words: [0; _] };

/// Each unit is the exponent of a power of two.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub origins: [f64; 2],
    pub units: [i32; 2],
    pub error_unit: i32,
}

/// With x, y and d for actual, expected and their difference in a [`Units`].
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub x: f64,
    pub y: f64,
    pub xx: f64,
    pub yy: f64,
    pub xy: f64,
    pub d: f64,
    pub dd: f64,
    /// The largest `|a − e|` and `|a − e| / |e|`, in no frame.
    pub largest: [f64; 2],
}

/// What a sweep finds in a block's finite pairs.
pub(super) struct Summed {
    pub errors: ErrorSums,
    pub spread: Spread,
    pub largest_error: f64,
    pub largest_ratio: f64,
}

/// Values of a comfortable size keep a unit of 1, which keeps [`Wide`] on its quick path.
fn unit_for(size: f64, lanes: FloatFormat) -> i32 {
    let exponent = exponent_of(size);
    if size == 0.0 || exponent.abs() < 24 {
        0
    } else {
        exponent.clamp(1 - lanes.bias, lanes.bias - 1)
    }
}

impl Units {
    pub(super) const PLAIN: Self = Self { origins: [0.0; 2], units: [0; 2], error_unit: 0 };

    fn new(origins: [f64; 2], sizes: [f64; 2], error: f64, lanes: FloatFormat) -> Self {
        // Rounding errors can carry the mean of a type's largest values out of its range.
        let in_range = |x: f64| if x.is_finite() { x } else { lanes.max().copysign(x) };
        let origins = origins.map(|origin| in_range(lanes.round(origin)));
        let units = [0, 1].map(|side| unit_for(sizes[side].max(origins[side].abs()), lanes));
        Self { origins, units, error_unit: unit_for(error, lanes) }
    }

    pub(super) fn summed(&self, sums: &Sums, count: usize) -> Summed {
        let [largest_error, largest_ratio] = sums.largest;
        Summed {
            errors: self.errors(sums, count as f64),
            spread: self.spread(sums, count as f64),
            largest_error,
            largest_ratio,
        }
    }

    pub(super) fn errors(&self, sums: &Sums, count: f64) -> ErrorSums {
        let unit = self.error_unit;
        ErrorSums {
            count,
            absolute: Wide::new(sums.d, unit),
            squared: Wide::new(sums.dd, 2 * unit),
        }
    }

    pub(super) fn spread(&self, sums: &Sums, count: f64) -> Spread {
        let series = |side: usize, sum: f64, squares: f64| Series {
            origin: self.origins[side],
            offset: Wide::new(sum / count, self.units[side]),
            deviation: Wide::new((squares - sum * (sum / count)).max(0.0), 2 * self.units[side]),
        };
        Spread {
            count,
            sides: [series(0, sums.x, sums.xx), series(1, sums.y, sums.yy)],
            joint: Wide::new(sums.xy - sums.x * (sums.y / count), self.units[0] + self.units[1]),
        }
    }
}

pub(super) fn has_normal_squares(largest_error: f64, working: Working) -> bool {
    largest_error > pow2(-working.format().bias / 3) || largest_error == 0.0
}

/// Sums a block on the bet that its values are finite and of everyday size; `None` if they are
/// not. `so_far` covers the tile's earlier blocks.
pub(super) fn of_ordinary(block: &mut Block, working: Working, so_far: &Spread) -> Option<Summed> {
    if block.padding() > 0 {
        return None;
    }
    let (count, selected) = (block.compared(), block.selected());
    let frame_at =
        |origins| Units { units: [0; 2], ..Units::new(origins, [0.0; 2], 0.0, working.format()) };
    let (frame, sums) = centred(so_far, count, frame_at, |&Units { origins, .. }| {
        const PLAIN: Units = Units::PLAIN;
        match origins == PLAIN.origins {
            true => sweep!(block, working, pairs => sum::<_, _, false, false>(pairs, &PLAIN, NONE)),
            // About any origin but zero, what is not selected would add to the sums.
            false if let Some(selected) = selected => {
                sweep!(block, working, pairs => sum::<_, _, true, false>(pairs, &Units { origins, ..PLAIN }, selected))
            }
            false => {
                sweep!(block, working, pairs => sum::<_, _, false, false>(pairs, &Units { origins, ..PLAIN }, NONE))
            }
        }
    });
    // Squares have not underflowed if they are large, or belong to steps from a large origin, or
    // to a type with no tiny values.
    let large = |x: f64| x.abs() > pow2(-30);
    let [x_is_coarse, y_is_coarse] = block
        .dtypes()
        .map(|dtype| dtype.float_format().is_none_or(|format| large(format.min_positive())));
    let sound = (sums.xx + sums.yy + sums.dd).is_finite()
        && (large(sums.xx) || large(frame.origins[0]) || x_is_coarse)
        && (large(sums.yy) || large(frame.origins[1]) || y_is_coarse)
        && has_normal_squares(sums.largest[0], working);
    sound.then(|| frame.summed(&sums, count))
}

/// Sums a block's `count` finite pairs, given their largest `|a|`, `|e|` and `|a − e|`.
pub(super) fn of_any(
    block: &mut Block,
    working: Working,
    so_far: &Spread,
    [actual, expected, error]: [f64; 3],
    count: usize,
) -> Summed {
    let has_gaps = count < block.len() + block.padding();
    let present = block.selected().copied().unwrap_or_else(|| BitSet::filled(block.len()));
    let frame_at = |origins| Units::new(origins, [actual, expected], error, working.format());
    let (frame, sums) = centred(so_far, count, frame_at, |frame| match has_gaps {
        true => sweep!(block, working, pairs => sum::<_, _, true, true>(pairs, frame, &present)),
        false => sweep!(block, working, pairs => sum::<_, _, false, false>(pairs, frame, NONE)),
    });
    frame.summed(&sums, count)
}

/// The running mean is always a good origin: a block far from it adds as much to the spread as it
/// loses to cancellation. A tile's first block has to find its own.
fn centred(
    so_far: &Spread,
    count: usize,
    frame_at: impl Fn([f64; 2]) -> Units,
    mut sum: impl FnMut(&Units) -> Sums,
) -> (Units, Sums) {
    let means = |spread: &Spread| {
        // A mean that is small beside the spread may as well be zero, which the kernel likes.
        let matters = |side: &Series| {
            (side.mean() * side.mean() * spread.count - side.deviation * 0.5).is_positive()
        };
        spread.sides.map(|side| if matters(&side) { side.mean().to_f64() } else { 0.0 })
    };
    let is_off_centre = |sum: f64, squares: f64| sum * sum > 0.5 * count as f64 * squares;
    let mut frame = frame_at(means(so_far));
    let mut sums = sum(&frame);
    for _ in 0..2 {
        if so_far.count == 0.0 && (is_off_centre(sums.x, sums.xx) || is_off_centre(sums.y, sums.yy))
        {
            frame = frame_at(means(&frame.spread(&sums, count as f64)));
            sums = sum(&frame);
        }
    }
    (frame, sums)
}

/// The parts of `frame` that are constant at the call cost nothing. With `ONLY_FINITE`, pairs that
/// are not finite leave no trace, so the caller must have counted them.
#[inline(always)]
fn sum<S: Simd, V: Lanes<S>, const ONLY_PRESENT: bool, const ONLY_FINITE: bool>(
    pairs: Pairs<S, V>,
    frame: &Units,
    present: &BitSet,
) -> Sums {
    let simd = pairs.simd;
    let scale = |unit: i32| pow2(-unit);
    let (x_scale, y_scale) = (scale(frame.units[0]), scale(frame.units[1]));
    let (x_origin, y_origin) =
        (V::all(simd, frame.origins[0] * x_scale), V::all(simd, frame.origins[1] * y_scale));
    let (x_scale, y_scale, d_scale) =
        (V::all(simd, x_scale), V::all(simd, y_scale), V::all(simd, scale(frame.error_unit)));

    let [mut largest_error, mut largest_ratio] = [V::all(simd, 0.0); 2];
    let mut totals = [S::f64s::splat(simd, 0.0); 7];
    let batch_len = TERMS_PER_LANE * V::LEN;
    for start in (0..pairs.padded_len()).step_by(batch_len) {
        let [mut sx, mut sy, mut xx, mut yy, mut xy, mut sd, mut dd] = [V::all(simd, 0.0); 7];
        pairs.for_each_in(
            start..pairs.padded_len().min(start + batch_len),
            #[inline(always)]
            |element, a, e| {
                let (mut x, mut y, mut d) =
                    (a * x_scale - x_origin, e * y_scale - y_origin, (a - e).abs());
                if ONLY_PRESENT {
                    let word = present.words[element / GROUP] >> (element % GROUP);
                    let mut keep = V::Mask::from_bitmask(simd, word);
                    if ONLY_FINITE {
                        keep &= d.finite();
                    }
                    (x, y, d) = (x.or_zero(keep), y.or_zero(keep), d.or_zero(keep));
                }
                largest_error = largest_error.max(d);
                largest_ratio = largest_ratio.raised_to(d / e.abs());
                let d = d * d_scale;
                (sx, sy, sd) = (sx + x, sy + y, sd + d);
                (xx, yy) = (x.mul_add(x, xx), y.mul_add(y, yy));
                (xy, dd) = (x.mul_add(y, xy), d.mul_add(d, dd));
            },
        );
        for (total, batch) in totals.iter_mut().zip([sx, sy, xx, yy, xy, sd, dd]) {
            *total += batch.widened_sum();
        }
    }
    let [x, y, xx, yy, xy, d, dd] = totals;
    Sums {
        x: x.reduce_sum(),
        y: y.reduce_sum(),
        xx: xx.reduce_sum(),
        yy: yy.reduce_sum(),
        xy: xy.reduce_sum(),
        d: d.reduce_sum(),
        dd: dd.reduce_sum(),
        largest: [largest_error.largest(), largest_ratio.largest()],
    }
}

/// The sums over finite pairs of any kind, with the real and imaginary parts' spreads apart.
pub(super) fn of_values(pairs: &[(Value, Value)]) -> (ErrorSums, [Spread; 2]) {
    let Some(&(a, e)) = pairs.first() else { return Default::default() };
    let count = pairs.len() as f64;
    let mut spreads = <[Spread; 2]>::default();
    let parts = if a.is_complex() || e.is_complex() { 2 } else { 1 };
    for (part, spread) in spreads.iter_mut().enumerate().take(parts) {
        let values = || pairs.iter().map(|(a, e)| [a.parts()[part], e.parts()[part]]);
        let sizes =
            [0, 1].map(|side| values().map(|pair| pair[side].magnitude()).fold(0.0, f64::max));
        // f64 has digits enough that any element will do as the origin.
        let frame =
            Units::new([a, e].map(|x| x.parts()[part].real()), sizes, 0.0, FloatFormat::F64);
        let mut sums = Sums::default();
        for pair in values() {
            let [x, y] =
                [0, 1].map(|s| difference(pair[s], frame.origins[s].into(), frame.units[s]));
            sums.x += x;
            sums.y += y;
            sums.xx += x * x;
            sums.yy += y * y;
            sums.xy += x * y;
        }
        *spread = frame.spread(&sums, count);
    }

    let largest = pairs.iter().map(|(a, e)| a.distance(*e).real()).fold(0.0, f64::max);
    let frame = Units::new([0.0; 2], [0.0; 2], largest, FloatFormat::F64);
    let mut sums = Sums::default();
    for (a, e) in pairs {
        let [re, im] =
            [0, 1].map(|part| difference(a.parts()[part], e.parts()[part], frame.error_unit));
        sums.d += hypot(re, im);
        sums.dd += re * re + im * im;
    }
    (frame.errors(&sums, count), spreads)
}

/// `(x − y) / 2^unit`, even where `x − y` overflows.
fn difference(x: Value, y: Value, unit: i32) -> f64 {
    let (difference, scale) = (x.minus(y), pow2(-unit));
    if difference.is_finite() { difference * scale } else { x.real() * scale - y.real() * scale }
}
