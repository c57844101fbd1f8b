//! What each computing instruction means: a function from up to three 64-bit inputs to one output.

mod compare;
mod convert;
mod float;
mod formats;
mod integer;
mod types;

pub(crate) use self::compare::{combination, comparison};
use self::formats::{Format, Rounding};
pub(crate) use self::types::{Class, Function, Mode, Operation, Type};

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
