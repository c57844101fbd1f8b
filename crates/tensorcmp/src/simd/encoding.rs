//! How the bytes of a block become vectors, as a kernel loads them.

use fearless_simd::prelude::*;

use super::{Convert, Lanes};

pub(crate) trait Encoding<S: Simd, V>: Copy {
    /// The bytes of one element.
    const SIZE: usize;

    /// From the first bytes.
    fn load(simd: S, bytes: &[u8]) -> V;
}

/// The working type itself.
#[derive(Clone, Copy)]
pub(crate) struct Decoded;

#[derive(Clone, Copy)]
pub(crate) struct F16Codes;

#[derive(Clone, Copy)]
pub(crate) struct Bf16Codes;

impl<S: Simd, V: Lanes<S>> Encoding<S, V> for Decoded {
    const SIZE: usize = size_of::<V::Element>();

    #[inline(always)]
    fn load(simd: S, bytes: &[u8]) -> V {
        S::u8s::from_slice(simd, &bytes[..S::u8s::LEN]).bitcast()
    }
}

impl<S: Convert> Encoding<S, S::f32s> for F16Codes {
    const SIZE: usize = 2;

    #[inline(always)]
    fn load(simd: S, bytes: &[u8]) -> S::f32s {
        simd.load_f16(bytes)
    }
}

impl<S: Convert> Encoding<S, S::f32s> for Bf16Codes {
    const SIZE: usize = 2;

    #[inline(always)]
    fn load(simd: S, bytes: &[u8]) -> S::f32s {
        (simd.load_u16(bytes) << 16).bitcast()
    }
}
