//! The shape and type of numbers in nested lists, found as the brackets go by.

use tensorcmp::{DType, Value};

use crate::{encode::Demands, limits};

/// Each step returns whether the lists are still nested as an array's axes are.
#[derive(Default)]
pub(crate) struct Nest {
    /// For each level so far, the length of its lists, once one of them has closed.
    extents: Vec<Option<usize>>,
    /// The items so far in each open list.
    open: Vec<usize>,
    numbers: usize,
    flags: usize,
    demands: Demands,
}

impl Nest {
    pub(crate) const INEXACT: &str = "no element type holds all of its numbers exactly";

    pub(crate) fn open(&mut self) -> bool {
        self.count_item();
        self.open.push(0);
        let is_new_level = self.open.len() > self.extents.len();
        if is_new_level {
            self.extents.push(None);
        }
        !(is_new_level && self.numbers > 0) && self.open.len() <= limits::DEPTH
    }

    pub(crate) fn close(&mut self) -> bool {
        let len = self.open.pop().expect("a list is open");
        *self.extents[self.open.len()].get_or_insert(len) == len
    }

    /// `cell` is the text of the value.
    #[inline]
    pub(crate) fn number(&mut self, value: Value, cell: &[u8]) -> bool {
        self.count_item();
        self.numbers += 1;
        // Only "true" and "false" end so.
        self.flags += usize::from(matches!(cell.last(), Some(b'e' | b'E')));
        self.demands.add(value);
        self.open.len() == self.extents.len()
    }

    fn count_item(&mut self) {
        if let Some(len) = self.open.last_mut() {
            *len += 1;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.numbers == 0
    }

    /// That of the item which has just ended.
    pub(crate) fn shape(&self) -> Vec<usize> {
        self.extents[self.open.len()..].iter().flatten().copied().collect()
    }

    /// As NumPy would choose it. `None` if no type holds the numbers exactly.
    pub(crate) fn dtype(&self) -> Option<DType> {
        match self.numbers {
            0 => Some(DType::F64),
            numbers if numbers == self.flags => Some(DType::Bool),
            _ => self.demands.dtype(),
        }
    }
}
