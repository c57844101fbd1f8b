//! An integer of at most 8 bits, or a bool.

use fearless_simd::prelude::*;

use crate::{DType, dtype::Kind};

#[derive(Clone, Copy)]
pub(crate) struct ByteInteger {
    used: i16,
    sign: i16,
    most: i16,
}

impl ByteInteger {
    pub(crate) fn new(dtype: DType) -> Self {
        debug_assert!(dtype.is_integer() && dtype.size() == 1);
        let used = (1_i16 << dtype.bits()) - 1;
        let sign = if matches!(dtype.kind(), Kind::Signed) { used / 2 + 1 } else { 0 };
        Self { used, sign, most: if dtype == DType::Bool { 1 } else { i16::MAX } }
    }

    /// From codes that were widened to 16 bits.
    #[inline(always)]
    pub(crate) fn values<S: Simd>(self, codes: S::i16s) -> S::i16s {
        (((codes & self.used) ^ self.sign) - self.sign).min(self.most)
    }
}
