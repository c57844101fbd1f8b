//! The values that both modes work from, one element at a time and in vectors.

use super::{Onednn, OnednnElement};
use crate::{DType, Value, dtype::FloatFormat, screen::Screen, simd::*};

/// An i32 that saturated on a CPU engine: `exp` is the first, and `got` the second.
const SATURATED: [f32; 2] = [2_147_483_648.0, 2_147_483_520.0];

/// How the reference is forced into actual's type.
#[derive(Clone, Copy)]
enum Cast {
    Unchanged,
    F16,
    Bf16,
    /// By way of f16.
    Byte(FloatFormat, Overflow, Rounder),
    Integer {
        min: f32,
        max: f32,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Conversion {
    pub dtype: DType,
    pub threshold: f32,
    cast: Cast,
    /// Whether the reference is stored in actual's type, and so needs no rounding.
    same_type: bool,
    pub allows_saturation: bool,
    pub flushes: bool,
    /// Whether actual, and expected, are f64 and so flushed as they are narrowed.
    flushes_input: [bool; 2],
}

/// A vector of [`OnednnElement`]s.
#[derive(Clone, Copy)]
pub(super) struct Elements<V> {
    pub raw: V,
    pub exp: V,
    pub got: V,
    pub diff: V,
}

impl Conversion {
    pub(super) fn new(params: &Onednn, dtypes: [DType; 2]) -> Self {
        let [dtype, expected] = dtypes;
        let byte = |format, overflow| Cast::Byte(format, overflow, Rounder::new(format, overflow));
        let cast = match (dtype, dtype.float_format()) {
            (DType::F16, _) => Cast::F16,
            (DType::Bf16, _) => Cast::Bf16,
            (DType::F8E5M2, Some(format)) => byte(format, Overflow::Infinity),
            (DType::F8E4M3Fn, Some(format)) => byte(format, Overflow::Nan),
            (DType::I8, _) => Cast::Integer { min: -128.0, max: 127.0 },
            (DType::U8, _) => Cast::Integer { min: 0.0, max: 255.0 },
            (DType::I32, _) => Cast::Integer { min: -SATURATED[0], max: SATURATED[0] },
            _ => Cast::Unchanged,
        };
        Self {
            dtype,
            threshold: params.threshold as f32,
            cast,
            same_type: dtype == expected,
            allows_saturation: params.allow_i32_saturation && dtype == DType::I32,
            flushes: params.flush_subnormals,
            flushes_input: dtypes.map(|dtype| params.flush_subnormals && dtype == DType::F64),
        }
    }

    #[inline(always)]
    pub(super) fn is_integer(&self) -> bool {
        matches!(self.cast, Cast::Integer { .. })
    }

    /// Calls `kernel` with the common settings as constants, so that its loop has no branches.
    #[inline(always)]
    pub(super) fn specialised<T>(self, mut kernel: impl FnMut(Self) -> T) -> T {
        let plain = Self { flushes: false, flushes_input: [false; 2], ..self };
        match (self.cast, self.same_type) {
            _ if self.flushes => kernel(self),
            (Cast::Bf16, true) => kernel(Self { cast: Cast::Bf16, same_type: true, ..plain }),
            (Cast::Bf16, false) => kernel(Self { cast: Cast::Bf16, same_type: false, ..plain }),
            (Cast::F16, false) => kernel(Self { cast: Cast::F16, same_type: false, ..plain }),
            (Cast::Unchanged, _) | (Cast::F16 | Cast::Byte(..), true) => {
                kernel(Self { cast: Cast::Unchanged, ..plain })
            }
            _ => kernel(plain),
        }
    }

    /// Only where `exp` and `got` are the elements themselves. A flushed bf16 subnormal is then
    /// judged by its absolute error, which any threshold but the very smallest admits.
    pub(super) fn screen(&self) -> Option<Screen> {
        let unchanged = self.same_type && self.dtype.fits_f32();
        let threshold = f64::from(self.threshold);
        let usable = threshold >= if self.dtype == DType::Bf16 { 1e-30 } else { 0.0 };
        Screen::new(threshold.min(1e3), 0.0).filter(|_| unchanged && usable)
    }

    pub(super) fn epsilon(&self) -> f32 {
        self.dtype.float_format().map_or(0.0, |format| (format.epsilon() as f32).max(f32::EPSILON))
    }

    pub(super) fn flush(&self, result: f32) -> f32 {
        if self.flushes && result.is_subnormal() { 0.0 } else { result }
    }

    pub(super) fn element(&self, index: usize, actual: Value, expected: Value) -> OnednnElement {
        let narrow = |x: Value, flushed| if flushed { self.flush(x.to_f32()) } else { x.to_f32() };
        let (got, raw) =
            (narrow(actual, self.flushes_input[0]), narrow(expected, self.flushes_input[1]));
        let exp = match self.cast {
            Cast::Unchanged => raw,
            Cast::F16 => FloatFormat::F16.round(raw.into()) as f32,
            Cast::Bf16 if raw.is_subnormal() => 0.0_f32.copysign(raw),
            Cast::Bf16 => half::bf16::from_f32(raw).to_f32(),
            Cast::Byte(format, overflow, _) => {
                overflow.round(format, FloatFormat::F16.round(raw.into())) as f32
            }
            // This is what x86-64 makes of NaN.
            Cast::Integer { .. } if raw.is_nan() => -SATURATED[0],
            Cast::Integer { min, max } => raw.clamp(min, max).round_ties_even(),
        };
        let diff = self.flush(exp - got).abs();
        let rel = if exp.abs() > f32::MIN_POSITIVE { self.flush(diff / exp.abs()) } else { diff };
        OnednnElement {
            dtype: self.dtype,
            index,
            raw,
            exp,
            got,
            diff,
            rel,
            threshold: self.threshold,
        }
    }

    /// The integers that both modes let off: a NaN reference, and saturation.
    pub(super) fn is_exempt(&self, element: &OnednnElement) -> bool {
        self.is_integer() && element.raw.is_nan()
            || self.allows_saturation && [element.exp, element.got] == SATURATED
    }

    #[inline(always)]
    pub(super) fn flush_lanes<S: Simd, V: Lanes<S, Element = f32>>(&self, results: V) -> V {
        if self.flushes { without_subnormals(results) } else { results }
    }

    #[inline(always)]
    pub(super) fn elements<S: Simd, V: Lanes<S, Element = f32>>(
        &self,
        actual: V,
        expected: V,
    ) -> Elements<V> {
        let got = if self.flushes_input[0] { without_subnormals(actual) } else { actual };
        let raw = if self.flushes_input[1] { without_subnormals(expected) } else { expected };
        let exp = match self.cast {
            Cast::Bf16 if self.same_type => without_subnormals(raw),
            _ if self.same_type => raw,
            Cast::Unchanged => raw,
            Cast::F16 => Rounder::F16.round(raw),
            Cast::Bf16 => Rounder::BF16.round(without_subnormals(raw)),
            Cast::Byte(.., rounder) => {
                rounder.magnitude(Rounder::F16.magnitude(raw.abs())).copysign(raw)
            }
            Cast::Integer { min, max } => {
                let of_nan = V::splat(raw.token(), -SATURATED[0]);
                raw.is_nan().select(of_nan, raw.max(min).min(max).round_ties_even())
            }
        };
        Elements { raw, exp, got, diff: self.flush_lanes(exp - got).abs() }
    }

    #[inline(always)]
    pub(super) fn rel_lanes<S: Simd, V: Lanes<S, Element = f32>>(&self, lanes: &Elements<V>) -> V {
        let size = lanes.exp.abs();
        size.simd_gt(f32::MIN_POSITIVE).select(self.flush_lanes(lanes.diff / size), lanes.diff)
    }

    /// Only for integer types.
    #[inline(always)]
    pub(super) fn exempt_lanes<S: Simd, V: Lanes<S, Element = f32>>(
        &self,
        lanes: &Elements<V>,
    ) -> V::Mask {
        let saturated = lanes.exp.simd_eq(SATURATED[0]) & lanes.got.simd_eq(SATURATED[1]);
        if self.allows_saturation { lanes.raw.is_nan() | saturated } else { lanes.raw.is_nan() }
    }
}

#[inline(always)]
fn without_subnormals<S: Simd, V: Lanes<S, Element = f32>>(x: V) -> V {
    x.or_zero(!x.abs().simd_lt(f32::MIN_POSITIVE))
}
