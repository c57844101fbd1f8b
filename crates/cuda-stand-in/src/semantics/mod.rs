//! What each computing instruction means: a function from up to three 64-bit inputs to one output.

mod compare;
mod convert;
mod float;
mod formats;
mod integer;

pub(crate) use self::compare::{combination, comparison};
use self::formats::Format;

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
    fn int(self, register: u64) -> i128 {
        let signed =
            (register as i64).wrapping_shl(self.spare_bits()).wrapping_shr(self.spare_bits());
        if matches!(self.class, Class::Signed) {
            signed.into()
        } else {
            self.truncate(register).into()
        }
    }

    #[inline]
    fn spare_bits(self) -> u32 {
        64_u32.wrapping_sub(self.bits.into())
    }

    fn saturate(self, value: i128) -> u64 {
        let least = if self.class == Class::Signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(least, least + (1 << self.bits) - 1) as u64
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Rounding {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

/// What an instruction's suffixes tell its function.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub(crate) ty: Type,
    /// The type that a conversion reads.
    source: Type,
    rounding: Rounding,
    saturate: bool,
    /// The outcomes that a comparison accepts, or the truth table of `lop3`.
    pub(crate) table: u8,
}

pub(crate) type Function = fn(&Mode, u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    function: Function,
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

/// The operation for an opcode such as `mul.hi.u32` with this many inputs, if every suffix is understood.
pub(crate) fn operation(opcode: &str, inputs: usize) -> Option<Operation> {
    if let Some(suffixes) = opcode.strip_prefix("cvt.") {
        return convert::operation(suffixes, inputs);
    }
    let (name, ty) = opcode.rsplit_once('.')?;
    if let Some(lane) = ty.strip_suffix("x2") {
        let lane = Type::named(lane).filter(|lane| lane.bits == 16 && !lane.is_float())?;
        return Some(Operation::new(lane, integer::paired(name, inputs)?));
    }
    let ty = Type::named(ty)?;
    let function: Function = match (name, inputs) {
        ("mov", 1) => |_, a, _, _| a,
        ("selp", 3) => |_, a, b, c| if c & 1 == 1 { a } else { b },
        _ if ty.is_float() => float::function(name, ty, inputs)?,
        _ => integer::function(name, inputs)?,
    };
    Some(Operation::new(ty, function))
}

/// The update of an atomic instruction, from the old value and its inputs.
pub(crate) fn atomic(name: &str, ty: Type, inputs: usize) -> Option<Operation> {
    let function: Function = match (name, inputs) {
        _ if ty.is_float() => return None,
        ("add" | "and" | "or" | "xor" | "min" | "max", 1) => integer::function(name, 2)?,
        ("exch", 1) => |_, _, b, _| b,
        ("inc", 1) => |m, old, b, _| if old >= m.ty.truncate(b) { 0 } else { old + 1 },
        ("dec", 1) => |m, old, b, _| if old == 0 || old > m.ty.truncate(b) { b } else { old - 1 },
        ("cas", 2) => |m, old, b, c| if old == m.ty.truncate(b) { c } else { old },
        _ => return None,
    };
    Some(Operation::new(ty, function))
}
