//! Lowers the instructions that compute. Those with several results or more than three inputs take several steps.

use super::Parser;
use super::instructions::{Argument, values, writable};
use crate::program::registers::{CARRY, SCRATCH, SPARE};
use crate::program::{Operand, Register, Step};
use crate::semantics::{self, Class, Function, Mode, Operation, Type};

const MOVE: Function = |_, a, _, _| a;

impl Parser<'_> {
    pub(super) fn compute(
        &mut self,
        to: Register,
        ty: Type,
        function: Function,
        inputs: &[Operand],
    ) {
        self.apply(to, Operation::new(ty, function), inputs);
    }

    /// Inputs that are left out are zero.
    fn apply(&mut self, to: Register, operation: Operation, inputs: &[Operand]) {
        let inputs = std::array::from_fn(|index| inputs.get(index).copied().unwrap_or_default());
        self.emit(Step::Compute { to, operation, inputs });
    }

    pub(super) fn arithmetic(
        &mut self,
        opcode: &str,
        words: &[&str],
        arguments: &[Argument],
    ) -> Option<()> {
        let (to, inputs) = arguments.split_first()?;
        match (words, to, inputs) {
            (["mov", ty], Argument::Vector(parts), [whole]) => {
                return self.unpack(ty, parts, whole.value()?);
            }
            (["mov", ty], _, [Argument::Vector(parts)]) => {
                return self.pack(ty, to.destination()?, parts);
            }
            (["setp", options @ .., ty], _, _) => {
                return self.set_predicates(options, ty, to, &values(inputs)?);
            }
            _ => {}
        }
        let (to, inputs) = (to.destination()?, values(inputs)?);
        match (words, &inputs[..]) {
            (["cvta", spaces @ .., "u64"], [_]) => {
                let known = [
                    "to",
                    "global",
                    "shared",
                    "shared::cta",
                    "local",
                    "const",
                    "param",
                    "param::entry",
                ];
                spaces
                    .iter()
                    .all(|space| known.contains(space))
                    .then(|| self.compute(to, Type::default(), MOVE, &inputs))?;
            }
            (["set", options @ .., result, ty], _) => {
                self.compare(options, ty, (to, None), &inputs)?;
                let truth = match *result {
                    "f32" => 1_f32.to_bits(),
                    "u32" | "s32" => u32::MAX,
                    _ => return None,
                };
                let inputs = [Operand::register(to), Operand::constant(truth.into())];
                self.compute(
                    to,
                    Type::default(),
                    |_, holds, truth, _| (holds & 1) * truth,
                    &inputs,
                );
            }
            (["lop3", "b32"], [_, _, _, table]) => {
                let mut operation = semantics::operation(opcode, 3)?;
                operation.mode.table = table.constant as u8;
                self.apply(to, operation, &inputs);
            }
            (["bfi", ty], &[field, base, start, length]) => {
                let (ty, mask, shifted) =
                    (Type::named(ty)?, Operand::register(SCRATCH), Operand::register(SPARE));
                let shift: Function = |_, bits, start, _| bits.unbounded_shl((start as u8).into());
                self.compute(
                    SCRATCH,
                    ty,
                    |_, length, _, _| !u64::MAX.unbounded_shl((length as u8).into()),
                    &[length],
                );
                self.compute(SCRATCH, ty, shift, &[mask, start]);
                self.compute(SPARE, ty, shift, &[field, start]);
                self.compute(
                    to,
                    ty,
                    |_, field, base, mask| field & mask | base & !mask,
                    &[shifted, base, mask],
                );
            }
            (["addc" | "subc" | "madc", ..] | [.., "cc", _], _) => {
                self.carry_chain(words, to, &inputs)?
            }
            _ => self.apply(to, semantics::operation(opcode, inputs.len())?, &inputs),
        }
        Some(())
    }

    fn pack(&mut self, ty: &str, to: Register, parts: &[Operand]) -> Option<()> {
        let part = part_type(ty, parts)?;
        let mut high = *parts.last()?;
        for (index, &low) in parts.iter().enumerate().rev().skip(1) {
            let join: Function = |m, high, low, _| high << m.ty.bits | m.ty.truncate(low);
            self.compute(if index == 0 { to } else { SCRATCH }, part, join, &[high, low]);
            high = Operand::register(SCRATCH);
        }
        Some(())
    }

    fn unpack(&mut self, ty: &str, parts: &[Operand], whole: Operand) -> Option<()> {
        let part = part_type(ty, parts)?;
        for (to, index) in parts.iter().zip(0..) {
            let shift = Operand::constant(index * u64::from(part.bits));
            self.compute(writable(to)?, part, |_, whole, shift, _| whole >> shift, &[whole, shift]);
        }
        Some(())
    }

    /// `setp`, whose second result, if it has one, comes from the opposite of the comparison.
    fn set_predicates(
        &mut self,
        options: &[&str],
        ty: &str,
        to: &Argument,
        inputs: &[Operand],
    ) -> Option<()> {
        let (first, second) = match to {
            Argument::Pair(first, second) => (writable(first)?, Some(writable(second)?)),
            _ => (to.destination()?, None),
        };
        self.compare(options, ty, (first, second), inputs)
    }

    fn compare(
        &mut self,
        options: &[&str],
        ty: &str,
        to: (Register, Option<Register>),
        inputs: &[Operand],
    ) -> Option<()> {
        let ty = Type::named(ty)?;
        let comparison = semantics::comparison(options.first()?, ty)?;
        let combine = match (options, inputs, to) {
            ([_], [_, _], (first, None)) => {
                self.apply(first, comparison, inputs);
                return Some(());
            }
            ([_], [_, _], _) => MOVE,
            ([_, name], [_, _, _], _) => semantics::combination(name)?,
            _ => return None,
        };
        let (holds, other) = (Operand::register(SCRATCH), Operand::register(SPARE));
        self.apply(SCRATCH, comparison, inputs);
        self.compute(SPARE, ty, MOVE, &inputs[2..]);
        self.compute(to.0, ty, combine, &[holds, other]);
        if let Some(second) = to.1 {
            self.compute(second, ty, combine, &[holds.negated(), other]);
        }
        Some(())
    }

    /// A name that ends in `c` reads the carry, and the suffix `cc` writes it.
    fn carry_chain(&mut self, words: &[&str], to: Register, inputs: &[Operand]) -> Option<()> {
        fn sum(m: &Mode, a: u64, b: u64, carry: u64) -> i128 {
            i128::from(m.ty.truncate(a)) + i128::from(m.ty.truncate(b)) + i128::from(carry & 1)
        }
        fn difference(m: &Mode, a: u64, b: u64, borrow: u64) -> i128 {
            i128::from(m.ty.truncate(a)) - sum(m, 0, b, borrow)
        }

        let [name, options @ .., type_name] = words else { return None };
        let ty = Type::named(type_name).filter(|ty| !ty.is_float())?;
        let (a, b) = match (*name, options.strip_suffix(&["cc"]).unwrap_or(options), inputs) {
            ("add" | "addc" | "sub" | "subc", [], &[a, b]) => (a, b),
            ("mad" | "madc", [half @ ("lo" | "hi")], &[a, b, c]) => {
                self.apply(
                    SPARE,
                    semantics::operation(&format!("mul.{half}.{type_name}"), 2)?,
                    &[a, b],
                );
                (Operand::register(SPARE), c)
            }
            _ => return None,
        };
        let inputs = [
            a,
            b,
            if name.ends_with('c') { Operand::register(CARRY) } else { Operand::constant(0) },
        ];
        let (result, carry): (Function, Function) = if name.starts_with("sub") {
            (
                |m, a, b, c| difference(m, a, b, c) as u64,
                |m, a, b, c| (difference(m, a, b, c) < 0).into(),
            )
        } else {
            (
                |m, a, b, c| sum(m, a, b, c) as u64,
                |m, a, b, c| (sum(m, a, b, c) >> m.ty.bits) as u64,
            )
        };
        self.compute(SCRATCH, ty, result, &inputs);
        if options.contains(&"cc") {
            self.compute(CARRY, ty, carry, &inputs);
        }
        self.compute(to, ty, MOVE, &[Operand::register(SCRATCH)]);
        Some(())
    }
}

/// The type of each part that `mov` packs or unpacks.
fn part_type(whole: &str, parts: &[Operand]) -> Option<Type> {
    let bits =
        Type::named(whole).filter(|_| [2, 4].contains(&parts.len()))?.bits / parts.len() as u8;
    Some(Type { class: Class::Unsigned, bits })
}
