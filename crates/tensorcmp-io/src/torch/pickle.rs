//! Python's pickle, read as data. A call is recorded with its arguments, and never made.

use std::ops::Range;

use tensorcmp::{Error, Result};

use crate::{
    cursor::Cursor,
    error::{excerpt, invalid},
    limits,
};

/// A tensor takes about 32, so this is enough for half a million.
const MAX_OPERATIONS: usize = 1 << 24;

/// For a number or a name that is written as a line of text.
const MAX_LINE_LEN: usize = 4096;

/// The integers below this are made once, as shapes and strides repeat them.
const SHARED_INTEGERS: i64 = 4097;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(u32);

pub(super) enum Object<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// An integer beyond i64, if it fits in a u64.
    Long(Option<u64>),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// Its place in [`Pickle::tuples`].
    Tuple(Range<u32>),
    List(Box<Filling>),
    Dict(Box<Filling>),
    Global {
        module: Id,
        name: Id,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
    Call {
        function: Id,
        arguments: Id,
        filling: Option<Box<Filling>>,
    },
}

/// What is put into an object after it is made.
#[derive(Default)]
pub(super) struct Filling {
    pub items: Vec<Id>,
    pub pairs: Vec<[Id; 2]>,
    pub state: Option<Id>,
}

pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    tuples: Vec<Id>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle, and leaves the cursor after it.
    pub(super) fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        let objects = (0..SHARED_INTEGERS).map(Object::Int).collect();
        let pickle = Self { objects, tuples: Vec::new(), root: Id(0) };
        let (stack, marks, memo) = Default::default();
        let mut machine = Machine { cursor: *cursor, pickle, stack, marks, memo };
        for _ in 0..MAX_OPERATIONS {
            match machine.cursor.number(1)? as u8 {
                b'.' => {
                    *cursor = machine.cursor;
                    return Ok(Self { root: machine.pop()?, ..machine.pickle });
                }
                operation => machine.step(operation)?,
            }
        }
        Err(invalid(format!("its pickle has more operations than the limit of {MAX_OPERATIONS}")))
    }

    pub(super) fn get(&self, id: Id) -> &Object<'a> {
        &self.objects[id.0 as usize]
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object<'a>> {
        self.objects.iter()
    }

    /// The items of a tuple or a list.
    pub(super) fn items(&self, id: Id) -> Option<&[Id]> {
        match self.get(id) {
            Object::Tuple(range) => Some(&self.tuples[range.start as usize..range.end as usize]),
            Object::List(filling) => Some(&filling.items),
            _ => None,
        }
    }

    /// A name or a key; not a long text.
    pub(super) fn text(&self, id: Id) -> Option<&'a str> {
        match *self.get(id) {
            Object::Text(bytes) if bytes.len() <= limits::PATH_LEN => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub(super) fn count(&self, id: Id) -> Option<usize> {
        if let Object::Int(number) = *self.get(id) { number.try_into().ok() } else { None }
    }

    pub(super) fn real(&self, id: Id) -> Option<f64> {
        match *self.get(id) {
            Object::Int(number) => Some(number as f64),
            Object::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The module and name of a class, a function or a constant.
    pub(super) fn global(&self, id: Id) -> Option<(&'a str, &'a str)> {
        let Object::Global { module, name } = *self.get(id) else { return None };
        self.text(module).zip(self.text(name))
    }
}

struct Machine<'a> {
    cursor: Cursor<'a>,
    pickle: Pickle<'a>,
    stack: Vec<Id>,
    marks: Vec<u32>,
    memo: Vec<Id>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, operation: u8) -> Result<()> {
        let object = match operation {
            b'N' => Object::None,
            0x88 | 0x89 => Object::Bool(operation == 0x88),
            b'K' => Object::Int(self.cursor.number(1)? as i64),
            b'M' => Object::Int(self.cursor.number(2)? as i64),
            b'J' => Object::Int((self.cursor.number(4)? as i32).into()),
            0x8a => long(self.counted(1)?),
            0x8b => long(self.counted(4)?),
            b'I' | b'L' => match self.line()? {
                flag @ (b"00" | b"01") => Object::Bool(flag == b"01"),
                digits => parse(digits).map_or_else(|| Object::Long(parse(digits)), Object::Int),
            },
            b'G' => Object::Float(f64::from_bits(self.cursor.number(8)?.swap_bytes())),
            b'F' => Object::Float(parse(self.line()?).ok_or_else(|| self.damaged())?),
            0x8c | b'U' => Object::Text(self.counted(1)?),
            b'X' | b'T' => Object::Text(self.counted(4)?),
            0x8d => Object::Text(self.counted(8)?),
            b'V' | b'S' => Object::Text(self.line()?),
            b'C' => Object::Bytes(self.counted(1)?),
            b'B' => Object::Bytes(self.counted(4)?),
            0x8e | 0x96 => Object::Bytes(self.counted(8)?),
            b')' => self.tuple(self.stack.len()),
            0x85..=0x87 => self.below_top(usize::from(operation - 0x84)).map(|n| self.tuple(n))?,
            b't' => self.mark().map(|start| self.tuple(start))?,
            b']' | 0x8f => Object::List(Box::default()),
            b'}' => Object::Dict(Box::default()),
            b'l' | 0x91 => {
                Object::List(Box::new(Filling { items: self.marked()?, ..Filling::default() }))
            }
            b'd' => {
                let pairs = self.marked().and_then(|items| self.paired(&items))?;
                Object::Dict(Box::new(Filling { pairs, ..Filling::default() }))
            }
            b'c' => {
                let (module, name) = (Object::Text(self.line()?), Object::Text(self.line()?));
                Object::Global { module: self.add(module), name: self.add(name) }
            }
            0x93 => self.pop_array().map(|[module, name]| Object::Global { module, name })?,
            b'Q' => Object::Persistent(self.pop()?),
            b'R' | 0x81 => {
                self.pop_array().map(|[function, arguments]| call(function, arguments))?
            }
            0x92 => self.pop_array().map(|[function, arguments, _]| call(function, arguments))?,
            _ => return self.rearrange(operation),
        };
        let id = self.add(object);
        self.stack.push(id);
        Ok(())
    }

    /// The operations that make no object.
    fn rearrange(&mut self, operation: u8) -> Result<()> {
        match operation {
            0x80 => _ = self.cursor.skip(1)?,
            0x95 => _ = self.cursor.skip(8)?,
            b'(' => self.marks.push(self.stack.len() as u32),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.marked()?),
            b'2' => self.stack.push(self.top()?),
            b'a' => self.pop().and_then(|item| self.fill(|filling| filling.items.push(item)))?,
            b'e' | 0x90 => self.marked().and_then(|items| self.fill(|f| f.items.extend(items)))?,
            b's' => self.pop_array().and_then(|pair| self.fill(|f| f.pairs.push(pair)))?,
            b'u' => {
                let pairs = self.marked().and_then(|items| self.paired(&items))?;
                self.fill(|filling| filling.pairs.extend(pairs))?;
            }
            b'b' => self.pop().and_then(|state| self.fill(|f| f.state = Some(state)))?,
            0x94 => self.memo.push(self.top()?),
            b'p' | b'q' | b'r' => {
                let (slot, top) = (self.memo_slot(operation - b'p')?, self.top()?);
                // Python counts from 0, and once counted from 1.
                if slot > self.memo.len() + 1 {
                    return Err(self.damaged());
                }
                self.memo.resize(self.memo.len().max(slot + 1), top);
                self.memo[slot] = top;
            }
            b'g' | b'h' | b'j' => {
                let slot = self.memo_slot(operation - b'g')?;
                self.stack.push(*self.memo.get(slot).ok_or_else(|| self.damaged())?);
            }
            _ => {
                let position = self.cursor.position - 1;
                return Err(invalid(format!(
                    "its pickle has the operation {operation:#04x} at byte {position}, \
                     which is not allowed"
                )));
            }
        }
        Ok(())
    }

    /// `form` is 0 for a line of digits, 1 for a byte, and more for four bytes.
    fn memo_slot(&mut self, form: u8) -> Result<usize> {
        match form {
            0 => parse(self.line()?).ok_or_else(|| self.damaged()),
            _ => Ok(self.cursor.number(if form == 1 { 1 } else { 4 })? as usize),
        }
    }

    fn damaged(&self) -> Error {
        invalid(format!("its pickle is damaged before byte {}", self.cursor.position))
    }

    fn add(&mut self, object: Object<'a>) -> Id {
        if let Object::Int(shared @ 0..SHARED_INTEGERS) = object {
            return Id(shared as u32);
        }
        self.pickle.objects.push(object);
        Id(self.pickle.objects.len() as u32 - 1)
    }

    /// Bytes after their count. They may be a whole array, so they are not read yet.
    fn counted(&mut self, size: u64) -> Result<&'a [u8]> {
        let len = self.cursor.number(size)?;
        Ok(&self.cursor.file.bytes()[self.cursor.skip(len)?])
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let start = self.cursor.position;
        while self.cursor.number(1)? != u64::from(b'\n') {
            if self.cursor.position - start > MAX_LINE_LEN {
                let line = excerpt(&self.cursor.file.bytes()[start..]);
                return Err(invalid(format!("its pickle has an endless line: {line:?}")));
            }
        }
        Ok(&self.cursor.file.bytes()[start..self.cursor.position - 1])
    }

    fn below_top(&self, count: usize) -> Result<usize> {
        self.stack.len().checked_sub(count).ok_or_else(|| self.damaged())
    }

    fn top(&self) -> Result<Id> {
        Ok(self.stack[self.below_top(1)?])
    }

    fn pop(&mut self) -> Result<Id> {
        self.pop_array().map(|[top]| top)
    }

    fn pop_array<const N: usize>(&mut self) -> Result<[Id; N]> {
        let start = self.below_top(N)?;
        let items = std::array::from_fn(|k| self.stack[start + k]);
        self.stack.truncate(start);
        Ok(items)
    }

    fn mark(&mut self) -> Result<usize> {
        let start = self.marks.pop().map(|start| start as usize);
        start.filter(|&start| start <= self.stack.len()).ok_or_else(|| self.damaged())
    }

    fn marked(&mut self) -> Result<Vec<Id>> {
        self.mark().map(|start| self.stack.split_off(start))
    }

    fn paired(&self, items: &[Id]) -> Result<Vec<[Id; 2]>> {
        if let (pairs, []) = items.as_chunks() { Ok(pairs.into()) } else { Err(self.damaged()) }
    }

    fn tuple(&mut self, start: usize) -> Object<'a> {
        let first = self.pickle.tuples.len() as u32;
        self.pickle.tuples.extend(self.stack.drain(start..));
        Object::Tuple(first..self.pickle.tuples.len() as u32)
    }

    fn fill(&mut self, change: impl FnOnce(&mut Filling)) -> Result<()> {
        let top = self.top()?;
        match &mut self.pickle.objects[top.0 as usize] {
            Object::List(filling) | Object::Dict(filling) => change(filling),
            Object::Call { filling, .. } => change(filling.get_or_insert_default()),
            _ => return Err(self.damaged()),
        }
        Ok(())
    }
}

fn call<'a>(function: Id, arguments: Id) -> Object<'a> {
    Object::Call { function, arguments, filling: None }
}

fn parse<T: std::str::FromStr>(line: &[u8]) -> Option<T> {
    str::from_utf8(line).ok()?.trim_end_matches('L').parse().ok()
}

/// Two's complement, little-endian.
fn long(bytes: &[u8]) -> Object<'_> {
    let sign = bytes.last().map_or(0, |&top| i64::from(top as i8 >> 7));
    match bytes.split_first_chunk() {
        Some((&low, [0])) => Object::Long(Some(u64::from_le_bytes(low))),
        Some((_, [_, ..])) => Object::Long(None),
        _ => Object::Int(bytes.iter().rfold(sign, |number, &byte| number << 8 | byte as i64)),
    }
}
