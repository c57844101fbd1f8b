//! A sample of both tensors, and the measure of how well a cause accounts for it.

use super::{
    grid::Grid,
    input::{DiagnosisInput, median},
    rounding_model::RoundingModel,
};
use crate::{TensorView, Value, criteria::parts::share};

/// A line of the grid needs this many values to have a scale of its own.
const MIN_FOR_SCALE: f64 = 8.0;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub index: usize,
    pub a: f64,
    pub e: f64,
    /// The size of expected's values around here, which sets the noise of a sum that cancels.
    pub floor: f64,
    pub is_selected: bool,
    /// Both are finite, they are not both zero or both masks, and no finding accounts for them.
    pub live: bool,
    /// The error as a share of the weight: at most 2, and 0 unless live.
    pub error: f64,
}

impl Point {
    /// What errors are measured against, so that small rows count as much as large ones.
    pub(super) fn weight(&self) -> f64 {
        self.a.abs().max(self.e.abs()) + self.floor
    }
}

#[derive(Clone)]
pub(super) struct Sample<'a> {
    pub input: &'a DiagnosisInput<'a>,
    /// The points form a row-major array of this shape.
    pub dims: Vec<usize>,
    pub points: Vec<Point>,
}

/// What is left of a sample's error once a cause is taken out.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    /// The RMS of the weighted error, before and after.
    pub before: f64,
    pub left: f64,
    /// The plain relative error that is left.
    pub rel_l2: f64,
    /// The points that the fit rests on, less the numbers that were fitted to them.
    pub freedom: f64,
}

impl Fit {
    /// Makes up for numbers that were chosen to suit the sample.
    pub(super) fn spending(self, parameters: usize) -> Self {
        let freedom = (self.freedom - parameters as f64).max(0.0);
        let penalty = (self.freedom / freedom).sqrt();
        Self { left: self.left * penalty, rel_l2: self.rel_l2 * penalty, freedom, ..self }
    }

    /// Whether the cause takes out 95 % of the error's energy, or all that is more than rounding.
    pub(super) fn explains(&self, model: &RoundingModel) -> bool {
        let needed = if self.left <= model.rounding { 2.0 } else { 4.5_f64 };
        // A handful of points can fit by chance.
        let needed = needed.max(1e5_f64.powf(1.0 / self.freedom));
        self.freedom >= 2.0 && self.before > model.faint && self.left * needed <= self.before
    }

    pub(super) fn share_left(&self) -> f64 {
        self.left / self.before
    }
}

impl<'a> Sample<'a> {
    pub(super) fn read(input: &'a DiagnosisInput<'a>, grid: &Grid) -> Self {
        let indices = grid.indices();
        Self::of(input, grid.dims(), &indices, &input.expected(&indices))
    }

    pub(super) fn of(
        input: &'a DiagnosisInput<'a>,
        dims: Vec<usize>,
        indices: &[usize],
        expected: &[f64],
    ) -> Self {
        let floors = local_scales(input, &dims, expected);
        let least = input.scale / 32.0 + input.model.slack / input.model.rounding;
        let values = input.actual(indices).into_iter().zip(expected).zip(floors);
        let point = |(&index, ((a, &e), floor)): (&usize, ((f64, &f64), f64))| {
            let idle = a == 0.0 && e == 0.0 || input.is_mask(a) && input.is_mask(e);
            let live = a.is_finite() && e.is_finite() && !idle;
            let floor = floor + least;
            Point {
                index,
                a,
                e,
                floor,
                is_selected: true,
                live,
                error: if live { gap(a, e, floor) } else { 0.0 },
            }
        };
        let mut points: Vec<_> = indices.iter().zip(values).map(point).collect();
        let selection = input.selection(indices).unwrap_or_default();
        points.iter_mut().zip(selection).for_each(|(point, flag)| point.is_selected = flag);
        Self { input, dims, points }
    }

    pub(super) fn model(&self) -> &RoundingModel {
        &self.input.model
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.live)
    }

    pub(super) fn selected(&self) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(|point| point.is_selected)
    }

    /// The same without the points that a finding accounts for.
    pub(super) fn without(&self, accounted: impl Fn(&Point) -> bool) -> Self {
        let mut rest = self.clone();
        for point in rest.points.iter_mut().filter(|point| accounted(point)) {
            (point.live, point.error) = (false, 0.0);
        }
        rest
    }

    /// The error as it stands.
    pub(super) fn as_is(&self) -> Fit {
        self.as_is_where(|_| true)
    }

    /// The same for some of the points.
    pub(super) fn as_is_where(&self, is_wanted: impl Fn(&Point) -> bool) -> Fit {
        let (mut count, mut squares, mut plain) = (0.0, 0.0, PlainError::default());
        for point in self.live().filter(|point| point.is_selected && is_wanted(point)) {
            (count, squares) = (count + 1.0, squares + point.error * point.error);
            plain.add(self.input, point.a, point.e);
        }
        let rms = if count > 0.0 { f64::sqrt(squares / count) } else { 0.0 };
        Fit { before: rms, left: rms, rel_l2: plain.rel_l2(), freedom: count }
    }

    /// How near actual is to what a cause predicts, for the points where it predicts anything.
    pub(super) fn fit(&self, predict: impl FnMut(usize, &Point) -> Option<f64>) -> Fit {
        self.fit_scaled(predict, |_| 1.0)
    }

    /// For a cause that multiplies a point by `gain`, and its noise with it.
    pub(super) fn fit_scaled(
        &self,
        mut predict: impl FnMut(usize, &Point) -> Option<f64>,
        gain: impl Fn(usize) -> f64,
    ) -> Fit {
        let input = self.input;
        let least = input.model.slack / input.model.rounding;
        let [mut count, mut before, mut left] = [0.0; 3];
        let mut plain = PlainError::default();
        for (k, point) in self.points.iter().enumerate().filter(|(_, point)| point.is_selected) {
            let Some(predicted) = predict(k, point) else { continue };
            let floor = (point.floor * gain(k).abs()).max(least);
            let was = if point.live { point.error } else { self.gap(point, point.e) };
            let is = masked_gap(input, point.a, predicted, floor);
            plain.add(input, point.a, predicted);
            if point.live || was != 0.0 || is != 0.0 {
                (count, before, left) = (count + 1.0, before + was * was, left + is * is);
            }
        }
        let rms = |squares: f64| if count > 0.0 { (squares / count).sqrt() } else { 0.0 };
        Fit { before: rms(before), left: rms(left), rel_l2: plain.rel_l2(), freedom: count }
    }

    /// How far a point's actual is from any value, be it a NaN or a mask.
    pub(super) fn gap(&self, point: &Point, value: f64) -> f64 {
        masked_gap(self.input, point.a, value, point.floor)
    }

    /// The RMS of the weighted error that a quantised side has by its steps, unless the two sides
    /// mostly have the same codes.
    pub(super) fn quantization_noise(&self) -> Option<f64> {
        let operands = self.input.pair.operands();
        let steps = [operands.actual, operands.expected].map(TensorView::steps);
        let live = Vec::from_iter(self.live());
        let differ = || 4 * live.iter().filter(|point| point.error != 0.0).count() > live.len();
        (steps.iter().any(Option::is_some) && self.input.parts == 1 && differ()).then_some(())?;
        let indices = Vec::from_iter(live.iter().map(|point| point.index));
        let noise = |steps: TensorView| {
            let shares = steps.gather_as(&indices, Value::real).into_iter().zip(&live);
            let squares = shares.map(|(step, point)| (step / point.weight()).min(1.0).powi(2));
            (squares.sum::<f64>() / live.len() as f64 / 12.0).sqrt()
        };
        steps.into_iter().flatten().map(noise).reduce(f64::hypot)
    }

    pub(super) fn largest_error(&self) -> f64 {
        self.points.iter().map(|point| point.error.abs()).fold(0.0, f64::max)
    }

    /// The weighted error above which a point is wrong, and not just rounded.
    ///
    /// It is the type's limit for a gross fault. For a faint one it sinks to just above the noise.
    pub(super) fn threshold(&self) -> f64 {
        let model = self.model();
        let typical = median(self.live().map(|point| point.error.abs()).collect()).unwrap_or(0.0);
        let least = if model.is_wide() { model.faint } else { model.epsilon };
        let (noise, largest) = (least.max(8.0 * typical), self.largest_error());
        match noise <= model.limit {
            true => (largest / 8.0).clamp(noise, model.limit),
            false if largest > 16.0 * noise => 2.0 * noise,
            false => model.limit,
        }
    }

    /// Whether expected has many zeros, as after a ReLU, which hides what came before it.
    pub(super) fn is_rectified(&self) -> bool {
        let zeros = self.selected().filter(|point| point.e == 0.0).count();
        zeros * 20 > self.selected().count()
            && self.live().all(|point| point.e >= 0.0 && point.a >= 0.0)
    }
}

/// The norms of the errors and of the values, without masks and what is not finite.
#[derive(Default)]
struct PlainError([Norm; 2]);

impl PlainError {
    #[inline]
    fn add(&mut self, input: &DiagnosisInput, a: f64, value: f64) {
        let is_plain = |x: f64| x.is_finite() && !input.is_mask(x);
        if is_plain(a) && is_plain(value) {
            self.0[0].add(0.5 * a - 0.5 * value);
            self.0[1].add(0.5 * value);
        }
    }

    fn rel_l2(&self) -> f64 {
        let [error, size] = &self.0;
        share(error.squares, size.squares).sqrt() * (size.gain / error.gain).min(f64::MAX)
    }
}

/// A sum of squares, whose terms are first multiplied by a gain that keeps it in range.
struct Norm {
    gain: f64,
    squares: f64,
}

impl Default for Norm {
    fn default() -> Self {
        Self { gain: f64::MAX, squares: 0.0 }
    }
}

impl Norm {
    #[inline]
    fn add(&mut self, x: f64) {
        if x.abs() * self.gain > 1.0 {
            let gain = 0.5 / x.abs();
            (self.squares, self.gain) = (self.squares * (gain / self.gain).powi(2), gain);
        }
        self.squares += (x * self.gain).powi(2);
    }
}

fn gap(a: f64, e: f64, floor: f64) -> f64 {
    // Halves, so that nothing overflows.
    let weight = 0.5 * a.abs().max(e.abs()) + 0.5 * floor;
    if weight > 0.0 { (0.5 * a - 0.5 * e) / weight } else { 0.0 }
}

#[inline]
fn masked_gap(input: &DiagnosisInput, a: f64, value: f64, floor: f64) -> f64 {
    if input.is_mask(a) && input.is_mask(value) && a.is_finite() == value.is_finite() {
        0.0
    } else if a.is_finite() && value.is_finite() {
        gap(a, value, floor)
    } else {
        f64::from(!(a == value || a.is_nan() && value.is_nan()))
    }
}

/// The size of expected at each point, as a product of one factor for each dimension.
fn local_scales(input: &DiagnosisInput, dims: &[usize], expected: &[f64]) -> Vec<f64> {
    let mut scales = vec![input.scale; expected.len()];
    let mut stride = expected.len();
    for &dim in dims {
        stride /= dim;
        if dim == 1 || ((expected.len() / dim) as f64) < MIN_FOR_SCALE {
            continue;
        }
        let mut sums = vec![[0.0; 2]; dim];
        let runs = expected.chunks(stride).zip(scales.chunks(stride));
        for ((values, scales), line) in runs.zip((0..dim).cycle()) {
            for (&e, &scale) in values.iter().zip(scales) {
                if e.is_finite() && e != 0.0 && !input.is_mask(e) {
                    sums[line] = [sums[line][0] + e.abs() / scale, sums[line][1] + 1.0];
                }
            }
        }
        let factor = |[sum, count]: [f64; 2]| match sum / count {
            mean if count >= MIN_FOR_SCALE / 2.0 && mean.is_normal() => mean,
            _ => 1.0,
        };
        let factors: Vec<_> = sums.into_iter().map(factor).collect();
        for (scales, factor) in scales.chunks_mut(stride).zip(factors.iter().cycle()) {
            scales.iter_mut().for_each(|scale| *scale = (*scale * factor).min(f64::MAX / 4.0));
        }
    }
    scales
}
