//! What a sample of both sides shows about errors that are each within the tolerance.

mod bias;
mod doubts;

pub(super) use bias::Bias;

use super::{precision::coarser, profile::Profile};
use crate::{
    DType, Role, Value,
    backend::{Lattice, Reduction},
    dtype::{FloatFormat, exponent_of, pow2},
    scan::Pair,
};

const LEN: usize = 4096;

/// Some places in each of some rows. A pair that does not count, or is a fill, is two zeros.
pub(super) struct ErrorSample {
    actual: Vec<f64>,
    expected: Vec<f64>,
    /// The errors that a correct cast would not have: both sides are first rounded to the coarser type.
    excess: Vec<f64>,
    width: usize,
    /// Whether its columns are the tensor's.
    is_grid: bool,
    format: FloatFormat,
    profile: Profile,
}

impl ErrorSample {
    /// `None` unless both sides are real floats that are stored at the precision of `dtypes`, and differ.
    pub(super) fn read(
        pair: &Pair,
        dtypes: [DType; 2],
        profile: Profile,
        reduction: &Reduction,
    ) -> Option<Self> {
        let (dtype, stored) = (coarser(dtypes), pair.dtypes());
        let is_plain = |own: DType| !own.is_complex() && !own.is_integer() && own != DType::Tf32;
        let is_as_stored = dtype == coarser(stored) && stored.into_iter().all(is_plain);
        let format = dtype.float_format().filter(|_| is_as_stored && pair.rounding().is_none())?;
        let (indices, width, is_grid) = places(pair);
        let [mut actual, mut expected] =
            [0, 1].map(|side| pair.gather_side(side, &indices, Value::real));
        (actual != expected).then_some(())?;
        for (a, e) in actual.iter_mut().zip(&mut expected) {
            if reduction.fills.contain(*e) || !reduction.counts((*a).into(), (*e).into()) {
                (*a, *e) = (0.0, 0.0);
            }
        }
        let excess =
            actual.iter().zip(&expected).map(|(&a, &e)| rounded(a, format) - rounded(e, format));
        Some(Self { excess: excess.collect(), actual, expected, width, is_grid, format, profile })
    }

    /// Half a step of the coarser type, relative to a power of two.
    pub(super) fn roundoff(&self) -> f64 {
        self.format.epsilon() / 2.0
    }

    fn pairs(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.actual.iter().copied().zip(self.expected.iter().copied())
    }
}

/// The indices, how many make a row, and whether they are a grid.
fn places(pair: &Pair) -> (Vec<usize>, usize, bool) {
    let row_len = pair.shape().last().map_or(1, |&extent| extent.max(1));
    let row_count = pair.len() / row_len;
    let columns = Lattice::new(row_len, LEN / row_count.clamp(1, Lattice::USUAL_COUNT));
    let mut indices = Vec::with_capacity(LEN.min(pair.len()));
    for row in Lattice::new(row_count, LEN / columns.count).sorted() {
        indices.extend(columns.places().map(|column| row * row_len + column));
    }
    let is_sparse = |flags: Vec<bool>| 4 * flags.iter().filter(|&&flag| flag).count() < flags.len();
    if pair.extra(Role::Where).is_some()
        && pair.len() > LEN
        && pair.selection(&indices).is_some_and(is_sparse)
    {
        let selected = pair.expected_alone().sample(LEN);
        return (selected.iter().map(|entry| entry.index).collect(), LEN, false);
    }
    (indices, columns.count, true)
}

fn step_at(x: f64, format: FloatFormat) -> f64 {
    pow2(exponent_of(x).clamp(-1022, 1023)).max(format.min_normal()) * format.epsilon()
}

/// To nearest, with no overflow. Values beyond f32's range can only be those of an f64.
#[inline]
fn rounded(x: f64, format: FloatFormat) -> f64 {
    if format == FloatFormat::F64 || x.abs() > f32::MAX.into() {
        return x;
    }
    // The sum has no bits below the step.
    let shift = step_at(x, format) * 1.5 * pow2(52);
    (x + shift) - shift
}
