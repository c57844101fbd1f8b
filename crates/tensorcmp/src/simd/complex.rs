//! The input of a kernel on complex tensors: both parts of both, as vectors of f64.

use fearless_simd::prelude::*;

use super::{GROUP, Pairs};

#[derive(Clone, Copy)]
pub(crate) struct Complex<S: Simd> {
    re: S::f64s,
    im: S::f64s,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub(crate) fn minus(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }

    /// The square of the modulus. It is not fused, so that its root is that of the scalar `hypot`.
    #[inline(always)]
    pub(crate) fn norm(self) -> S::f64s {
        self.re * self.re + self.im * self.im
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: Self) -> S::mask64s {
        self.re.simd_eq(other.re) & self.im.simd_eq(other.im)
    }

    #[inline(always)]
    pub(crate) fn is_zero(self) -> S::mask64s {
        self.re.simd_eq(0.0) & self.im.simd_eq(0.0)
    }
}

/// The real parts, and the imaginary parts.
#[derive(Clone, Copy)]
pub(crate) struct ComplexPairs<'a, S: Simd>(pub [Pairs<'a, S, S::f64s>; 2]);

impl<S: Simd> ComplexPairs<'_, S> {
    #[inline(always)]
    pub(crate) fn simd(&self) -> S {
        self.0[0].simd
    }

    #[inline(always)]
    pub(crate) fn groups(&self) -> usize {
        self.0[0].padded_len() / GROUP
    }

    /// Visits actual and expected, each time with the place of the first lane in the group.
    #[inline(always)]
    pub(crate) fn for_each_in_group(
        &self,
        group: usize,
        mut visit: impl FnMut(usize, Complex<S>, Complex<S>),
    ) {
        self.0[0].for_each_in_group(
            group,
            #[inline(always)]
            |lane, a, e| {
                let (a_im, e_im) = self.0[1].load(group * GROUP + lane);
                visit(lane, Complex { re: a, im: a_im }, Complex { re: e, im: e_im });
            },
        );
    }
}
