//! PTX's types, and an operation on one.

use super::formats::{Format, Rounding};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Class {
    #[default]
    Unsigned,
    Signed,
    Float(Format),
}

/// A PTX type. Untyped bits count as unsigned.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Type {
    pub(crate) class: Class,
    pub(crate) bits: u8,
}

impl Type {
    pub(crate) fn named(name: &str) -> Option<Self> {
        if let Some(format) = Format::named(name) {
            return Some(Self { class: Class::Float(format), bits: format.bits() });
        }
        let (class, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Self { class: Class::Unsigned, bits: 1 }),
            ("b" | "u", bits) => (Class::Unsigned, bits),
            ("s", bits) => (Class::Signed, bits),
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? })
    }

    pub(crate) fn size(self) -> usize {
        usize::from(self.bits / 8)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self.class, Class::Float(_))
    }

    /// This type's bits of a register, with zeros above them.
    #[inline]
    pub(crate) fn truncate(self, register: u64) -> u64 {
        register & u64::MAX.wrapping_shr(self.spare_bits())
    }

    /// This type's bits of a register, with their sign above them if they have one.
    #[inline]
    pub(crate) fn extend(self, register: u64) -> u64 {
        self.int(register) as u64
    }

    /// The integer in a register.
    #[inline]
    pub(super) fn int(self, register: u64) -> i128 {
        let signed =
            (register as i64).wrapping_shl(self.spare_bits()).wrapping_shr(self.spare_bits());
        if matches!(self.class, Class::Signed) {
            signed.into()
        } else {
            self.truncate(register).into()
        }
    }

    #[inline]
    pub(super) fn spare_bits(self) -> u32 {
        64_u32.wrapping_sub(self.bits.into())
    }

    pub(super) fn saturate(self, value: i128) -> u64 {
        let least = if self.class == Class::Signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(least, least + (1 << self.bits) - 1) as u64
    }
}

/// What an instruction's suffixes tell its function.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub(crate) ty: Type,
    /// The type that a conversion reads.
    pub(super) source: Type,
    pub(super) rounding: Rounding,
    pub(super) saturate: bool,
    /// The outcomes that a comparison accepts, or the truth table of `lop3`.
    pub(crate) table: u8,
}

pub(crate) type Function = fn(&Mode, u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub(super) function: Function,
    pub(crate) mode: Mode,
}

impl Operation {
    pub(crate) fn new(ty: Type, function: Function) -> Self {
        Self { function, mode: Mode { ty, ..Mode::default() } }
    }

    #[inline]
    pub(crate) fn apply(&self, a: u64, b: u64, c: u64) -> u64 {
        (self.function)(&self.mode, a, b, c)
    }
}
