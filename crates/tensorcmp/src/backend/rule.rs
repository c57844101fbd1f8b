//! Types and bound rules, as the plain numbers that a kernel takes.

use bytemuck::{Pod, Zeroable};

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

/// The element rules that the kernels know, in the order of their `enum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is named for its criterion")]
pub enum RuleKind {
    Allclose,
    Exact,
    Ulp,
    Xla,
    Onednn,
    Cutlass,
    Paddle,
    Migraphx,
    Numpy,
    Torch,
}

/// The tallies that the kernels know, in the order of their `enum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is described with its kernel code")]
pub enum TallyKind {
    None,
    RowDoubt,
    OnednnPoints,
    OnednnNorms,
    MigraphxFigures,
}

/// A bound rule.
#[derive(Clone)]
pub struct DeviceRule {
    /// Which of the kernels' rules it is.
    pub kind: RuleKind,
    /// The fields of that rule's struct.
    pub words: Vec<u64>,
    /// `[rtol, atol]`: the rule accepts a finite pair if `LIFT |a − e| <= atol + rtol |e|` in f32.
    pub screen: Option<[f32; 2]>,
    pub(crate) tally: TallyKind,
    /// Whether the host may yet accept an element that the device rejects, as a caller's check can.
    pub(crate) asks_caller: bool,
}

impl DeviceRule {
    /// What a screen multiplies errors by.
    pub const LIFT: f32 = (1_u64 << 40) as f32;

    pub(crate) fn new(kind: RuleKind) -> Self {
        let words = Vec::with_capacity(12);
        Self { kind, words, screen: None, tally: TallyKind::None, asks_caller: false }
    }

    /// For a rule that has no element verdicts.
    pub(crate) fn idle() -> Self {
        Self::new(RuleKind::Allclose).reals([0.0; 2]).integers([false])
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

    pub(crate) fn tallying(self, tally: TallyKind) -> Self {
        Self { tally, ..self }
    }
}
