//! What a sample of both sides shows about errors that are each within the tolerance.

mod bias;
mod doubts;

pub(super) use bias::Bias;

use super::{precision::coarser, profile::Profile};
use crate::{
    DType, Role, Value,
    backend::{Lattice, Reduction},
    dtype::{FloatFormat, pow2},
    scan::Pair,
    simd::{Cpu, dispatch},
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
    cpu: Cpu,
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
        if reduction.excused_beyond.is_some() {
            let all = actual.iter_mut().zip(&expected);
            all.filter(|(a, e)| !reduction.counts((**a).into(), (**e).into()))
                .for_each(|(a, _)| *a = f64::NAN);
        }
        let (fills, steps, cpu) = (reduction.fills, Steps::of(format), pair.hardware.cpu);
        let mut excess = vec![0.0; actual.len()];
        dispatch!(cpu, _simd => for ((a, e), excess) in actual.iter_mut().zip(&mut expected).zip(&mut excess) {
            let counts = a.is_finite() & e.is_finite() & !fills.contain(*e);
            (*a, *e) = if counts { (*a, *e) } else { (0.0, 0.0) };
            *excess = steps.rounded(*a) - steps.rounded(*e);
        });
        Some(Self { actual, expected, excess, width, is_grid, format, profile, cpu })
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
    let in_row = Vec::from_iter(columns.places());
    for row in Lattice::new(row_count, LEN / columns.count).sorted() {
        indices.extend(in_row.iter().map(|column| row * row_len + column));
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

/// The spacing of a format's values, with no overflow.
#[derive(Clone, Copy)]
struct Steps {
    min_normal: f64,
    epsilon: f64,
    /// Values beyond f32's range can only be those of an f64, which needs no rounding.
    most_rounded: f64,
}

impl Steps {
    fn of(format: FloatFormat) -> Self {
        let most_rounded = if format == FloatFormat::F64 { 0.0 } else { f32::MAX.into() };
        Self { min_normal: format.min_normal(), epsilon: format.epsilon(), most_rounded }
    }

    #[inline(always)]
    fn at(self, x: f64) -> f64 {
        let binade = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
        self.epsilon * if binade > self.min_normal { binade } else { self.min_normal }
    }

    #[inline(always)]
    fn rounded(self, x: f64) -> f64 {
        // The sum has no bits below the step.
        let shift = self.at(x) * const { 1.5 * pow2(52) };
        if x.abs() < self.most_rounded { (x + shift) - shift } else { x }
    }
}
