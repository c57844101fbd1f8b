//! The comparisons of `setp` and `set`.

use super::{Class, Format, Function, Mode, Operation, Type, integer};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

pub(crate) fn comparison(name: &str, ty: Type) -> Option<Operation> {
    let ordered = |name| match name {
        "lt" | "lo" => Some(LESS),
        "le" | "ls" => Some(LESS | EQUAL),
        "eq" => Some(EQUAL),
        "ne" => Some(LESS | GREATER),
        "ge" | "hs" => Some(GREATER | EQUAL),
        "gt" | "hi" => Some(GREATER),
        _ => None,
    };
    let table = match name {
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => ordered(name).or_else(|| Some(ordered(name.strip_suffix('u')?)? | UNORDERED))?,
    };
    let function: Function = match ty.class {
        Class::Float(Format::F32) => {
            |m, a, b, _| accepts(m, f32::from_bits(a as u32), f32::from_bits(b as u32))
        }
        Class::Float(Format::F64) => |m, a, b, _| accepts(m, f64::from_bits(a), f64::from_bits(b)),
        Class::Float(_) => return None,
        _ => |m, a, b, _| accepts(m, m.ty.int(a), m.ty.int(b)),
    };
    Some(Operation { function, mode: Mode { ty, table, ..Mode::default() } })
}

/// How a comparison's result joins a third input.
pub(crate) fn combination(name: &str) -> Option<Function> {
    integer::function(name, 2).filter(|_| ["and", "or", "xor"].contains(&name))
}

#[inline]
fn accepts<T: PartialOrd>(m: &Mode, a: T, b: T) -> u64 {
    let ordered =
        (u8::from(a < b) * LESS) | (u8::from(a == b) * EQUAL) | (u8::from(a > b) * GREATER);
    (m.table & if ordered == 0 { UNORDERED } else { ordered } != 0).into()
}
