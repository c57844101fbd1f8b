//! Arithmetic in f32 and f64. The `.approx`, `.full` and `.ftz` forms are left out on purpose.

use super::{Class, Format, Function, Type};

pub(super) fn function(name: &str, ty: Type, inputs: usize) -> Option<Function> {
    match ty.class {
        Class::Float(Format::F32) => single::function(name, inputs),
        Class::Float(Format::F64) => double::function(name, inputs),
        _ => None,
    }
}

macro_rules! arithmetic {
    ($module:ident, $float:ident, $bits:ident) => {
        mod $module {
            use crate::semantics::{Function, Rounding};

            const SIGN: u64 = 1 << ($bits::BITS - 1);

            pub(super) fn function(name: &str, inputs: usize) -> Option<Function> {
                Some(match (name, inputs) {
                    ("add" | "add.rn", 2) => |_, a, b, _| put(get(a) + get(b)),
                    ("sub" | "sub.rn", 2) => |_, a, b, _| put(get(a) - get(b)),
                    ("mul" | "mul.rn", 2) => |_, a, b, _| put(get(a) * get(b)),
                    ("div.rn", 2) => |_, a, b, _| put(get(a) / get(b)),
                    ("rcp.rn", 1) => |_, a, _, _| put(1.0 / get(a)),
                    ("sqrt.rn", 1) => |_, a, _, _| put(get(a).sqrt()),
                    ("fma.rn" | "mad.rn", 3) => |_, a, b, c| put(get(a).mul_add(get(b), get(c))),
                    ("add.rz", 2) => |_, a, b, _| put(add(get(a), get(b), Rounding::Zero)),
                    ("add.rm", 2) => |_, a, b, _| put(add(get(a), get(b), Rounding::Down)),
                    ("add.rp", 2) => |_, a, b, _| put(add(get(a), get(b), Rounding::Up)),
                    ("sub.rz", 2) => |_, a, b, _| put(add(get(a), -get(b), Rounding::Zero)),
                    ("sub.rm", 2) => |_, a, b, _| put(add(get(a), -get(b), Rounding::Down)),
                    ("sub.rp", 2) => |_, a, b, _| put(add(get(a), -get(b), Rounding::Up)),

                    ("abs", 1) => |_, a, _, _| a & !SIGN,
                    ("neg", 1) => |_, a, _, _| a ^ SIGN,
                    ("copysign", 2) => |_, a, b, _| a & SIGN | b & !SIGN,
                    ("min", 2) => |_, a, b, _| put(min(get(a), get(b))),
                    ("max", 2) => |_, a, b, _| put(max(get(a), get(b))),
                    ("min", 3) => |_, a, b, c| put(min(min(get(a), get(b)), get(c))),
                    ("max", 3) => |_, a, b, c| put(max(max(get(a), get(b)), get(c))),
                    ("min.NaN", 2) => |_, a, b, _| put(unless_nan(get(a), get(b), min)),
                    ("max.NaN", 2) => |_, a, b, _| put(unless_nan(get(a), get(b), max)),

                    ("testp.finite", 1) => |_, a, _, _| get(a).is_finite().into(),
                    ("testp.infinite", 1) => |_, a, _, _| get(a).is_infinite().into(),
                    ("testp.number", 1) => |_, a, _, _| (!get(a).is_nan()).into(),
                    ("testp.notanumber", 1) => |_, a, _, _| get(a).is_nan().into(),
                    ("testp.normal", 1) => {
                        |_, a, _, _| (get(a).is_normal() || get(a) == 0.0).into()
                    }
                    ("testp.subnormal", 1) => |_, a, _, _| get(a).is_subnormal().into(),
                    _ => return None,
                })
            }

            fn get(register: u64) -> $float {
                $float::from_bits(register as $bits)
            }

            /// A GPU's f32 arithmetic gives one NaN, whatever the inputs' signs and payloads.
            fn put(value: $float) -> u64 {
                if $bits::BITS == 32 && value.is_nan() { SIGN - 1 } else { value.to_bits().into() }
            }

            /// Ignores a NaN, and puts -0 below +0.
            fn min(a: $float, b: $float) -> $float {
                if b.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b }
            }

            fn max(a: $float, b: $float) -> $float {
                -min(-a, -b)
            }

            fn unless_nan(a: $float, b: $float, choose: fn($float, $float) -> $float) -> $float {
                if a.is_nan() || b.is_nan() { $float::NAN } else { choose(a, b) }
            }

            /// Corrects the nearest sum by the sign of its error.
            fn add(a: $float, b: $float, rounding: Rounding) -> $float {
                let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
                let error = if a.abs() > b.abs() { b - (sum - a) } else { a - (sum - b) };
                let down = rounding == Rounding::Down || (rounding == Rounding::Zero && sum > 0.0);
                match down {
                    true if error < 0.0 => sum.next_down(),
                    false if error > 0.0 => sum.next_up(),
                    _ => sum,
                }
            }
        }
    };
}

arithmetic!(single, f32, u32);
arithmetic!(double, f64, u64);
