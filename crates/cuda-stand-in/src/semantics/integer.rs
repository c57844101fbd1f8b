//! Integer and bit instructions. A result may carry anything above its type's bits.

use super::{Class, Function, Mode};
use crate::POISON;

/// What a division by zero gives. PTX leaves it open.
const UNDEFINED: i128 = u64::from_ne_bytes([POISON; 8]) as i128;

pub(super) fn function(name: &str, inputs: usize) -> Option<Function> {
    Some(match (name, inputs) {
        ("add", 2) => |_, a, b, _| a.wrapping_add(b),
        ("sub", 2) => |_, a, b, _| a.wrapping_sub(b),
        ("add.sat", 2) => |m, a, b, _| m.ty.saturate(m.ty.int(a) + m.ty.int(b)),
        ("sub.sat", 2) => |m, a, b, _| m.ty.saturate(m.ty.int(a) - m.ty.int(b)),
        ("mul.lo", 2) | ("mad.lo", 3) => |_, a, b, c| a.wrapping_mul(b).wrapping_add(c),
        ("mul.hi", 2) | ("mad.hi", 3) => {
            |m, a, b, c| ((product(m, a, b) >> m.ty.bits) as u64).wrapping_add(c)
        }
        ("mul.wide", 2) | ("mad.wide", 3) => |m, a, b, c| (product(m, a, b) as u64).wrapping_add(c),
        ("div", 2) => |m, a, b, _| m.ty.int(a).checked_div(m.ty.int(b)).unwrap_or(UNDEFINED) as u64,
        ("rem", 2) => |m, a, b, _| m.ty.int(a).checked_rem(m.ty.int(b)).unwrap_or(UNDEFINED) as u64,
        ("sad", 3) => |m, a, b, c| (m.ty.int(a).abs_diff(m.ty.int(b)) as u64).wrapping_add(c),
        ("neg", 1) => |_, a, _, _| a.wrapping_neg(),
        ("abs", 1) => |m, a, _, _| m.ty.int(a).unsigned_abs() as u64,
        ("min", 2) => |m, a, b, _| m.ty.int(a).min(m.ty.int(b)) as u64,
        ("max", 2) => |m, a, b, _| m.ty.int(a).max(m.ty.int(b)) as u64,
        ("min.relu", 2) => |m, a, b, _| m.ty.int(a).min(m.ty.int(b)).max(0) as u64,
        ("max.relu", 2) => |m, a, b, _| m.ty.int(a).max(m.ty.int(b)).max(0) as u64,

        ("and", 2) => |_, a, b, _| a & b,
        ("or", 2) => |_, a, b, _| a | b,
        ("xor", 2) => |_, a, b, _| a ^ b,
        ("not", 1) => |_, a, _, _| !a,
        ("cnot", 1) => |m, a, _, _| (m.ty.truncate(a) == 0).into(),
        ("lop3", 3) => look_up,
        ("shl", 2) => |_, a, b, _| a.unbounded_shl(b as u32),
        ("shr", 2) => |m, a, b, _| m.ty.int(a).unbounded_shr(b as u32) as u64,
        ("shf.l.wrap", 3) => |_, a, b, c| join(a, b) << (c % 32) >> 32,
        ("shf.l.clamp", 3) => |_, a, b, c| join(a, b) << (c as u32).min(32) >> 32,
        ("shf.r.wrap", 3) => |_, a, b, c| join(a, b) >> (c % 32),
        ("shf.r.clamp", 3) => |_, a, b, c| join(a, b) >> (c as u32).min(32),

        ("popc", 1) => |m, a, _, _| m.ty.truncate(a).count_ones().into(),
        ("clz", 1) => |m, a, _, _| (m.ty.truncate(a).leading_zeros() - m.ty.spare_bits()).into(),
        ("brev", 1) => |m, a, _, _| a.reverse_bits() >> m.ty.spare_bits(),
        ("bfind", 1) => |m, a, _, _| top_bit(m, a).unwrap_or(u32::MAX).into(),
        ("bfind.shiftamt", 1) => {
            |m, a, _, _| top_bit(m, a).map_or(u32::MAX, |bit| u32::from(m.ty.bits) - 1 - bit).into()
        }
        ("bfe", 3) => |m, a, b, c| extract(m, a, b as u8, c as u8),
        ("szext.wrap", 2) => |m, a, b, _| extract(m, a, 0, b as u8 % 32),
        ("szext.clamp", 2) => |m, a, b, _| extract(m, a, 0, (b as u32).min(32) as u8),
        ("bmsk.wrap", 2) => |_, a, b, _| !(u64::MAX << (b % 32)) << (a % 32),
        ("bmsk.clamp", 2) => {
            |_, a, b, _| (!u64::MAX.unbounded_shl(b as u32)).unbounded_shl(a as u32)
        }
        ("prmt", 3) => |_, a, b, c| permute(join(a, b), c),
        _ => return None,
    })
}

/// The instructions on two 16-bit lanes.
pub(super) fn paired(name: &str, inputs: usize) -> Option<Function> {
    fn each_lane(m: &Mode, a: u64, b: u64, apply: fn(i128, i128) -> i128) -> u64 {
        let lane = |shift: u32| {
            m.ty.truncate(apply(m.ty.int(a >> shift), m.ty.int(b >> shift)) as u64) << shift
        };
        lane(0) | lane(16)
    }
    Some(match (name, inputs) {
        ("add", 2) => |m, a, b, _| each_lane(m, a, b, |a, b| a + b),
        ("min", 2) => |m, a, b, _| each_lane(m, a, b, i128::min),
        ("max", 2) => |m, a, b, _| each_lane(m, a, b, i128::max),
        _ => return None,
    })
}

fn product(m: &Mode, a: u64, b: u64) -> i128 {
    m.ty.int(a).wrapping_mul(m.ty.int(b))
}

fn join(low: u64, high: u64) -> u64 {
    u64::from(low as u32) | high << 32
}

/// The place of the highest bit that differs from the sign.
fn top_bit(m: &Mode, a: u64) -> Option<u32> {
    let value = m.ty.int(a);
    value.max(!value).checked_ilog2()
}

fn extract(m: &Mode, a: u64, start: u8, length: u8) -> u64 {
    let spare = 128 - u32::from(length.min(64));
    let field = m.ty.int(a).unbounded_shr(start.into()).unbounded_shl(spare);
    if m.ty.class == Class::Signed {
        field.unbounded_shr(spare) as u64
    } else {
        (field as u128).unbounded_shr(spare) as u64
    }
}

/// Each nibble of the selector picks a byte, or with its top bit set, that byte's sign.
fn permute(bytes: u64, selector: u64) -> u64 {
    let pick = |nibble: u64| {
        let byte = (bytes >> (nibble % 8 * 8)) as i8;
        u64::from(if nibble & 8 == 0 { byte } else { byte >> 7 } as u8)
    };
    (0..4).fold(0, |result, place| result | pick(selector >> (4 * place)) << (8 * place))
}

fn look_up(m: &Mode, a: u64, b: u64, c: u64) -> u64 {
    let literal = |input: u64, row: u8, bit: u8| if row & bit == 0 { !input } else { input };
    let rows = (0..8).filter(|row| m.table >> row & 1 == 1);
    rows.fold(0, |result, row| {
        result | literal(a, row, 4) & literal(b, row, 2) & literal(c, row, 1)
    })
}
