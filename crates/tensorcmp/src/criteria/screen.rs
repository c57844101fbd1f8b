//! The quick test that nearly every element of a right answer passes.
//!
//! A rule states a plain bound inside which it accepts everything, whatever its quirks. One tuned
//! kernel checks that, and the rule's own arithmetic sees only the groups that are left.

use crate::{
    dtype::FloatFormat,
    scan::{Block, sweep},
    simd::*,
};

/// Finite pairs with `|a − e| <= atol + rtol |e|` in exact arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    rtol: f64,
    atol: f64,
}

/// Covers the roundings of the kernel, and those of any rule that works in f32 or better.
const MARGIN: f64 = 1.0 - 1e-6;

/// Errors are multiplied by this, which lifts even the smallest clear of subnormal rounding.
const LIFT: f64 = (1_u64 << 40) as f64;

impl Screen {
    /// `None` for tolerances that are negative or NaN.
    pub(crate) fn new(rtol: f64, atol: f64) -> Option<Self> {
        // Lowering a tolerance is always safe. These limits keep both normal in f32.
        let usable = |x: f64| if x < 1e-45 { 0.0 } else { x.min(1e25) * MARGIN };
        (rtol >= 0.0 && atol >= 0.0).then(|| Self { rtol: usable(rtol), atol: usable(atol) })
    }

    /// For a rule that rounds `rtol |e|`, and then its sum with `atol`, into `format`. The
    /// error must be rounded into `format` as well, or if not `error_alike`, into a wider one.
    pub(crate) fn rounded(rtol: f64, atol: f64, format: FloatFormat, error_alike: bool) -> Option<Self> {
        let margin = 1.0 - format.epsilon();
        let safe_atol = atol * margin - format.min_positive() / 2.0;
        match Self::new(rtol * margin, safe_atol) {
            // Overflow has a meaning of its own in each rule.
            _ if atol / format.max() + rtol > margin => None,
            // Rounding both sides of `error <= rtol |e|` alike keeps it true.
            None if error_alike && atol >= 0.0 => Self::new(rtol, 0.0),
            screen => screen,
        }
    }

    /// Every element of each group that has one outside the bound; `None` if there is no such group.
    pub(crate) fn suspects(self, block: &mut Block) -> Option<Mask> {
        if block.largest_errors.is_some_and(|[absolute, relative]| absolute <= self.atol || relative < self.rtol) {
            return None;
        }
        let groups = match block.exact_lanes() {
            Some(precision) => sweep!(block, precision, pairs => self.failing_groups(pairs)),
            None => u64::MAX,
        };
        (groups != 0).then(|| Mask::of_groups(groups, block.len()))
    }

    #[inline(always)]
    fn failing_groups<S: Simd, V: Lanes<S>>(self, pairs: Pairs<S, V>) -> u64 {
        let simd = pairs.simd;
        let (lift, rtol, atol) = (V::all(simd, LIFT), V::all(simd, -self.rtol * LIFT), V::all(simd, self.atol * LIFT));
        let mut failing = 0;
        for group in 0..pairs.groups() {
            let mut inside = V::Mask::splat(simd, true);
            // Any NaN or infinity makes the excess NaN or +Inf.
            pairs.for_each_in(group, #[inline(always)] |_, a, e| inside &= e.abs().mul_add(rtol, (a - e).abs() * lift).simd_le(atol));
            failing |= u64::from(inside.any_false()) << group;
            if failing == 0b1111 {
                // The rest is likely as bad, and the rule will look at it anyway.
                return u64::MAX;
            }
        }
        failing
    }
}
