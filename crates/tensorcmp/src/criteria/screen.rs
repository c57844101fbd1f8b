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

/// Even lifted, this is finite in f32.
const LARGEST: f64 = 1e25;

impl Screen {
    /// `None` for tolerances that are negative or NaN.
    pub(crate) fn new(rtol: f64, atol: f64) -> Option<Self> {
        // Lowering a tolerance is always safe. Lifted, what is left is normal in f32.
        let usable = |x: f64| if x < 1e-45 { 0.0 } else { x.min(LARGEST) * MARGIN };
        (rtol >= 0.0 && atol >= 0.0).then(|| Self { rtol: usable(rtol), atol: usable(atol) })
    }

    /// For a rule that rounds `rtol |e|`, and then its sum with `atol`, into `format`. The
    /// error must be rounded into `format` as well, or if not `error_alike`, into a wider one.
    pub(crate) fn rounded(
        rtol: f64,
        atol: f64,
        format: FloatFormat,
        error_alike: bool,
    ) -> Option<Self> {
        if !(rtol >= 0.0 && atol >= 0.0) {
            return None;
        }
        // With these limits, an error that is inside the bound does not overflow.
        let (rtol, atol) = (rtol.min(0.9), atol.min(format.max() / 16.0));
        let margin = 1.0 - format.epsilon();
        let safe_atol = atol * margin - format.min_positive() / 2.0;
        if !error_alike || safe_atol > 0.0 && margin > 0.99 {
            return Self::new(rtol * margin, safe_atol);
        }
        // Rounding both sides of `error <= rtol |e|` alike keeps it true, with no margin at all.
        // Half-way between two sound bounds is sound, and wastes less of a coarse format's steps.
        if safe_atol > 0.0 {
            Self::new(rtol.midpoint(rtol * margin), safe_atol / 2.0)
        } else {
            Self::new(rtol, 0.0)
        }
    }

    /// Every element of each group that has one outside the bound; `None` if there is no such group.
    pub(crate) fn suspects(self, block: &mut Block) -> Option<Mask> {
        if block
            .largest_errors
            .is_some_and(|[absolute, relative]| absolute <= self.atol || relative < self.rtol)
        {
            return None;
        }
        let groups = match block.exact_lanes() {
            Some(precision) => self
                .failing_undecoded(block)
                .unwrap_or_else(|| sweep!(block, precision, pairs => self.failing_decoded(pairs))),
            None => u64::MAX,
        };
        (groups != 0).then(|| Mask::of_groups(groups, block.len()))
    }

    #[inline(always)]
    fn failing_decoded<S: Simd, V: Lanes<S>>(self, pairs: Pairs<S, V>) -> u64 {
        let kernel = Kernel::<V>::new(pairs.simd, self, LIFT);
        failing_groups(
            pairs.padded_len(),
            #[inline(always)]
            |group| {
                let mut inside = V::Mask::splat(pairs.simd, true);
                pairs.for_each_in_group(
                    group,
                    #[inline(always)]
                    |_, a, e| inside &= kernel.inside(a, e),
                );
                inside.all_true()
            },
        )
    }

    /// For narrow floats, storing the decoded values would cost more than the test itself.
    fn failing_undecoded(self, block: &mut Block) -> Option<u64> {
        let [dtype, other] = block.pair().dtypes();
        let format = dtype.float_format().filter(|format| format.has_zero())?;
        if dtype != other || dtype.size() > 2 || block.is_decoded() {
            return None;
        }
        let (sides, ahead) = (block.bytes(), block.lookahead());
        dispatch!(block.cpu(), simd => self.failing_narrow(simd, format, sides, ahead))
    }

    /// The lanes come out of order, but in the same order on both sides.
    #[inline(always)]
    fn failing_narrow<S: Convert>(
        self,
        simd: S,
        format: FloatFormat,
        sides: [&[u8]; 2],
        ahead: Lookahead,
    ) -> Option<u64> {
        // No f16 is anywhere near the subnormals of f32, so only bf16 needs lifting.
        let (float, lifted) = (ByteFloat(format), Kernel::<S::f32s>::new(simd, self, LIFT));
        Some(match format {
            FloatFormat::F16 => Kernel::new(simd, self, 1.0).failing_codes(
                simd,
                sides,
                ahead,
                #[inline(always)]
                |codes| [simd.load_f16(codes), simd.load_f16(&codes[S::u8s::LEN / 2..])],
            ),
            FloatFormat::BF16 => lifted.failing_codes(
                simd,
                sides,
                ahead,
                #[inline(always)]
                |codes| {
                    let pairs: S::u32s = S::u8s::from_slice(simd, codes).bitcast();
                    [(pairs << 16).bitcast(), (pairs & 0xffff_0000).bitcast()]
                },
            ),
            _ if float.all_ordinary(simd, sides[0]) && float.all_ordinary(simd, sides[1]) => {
                let unscaled = Self { atol: self.atol / f64::from(float.ordinary_scale()), ..self };
                Kernel::new(simd, unscaled, 1.0).failing_codes(
                    simd,
                    sides,
                    ahead,
                    #[inline(always)]
                    |codes| {
                        let (low, high) = S::u8s::from_slice(simd, codes).cast_signed().widen();
                        let [p, q] = simd.widen_f16(float.ordinary_to_f16::<S>(low));
                        let [r, s] = simd.widen_f16(float.ordinary_to_f16::<S>(high));
                        [p, q, r, s]
                    },
                )
            }
            _ => return None,
        })
    }
}

/// A bit for each group that does not pass.
#[inline(always)]
fn failing_groups(padded_len: usize, passes: impl Fn(usize) -> bool) -> u64 {
    let mut failing = 0;
    for group in 0..padded_len / GROUP {
        if !passes(group) {
            failing |= 1 << group;
            if failing == 0b1111 {
                // The rest is likely as bad, and the rule will look at it anyway.
                return u64::MAX;
            }
        }
    }
    failing
}

#[derive(Clone, Copy)]
struct Kernel<V> {
    lift: V,
    negated_rtol: V,
    atol: V,
}

impl<V> Kernel<V> {
    #[inline(always)]
    fn new<S: Simd>(simd: S, screen: Screen, lift: f64) -> Self
    where
        V: Lanes<S>,
    {
        Self {
            lift: V::all(simd, lift),
            negated_rtol: V::all(simd, -screen.rtol * lift),
            atol: V::all(simd, screen.atol * lift),
        }
    }

    /// Any NaN or infinity makes the excess NaN or +Inf.
    #[inline(always)]
    fn inside<S: Simd>(&self, a: V, e: V) -> V::Mask
    where
        V: Lanes<S>,
    {
        e.abs().mul_add(self.negated_rtol, (a - e).abs() * self.lift).simd_le(self.atol)
    }

    /// `widen` turns a vector's worth of bytes into `N` vectors.
    #[inline(always)]
    fn failing_codes<S: Simd, const N: usize>(
        &self,
        simd: S,
        sides: [&[u8]; 2],
        ahead: Lookahead,
        widen: impl Fn(&[u8]) -> [V; N],
    ) -> u64
    where
        V: Lanes<S>,
    {
        let size = GROUP * 4 / N;
        failing_groups(
            sides[0].len() / size * GROUP,
            #[inline(always)]
            |group| {
                (0..size / CACHE_LINE)
                    .for_each(|line| ahead.advance_by_element(group * GROUP + line * STEP * N));
                let (actual, expected) =
                    (&sides[0][group * size..][..size], &sides[1][group * size..][..size]);
                let mut inside = V::Mask::splat(simd, true);
                for (a, e) in
                    actual.chunks_exact(S::u8s::LEN).zip(expected.chunks_exact(S::u8s::LEN))
                {
                    let (a, e) = (widen(a), widen(e));
                    for k in 0..N {
                        inside &= self.inside(a[k], e[k]);
                    }
                }
                inside.all_true()
            },
        )
    }
}
