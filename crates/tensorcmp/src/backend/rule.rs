//! Types and bound rules, as the plain numbers that a kernel takes.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Fills, Lines};
use crate::{
    DType,
    dtype::{FloatFormat, Kind, Specials},
};

/// `Format` in the kernels. It is all zeros for an integer.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields of the kernels' struct")]
pub struct DeviceFormat {
    pub exponent_bits: u8,
    pub mantissa_bits: u8,
    pub specials: u8,
    pub is_signed: u8,
    pub bias: i32,
    pub largest: f64,
}

/// `Type` in the kernels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields of the kernels' struct")]
pub struct DeviceType {
    pub format: DeviceFormat,
    pub kind: i32,
    pub bits: i32,
}

impl From<FloatFormat> for DeviceFormat {
    fn from(format: FloatFormat) -> Self {
        Self {
            exponent_bits: format.exponent_bits as u8,
            mantissa_bits: format.mantissa_bits as u8,
            specials: match format.specials {
                Specials::Ieee => 0,
                Specials::NanAtTop => 1,
                Specials::NanAtNegativeZero => 2,
                Specials::AllFinite => 3,
            },
            is_signed: format.signed.into(),
            bias: format.bias,
            largest: format.max(),
        }
    }
}

impl From<DType> for DeviceType {
    fn from(dtype: DType) -> Self {
        let kind = match dtype.kind() {
            Kind::Float(_) => 0,
            Kind::Complex(_) => 1,
            Kind::Signed => 2,
            Kind::Unsigned => 3,
            Kind::Bool => 4,
        };
        let format = dtype.float_format().map(DeviceFormat::from).unwrap_or_default();
        Self { format, kind, bits: dtype.bits() as i32 }
    }
}

/// Declares an enum of which the kernels have a twin, in their generated `lists.h`.
macro_rules! shared_with_kernels {
    ($(#[doc = $doc:literal] $name:ident { $($variant:ident),* })*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[expect(missing_docs, reason = "each is described with its kernel code")]
        pub enum $name { $($variant),* }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    )*};
}

shared_with_kernels! {
    /// The element rules that the kernels know.
    RuleKind { Allclose, Exact, Ulp, Xla, Onednn, Cutlass, Paddle, Migraphx, Numpy, Torch }
    /// What a scan can gather beyond element verdicts.
    TallyKind { None, Rows, OnednnPoints, OnednnNorms, MigraphxFigures }
    /// What a relative tolerance multiplies: `|e|`, `max(|a|, |e|)` or `|a| + |e|`.
    Magnitude { Expected, Larger, Sum }
}

/// The error that an element rule allows, but for its quirks: `max(atol + rtol · magnitude, least)`.
///
/// A finite pair uses the share `|a − e|` over that, and none if it is equal. The largest share is
/// the rule's margin. Other pairs use none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
    pub magnitude: Magnitude,
    pub least: f64,
}

/// How far storing the result of an update can move it: `max(relative · 2^⌊log₂ x⌋, least)`,
/// where `x` is the larger of `|a|` and `|e|`.
///
/// A rule that judges the change sees each pair as the two f64 that `Rounding::change` gives.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Rounding {
    pub relative: f64,
    pub least: f64,
}

/// How the lines that are far larger than the rest raise a rule's `atol`, to `rtol · scale` times a
/// factor for the row and one for the column. `lines/scales.rs` defines those.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct LineScaling {
    pub scale: f64,
    pub fills: Fills,
    pub rows: Lines,
    pub columns: Option<Lines>,
}

/// A bound element rule.
#[derive(Clone)]
pub struct DeviceRule {
    /// Which of the kernels' rules it is.
    pub kind: RuleKind,
    /// The fields of that rule's struct.
    pub words: Vec<u64>,
    /// `[rtol, atol]`: the rule accepts a finite pair if `LIFT |a − e| <= atol + rtol |e|` in f32.
    /// There is none if it takes tolerances or judges the change.
    pub screen: Option<[f32; 2]>,
    /// What its margin is measured against, if that is measured element by element.
    pub tolerance: Option<Tolerance>,
    /// Whether the job's operand of tolerances replaces its `atol`, in `tolerance` too. Only
    /// [`RuleKind::Allclose`] can have this.
    pub takes_tolerances: bool,
    /// Only [`RuleKind::Allclose`] can have this.
    pub scaling: Option<LineScaling>,
    /// Set if it judges the change from the job's operand `before`.
    pub change: Option<Rounding>,
    /// Whether the host may yet accept an element that the device rejects, as a caller's check can.
    pub(crate) needs_host_recheck: bool,
}

impl DeviceRule {
    /// What a screen multiplies errors by.
    pub const LIFT: f32 = (1_u64 << 40) as f32;

    pub(crate) fn new(kind: RuleKind) -> Self {
        Self {
            kind,
            words: Vec::with_capacity(12),
            screen: None,
            tolerance: None,
            takes_tolerances: false,
            scaling: None,
            change: None,
            needs_host_recheck: false,
        }
    }

    pub(crate) fn reals<const N: usize>(self, reals: [impl Into<f64>; N]) -> Self {
        self.integers(reals.map(|x| x.into().to_bits()))
    }

    /// Counts and switches.
    pub(crate) fn integers<const N: usize>(mut self, integers: [impl Into<u64>; N]) -> Self {
        self.words.extend(integers.map(Into::into));
        self
    }

    pub(crate) fn format(self, format: FloatFormat) -> Self {
        self.integers(bytemuck::cast::<_, [u64; 2]>(DeviceFormat::from(format)))
    }
}
