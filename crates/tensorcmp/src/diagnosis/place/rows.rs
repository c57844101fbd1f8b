//! `one_per_row`, `cancellation` and a small row of zeros: errors that make sense row by row.

use super::super::{
    cause::{Cause, figure},
    input::median,
    sample::{Point, Sample},
};
use crate::{TensorReport, report::Count, scan::spread};

/// Each wrong row is wrong in one element or two, and not in the same columns.
pub(crate) fn one_per_row(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    const MOST_READ: usize = 1 << 19;
    let input = Some(sample.input).filter(|input| input.parts == 1)?;
    let (row_len, limit) = (*input.shape.last()?, sample.threshold());
    let row_count = input.len / row_len;
    let is_wrong = |point: &&Point| point.error.abs() > limit;
    let is_sparse = sample.points.iter().filter(is_wrong).count() * row_len
        <= 8 * sample.points.len() + 16 * row_len;
    let is_few = report.mismatches.is_none_or(|count| (3..=2 * row_count as u64).contains(&count));
    (row_len >= 8
        && 3 * row_len <= MOST_READ
        && is_sparse
        && is_few
        && sample.largest_error() > limit)
        .then_some(())?;
    let rows = spread(row_count, (MOST_READ / row_len).min(16), 0);
    let (mut columns, mut most, mut are_largest) = (Vec::new(), 0, true);
    let (mut diagonals, height) = (Vec::new(), input.shape[input.rank().max(2) - 2]);
    let indices: Vec<_> = rows.iter().flat_map(|row| row * row_len..(row + 1) * row_len).collect();
    let whole = Sample::of(input, vec![indices.len()], &indices, &input.expected(&indices));
    for row in whole.points.chunks(row_len) {
        let worst = row.iter().map(|point| point.error.abs()).fold(limit, f64::max);
        let wrong: Vec<_> =
            row.iter().filter(is_wrong).filter(|point| 8.0 * point.error.abs() > worst).collect();
        // Where little is live, that little may well be all wrong.
        let is_sparse = row.iter().filter(|point| point.live).count() < 4 * wrong.len();
        most = most.max(if is_sparse { row_len } else { wrong.len() });
        if let Some(first) = wrong.first() {
            columns.push(first.index % row_len);
            diagonals.push((first.index % row_len).wrapping_sub(first.index / row_len % height));
            are_largest &= wrong.iter().any(|own| {
                row.iter()
                    .all(|other| other.e.abs() <= own.e.abs() || other.e < own.e && own.e > 0.0)
            });
        }
    }
    let hit = columns.len();
    columns.sort_unstable();
    columns.dedup();
    diagonals.dedup();
    (most <= 2 && 2 * hit >= rows.len() && columns.len().min(diagonals.len()) >= 3).then_some(())?;
    let elements = if most == 1 { "one element is" } else { "one or two elements are" };
    let which = if are_largest { ", the row's largest among them" } else { "" };
    let text = format!(
        "{elements} wrong in each of {} of the {} that were read, in no fixed column{which}, as when a target, \
         an index or a maximum is mishandled",
        Count(hit as u64),
        Count(rows.len() as u64).of("row", "rows")
    );
    let fit = sample.without(|point| is_wrong(&point)).as_is();
    Some(Cause::new("one_per_row", text, fit).with("elements", most))
}

/// A row that fails although it is too small for its zeros to stand out among the others' errors.
pub(crate) fn zeroed(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    let (input, worst) = (sample.input, report.worst.first().filter(|_| sample.input.parts == 1)?);
    let (_, row) = worst.index.split_last()?;
    let start: usize = row.iter().zip(&input.strides).map(|(k, stride)| k * stride).sum();
    let is_inside = |point: &Point| (start..start + input.shape[row.len()]).contains(&point.index);
    let mut inside = sample.live().filter(|point| is_inside(point));
    (inside.clone().count() >= 8 && inside.all(|point| point.a == 0.0)).then_some(())?;
    let text = format!(
        "actual is 0 wherever it was read in the row at {row:?}, where expected is small but not zero"
    );
    let cause = Cause::new("unwritten", text, sample.without(is_inside).as_is());
    Some(cause.with("fill", 0.0).with("complete", false))
}

struct Row {
    start: usize,
    error: f64,
    size: f64,
    /// Whether its values have both signs, and its errors do not follow them.
    may_cancel: bool,
}

impl Row {
    fn of(points: &[Point], unit: f64) -> Option<Self> {
        let live =
            || points.iter().filter(|point| point.live).map(|p| ((p.a - p.e) / unit, p.e / unit));
        let count = Some(live().count() as f64).filter(|&count| count >= 8.0)?;
        let mean =
            |of: fn(f64, f64) -> f64| live().map(|(error, e)| of(error, e)).sum::<f64>() / count;
        let (error, size) = (mean(|error, _| error * error).sqrt(), mean(|_, e| e * e).sqrt());
        let has_both_signs = size == 0.0 || mean(|_, e| e.signum()).abs() <= 0.75;
        let may_cancel = has_both_signs && mean(|error, e| error * e).abs() <= 0.97 * error * size;
        Some(Self { start: points[0].index, error, size, may_cancel })
    }
}

/// The whole has no more error than rounding leaves, and a few rows fail with errors that would be
/// rounding in the largest rows.
pub(crate) fn cancellation(sample: &Sample, report: &TensorReport) -> Option<Cause> {
    let (input, model, metrics) = (sample.input, sample.model(), report.metrics?);
    (model.dtype.bits() >= 16 && !model.dtype.is_integer() && input.parts == 1).then_some(())?;
    (metrics.rel_l2? <= 1.5 * model.rounding).then_some(())?;
    let rows: Vec<_> = sample
        .points
        .chunks(*sample.dims.last()?)
        .filter_map(|row| Row::of(row, input.scale))
        .collect();
    let large = rows.iter().map(|row| row.size).reduce(f64::max).filter(|_| rows.len() >= 8)?;
    let relative = |row: &Row| row.error / (row.size + 1.0 / 16.0);
    let usual = median(rows.iter().map(relative).collect())?;
    let odd: Vec<_> =
        rows.iter().filter(|row| relative(row) > (3.0 * usual).max(1.5 * model.rounding)).collect();
    let worst = odd.iter().max_by(|x, y| relative(x).total_cmp(&relative(y)))?;
    let is_within = odd.iter().all(|row| row.error <= 4.0 * model.rounding * large)
        && metrics.max_abs_error?.real() <= 2.0 * model.limit * large * input.scale;
    (is_within && 4 * odd.iter().filter(|row| row.may_cancel).count() >= 3 * odd.len())
        .then_some(())?;
    let mut index = input.pair.unravel(worst.start);
    index.pop();
    let text = format!(
        "some rows, such as {index:?}, have up to {} times the others' relative error, but no more than {} \
         rounding leaves in the largest rows: their sums probably cancel, as in attention's backward pass, \
         though a faint fault in those rows can look the same",
        figure(relative(worst) / usual, 2),
        model.dtype
    );
    (usual > 0.0).then(|| Cause::new("cancellation", text, sample.as_is()).with("row", index))
}
