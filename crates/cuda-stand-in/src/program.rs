//! A loaded module: a few kinds of step, with every name resolved.
//!
//! Each function's registers and local variables have fixed places in a thread's frame, so there is no recursion.

use std::ops::{Range, RangeInclusive};

use crate::semantics::{Function, Operation, Type};

/// A place in a thread's frame. It holds 64 bits, of which each reader takes those of its own type; a predicate
/// is the lowest bit.
pub(crate) type Register = u32;

pub(crate) mod registers {
    use super::Register;

    pub(crate) const ZERO: Register = 0;
    pub(crate) const THREAD: Register = 1;
    pub(crate) const THREADS: Register = 2;
    pub(crate) const BLOCK: Register = 3;
    pub(crate) const BLOCKS: Register = 4;
    pub(crate) const CARRY: Register = 5;
    /// Takes the results that nobody wants.
    pub(crate) const SINK: Register = 6;
    /// These two pass values between the steps of one instruction.
    pub(crate) const SCRATCH: Register = 7;
    pub(crate) const SPARE: Register = 8;
    pub(crate) const FIRST_FREE: Register = 9;
}

/// A register plus a constant. That covers registers, literals, addresses and negated predicates, with no branch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Operand {
    pub(crate) register: Register,
    pub(crate) constant: u64,
}

impl Operand {
    pub(crate) fn register(register: Register) -> Self {
        Self { register, constant: 0 }
    }

    pub(crate) fn constant(constant: u64) -> Self {
        Self { register: registers::ZERO, constant }
    }

    pub(crate) fn plus(self, constant: u64) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }

    pub(crate) fn negated(self) -> Self {
        self.plus(1)
    }

    #[inline]
    pub(crate) fn read(self, frame: &[u64]) -> u64 {
        frame[self.register as usize].wrapping_add(self.constant)
    }
}

/// The spaces have disjoint addresses, so an address is also its own generic form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    Global,
    Shared,
    Local,
    Parameter,
}

impl Space {
    fn base(self) -> u64 {
        match self {
            Self::Global | Self::Shared => 0,
            Self::Local => 1 << 60,
            Self::Parameter => 2 << 60,
        }
    }

    #[inline]
    pub(crate) fn of(address: u64) -> Self {
        match address >> 60 {
            1 => Self::Local,
            2 => Self::Parameter,
            _ if address >> 32 == 0 && address >= WINDOW => Self::Shared,
            _ => Self::Global,
        }
    }
}

/// Each variable starts a window of addresses of its own, so that an overrun does not land in its neighbour.
pub(crate) const WINDOW: u64 = 1 << 20;

/// Where the variables of one space lie in the bytes that back it.
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) variables: Vec<Range<usize>>,
}

impl Layout {
    pub(crate) fn size(&self) -> usize {
        self.variables.last().map_or(0, |last| last.end)
    }

    /// Adds a variable, and returns its address.
    pub(crate) fn add(&mut self, space: Space, size: usize) -> u64 {
        self.variables.push(self.size()..self.size() + size);
        space.base() + self.variables.len() as u64 * WINDOW
    }

    /// The variable whose window holds an address, and the offset in it.
    #[inline]
    pub(crate) fn find(&self, address: u64) -> Option<(Range<usize>, usize)> {
        let index = ((address % (1 << 60) / WINDOW) as usize).checked_sub(1)?;
        Some((self.variables.get(index)?.clone(), (address % WINDOW) as usize))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) address: Operand,
    pub(crate) element: Type,
    /// The space that the instruction names, if it names one.
    pub(crate) space: Option<Space>,
    /// Atomic and volatile accesses do not race with each other.
    pub(crate) atomic: bool,
}

#[repr(u8)]
pub(crate) enum Step {
    Compute {
        to: Register,
        operation: Operation,
        inputs: [Operand; 3],
    },
    Branch {
        condition: Operand,
        target: usize,
    },
    Jump {
        target: Operand,
    },
    Load {
        access: Access,
        to: Box<[Register]>,
    },
    Store {
        access: Access,
        values: Box<[Operand]>,
    },
    /// Replaces a value with `update(value, inputs)`, and keeps the old one.
    Atomic {
        to: Register,
        access: Access,
        update: Operation,
        inputs: Box<[Operand; 2]>,
    },
    /// Passes an argument or a result, within local memory.
    Pass {
        from: Range<usize>,
        to: usize,
    },
    /// Waits for the block, and then keeps `tally(yes votes, threads)`.
    Barrier {
        to: Register,
        vote: Operand,
        tally: Function,
    },
    /// Takes `value` from the thread whose number differs in the bits of `reach`. The whole block
    /// must come here together, which is more than a GPU asks. It orders no memory.
    Shuffle {
        to: Register,
        value: Operand,
        reach: Operand,
    },
    Exit,
    Trap,
}

pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) start: usize,
    /// Its variables in [`Program::parameters`].
    pub(crate) parameters: Range<usize>,
    /// The sizes that a block may have.
    pub(crate) threads: RangeInclusive<u32>,
}

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) registers: Register,
    pub(crate) shared: Layout,
    /// The `.local` variables, and the arguments and results of calls.
    pub(crate) local: Layout,
    /// The bytes of the `.local` variables, which each thread finds poisoned.
    pub(crate) poisoned: Vec<Range<usize>>,
    pub(crate) parameters: Layout,
    /// The allocations that hold its `.global` and `.const` variables.
    pub(crate) globals: Vec<u64>,
    pub(crate) source: String,
    /// Where each step's instruction starts in the source.
    pub(crate) origins: Vec<usize>,
}

/// Quotes the statement that starts at an offset, with its line number.
pub(crate) fn quote(source: &str, offset: usize) -> String {
    let statement = source[offset..].split([';', '\n']).next().unwrap_or_default();
    let words: Vec<_> = statement.split_whitespace().collect();
    format!("PTX line {}, `{}`", source[..offset].matches('\n').count() + 1, words.join(" "))
}
