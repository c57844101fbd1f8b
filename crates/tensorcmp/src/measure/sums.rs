//! A block's sums, accurate at any magnitude.
//!
//! Each side is summed about an origin near its mean, so that a small spread survives a large
//! mean, and in a unit near its largest value, so that squares stay in range.

use super::{
    extremes::Extremes,
    moments::{ErrorSums, Series, Spread},
    wide::Wide,
};
use crate::{
    Value,
    dtype::{FloatFormat, exponent_of, hypot, pow2},
    scan::{Block, Precision, sweep},
    simd::*,
};

/// A lane adds this many terms before moving to f64, which bounds its error by about 5e-7.
const TERMS_PER_LANE: usize = 16;

/// Each unit is the exponent of a power of two.
#[derive(Clone, Copy)]
struct Frame {
    origins: [f64; 2],
    units: [i32; 2],
    error_unit: i32,
}

/// With x, y and d for actual, expected and their difference in a [`Frame`].
#[derive(Clone, Copy, Default)]
struct Sums {
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
    d: f64,
    dd: f64,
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

impl Frame {
    fn new(origins: [f64; 2], sizes: [f64; 2], error: f64, lanes: FloatFormat) -> Self {
        // Rounding errors can carry the mean of a type's largest values out of its range.
        let in_range = |x: f64| if x.is_finite() { x } else { lanes.max().copysign(x) };
        let origins = origins.map(|origin| in_range(lanes.round(origin)));
        let units = [0, 1].map(|side| unit_for(sizes[side].max(origins[side].abs()), lanes));
        Self { origins, units, error_unit: unit_for(error, lanes) }
    }

    fn errors(&self, sums: &Sums, count: f64) -> ErrorSums {
        let unit = self.error_unit;
        ErrorSums {
            count,
            absolute: Wide::new(sums.d, unit),
            squared: Wide::new(sums.dd, 2 * unit),
        }
    }

    fn spread(&self, sums: &Sums, count: f64) -> Spread {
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

/// The sums over a block's `finite` finite pairs. `so_far` covers the tile's earlier blocks.
pub(super) fn of_lanes(
    block: &mut Block,
    precision: Precision,
    extremes: &Extremes,
    finite: usize,
    so_far: &Spread,
) -> (ErrorSums, Spread) {
    let count = finite as f64;
    let has_gaps = finite < block.len() + block.padding();
    let means = |spread: &Spread| spread.sides.map(|side| side.mean().to_f64());
    let frame_at =
        |origins| Frame::new(origins, extremes.sizes, extremes.error, precision.format());
    // The running mean is always a good origin: a block far from it adds as much to the spread
    // as it loses to cancellation. The first block has to find its own.
    let mut frame = frame_at(means(so_far));
    let mut retries = if so_far.count == 0.0 { 2 } else { 0 };
    loop {
        let sums = match has_gaps {
            true => sweep!(block, precision, pairs => sum::<_, _, true>(pairs, &frame)),
            false => sweep!(block, precision, pairs => sum::<_, _, false>(pairs, &frame)),
        };
        let spread = frame.spread(&sums, count);
        let centred = |sum: f64, squares: f64| sum * sum <= 0.5 * count * squares;
        if retries == 0 || centred(sums.x, sums.xx) && centred(sums.y, sums.yy) {
            return (frame.errors(&sums, count), spread);
        }
        frame = frame_at(means(&spread));
        retries -= 1;
    }
}

#[inline(always)]
fn sum<S: Simd, V: Lanes<S>, const HAS_GAPS: bool>(pairs: Pairs<S, V>, frame: &Frame) -> Sums {
    let simd = pairs.simd;
    let scales = [pow2(-frame.units[0]), pow2(-frame.units[1])];
    let (x_scale, x_origin) = (V::all(simd, scales[0]), V::all(simd, frame.origins[0] * scales[0]));
    let (y_scale, y_origin) = (V::all(simd, scales[1]), V::all(simd, frame.origins[1] * scales[1]));
    let d_scale = V::all(simd, pow2(-frame.error_unit));

    let mut totals = [S::f64s::splat(simd, 0.0); 7];
    let groups_per_batch = (TERMS_PER_LANE * V::LEN).div_ceil(GROUP);
    for first in (0..pairs.groups()).step_by(groups_per_batch) {
        let [mut sx, mut sy, mut xx, mut yy, mut xy, mut sd, mut dd] = [V::all(simd, 0.0); 7];
        for group in first..pairs.groups().min(first + groups_per_batch) {
            pairs.for_each_in(
                group,
                #[inline(always)]
                |lane, a, e| {
                    let (mut x, mut y) =
                        (a.mul_sub(x_scale, x_origin), e.mul_sub(y_scale, y_origin));
                    let mut d = (a - e).abs() * d_scale;
                    if HAS_GAPS {
                        let keep = pairs.present(group, lane) & d.finite();
                        (x, y, d) = (x.or_zero(keep), y.or_zero(keep), d.or_zero(keep));
                    }
                    (sx, sy, sd) = (sx + x, sy + y, sd + d);
                    (xx, yy, xy, dd) =
                        (x.mul_add(x, xx), y.mul_add(y, yy), x.mul_add(y, xy), d.mul_add(d, dd));
                },
            );
        }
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
            Frame::new([a, e].map(|x| x.parts()[part].real()), sizes, 0.0, FloatFormat::F64);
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
    let frame = Frame::new([0.0; 2], [0.0; 2], largest, FloatFormat::F64);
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
