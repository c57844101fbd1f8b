//! Telling fills from data.

use crate::{
    DType, Value,
    backend::Fills,
    simd::{Cpu, dispatch, inlined},
};

/// A fill is at least this many times most of the data.
pub(super) const FAR: f64 = 16.0;

/// The values of one fill are at least this share of its largest, as a score may be added to a mask.
const NEAR: f64 = 0.75;

/// The next values below are at most this share, as two masks are of three.
const APART: f64 = 0.68;

/// Fewer values than this are outliers.
const LEAST_REPEATS: usize = 4;

/// The same for values that are only near each other, as those of a saturated function are.
const LEAST_NEAR: usize = 32;

/// The most fills and outliers that are looked beneath.
const MOST_LAYERS: usize = 6;

impl Fills {
    /// Attention masks, which need not repeat: −1e4 with a score added to it, −1e9, or a type's minimum.
    pub(crate) fn masks(dtypes: [DType; 2]) -> Self {
        let formats =
            dtypes.into_iter().filter(|dtype| dtype.bits() >= 8).filter_map(DType::float_format);
        let depth =
            formats.fold(5000.0, |depth: f64, format| depth.min((0.9 * format.max()).floor()));
        Self { low: -depth, ..Self::NONE }
    }

    /// Those of both.
    pub(crate) fn and(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// Without any that are near the size of the data. With no data, there is nothing for a fill to hide.
    pub(crate) fn far_from(self, scale: f64) -> Self {
        match scale {
            0.0 => Self::NONE,
            _ => Self { low: self.low.min(-FAR * scale), high: self.high.max(FAR * scale) },
        }
    }

    /// Complex numbers are never fills.
    #[inline]
    pub(crate) fn cover(self, value: Value) -> bool {
        !value.is_complex() && self.contain(value.real())
    }

    /// A live value's magnitude, with the sign of its real part.
    #[inline]
    pub(crate) fn live(self, value: Value) -> Option<f64> {
        match value {
            Value::Real(x) => ((x != 0.0) & (self.low < x) & (x < self.high)).then_some(x),
            other => self.live_unless_real(other),
        }
    }

    fn live_unless_real(self, value: Value) -> Option<f64> {
        let magnitude = value.magnitude().min(f64::MAX);
        (value.is_finite() && magnitude != 0.0 && !self.cover(value))
            .then(|| magnitude.copysign(value.real()))
    }

    /// Finds the fills among some live values, and takes them out: values of one size that repeat,
    /// stand apart, and are far larger than nine tenths of the rest.
    pub(crate) fn take_from(live: &mut Vec<f64>) -> Self {
        let cpu = Cpu::best();
        let largest_below = inlined!(|live: &[f64], limit: f64| {
            // As integers, the sizes are in the same order and the loop vectorises.
            let sizes = live.iter().map(|x| x.abs().to_bits() as i64);
            let below = sizes.map(|size| if size < limit.to_bits() as i64 { size } else { 0 });
            f64::from_bits(below.fold(0, i64::max) as u64)
        });
        let (mut fills, mut pending) = (Self::NONE, Self::NONE);
        let mut top = dispatch!(cpu, _simd => largest_below(live, f64::INFINITY));
        for _ in 0..MOST_LAYERS {
            let (edge, next) =
                (NEAR * top, dispatch!(cpu, _simd => largest_below(live, NEAR * top)));
            if next == 0.0 || next > APART * top {
                break;
            }
            let layer = || live.iter().filter(|x| (edge..=top).contains(&x.abs()));
            let repeats = layer().filter(|x| x.abs() == top).count();
            if repeats >= LEAST_REPEATS || layer().count() >= LEAST_NEAR {
                // The sum of two masks is a fill once the single mask beneath it proves to be one.
                pending = layer().fold(pending, |own, x| own.and(Self::from(edge.copysign(*x))));
                let rest = || live.iter().filter(|x| x.abs() < edge);
                if 10 * rest().filter(|x| FAR * x.abs() > top).count() <= rest().count() {
                    fills = pending;
                }
            }
            top = next;
        }
        if fills != Self::NONE {
            live.retain(|&x| !fills.contain(x));
        }
        fills
    }
}

/// This value, and those of its sign that are larger.
impl From<f64> for Fills {
    fn from(edge: f64) -> Self {
        if edge < 0.0 {
            Self { low: edge, ..Self::NONE }
        } else {
            Self { high: edge, ..Self::NONE }
        }
    }
}
