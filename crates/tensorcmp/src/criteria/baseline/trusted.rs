//! What the baseline's own errors are.

use serde::{Deserialize, Serialize};

use crate::{
    DType, Role,
    backend::{Lines, Reduction},
    criteria::profile::Profile,
    lines::LineRms,
    scan::Pair,
};

/// A baseline with more relative error than this is no measure of anything.
const FAR_OFF: f64 = 1.0 / 3.0;

/// A line is never excused by larger lines for more than this many times the usual relative error.
const MOST_BORROWED: f64 = 8.0;

const LEAST_COLUMN_LEN: usize = 8;

/// A worker concludes nothing, and so is not sent the lists.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Trusted {
    pub dtype: DType,
    pub profile: Profile,
    pub rows: LineErrors,
    pub columns: LineErrors,
    /// What all its errors count for: 0 if it is far off, and above 1 if other calls show that it was lucky.
    pub weight: f64,
    /// Some live elements.
    #[serde(skip)]
    pub sampled: Vec<usize>,
    /// The median error there.
    pub median: f64,
    /// How much expected varies about its median, beside its size. It is 1 about a median of zero.
    pub variation: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct LineErrors {
    #[serde(skip)]
    pub each: Vec<LineRms>,
    /// The median of the lines' relative errors.
    pub usual: f64,
    /// The error, and the peak, that nine lines in ten stay within.
    high: f64,
    pub high_peak: f64,
}

pub(super) fn columns(pair: &Pair) -> Option<Lines> {
    Lines::columns(pair, LEAST_COLUMN_LEN, Lines::MOST_COLUMNS)
}

pub(super) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let rank = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// Over all elements of some lines, at any magnitude.
pub(super) fn overall(lines: &[LineRms], of: impl Fn(&LineRms) -> f64) -> f64 {
    let largest = lines.iter().map(&of).fold(0.0, f64::max);
    if largest == 0.0 || largest.is_infinite() {
        return largest;
    }
    let squares: f64 = lines.iter().map(|line| (of(line) / largest).powi(2) * line.compared).sum();
    largest * (squares / lines.iter().map(|line| line.compared).sum::<f64>()).sqrt()
}

/// The median error and the median magnitude at some indices. A pair that is not finite has no error.
pub(super) fn medians(pair: &Pair, indices: &[usize], reduction: &Reduction) -> [f64; 2] {
    let terms =
        Vec::from_iter(pair.gather(indices).iter().map(|x| reduction.terms(x.actual, x.expected)));
    [0, 1].map(|k| quantile(terms.iter().map(|terms| terms[k]), 0.5).unwrap_or(0.0))
}

impl LineErrors {
    pub(super) fn new(each: Vec<LineRms>) -> Self {
        let live = |of: fn(&LineRms) -> f64, share| {
            quantile(each.iter().filter(|line| line.size > 0.0).map(of), share).unwrap_or(0.0)
        };
        let usual = live(|line| line.error / line.size, 0.5);
        Self {
            usual,
            high: live(|line| line.error, 0.9),
            high_peak: live(|line| line.peak, 0.9),
            each,
        }
    }

    /// The `rel_l2` of them all.
    pub(super) fn relative(&self) -> f64 {
        overall(&self.each, |line| line.error) / overall(&self.each, |line| line.size)
    }

    /// Where a few channels make most of the error, the baseline gets some lines nearly right by
    /// luck. So a line may also have the error that the baseline has elsewhere.
    pub(super) fn error_for(&self, line: &LineRms) -> f64 {
        let usual = self.usual * line.size;
        self.each[line.number].error.max(self.high.min(MOST_BORROWED * usual)).max(usual)
    }
}

impl Trusted {
    /// How its rows are summed. `rtol` is that of `auto`.
    pub(super) fn reduction(pair: &Pair, profile: Profile, rtol: f64) -> Reduction {
        let plain = Reduction::keeping(&pair.led_by(Role::Baseline), profile.scale, profile.fills);
        Reduction { peak_beyond: Some(rtol), ..plain }
    }

    /// From its rows, and some samples.
    pub(super) fn new(
        pair: &Pair,
        profile: Profile,
        rows: Vec<LineRms>,
        pooled: Option<f64>,
    ) -> Self {
        const SAMPLE_LEN: usize = 4096;
        let (rows, pair) = (LineErrors::new(rows), &pair.led_by(Role::Baseline));
        let reduction = Reduction::keeping(pair, profile.scale, profile.fills);
        let columns = columns(pair).map(|lines| reduction.along(lines).of_each_column(pair));
        let mut live = pair.expected_alone().sample(SAMPLE_LEN);
        live.retain(|entry| reduction.fills.live(entry.expected).is_some());
        let sampled: Vec<_> = live.iter().map(|entry| entry.index).collect();
        let values = || live.iter().map(|entry| entry.expected.real());
        let deviation = |from: f64| quantile(values().map(|e| (e - from).abs()), 0.5);
        let variation =
            quantile(values(), 0.5).and_then(|middle| Some(deviation(middle)? / deviation(0.0)?));
        let lift = pooled.map(|pooled| pooled / rows.usual).filter(|lift| lift.is_finite());
        Self {
            dtype: pair.dtypes()[0],
            profile,
            columns: LineErrors::new(columns.unwrap_or_default()),
            weight: if rows.relative() > FAR_OFF { 0.0 } else { lift.unwrap_or(1.0).max(1.0) },
            median: medians(pair, &sampled, &reduction)[0],
            variation: variation.unwrap_or(1.0).min(1.0),
            sampled,
            rows,
        }
    }
}
