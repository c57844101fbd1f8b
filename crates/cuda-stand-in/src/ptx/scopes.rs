//! Names, in nested scopes.

use std::collections::HashMap;

use super::Parsed;
use crate::program::{Operand, Register, Step, registers};

#[derive(Default)]
struct Scope<'a> {
    /// Registers, and the addresses of variables.
    values: HashMap<&'a str, Operand>,
    /// Declarations such as `%r<36>`. Only the members that are used get a register.
    families: HashMap<&'a str, u64>,
    labels: HashMap<&'a str, usize>,
    /// Branches, and the labels that they wait for.
    branches: Vec<(usize, &'a str)>,
}

pub(super) struct Scopes<'a> {
    stack: Vec<Scope<'a>>,
    pub(super) registers: Register,
}

impl<'a> Scopes<'a> {
    pub(super) fn new() -> Self {
        let mut values = HashMap::from([
            ("_", Operand::register(registers::SINK)),
            ("%tid.x", Operand::register(registers::THREAD)),
            ("%ntid.x", Operand::register(registers::THREADS)),
            ("%ctaid.x", Operand::register(registers::BLOCK)),
            ("%nctaid.x", Operand::register(registers::BLOCKS)),
        ]);
        values.extend(
            ["%tid.y", "%tid.z", "%ctaid.y", "%ctaid.z"].map(|name| (name, Operand::constant(0))),
        );
        values.extend(
            ["%ntid.y", "%ntid.z", "%nctaid.y", "%nctaid.z"]
                .map(|name| (name, Operand::constant(1))),
        );
        Self { stack: vec![Scope { values, ..Scope::default() }], registers: registers::FIRST_FREE }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.stack.last_mut().expect("the module's scope is open")
    }

    pub(super) fn open(&mut self) {
        self.stack.push(Scope::default());
    }

    /// Points the scope's branches at its labels, and leaves the other branches to the scope around it.
    pub(super) fn close(&mut self, steps: &mut [Step]) -> Parsed {
        let scope = self.stack.pop().expect("a scope is open");
        for (branch, label) in scope.branches {
            match (scope.labels.get(label), &mut steps[branch], self.stack.last_mut()) {
                (Some(&step), Step::Branch { target, .. }, _) => *target = step,
                (_, _, Some(outer)) => outer.branches.push((branch, label)),
                _ => return Err(format!("`{label}` is not defined")),
            }
        }
        Ok(())
    }

    pub(super) fn fresh_register(&mut self) -> Register {
        self.registers += 1;
        self.registers - 1
    }

    pub(super) fn define(&mut self, name: &'a str, value: Operand) {
        self.innermost().values.insert(name, value);
    }

    pub(super) fn define_family(&mut self, prefix: &'a str, count: u64) {
        self.innermost().families.insert(prefix, count);
    }

    pub(super) fn define_label(&mut self, name: &'a str, step: usize) {
        self.innermost().labels.insert(name, step);
    }

    pub(super) fn refer(&mut self, branch: usize, label: &'a str) {
        self.innermost().branches.push((branch, label));
    }

    pub(super) fn value(&mut self, name: &'a str) -> Parsed<Operand> {
        let prefix = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let member = name[prefix.len()..].parse().unwrap_or(u64::MAX);
        for depth in (0..self.stack.len()).rev() {
            if let Some(&value) = self.stack[depth].values.get(name) {
                return Ok(value);
            }
            if self.stack[depth].families.get(prefix).is_some_and(|&count| member < count) {
                let value = Operand::register(self.fresh_register());
                self.stack[depth].values.insert(name, value);
                return Ok(value);
            }
        }
        Err(format!("unknown name `{name}`"))
    }
}
