//! An instruction's operands, the choice of how to lower it, and the instructions that touch memory.
//!
//! Each lowering returns `None` for a form that it does not know.

use super::{Parsed, Parser};
use crate::program::registers::{FIRST_FREE, SINK};
use crate::program::{Access, Operand, Register, Space, Step};
use crate::semantics::{self, Type};

/// Suffixes that make no difference where one thread runs at a time and nothing is cached.
const HINTS: [&str; 16] = [
    "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "cta", "gl", "gpu", "sys", "cluster",
    "sc", "acq_rel",
];
const STRONG: [&str; 4] = ["volatile", "relaxed", "acquire", "release"];

pub(super) enum Argument {
    Value(Operand),
    /// `[a+4]`
    Address(Operand),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `p|q`
    Pair(Operand, Operand),
}

impl Argument {
    pub(super) fn value(&self) -> Option<Operand> {
        if let Self::Value(value) = self { Some(*value) } else { None }
    }

    pub(super) fn destination(&self) -> Option<Register> {
        writable(&self.value()?)
    }

    fn elements(&self) -> Option<&[Operand]> {
        match self {
            Self::Value(value) => Some(std::slice::from_ref(value)),
            Self::Vector(elements) => Some(elements),
            _ => None,
        }
    }
}

pub(super) fn writable(operand: &Operand) -> Option<Register> {
    (operand.constant == 0 && (operand.register == SINK || operand.register >= FIRST_FREE))
        .then_some(operand.register)
}

pub(super) fn values(arguments: &[Argument]) -> Option<Vec<Operand>> {
    arguments.iter().map(Argument::value).collect()
}

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Parsed<Operand> {
        if self.tokens.take("!") {
            return Ok(self.operand()?.negated());
        }
        if self.tokens.at_number() {
            return Ok(Operand::constant(self.tokens.number()?));
        }
        let base = self.scopes.value(self.tokens.next()?)?;
        Ok(if self.tokens.take("+") || self.tokens.peek() == "-" {
            base.plus(self.tokens.number()?)
        } else {
            base
        })
    }

    fn argument(&mut self) -> Parsed<Argument> {
        if self.tokens.take("{") {
            return self.list("}", Self::operand).map(Argument::Vector);
        }
        if self.tokens.take("[") {
            let address = self.operand()?;
            return self.tokens.expect("]").map(|()| Argument::Address(address));
        }
        let value = self.operand()?;
        Ok(if self.tokens.take("|") {
            Argument::Pair(value, self.operand()?)
        } else {
            Argument::Value(value)
        })
    }

    pub(super) fn instruction(&mut self, opcode: &str) -> Parsed {
        if let Some(result) = self.transfer(opcode) {
            return result;
        }
        let arguments = self.list(";", Self::argument)?;
        self.lower(opcode, &arguments)
            .ok_or_else(|| format!("unknown instruction `{opcode}`, or unknown operands"))
    }

    fn lower(&mut self, opcode: &str, arguments: &[Argument]) -> Option<()> {
        let words: Vec<_> = opcode.split('.').collect();
        let step = match (&words[..], arguments) {
            (["exit"], []) => Step::Exit,
            (["trap"], []) => Step::Trap,
            (["membar" | "fence", suffixes @ ..], []) => {
                return suffixes
                    .iter()
                    .all(|suffix| HINTS.contains(suffix) || STRONG.contains(suffix))
                    .then_some(());
            }
            (["bar" | "barrier", suffixes @ ..], _) => return self.barrier(suffixes, arguments),
            (["prefetch", ..], [Argument::Address(_)]) => return Some(()),
            (["shfl", "sync", "bfly", "b32"], [to, value, reach, _, _]) => {
                let to = if let Argument::Pair(to, _) = to { writable(to) } else { to.destination() };
                Step::Shuffle { to: to?, value: value.value()?, reach: reach.value()? }
            }
            (["ld" | "ldu", suffixes @ ..], [to, Argument::Address(address)]) => {
                let to: Box<[_]> = to.elements()?.iter().map(writable).collect::<Option<_>>()?;
                Step::Load { access: plain_access(suffixes, *address, to.len())?, to }
            }
            (["st", suffixes @ ..], [Argument::Address(address), values]) => {
                let values = values.elements()?;
                Step::Store {
                    access: plain_access(suffixes, *address, values.len())?,
                    values: values.into(),
                }
            }
            (["atom", suffixes @ ..], [to, Argument::Address(address), inputs @ ..]) => {
                atomic(suffixes, to.destination()?, *address, &values(inputs)?)?
            }
            (["red", suffixes @ ..], [Argument::Address(address), input]) => {
                atomic(suffixes, SINK, *address, &[input.value()?])?
            }
            _ => return self.arithmetic(opcode, &words, arguments),
        };
        self.emit(step);
        Some(())
    }
}

/// The access that the suffixes describe, and the suffixes that are left.
fn access<'a>(suffixes: &[&'a str], address: Operand) -> Option<(Access, Vec<&'a str>)> {
    let (mut element, mut space, mut atomic, mut rest) = (None, None, false, Vec::new());
    for &suffix in suffixes {
        match suffix {
            "global" | "const" => space = Some(Space::Global),
            "shared" | "shared::cta" => space = Some(Space::Shared),
            "local" => space = Some(Space::Local),
            // A kernel's parameters have a space of their own, and a device function's are local.
            "param" | "param::entry" | "param::func" => {}
            _ if STRONG.contains(&suffix) => atomic = true,
            _ if HINTS.contains(&suffix)
                || suffix.starts_with("L1::")
                || suffix.starts_with("L2::") => {}
            _ if element.is_none() && Type::named(suffix).is_some() => {
                element = Type::named(suffix)
            }
            _ => rest.push(suffix),
        }
    }
    Some((
        Access { address, element: element.filter(|element| element.size() > 0)?, space, atomic },
        rest,
    ))
}

fn plain_access(suffixes: &[&str], address: Operand, elements: usize) -> Option<Access> {
    let (access, rest) = access(suffixes, address)?;
    let known = matches!((&rest[..], elements), ([], 1) | (["v2"], 2) | (["v4"], 4) | (["v8"], 8));
    (known && access.element.size() * elements <= 32).then_some(access)
}

fn atomic(suffixes: &[&str], to: Register, address: Operand, inputs: &[Operand]) -> Option<Step> {
    let (access, rest) = access(suffixes, address)?;
    let [name] = rest[..] else { return None };
    let update = semantics::atomic(name, access.element, inputs.len())?;
    let inputs = Box::new([inputs[0], inputs.get(1).copied().unwrap_or_default()]);
    Some(Step::Atomic { to, access: Access { atomic: true, ..access }, update, inputs })
}
