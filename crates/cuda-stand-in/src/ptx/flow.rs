//! Guards, branches, calls and barriers.

use std::ops::Range;

use super::instructions::Argument;
use super::{Parsed, Parser};
use crate::program::registers::{SCRATCH, SINK, ZERO};
use crate::program::{Operand, Space, Step};
use crate::semantics::{Function, Type};

const ALWAYS: Operand = Operand { register: ZERO, constant: 1 };

impl<'a> Parser<'a> {
    pub(super) fn guarded_instruction(&mut self) -> Parsed {
        let (guard, opcode) = (self.operand()?, self.tokens.next()?);
        if matches!(opcode, "bra" | "bra.uni") {
            return self.branch(guard);
        }
        self.skippable(guard.negated(), |parser| parser.instruction(opcode))
    }

    /// Emits steps that are skipped if the condition holds.
    fn skippable(&mut self, condition: Operand, steps: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let branch = self.here();
        self.emit(Step::Trap);
        steps(self)?;
        self.program.steps[branch] = Step::Branch { condition, target: self.here() };
        Ok(())
    }

    /// Reads the rest of an instruction whose operands include labels, if this is one.
    pub(super) fn transfer(&mut self, opcode: &str) -> Option<Parsed> {
        Some(match opcode.strip_suffix(".uni").unwrap_or(opcode) {
            "bra" => self.branch(ALWAYS),
            "brx.idx" => self.indexed_branch(),
            "call" => self.call(),
            "ret" => {
                let link = self.function.map(|name| Operand::register(self.callees[name].link));
                self.emit(link.map_or(Step::Exit, |target| Step::Jump { target }));
                self.tokens.expect(";")
            }
            _ => return None,
        })
    }

    fn branch(&mut self, condition: Operand) -> Parsed {
        let label = self.tokens.next()?;
        self.branch_to(label, condition);
        self.tokens.expect(";")
    }

    fn branch_to(&mut self, label: &'a str, condition: Operand) {
        self.scopes.refer(self.here(), label);
        self.emit(Step::Branch { condition, target: usize::MAX });
    }

    /// Hands the index to the code that [`Self::label`] makes of the table.
    fn indexed_branch(&mut self) -> Parsed {
        let index = self.operand()?;
        self.compute(SCRATCH, Type::default(), |_, index, _, _| (index as u32).into(), &[index]);
        self.tokens.expect(",")?;
        self.branch(ALWAYS)
    }

    pub(super) fn label(&mut self, name: &'a str) -> Parsed {
        if !self.tokens.take(".branchtargets") {
            self.scopes.define_label(name, self.here());
            return Ok(());
        }
        // A table becomes a jump into a row of branches, which ends in a trap.
        let targets = self.list(";", |parser| parser.tokens.next())?;
        self.skippable(ALWAYS, |parser| {
            parser.scopes.define_label(name, parser.here());
            let inputs = [Operand::register(SCRATCH), Operand::constant(targets.len() as u64)];
            parser.compute(
                SCRATCH,
                Type::default(),
                |_, index, count, _| index.min(count),
                &inputs,
            );
            parser.emit(Step::Jump {
                target: Operand::register(SCRATCH).plus(parser.here() as u64 + 1),
            });
            targets.iter().for_each(|target| parser.branch_to(target, ALWAYS));
            parser.emit(Step::Trap);
            Ok(())
        })
    }

    fn call(&mut self) -> Parsed {
        let results = self.optional_list(Self::operand)?;
        self.tokens.take(",");
        let name = self.tokens.next()?;
        self.tokens.take(",");
        let arguments = self.optional_list(Self::operand)?;
        self.tokens.expect(";")?;

        let callee = self.callees.get(name).ok_or_else(|| format!("unknown function `{name}`"))?;
        let (addresses, link) = (callee.addresses.clone(), callee.link);
        if addresses.len() != results.len() + arguments.len() {
            return Err(format!("the call does not match `{name}`"));
        }
        if let Some(caller) = self.function {
            if self.reaches(name, caller) {
                return Err("recursion is not supported".into());
            }
            self.callees.entry(caller).and_modify(|caller| caller.calls.push(name));
        }
        for (argument, &parameter) in arguments.iter().zip(&addresses[results.len()..]) {
            self.pass(argument.constant, parameter)?;
        }
        self.compute(
            link,
            Type::default(),
            |_, step, _, _| step,
            &[Operand::constant(self.here() as u64 + 2)],
        );
        self.branch_to(name, ALWAYS);
        results
            .iter()
            .zip(addresses)
            .try_for_each(|(result, returned)| self.pass(returned, result.constant))
    }

    fn reaches(&self, from: &str, to: &str) -> bool {
        from == to || self.callees[from].calls.iter().any(|next| self.reaches(next, to))
    }

    fn pass(&mut self, from: u64, to: u64) -> Parsed {
        let bytes = |address| -> Option<Range<usize>> {
            self.program
                .local
                .find(address)
                .filter(|_| Space::of(address) == Space::Local)
                .map(|(bytes, _)| bytes)
        };
        let matching = bytes(from).zip(bytes(to)).filter(|(from, to)| from.len() == to.len());
        let (from, to) = matching.ok_or("an argument is not a `.param` of the right size")?;
        self.emit(Step::Pass { from, to: to.start });
        Ok(())
    }

    /// Barriers for the whole block. One that gives a count of threads is not known.
    pub(super) fn barrier(&mut self, suffixes: &[&str], arguments: &[Argument]) -> Option<()> {
        let suffixes: Vec<_> = suffixes
            .iter()
            .copied()
            .filter(|suffix| !["cta", "aligned"].contains(suffix))
            .collect();
        let tally: Function = match suffixes[..] {
            ["sync"] | ["red", "popc", "u32"] => |_, yes, _, _| yes,
            ["red", "or", "pred"] => |_, yes, _, _| (yes > 0).into(),
            ["red", "and", "pred"] => |_, yes, threads, _| (yes == threads).into(),
            _ => return None,
        };
        let (to, vote) = match (suffixes[0], arguments) {
            ("sync", [_]) => (SINK, ALWAYS),
            ("red", [to, _, vote]) => (to.destination()?, vote.value()?),
            _ => return None,
        };
        self.emit(Step::Barrier { to, vote, tally });
        Some(())
    }
}
