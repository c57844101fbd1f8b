//! `exact`: equal values, or equal bits.

use super::{
    Allclose,
    parameters::parameters,
    rule::{Bind, Rule, require_same_type},
};
use crate::{
    Criterion, DType, Result, Value,
    scan::{Block, Pair, for_size},
    simd::*,
};

parameters! {
    /// `a = e`
    "exact" =>
    /// Values are compared across types, so 2 equals 2.0, and 0 equals −0.
    pub struct Exact {
        /// NaN matches NaN.
        equal_nan: bool = false,
        /// Compare bit patterns, not values. Both tensors must have one type.
        bits: bool = false,
    }
}

impl Bind for Exact {
    type Rule = Self;

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        if self.bits { require_same_type(dtypes) } else { Ok(()) }
    }

    fn bind(&self, _: &Pair) -> Self {
        self.clone()
    }
}

impl Rule for Exact {
    type Tally = ();

    fn criterion(&self) -> Criterion {
        self.clone().into()
    }

    fn close(&self, a: Value, e: Value) -> bool {
        a.equals(e) || self.equal_nan && a.is_nan() && e.is_nan()
    }

    fn sweep(&self, block: &mut Block) -> Option<Mask> {
        let [dtype, other] = block.pair().dtypes();
        let code_is_value = dtype == other && dtype.is_integer() && dtype != DType::Bool;
        if !(self.bits || code_is_value && block.has_lanes()) {
            return Allclose::new().equal_nan(self.equal_nan).sweep(block);
        }
        let mut rejected = if block.has_lanes() && dtype.bits() >= 8 {
            let (cpu, bytes) = (block.cpu(), block.bytes());
            for_size!(dtype.size(), differing(cpu, bytes))
        } else {
            let codes = |k| block.codes(k).map(|code| dtype.trim(code));
            Mask::from_fn(block.len(), |k| matches!(codes(k), [a, e] if a != e))
        };
        if self.equal_nan {
            rejected.retain(|k| !matches!(block.values(k), (a, e) if a.is_nan() && e.is_nan()));
        }
        Some(rejected)
    }
}

/// The elements whose bytes differ.
fn differing<const SIZE: usize>(cpu: Cpu, [actual, expected]: [&[u8]; 2]) -> Mask {
    let mut rejected = Mask::default();
    if actual == expected {
        return rejected;
    }
    let [actual, expected] =
        [actual, expected].map(|side| side.as_chunks::<SIZE>().0.as_chunks::<GROUP>().0);
    dispatch!(cpu, _simd => for ((word, a), e) in rejected.words.iter_mut().zip(actual).zip(expected) {
        for k in 0..GROUP {
            *word |= u64::from(a[k] != e[k]) << k;
        }
    });
    rejected
}
