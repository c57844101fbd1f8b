//! Reads PTX into a [`Program`] in one pass, and refuses whatever it does not know.

mod arithmetic;
mod declarations;
mod flow;
mod instructions;
mod parser;
mod scopes;
mod tokens;

use std::collections::HashMap;

use self::parser::Parser;
use self::scopes::Scopes;
use self::tokens::{Parsed, Tokens};
use crate::error::{Code, Result};
use crate::memory::Memory;
use crate::program::{Program, Step, quote};

/// Loads a module, with its variables in the memory of `device`.
pub(crate) fn load(source: &str, memory: &mut Memory, device: usize) -> Result<Program> {
    let mut parser = Parser {
        tokens: Tokens::new(source),
        scopes: Scopes::new(),
        program: Program { source: source.into(), ..Program::default() },
        callees: HashMap::new(),
        function: None,
        origin: 0,
        memory,
        device,
    };
    if let Err(message) = parser.module() {
        parser.program.globals.iter().for_each(|&address| parser.memory.free(address));
        return Err(Code::InvalidPtx.because(message).at(&quote(source, parser.origin)));
    }
    Ok(Program { registers: parser.scopes.registers, ..parser.program })
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Parsed {
        while !self.tokens.peek().is_empty() {
            self.origin = self.tokens.offset();
            if [".version", ".target", ".file"].contains(&self.tokens.peek()) {
                self.tokens.skip_line();
                continue;
            }
            match self.tokens.next()? {
                ".address_size" => self.tokens.expect("64")?,
                ".visible" | ".weak" => {}
                ".entry" => self.kernel()?,
                ".func" => self.device_function()?,
                directive => self.directive(directive)?,
            }
        }
        self.scopes.close(&mut self.program.steps)
    }

    /// Reads the statements of a scope, after its opening brace.
    fn block(&mut self) -> Parsed {
        self.scopes.open();
        while !self.tokens.take("}") {
            self.origin = self.tokens.offset();
            if self.tokens.peek() == ".loc" {
                self.tokens.skip_line();
                continue;
            }
            match self.tokens.next()? {
                "{" => self.block()?,
                "@" => self.guarded_instruction()?,
                directive if directive.starts_with('.') => self.directive(directive)?,
                label if self.tokens.take(":") => self.label(label)?,
                opcode => self.instruction(opcode)?,
            }
        }
        self.scopes.close(&mut self.program.steps)
    }

    /// Reads items with commas between them, and then `end`.
    fn list<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.tokens.take(end) {
            if !items.is_empty() {
                self.tokens.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads a list in parentheses, if one comes next.
    fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.tokens.take("(") { self.list(")", item) } else { Ok(Vec::new()) }
    }

    fn emit(&mut self, step: Step) {
        self.program.steps.push(step);
        self.program.origins.push(self.origin);
    }

    /// The index of the next step.
    fn here(&self) -> usize {
        self.program.steps.len()
    }
}
