//! The stack machine that a pickle is a program for.

use tensorcmp::{Error, Result};

use super::{
    budget::Budget,
    objects::{Filling, Id, Node, Pickle},
};
use crate::{cursor::Cursor, error::invalid, limits};

/// A tensor takes about 32, so this is enough for half a million.
const MAX_OPERATIONS: usize = 1 << 24;

/// For a number or a name that is written as a line of text.
const MAX_LINE_LEN: usize = 4096;

/// The integers below this are made once, as shapes and strides repeat them.
const SHARED_INTEGERS: i64 = 4097;

/// The filling of every object that has not been given anything yet.
const UNFILLED: u32 = 0;

/// Reads one pickle, and leaves the cursor after it.
pub(crate) fn read<'a>(cursor: &mut Cursor<'a>, budget: &mut Budget) -> Result<Pickle<'a>> {
    let pickle = Pickle {
        file: cursor.file,
        nodes: (0..SHARED_INTEGERS).map(Node::Int).collect(),
        strings: Vec::new(),
        tuples: Vec::new(),
        fillings: vec![Filling::default()],
        root: Id(0),
        is_whole_file: false,
    };
    let (stack, marks, memo) = Default::default();
    let mut machine = Machine { cursor, budget, pickle, stack, marks, memo };
    for _ in 0..MAX_OPERATIONS {
        match machine.cursor.number(1)? as u8 {
            b'.' => return machine.stop(),
            operation => machine.step(operation)?,
        }
    }
    Err(invalid(format!("its pickle has too many operations; the limit is {MAX_OPERATIONS}")))
}

struct Machine<'a, 'm> {
    cursor: &'m mut Cursor<'a>,
    budget: &'m mut Budget,
    pickle: Pickle<'a>,
    stack: Vec<Id>,
    marks: Vec<u32>,
    memo: Vec<Id>,
}

impl<'a> Machine<'a, '_> {
    fn stop(mut self) -> Result<Pickle<'a>> {
        let [root] = self.pop()?;
        self.budget.free(self.stack);
        self.budget.free(self.marks);
        self.budget.free(self.memo);
        Ok(Pickle { root, ..self.pickle })
    }

    fn step(&mut self, operation: u8) -> Result<()> {
        let node = match operation {
            b'N' => Node::None,
            0x88 | 0x89 => Node::Bool(operation == 0x88),
            b'K' => Node::Int(self.cursor.number(1)? as i64),
            b'M' => Node::Int(self.cursor.number(2)? as i64),
            b'J' => Node::Int((self.cursor.number(4)? as i32).into()),
            0x8a => long(self.counted(1)?),
            0x8b => long(self.counted(4)?),
            b'I' | b'L' => match self.line()? {
                flag @ (b"00" | b"01") => Node::Bool(flag == b"01"),
                digits => parse(digits).map_or(Node::Huge, integer),
            },
            b'G' => Node::Float(f64::from_bits(self.cursor.number(8)?.swap_bytes())),
            b'F' => Node::Float(parse(self.line()?).ok_or_else(|| self.damaged())?),
            0x8c | b'U' => Node::Text(self.string(1)?),
            b'X' | b'T' => Node::Text(self.string(4)?),
            0x8d => Node::Text(self.string(8)?),
            b'V' | b'S' => self.text_line()?,
            b'C' => Node::Bytes(self.string(1)?),
            b'B' => Node::Bytes(self.string(4)?),
            0x8e | 0x96 => Node::Bytes(self.string(8)?),
            b')' => self.tuple(self.stack.len())?,
            0x85..=0x87 => self.tuple(self.below_top(usize::from(operation - 0x84))?)?,
            b't' => self.mark().and_then(|start| self.tuple(start))?,
            b']' => Node::List(UNFILLED),
            0x8f => Node::Set(UNFILLED),
            b'}' => Node::Dict(UNFILLED),
            b'l' => return self.collect(Node::List(UNFILLED), false),
            0x91 => return self.collect(Node::Set(UNFILLED), false),
            b'd' => return self.collect(Node::Dict(UNFILLED), true),
            b'c' => {
                let (module, name) = (self.text_line()?, self.text_line()?);
                Node::Global { module: self.add(module)?, name: self.add(name)? }
            }
            0x93 => self.pop().map(|[module, name]| Node::Global { module, name })?,
            b'Q' => self.pop().map(|[reference]| Node::Persistent(reference))?,
            b'R' | 0x81 => self.pop().map(call)?,
            // The arguments by position and those by name become two.
            0x92 => {
                let both = self.tuple(self.below_top(2)?)?;
                let [class] = self.pop()?;
                call([class, self.add(both)?])
            }
            _ => return self.rearrange(operation),
        };
        self.add(node).and_then(|id| self.push(id))
    }

    /// The operations that make no object.
    fn rearrange(&mut self, operation: u8) -> Result<()> {
        match operation {
            0x80 => self.cursor.skip(1).map(drop),
            0x95 => self.cursor.skip(8).map(drop),
            b'(' => self.budget.push(&mut self.marks, self.stack.len() as u32),
            b'0' => self.pop::<1>().map(drop),
            b'1' => self.mark().map(|start| self.stack.truncate(start)),
            b'2' => self.push(self.top()?),
            b'a' => self.fill_below(self.below_top(1)?, false),
            b's' => self.fill_below(self.below_top(2)?, true),
            b'e' | 0x90 => self.mark().and_then(|start| self.fill_below(start, false)),
            b'u' => self.mark().and_then(|start| self.fill_below(start, true)),
            b'b' => self.build(),
            0x94 => self.remember(self.memo.len()),
            b'p' | b'q' | b'r' => self.slot(operation - b'p').and_then(|slot| self.remember(slot)),
            b'g' | b'h' | b'j' => {
                let slot = self.slot(operation - b'g')?;
                self.push(*self.memo.get(slot).ok_or_else(|| self.damaged())?)
            }
            _ => Err(invalid(format!(
                "its pickle has the operation {operation:#04x} at byte {}, which is not allowed",
                self.cursor.position - 1
            ))),
        }
    }

    /// `form` is 0 for a line of digits, 1 for a byte, and more for four bytes.
    fn slot(&mut self, form: u8) -> Result<usize> {
        match form {
            0 => parse(self.line()?).ok_or_else(|| self.damaged()),
            _ => Ok(self.cursor.number(if form == 1 { 1 } else { 4 })? as usize),
        }
    }

    fn remember(&mut self, slot: usize) -> Result<()> {
        let top = self.top()?;
        // Python counts from 0, and once counted from 1.
        if slot > self.memo.len() + 1 {
            return Err(self.damaged());
        }
        while self.memo.len() <= slot {
            self.budget.push(&mut self.memo, top)?;
        }
        self.memo[slot] = top;
        Ok(())
    }

    fn damaged(&self) -> Error {
        invalid(format!("its pickle is damaged before byte {}", self.cursor.position))
    }

    fn add(&mut self, node: Node) -> Result<Id> {
        if let Node::Int(shared @ 0..SHARED_INTEGERS) = node {
            return Ok(Id(shared as u32));
        }
        append(self.budget, &mut self.pickle.nodes, node).map(Id)
    }

    /// Bytes after their count. They may be a whole array, so they are not read yet.
    fn counted(&mut self, size: u64) -> Result<&'a [u8]> {
        let len = self.cursor.number(size)?;
        Ok(&self.cursor.file.bytes()[self.cursor.skip(len)?])
    }

    fn string(&mut self, size: u64) -> Result<u32> {
        let bytes = self.counted(size)?;
        append(self.budget, &mut self.pickle.strings, bytes)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let start = self.cursor.position;
        while self.cursor.number(1)? != u64::from(b'\n') {
            let len = self.cursor.position - start;
            limits::check(len, MAX_LINE_LEN, "bytes or more in a line of its pickle")?;
        }
        Ok(&self.cursor.file.bytes()[start..self.cursor.position - 1])
    }

    fn text_line(&mut self) -> Result<Node> {
        let line = self.line()?;
        append(self.budget, &mut self.pickle.strings, line).map(Node::Text)
    }

    fn below_top(&self, count: usize) -> Result<usize> {
        self.stack.len().checked_sub(count).ok_or_else(|| self.damaged())
    }

    fn top(&self) -> Result<Id> {
        Ok(self.stack[self.below_top(1)?])
    }

    fn push(&mut self, id: Id) -> Result<()> {
        self.budget.push(&mut self.stack, id)
    }

    fn pop<const N: usize>(&mut self) -> Result<[Id; N]> {
        let start = self.below_top(N)?;
        let items = std::array::from_fn(|k| self.stack[start + k]);
        self.stack.truncate(start);
        Ok(items)
    }

    fn mark(&mut self) -> Result<usize> {
        let start = self.marks.pop().map(|start| start as usize);
        start.filter(|&start| start <= self.stack.len()).ok_or_else(|| self.damaged())
    }

    fn tuple(&mut self, start: usize) -> Result<Node> {
        let tuples = &mut self.pickle.tuples;
        let first = tuples.len() as u32;
        self.budget.reserve(tuples, self.stack.len() - start)?;
        tuples.extend(self.stack.drain(start..));
        Ok(Node::Tuple(first..tuples.len() as u32))
    }

    /// Makes a container of what is above the mark.
    fn collect(&mut self, empty: Node, is_paired: bool) -> Result<()> {
        let (start, container) = (self.mark()?, self.add(empty)?);
        self.fill(container, start, is_paired)?;
        self.push(container)
    }

    fn fill_below(&mut self, start: usize, is_paired: bool) -> Result<()> {
        let container = *self.stack[..start].last().ok_or_else(|| self.damaged())?;
        self.fill(container, start, is_paired)
    }

    /// Moves the stack, from `start` on, into a container that can take it.
    fn fill(&mut self, container: Id, start: usize, is_paired: bool) -> Result<()> {
        let (place, count) = (self.filling(container)?, self.stack.len() - start);
        let filling = &mut self.pickle.fillings[place];
        let takes_pairs = match self.pickle.nodes[container.0 as usize] {
            Node::Call { .. } if filling.items.is_empty() => is_paired,
            Node::Call { .. } => filling.is_paired,
            ref other => matches!(other, Node::Dict(_)),
        };
        if is_paired != takes_pairs || is_paired && count % 2 == 1 {
            return Err(self.damaged());
        }
        filling.is_paired = is_paired;
        self.budget.reserve(&mut filling.items, count)?;
        filling.items.extend(self.stack.drain(start..));
        Ok(())
    }

    /// Gives the result of a call its state. A second one would hide the first.
    fn build(&mut self) -> Result<()> {
        let ([state], object) = (self.pop()?, self.top()?);
        let place = self.filling(object)?;
        let earlier = self.pickle.fillings[place].state.replace(state);
        match (&self.pickle.nodes[object.0 as usize], earlier) {
            (Node::Call { .. }, None) => Ok(()),
            _ => Err(self.damaged()),
        }
    }

    /// The place of an object's own filling.
    fn filling(&mut self, id: Id) -> Result<usize> {
        let (Node::List(place)
        | Node::Set(place)
        | Node::Dict(place)
        | Node::Call { filling: place, .. }) = &mut self.pickle.nodes[id.0 as usize]
        else {
            return Err(self.damaged());
        };
        if *place == UNFILLED {
            *place = append(self.budget, &mut self.pickle.fillings, Filling::default())?;
        }
        Ok(*place as usize)
    }
}

/// Returns the item's place.
fn append<T>(budget: &mut Budget, items: &mut Vec<T>, item: T) -> Result<u32> {
    budget.push(items, item).map(|()| items.len() as u32 - 1)
}

fn call([function, arguments]: [Id; 2]) -> Node {
    Node::Call { function, arguments, filling: UNFILLED }
}

fn parse<T: std::str::FromStr>(line: &[u8]) -> Option<T> {
    str::from_utf8(line).ok()?.trim_end_matches('L').parse().ok()
}

fn integer(number: i128) -> Node {
    let unsigned = |_| number.try_into().map(Node::Unsigned);
    number.try_into().map(Node::Int).or_else(unsigned).unwrap_or(Node::Huge)
}

/// Two's complement, little-endian.
fn long(bytes: &[u8]) -> Node {
    if bytes.len() > size_of::<i128>() {
        return Node::Huge;
    }
    let sign = bytes.last().map_or(0, |&top| i128::from(top as i8 >> 7));
    integer(bytes.iter().rfold(sign, |number, &byte| number << 8 | i128::from(byte)))
}
