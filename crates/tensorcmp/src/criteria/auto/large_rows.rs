//! Rows that are far larger than the rest, such as the first ones of causal attention.
//!
//! Where sums cancel in such a row, the error is of the row's size and not of the tensor's. A row
//! is measured only once one of its elements has been rejected, so a plain pass pays nothing.

use serde::{Deserialize, Serialize};

use crate::{
    Value,
    backend::Lines,
    live::{live_magnitude, mask_ceiling},
    scan::{Pair, spread},
};

/// The most elements that are read from one row.
const SAMPLE_LEN: usize = 128;

/// With fewer live values than this, a row has no scale of its own.
const MIN_LIVE: usize = 16;

/// A row is large if its scale is over this many times the tensor's.
const LARGE: f64 = 2.0;

/// Each fetch from a device or a cluster brings this many rows.
const BATCH: usize = 4096;

/// Each row's number and scale, in rising order of number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LargeRows(Vec<(usize, f64)>);

impl LargeRows {
    /// Among the rows of `elements`, which are in rising order.
    pub(super) fn around(elements: &[usize], rows: &Lines, scale: f64, pair: &Pair) -> Self {
        let mut numbers: Vec<_> = elements.iter().map(|&index| rows.row_of(index)).collect();
        numbers.dedup();
        let sample = |&number: &usize| {
            let row = rows.row(number);
            spread(row.len(), SAMPLE_LEN, 0).into_iter().map(move |k| row.start + k)
        };
        let (ceiling, mut large) = (mask_ceiling(pair.dtypes()), Vec::new());
        for batch in numbers.chunks(BATCH).take_while(|_| pair.hardware.go_on().is_ok()) {
            let indices: Vec<_> = batch.iter().flat_map(sample).collect();
            let mut values = pair.expected_alone().gather_side(1, &indices, |e| e).into_iter();
            for number in batch {
                let values = values.by_ref().take(rows.row(*number).len().min(SAMPLE_LEN));
                let signed = |e: Value| Some(live_magnitude(e, ceiling)?.copysign(e.real()));
                let own = scale_of(values.filter_map(signed).collect());
                large.extend(own.filter(|&own| own > LARGE * scale).map(|own| (*number, own)));
            }
        }
        Self(large)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn scale(&self, row: usize) -> Option<f64> {
        self.0.binary_search_by_key(&row, |&(number, _)| number).ok().map(|at| self.0[at].1)
    }
}

/// Twice the lower quartile of the magnitudes, which for a bell curve is their median.
///
/// It takes three quarters of a row to raise that, and a fill or a shallow mask can be as much.
/// Sums that cancel are told from those by having both signs, and by being spread out.
fn scale_of(mut live: Vec<f64>) -> Option<f64> {
    let (len, negative) = (live.len(), live.iter().filter(|&&x| x < 0.0).count());
    if len < MIN_LIVE || 8 * negative.min(len - negative) < len {
        return None;
    }
    live.sort_unstable_by_key(|x| x.abs().to_bits());
    let [lower, upper] = [1, 3].map(|quarters| live[(len - 1) * quarters / 4].abs());
    (upper >= 1.25 * lower).then_some((2.0 * lower).min(f64::MAX))
}
