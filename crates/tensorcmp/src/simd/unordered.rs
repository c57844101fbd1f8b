//! The input of a kernel that pairs elements off, but does not mind which lane a pair is in.

use std::{marker::PhantomData, ops::Range};

use fearless_simd::prelude::*;

use super::{CACHE_LINE, Encoding, GROUP, Lanes, Lookahead, inlined};

/// The bytes of four of the widest vectors.
const MOST_BYTES: usize = 4 * CACHE_LINE;

/// Any window of this keeps one stretch of a step's bytes.
static WINDOWS: [[u8; MOST_BYTES]; 3] = [[0; _], [u8::MAX; _], [0; _]];

/// One block of both tensors, read in place where that is quicker than decoding it first.
#[derive(Clone, Copy)]
pub(crate) struct Unordered<'a, S, V, A, E> {
    pub simd: S,
    sides: [&'a [u8]; 2],
    encodings: (A, E),
    lookahead: Lookahead,
    vector: PhantomData<V>,
}

impl<'a, S: Simd, A, E> Unordered<'a, S, S::f32s, A, E> {
    #[inline(always)]
    pub(crate) fn singles(
        simd: S,
        encodings: (A, E),
        sides: [&'a [u8]; 2],
        lookahead: Lookahead,
    ) -> Self {
        Self { simd, sides, encodings, lookahead, vector: PhantomData }
    }
}

impl<'a, S: Simd, A, E> Unordered<'a, S, S::f64s, A, E> {
    #[inline(always)]
    pub(crate) fn doubles(
        simd: S,
        encodings: (A, E),
        sides: [&'a [u8]; 2],
        lookahead: Lookahead,
    ) -> Self {
        Self { simd, sides, encodings, lookahead, vector: PhantomData }
    }
}

impl<S: Simd, V: Lanes<S>, A: Encoding<S, V>, E: Encoding<S, V>> Unordered<'_, S, V, A, E> {
    /// The elements that are loaded together. It divides a group.
    const STEP: usize = 4 * V::LEN;

    /// What a lane that holds 1 stands for. It is a power of two.
    #[inline(always)]
    pub(crate) fn unit(&self) -> f64 {
        self.encodings.1.unit()
    }

    #[inline(always)]
    pub(crate) fn groups(&self) -> usize {
        self.sides[0].len() / A::SIZE / GROUP
    }

    /// Visits any elements, and perhaps some pairs of zeros.
    #[inline(always)]
    pub(crate) fn for_each_in(&self, elements: Range<usize>, mut visit: impl FnMut(V, V)) {
        let steps = inlined!(|side: usize, size: usize| {
            self.sides[side][elements.start * size..elements.end * size]
                .chunks_exact(Self::STEP * size)
        });
        let (mut at, mut ahead) = (elements.start, self.lookahead);
        ahead.skip(at);
        for (actual, expected) in steps(0, A::SIZE).zip(steps(1, E::SIZE)) {
            self.step(actual, expected, &mut ahead, &mut visit);
            at += Self::STEP;
        }
        if at < elements.end {
            let [mut actual, mut expected] = [[0; MOST_BYTES]; 2];
            self.copy_tail(self.sides[0], A::SIZE, at..elements.end, &mut actual);
            self.copy_tail(self.sides[1], E::SIZE, at..elements.end, &mut expected);
            self.step(&actual, &expected, &mut ahead, &mut visit);
        }
    }

    #[inline(always)]
    fn step(
        &self,
        actual: &[u8],
        expected: &[u8],
        ahead: &mut Lookahead,
        visit: &mut impl FnMut(V, V),
    ) {
        let (simd, (own, other)) = (self.simd, self.encodings);
        // Each is loaded only as it is wanted, or a busy kernel would spill its sums.
        let load = inlined!(|k: usize| match A::SIZE == E::SIZE {
            true => (own.load_unordered(simd, actual, k), other.load_unordered(simd, expected, k)),
            false => (
                own.load(simd, &actual[k * V::LEN * A::SIZE..]),
                other.load(simd, &expected[k * V::LEN * E::SIZE..])
            ),
        });
        let lines = (Self::STEP * E::SIZE).div_ceil(CACHE_LINE);
        for k in 0..4 {
            // Each cache line that is read has one prefetched in its place.
            if k * lines % 4 == 0 {
                ahead.fetch_and_skip(Self::STEP / lines);
            }
            let (a, e) = load(k);
            visit(a, e);
        }
    }

    /// Less than a step of elements, among zeros. The step starts with them, or else ends the block.
    #[inline(always)]
    fn copy_tail(&self, codes: &[u8], size: usize, tail: Range<usize>, out: &mut [u8; MOST_BYTES]) {
        let len = Self::STEP * size;
        let start = (tail.start * size).min(codes.len() - len);
        let windows = WINDOWS.as_flattened();
        let from = &windows[MOST_BYTES - (tail.start * size - start)..][..len];
        let until = &windows[2 * MOST_BYTES - (tail.end * size - start)..][..len];
        let load = inlined!(|bytes: &[u8], at: usize| S::u8s::from_slice(
            self.simd,
            &bytes[at..][..S::u8s::LEN]
        ));
        let codes = &codes[start..][..len];
        for vector in 0..len / S::u8s::LEN {
            let at = vector * S::u8s::LEN;
            (load(codes, at) & load(from, at) & load(until, at))
                .store_slice(&mut out[at..][..S::u8s::LEN]);
        }
    }
}
