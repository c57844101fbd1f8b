//! `cvt`, between any two types and between pairs of narrow floats.

use super::{Class, Format, Function, Mode, Operation, Rounding, Type};

pub(super) fn operation(suffixes: &str, inputs: usize) -> Option<Operation> {
    let suffixes: Vec<_> = suffixes.split('.').collect();
    let [options @ .., to, from] = &suffixes[..] else { return None };
    let lane = |name: &str| Type::named(name.strip_suffix("x2").unwrap_or(name));
    let mut mode = Mode { ty: lane(to)?, source: lane(from)?, ..Mode::default() };
    let (mut to_whole, mut to_unit) = (false, false);
    for &option in options {
        to_whole |= option.ends_with('i');
        match option {
            "rn" | "rni" => mode.rounding = Rounding::Nearest,
            "rz" | "rzi" => mode.rounding = Rounding::Zero,
            "rm" | "rmi" => mode.rounding = Rounding::Down,
            "rp" | "rpi" => mode.rounding = Rounding::Up,
            "sat" if mode.ty.is_float() => to_unit = true,
            "sat" | "satfinite" => mode.saturate = true,
            _ => return None,
        }
    }
    let floats = (mode.source.is_float(), mode.ty.is_float());
    let function: Function = match (to.ends_with("x2"), from.ends_with("x2"), inputs) {
        (false, false, 1) => match (floats, to_whole, to_unit) {
            ((false, false), false, _) if mode.saturate => {
                |m, a, _, _| m.ty.saturate(m.source.int(a))
            }
            ((false, false), false, _) => |m, a, _, _| m.ty.extend(m.source.extend(a)),
            ((false, true), false, false) => integer_to_float,
            ((true, false), true, _) => float_to_integer,
            ((true, true), false, false) => |m, a, _, _| put(m, get(m, a)),
            ((true, true), true, false) => |m, a, _, _| put(m, whole(m, get(m, a))),
            ((true, true), false, true) => {
                |m, a, _, _| put(m, if get(m, a) > 0.0 { get(m, a).min(1.0) } else { 0.0 })
            }
            _ => return None,
        },
        _ if floats != (true, true) || to_whole || to_unit => return None,
        (true, false, 2) => |m, a, b, _| pair(m, a, b),
        (true, true, 1) => |m, a, _, _| pair(m, a >> m.source.bits, a),
        _ => return None,
    };
    Some(Operation { function, mode })
}

fn format(ty: Type) -> Format {
    let Class::Float(format) = ty.class else {
        unreachable!("the function was chosen for a float")
    };
    format
}

fn get(m: &Mode, register: u64) -> f64 {
    format(m.source).decode(register)
}

fn put(m: &Mode, value: f64) -> u64 {
    format(m.ty).encode(value, m.rounding, m.saturate)
}

fn pair(m: &Mode, high: u64, low: u64) -> u64 {
    put(m, get(m, high)) << m.ty.bits | put(m, get(m, low))
}

fn whole(m: &Mode, value: f64) -> f64 {
    match m.rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

fn integer_to_float(m: &Mode, a: u64, _: u64, _: u64) -> u64 {
    let value = m.source.int(a);
    format(m.ty).round(value < 0, value.unsigned_abs() as u64, 0, m.rounding, m.saturate)
}

fn float_to_integer(m: &Mode, a: u64, _: u64, _: u64) -> u64 {
    let value = get(m, a);
    // NaN gives 0, unless either type has 64 bits.
    if value.is_nan() && (m.source.bits == 64 || m.ty.bits == 64) {
        return m.ty.extend(1 << (m.ty.bits - 1));
    }
    m.ty.saturate(whole(m, value) as i128)
}
