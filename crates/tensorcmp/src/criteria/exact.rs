//! `exact`: equal values, or equal bits.

use super::{
    Allclose,
    parameters::{check_allow, parameters},
    parts::*,
};
use crate::{
    DType, Result, Value,
    backend::{DeviceRule, RuleKind},
    scan::{Block, Pair},
    screen::Screen,
    simd::*,
    tensor::for_size,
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
        /// The share of the elements that may fail. It never excuses a NaN or an infinity.
        allow: f64,
    }
}

pub(crate) struct ExactRule {
    params: Exact,
    /// Whether the codes decide, so that nothing needs decoding.
    by_code: bool,
}

impl Bind for Exact {
    fn validate(&self) -> Result<()> {
        check_allow(self.allow)
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        if self.bits { require_same_type(dtypes) } else { Ok(()) }
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        Parts::of_elements(self.for_types(pair.dtypes())).allowing(self.allow)
    }
}

impl Exact {
    pub(super) fn for_types(&self, [dtype, other]: [DType; 2]) -> ExactRule {
        let code_is_value = dtype == other && dtype.is_integer() && dtype != DType::Bool;
        ExactRule { params: self.clone(), by_code: self.bits || code_is_value }
    }
}

impl ElementRule for ExactRule {
    fn close(&self, a: Value, e: Value) -> bool {
        a.equals(e) || self.params.equal_nan && a.is_nan() && e.is_nan()
    }

    fn on_device(&self) -> DeviceRule {
        let Exact { equal_nan, bits, .. } = self.params;
        DeviceRule::new(RuleKind::Exact).integers([equal_nan, bits])
    }

    fn looks_beyond_values(&self) -> bool {
        self.params.bits
    }

    fn screen(&self) -> Option<Screen> {
        Screen::new(0.0, 0.0).filter(|_| !self.by_code)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        let Exact { equal_nan, bits, .. } = self.params;
        let dtype = block.dtypes()[0];
        if !self.by_code {
            return Allclose::new().equal_nan(equal_nan).sweep(block, suspects);
        }
        if block.is_vectorised() {
            let (cpu, bytes, used) = (block.cpu(), block.bytes(), dtype.trim(0xff) as u8);
            for_size!(dtype.size(), clear_identical(cpu, bytes, used, suspects));
        } else {
            suspects.retain(|k| matches!(block.codes(k), [a, e] if dtype.trim(a ^ e) != 0));
        }
        if bits && equal_nan {
            suspects.retain(|k| !matches!(block.values(k), (a, e) if a.is_nan() && e.is_nan()));
        }
        Some(())
    }
}

/// Of a single byte, only the `used` bits count.
fn clear_identical<const SIZE: usize>(
    cpu: Cpu,
    sides: [&[u8]; 2],
    used: u8,
    suspects: &mut BitSet,
) {
    if sides[0] == sides[1] {
        return *suspects = BitSet::default();
    }
    let [actual, expected] = sides.map(|side| side.as_chunks::<SIZE>().0.as_chunks::<GROUP>().0);
    let differ = inlined!(|a: [u8; SIZE], e: [u8; SIZE]| if SIZE == 1 {
        (a[0] ^ e[0]) & used != 0
    } else {
        a != e
    });
    dispatch!(cpu, _simd => for ((word, a), e) in suspects.words.iter_mut().zip(actual).zip(expected) {
        *word &= (0..GROUP).fold(0, |differing, k| differing | u64::from(differ(a[k], e[k])) << k);
    });
}
