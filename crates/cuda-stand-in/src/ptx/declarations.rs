//! Registers, variables, kernels and device functions.

use super::parser::Callee;
use super::{Parsed, Parser};
use crate::program::{Kernel, Operand, Space, Step, WINDOW};
use crate::semantics::Type;

const MOST_THREADS: u32 = 1024;

struct Variable<'a> {
    name: &'a str,
    element: Type,
    size: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn directive(&mut self, directive: &str) -> Parsed {
        match directive {
            ".reg" => return self.registers(),
            ".pragma" => return self.list(";", |parser| parser.tokens.next()).map(drop),
            ".global" | ".const" => self.global_variable()?,
            ".shared" | ".local" | ".param" => {
                let variable = self.variable()?;
                self.place(
                    &variable,
                    if directive == ".shared" { Space::Shared } else { Space::Local },
                )?;
                if directive == ".local" {
                    self.program.poisoned.extend(self.program.local.variables.last().cloned());
                }
            }
            _ => return Err(format!("unknown directive `{directive}`")),
        }
        self.tokens.expect(";")
    }

    fn registers(&mut self) -> Parsed {
        let ty = self.tokens.next()?;
        Type::named(ty.trim_start_matches('.').trim_end_matches("x2"))
            .ok_or_else(|| format!("unknown type `{ty}`"))?;
        let declared = self.list(";", |parser| {
            let name = parser.tokens.next()?;
            if parser.tokens.take("<") {
                parser.scopes.define_family(name, parser.tokens.number()?);
                return parser.tokens.expect(">");
            }
            let register = parser.scopes.fresh_register();
            parser.scopes.define(name, Operand::register(register));
            Ok(())
        });
        declared.map(drop)
    }

    /// Reads what follows the name of a space.
    fn variable(&mut self) -> Parsed<Variable<'a>> {
        let mut element = None;
        while let Some(attribute) = self.tokens.peek().strip_prefix('.') {
            self.tokens.next()?;
            match attribute {
                "align" => drop(self.tokens.number()?),
                "ptr" | "global" => {}
                _ => {
                    element = Some(
                        Type::named(attribute)
                            .ok_or_else(|| format!("unknown attribute `.{attribute}`"))?,
                    )
                }
            }
        }
        let (name, element) = (self.tokens.next()?, element.ok_or("a variable has no type")?);
        let mut size = element.size();
        while self.tokens.take("[") {
            size = size.saturating_mul(self.tokens.number()? as usize);
            self.tokens.expect("]")?;
        }
        Ok(Variable { name, element, size })
    }

    /// Gives a variable its address.
    fn place(&mut self, variable: &Variable<'a>, space: Space) -> Parsed<u64> {
        if variable.size as u64 > WINDOW / 2 {
            return Err(format!("`{}` is too large", variable.name));
        }
        let layout = match space {
            Space::Shared => &mut self.program.shared,
            Space::Parameter => &mut self.program.parameters,
            _ => &mut self.program.local,
        };
        let address = layout.add(space, variable.size);
        self.scopes.define(variable.name, Operand::constant(address));
        Ok(address)
    }

    fn global_variable(&mut self) -> Parsed {
        let Variable { name, element, size } = self.variable()?;
        let values = match self.tokens.take("=") {
            true if self.tokens.take("{") => self.list("}", |parser| parser.tokens.number())?,
            true => vec![self.tokens.number()?],
            false => Vec::new(),
        };
        let allocation = self
            .memory
            .allocate(size, self.device, false)
            .map_err(|_| format!("no room for `{name}`"))?;
        allocation.bytes.fill(0);
        for (bytes, value) in allocation.bytes.chunks_mut(element.size()).zip(values) {
            bytes.copy_from_slice(&value.to_le_bytes()[..element.size()]);
        }
        self.program.globals.push(allocation.address);
        self.scopes.define(name, Operand::constant(allocation.address));
        Ok(())
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable<'a>>> {
        self.optional_list(|parser| parser.tokens.expect(".param").and_then(|()| parser.variable()))
    }

    pub(super) fn kernel(&mut self) -> Parsed {
        let name = self.tokens.next()?.into();
        self.scopes.open();
        let first = self.program.parameters.variables.len();
        for parameter in self.parameters()? {
            self.place(&parameter, Space::Parameter)?;
        }
        let mut threads = 1..=MOST_THREADS;
        while !self.tokens.take("{") {
            let directive = self.tokens.next()?;
            if ![".maxntid", ".reqntid", ".minnctapersm", ".maxnreg"].contains(&directive) {
                return Err(format!("unknown directive `{directive}`"));
            }
            let mut count = self.tokens.number()? as u32;
            while self.tokens.take(",") {
                count = count.saturating_mul(self.tokens.number()? as u32);
            }
            match directive {
                ".maxntid" => threads = 1..=count.min(MOST_THREADS),
                ".reqntid" => threads = count..=count.min(MOST_THREADS),
                _ => {}
            }
        }
        let parameters = first..self.program.parameters.variables.len();
        self.program.kernels.push(Kernel { name, start: self.here(), parameters, threads });
        self.function = None;
        self.body()
    }

    /// Reads a definition, or a prototype that a definition will follow.
    pub(super) fn device_function(&mut self) -> Parsed {
        let mut variables = self.parameters()?;
        let name = self.tokens.next()?;
        variables.extend(self.parameters()?);
        self.tokens.take(".noreturn");
        if !self.callees.contains_key(name) {
            let addresses = variables
                .iter()
                .map(|variable| self.place(variable, Space::Local))
                .collect::<Parsed<_>>()?;
            self.callees.insert(
                name,
                Callee { addresses, link: self.scopes.fresh_register(), calls: Vec::new() },
            );
        }
        if self.tokens.take(";") {
            return Ok(());
        }
        self.scopes.define_label(name, self.here());
        self.scopes.open();
        for (variable, &address) in variables.iter().zip(&self.callees[name].addresses) {
            self.scopes.define(variable.name, Operand::constant(address));
        }
        self.function = Some(name);
        self.tokens.expect("{")?;
        self.body()
    }

    /// Reads a function's statements, and closes the scope of its parameters.
    fn body(&mut self) -> Parsed {
        self.block()?;
        // Compiled code ends in `ret`, unless its end cannot be reached.
        self.emit(Step::Trap);
        self.scopes.close(&mut self.program.steps)
    }
}
