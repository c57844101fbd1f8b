//! The input of a kernel: one block of both tensors, as vectors.

use std::{marker::PhantomData, ops::Range};

use bytemuck::pod_read_unaligned;
use fearless_simd::prelude::*;

use super::{BitSet, Decoded, Encoding, GROUP, Lanes, Lookahead, STEP};

#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a, S, V, E = Decoded> {
    pub simd: S,
    /// The elements before the padding.
    pub len: usize,
    sides: [&'a [u8]; 2],
    lookahead: Lookahead,
    encoding: E,
    vector: PhantomData<V>,
}

impl<'a, S: Simd> Pairs<'a, S, S::f32s> {
    #[inline(always)]
    pub(crate) fn singles(simd: S, len: usize, sides: [&'a [u8]; 2], lookahead: Lookahead) -> Self {
        Self { simd, len, sides, lookahead, encoding: Decoded, vector: PhantomData }
    }
}

impl<'a, S: Simd, E> Pairs<'a, S, S::f32s, E> {
    #[inline(always)]
    pub(crate) fn encoded(
        encoding: E,
        simd: S,
        len: usize,
        sides: [&'a [u8]; 2],
        lookahead: Lookahead,
    ) -> Self {
        Self { simd, len, sides, lookahead, encoding, vector: PhantomData }
    }
}

impl<'a, S: Simd> Pairs<'a, S, S::f64s> {
    #[inline(always)]
    pub(crate) fn doubles(simd: S, len: usize, sides: [&'a [u8]; 2], lookahead: Lookahead) -> Self {
        Self { simd, len, sides, lookahead, encoding: Decoded, vector: PhantomData }
    }
}

impl<S: Simd, V: Lanes<S>> Pairs<'_, S, V> {
    /// One element of expected.
    #[inline(always)]
    pub(crate) fn expected(&self, element: usize) -> f64 {
        let bytes = &self.sides[1][element * Self::ELEMENT_SIZE..][..Self::ELEMENT_SIZE];
        if V::IS_SINGLE {
            pod_read_unaligned::<f32>(bytes).into()
        } else {
            pod_read_unaligned(bytes)
        }
    }
}

impl<S: Simd, V: Lanes<S>, E: Encoding<S, V>> Pairs<'_, S, V, E> {
    const ELEMENT_SIZE: usize = E::SIZE;

    #[inline(always)]
    pub(crate) fn padded_len(&self) -> usize {
        self.len.next_multiple_of(GROUP)
    }

    /// The vectors of actual and expected that start at any element.
    #[inline(always)]
    pub(crate) fn load(&self, element: usize) -> (V, V) {
        (self.vector(self.sides[0], element), self.vector(self.sides[1], element))
    }

    #[inline(always)]
    fn vector(&self, bytes: &[u8], element: usize) -> V {
        self.encoding.load(self.simd, &bytes[element * E::SIZE..][..V::LEN * E::SIZE])
    }

    /// Which lanes of the vector at `element` are not padding.
    #[inline(always)]
    pub(crate) fn present(&self, element: usize) -> V::Mask {
        V::first_lanes(self.simd, self.len.saturating_sub(element))
    }

    /// Visits the vectors of a whole number of steps, each with the index of its first element.
    ///
    /// The loop's body is one step. Unrolled further, busy kernels spill their accumulators.
    #[inline(always)]
    pub(crate) fn for_each_in(&self, elements: Range<usize>, mut visit: impl FnMut(usize, V, V)) {
        let bytes = elements.start * Self::ELEMENT_SIZE..elements.end * Self::ELEMENT_SIZE;
        let size = STEP * Self::ELEMENT_SIZE;
        let (actual, expected) = (&self.sides[0][bytes.clone()], &self.sides[1][bytes]);
        for (step, (actual, expected)) in
            actual.chunks_exact(size).zip(expected.chunks_exact(size)).enumerate()
        {
            if V::IS_SINGLE {
                self.lookahead.advance::<1>(elements.start / STEP + step);
            } else {
                self.lookahead.advance::<2>(elements.start / STEP + step);
            }
            for vector in 0..STEP / V::LEN {
                let lane = vector * V::LEN;
                visit(
                    elements.start + step * STEP + lane,
                    self.vector(actual, lane),
                    self.vector(expected, lane),
                );
            }
        }
    }

    /// Visits the vectors of a group, each with the place of its first lane in the group.
    #[inline(always)]
    pub(crate) fn for_each_in_group(&self, group: usize, mut visit: impl FnMut(usize, V, V)) {
        let start = group * GROUP;
        self.for_each_in(
            start..start + GROUP,
            #[inline(always)]
            |element, a, e| visit(element - start, a, e),
        );
    }

    /// Visits every vector of actual and expected, padding included.
    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(V, V)) {
        self.for_each_in(
            0..self.padded_len(),
            #[inline(always)]
            |_, a, e| visit(a, e),
        );
    }

    /// As [`Self::for_each`]. If `has_gaps`, a pair that is not finite is seen as two zeros.
    #[inline(always)]
    pub(crate) fn for_each_finite(&self, has_gaps: bool, mut visit: impl FnMut(V, V)) {
        if !has_gaps {
            return self.for_each(visit);
        }
        self.for_each(
            #[inline(always)]
            |a, e| {
                let finite = a.finite() & e.finite();
                visit(a.or_zero(finite), e.or_zero(finite));
            },
        );
    }

    /// Takes out of `suspects` the elements for which `test` is true. A group with no suspect
    /// is skipped.
    #[inline(always)]
    pub(crate) fn clear(&self, suspects: &mut BitSet, test: impl Fn(V, V) -> V::Mask) {
        self.clear_bits(
            suspects,
            #[inline(always)]
            |a, e| test(a, e).to_bitmask(),
        );
    }

    /// As [`Self::clear`], with the test made in f64.
    #[inline(always)]
    pub(crate) fn clear_in_f64(
        &self,
        suspects: &mut BitSet,
        test: impl Fn(S::f64s, S::f64s) -> S::mask64s,
    ) {
        self.clear_bits(
            suspects,
            #[inline(always)]
            |a, e| {
                if !V::IS_SINGLE {
                    return test(a.bitcast(), e.bitcast()).to_bitmask();
                }
                let (a, e) = (a.bitcast::<S::f32s>().widen(), e.bitcast::<S::f32s>().widen());
                test(a.0, e.0).to_bitmask() | test(a.1, e.1).to_bitmask() << S::f64s::LEN
            },
        );
    }

    /// As [`Self::clear`], for a `test` that also says in which lanes it is in doubt. The suspects
    /// of such groups are moved, undecided, to the mask that is returned.
    #[inline(always)]
    pub(crate) fn clear_unless_in_doubt(
        &self,
        suspects: &mut BitSet,
        test: impl Fn(V, V) -> [V::Mask; 2],
    ) -> BitSet {
        let mut left = BitSet::default();
        for (group, word) in suspects.words.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
            let (mut held, mut doubt) = (0, V::Mask::splat(self.simd, false));
            self.for_each_in_group(
                group,
                #[inline(always)]
                |lane, a, e| {
                    let [holds, in_doubt] = test(a, e);
                    (held, doubt) = (held | holds.to_bitmask() << lane, doubt | in_doubt);
                },
            );
            if doubt.any_true() { left.words[group] = std::mem::take(word) } else { *word &= !held }
        }
        left
    }

    /// With `equal_nan`, takes out of `suspects` the pairs of NaNs.
    #[inline(always)]
    pub(crate) fn clear_nans(&self, suspects: &mut BitSet, equal_nan: bool) {
        if equal_nan {
            self.clear(
                suspects,
                #[inline(always)]
                |a, e| a.is_nan() & e.is_nan(),
            );
        }
    }

    #[inline(always)]
    fn clear_bits(&self, suspects: &mut BitSet, test: impl Fn(V, V) -> u64) {
        for (group, word) in suspects.words.iter_mut().enumerate() {
            if *word != 0 {
                let mut held = 0;
                self.for_each_in_group(
                    group,
                    #[inline(always)]
                    |lane, a, e| held |= test(a, e) << lane,
                );
                *word &= !held;
            }
        }
    }

    /// The elements for which `test` is false.
    #[inline(always)]
    pub(crate) fn reject_unless(&self, test: impl Fn(V, V) -> V::Mask) -> BitSet {
        let mut rejected = BitSet::filled(self.len);
        self.clear(&mut rejected, test);
        rejected
    }
}
