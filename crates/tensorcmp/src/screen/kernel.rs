//! The screen's kernels. Each returns a bit for every group that has an element outside the bound.

use super::{Screen, bound::LIFT};
use crate::{
    DType,
    dtype::FloatFormat,
    scan::{Block, Working, sweep},
    simd::*,
};

pub(super) fn failing_groups(screen: Screen, block: &mut Block, working: Working) -> u64 {
    // For narrow floats, storing the decoded values would cost more than the test itself.
    let [actual, expected] = block.dtypes();
    if !block.is_decoded() {
        let is_half = actual.size() == 2 && [actual, DType::F32].contains(&expected);
        if let Some(format) = actual.float_format().filter(|_| is_half) {
            let codes = Codes { sides: block.bytes(), ahead: block.lookahead() };
            return dispatch!(block.cpu(), simd => of_halves(simd, screen, format, codes));
        }
        if let Some(float) = block.ordinary_bytes() {
            let codes = Codes { sides: block.bytes(), ahead: block.lookahead() };
            return dispatch!(block.cpu(), simd => of_bytes(simd, screen, float, codes));
        }
    }
    sweep!(block, working, pairs => of_decoded(screen, pairs))
}

#[derive(Clone, Copy)]
struct Codes<'a> {
    sides: [&'a [u8]; 2],
    ahead: Lookahead,
}

#[inline(always)]
fn of_decoded<S: Simd, V: Lanes<S>>(screen: Screen, pairs: Pairs<S, V>) -> u64 {
    let bound = Bound::<S, V>::new(pairs.simd, screen, LIFT);
    each_group(
        pairs.padded_len(),
        #[inline(always)]
        |group| {
            let mut inside = V::Mask::splat(pairs.simd, true);
            pairs.for_each_in_group(
                group,
                #[inline(always)]
                |_, a, e| inside &= bound.holds(a, e),
            );
            inside.all_true()
        },
    )
}

/// f16 or bf16, against the same or against f32.
#[inline(always)]
fn of_halves<S: Convert>(simd: S, screen: Screen, format: FloatFormat, codes: Codes) -> u64 {
    let half = S::u8s::LEN / 2;
    let f16 = inlined!(|codes: &[u8]| [simd.load_f16(codes), simd.load_f16(&codes[half..])]);
    let f32 = inlined!(|codes: &[u8]| {
        let (first, second) = codes.split_at(2 * half);
        [S::u8s::from_slice(simd, first).bitcast(), S::u8s::from_slice(simd, second).bitcast()]
    });
    let bf16 = inlined!(|codes: &[u8]| {
        let (first, second) = S::u8s::from_slice(simd, codes).bitcast::<S::u16s>().widen();
        [(first << 16).bitcast(), (second << 16).bitcast()]
    });
    // Even lanes, then odd ones: quicker, and as good if both sides do it.
    let bf16_shuffled = inlined!(|codes: &[u8]| {
        let pairs: S::u32s = S::u8s::from_slice(simd, codes).bitcast();
        [(pairs << 16).bitcast(), (pairs & 0xffff_0000).bitcast()]
    });
    let lifted = Bound::<S, S::f32s>::new(simd, screen, LIFT);
    match (format == FloatFormat::F16, codes.sides[0].len() == codes.sides[1].len()) {
        // No f16 is anywhere near the subnormals of f32.
        (true, true) => Bound::new(simd, screen, 1.0).of_codes(codes, [2, 2], f16, f16),
        (true, false) => lifted.of_codes(codes, [2, 4], f16, f32),
        (false, true) => lifted.of_codes(codes, [2, 2], bf16_shuffled, bf16_shuffled),
        (false, false) => lifted.of_codes(codes, [2, 4], bf16, f32),
    }
}

/// One 8-bit float on both sides, without special values.
#[inline(always)]
fn of_bytes<S: Convert>(simd: S, screen: Screen, float: ByteFloat, codes: Codes) -> u64 {
    let (ByteFloat(format), [actual, expected]) = (float, codes.sides);
    // Two casts of nearly the same numbers are at most a step apart, and that needs no decoding.
    // A look at the start of the block spares other data from paying for the attempt.
    let steps = inlined!(|len: usize| steps_between_codes(
        simd,
        format,
        [&actual[..len], &expected[..len]],
        codes.ahead
    ));
    if screen.admits_one_step(format)
        && steps(actual.len().min(4 * GROUP)) <= 1
        && steps(actual.len()) <= 1
    {
        return 0;
    }
    let widen = inlined!(|codes: &[u8]| {
        let (low, high) = S::u8s::from_slice(simd, codes).cast_signed().widen();
        let [p, q] = simd.widen_f16(float.ordinary_to_f16::<S>(low));
        let [r, s] = simd.widen_f16(float.ordinary_to_f16::<S>(high));
        [p, q, r, s]
    });
    let unscaled = Screen { atol: screen.atol / f64::from(float.ordinary_scale()), ..screen };
    Bound::new(simd, unscaled, 1.0).of_codes(codes, [1, 1], widen, widen)
}

#[inline(always)]
fn each_group(padded_len: usize, passes: impl Fn(usize) -> bool) -> u64 {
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

/// A screen in every lane, multiplied through by `lift`.
#[derive(Clone, Copy)]
struct Bound<S, V> {
    simd: S,
    lift: V,
    negated_rtol: V,
    atol: V,
}

impl<S: Simd, V: Lanes<S>> Bound<S, V> {
    #[inline(always)]
    fn new(simd: S, Screen { rtol, atol }: Screen, lift: f64) -> Self {
        Self {
            simd,
            lift: V::all(simd, lift),
            negated_rtol: V::all(simd, -rtol * lift),
            atol: V::all(simd, atol * lift),
        }
    }

    /// Any NaN or infinity makes the excess NaN or +Inf.
    #[inline(always)]
    fn holds(&self, a: V, e: V) -> V::Mask {
        e.abs().mul_add(self.negated_rtol, (a - e).abs() * self.lift).simd_le(self.atol)
    }

    /// Given each side's element size, and how to turn its codes into `N` vectors.
    #[inline(always)]
    fn of_codes<const N: usize>(
        &self,
        Codes { sides, ahead }: Codes,
        sizes: [usize; 2],
        widen_actual: impl Fn(&[u8]) -> [V; N],
        widen_expected: impl Fn(&[u8]) -> [V; N],
    ) -> u64 {
        each_group(
            sides[0].len() / sizes[0],
            #[inline(always)]
            |group| {
                for line in 0..sizes[1] {
                    ahead.advance_by_element(group * GROUP + line * GROUP / sizes[1]);
                }
                let chunks = |side: usize| {
                    sides[side][group * GROUP * sizes[side]..][..GROUP * sizes[side]]
                        .chunks_exact(N * V::LEN * sizes[side])
                };
                let mut inside = V::Mask::splat(self.simd, true);
                for (a, e) in chunks(0).zip(chunks(1)) {
                    let (a, e) = (widen_actual(a), widen_expected(e));
                    for k in 0..N {
                        inside &= self.holds(a[k], e[k]);
                    }
                }
                inside.all_true()
            },
        )
    }
}
