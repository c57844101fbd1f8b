//! Reading AWQ's factors off a producer, and checking them in a consumer.

use std::ops::Range;

use super::folded::{LEAST_KEPT, singles};
use crate::{TensorView, scan::spread, tensor::Folded};

/// The elements of a row that give its factor, and the rows in which a channel is checked.
const SAMPLE: usize = 256;

/// Half a step, and a little for the quantiser's own rounding.
const NEAREST: f32 = 0.52;

/// A factor that is fitted to a sample may be off by this share.
const SLACK: f32 = 0.04;

fn or_one(factor: f32) -> f32 {
    if factor.is_normal() && factor > 0.0 { factor } else { 1.0 }
}

/// AWQ clips both signs alike, so a clipped weight is at least 7.5 steps from zero before it is
/// rounded. That tie may leave it a step short of its group's range.
fn may_be_clipped(value: f32, step: f32) -> bool {
    value.abs() > 6.5 * step
}

/// What each element of a norm or a bias has been multiplied by.
pub(super) fn of_vector(views: [&TensorView; 2]) -> Vec<f32> {
    let [own, original] = views.map(|view| singles(view, 0..view.len()));
    own.iter().zip(original).map(|(x, y)| or_one(x / y)).collect()
}

/// What each row has been multiplied by, beyond the factors of the columns.
pub(super) fn of_rows(own: &TensorView, matrix: &Folded) -> Vec<f32> {
    let width = matrix.columns.len();
    let of_row = |start: usize| {
        let range = start..start + width.min(SAMPLE);
        // Each element allows the factors that give its code. Damaged ones are outvoted.
        let allowed = |(k, [x, weight, step]): (usize, [f32; 3])| {
            let weight = weight * matrix.columns[k];
            let (middle, reach) = (x / weight, NEAREST * step / weight.abs());
            [
                middle - reach,
                (middle + reach) / if may_be_clipped(x, step) { LEAST_KEPT } else { 1.0 },
            ]
        };
        let all = elements(own, &matrix.weight, range).into_iter().enumerate().map(allowed);
        or_one(most_allowed(all.filter(|[low, high]| low.is_finite() && low < high).collect()))
    };
    (0..own.len()).step_by(width).map(of_row).collect()
}

/// The middle of the first stretch that lies in the most ranges.
fn most_allowed(ranges: Vec<[f32; 2]>) -> f32 {
    let [lows, highs] = [0, 1].map(|end| {
        let mut ends = Vec::from_iter(ranges.iter().map(|range| range[end]));
        ends.sort_unstable_by(f32::total_cmp);
        ends
    });
    let (mut ended, mut most, mut best) = (0, 0, f32::NAN);
    for (k, &low) in lows.iter().enumerate() {
        ended += highs[ended..].iter().take_while(|&&high| high < low).count();
        if k + 1 - ended > most {
            (most, best) = (k + 1 - ended, low.midpoint(highs[ended]));
        }
    }
    best
}

/// A bias gives its row's factor exactly, but it must not overrule the row.
pub(super) fn refine(rows: &mut [f32], of_bias: &[f32]) {
    let agreeing = rows.iter_mut().zip(of_bias).filter(|(x, y)| (**x / **y - 1.0).abs() <= SLACK);
    agreeing.for_each(|(row, exact)| *row = *exact);
}

/// The input channels in which a consumer is plainly larger or smaller than its folded original.
pub(super) fn uncancelled(own: &TensorView, folded: &TensorView) -> Vec<usize> {
    /// A damaged block or row strays in fewer rows than this.
    const FEWEST: i32 = 8;
    let (rows, width) = (spread(own.shape()[0], SAMPLE, 0), own.shape()[1]);
    let mut tallies = vec![[0_i32; 2]; width];
    for start in rows.into_iter().map(|row| row * width) {
        let row = elements(own, folded, start..start + width);
        for ([x, weight, step], tally) in row.into_iter().zip(&mut tallies) {
            let steps = NEAREST + f32::from(may_be_clipped(x, step));
            let is_astray = (x - weight).abs() > steps * step + SLACK * weight.abs();
            tally[usize::from((x - weight) * weight > 0.0)] += i32::from(is_astray);
        }
    }
    let leans = |[less, more]: [i32; 2]| less.max(more) >= FEWEST + 4 * less.min(more);
    (0..width).filter(|&channel| leans(tallies[channel])).collect()
}

/// Each has the checkpoint's value, the original's, and the step.
fn elements(own: &TensorView, original: &TensorView, range: Range<usize>) -> Vec<[f32; 3]> {
    let steps = own.steps().expect("the checkpoint's matrices are quantised");
    let [own, original, steps] = [own, original, &steps].map(|view| singles(view, range.clone()));
    (0..range.len()).map(|k| [own[k], original[k], steps[k]]).collect()
}
