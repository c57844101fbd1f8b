//! Plain numbers and rectangular lists of them, as the tensors that the Python package makes of them.

use tensorcmp::{DType, Result, Value};

use super::{
    budget::Budget,
    numpy::SCALAR,
    objects::{Call, Id, Object, Pickle},
};
use crate::{
    encode::{Demands, Encoder},
    error::invalid,
    limits,
    spill::Spill,
    stored::{Backing, Stored},
};

pub(super) struct Number {
    /// `None` for an integer beyond 64 bits.
    pub value: Option<Value>,
    /// The type and the bits of a `bool`, or of one of NumPy's scalars.
    pub typed: Option<(DType, u128)>,
}

/// The outer error is the whole file's, and `None` means that there is more than numbers.
type Found = Result<Option<Result<Stored>>>;

impl Pickle<'_> {
    pub(crate) fn scalar(&self, id: Id, spill: &mut Spill, budget: &mut Budget) -> Found {
        if self.number(id).is_some() {
            return self.numbers(&[id], &[], spill, budget);
        }
        let cause =
            "it is a NumPy scalar of a type that cannot be read; save a plain number or a tensor";
        Ok(self.call(id).filter(|call| call.function == SCALAR).map(|_| Err(invalid(cause))))
    }

    pub(crate) fn rectangle(&self, items: &[Id], spill: &mut Spill, budget: &mut Budget) -> Found {
        self.numbers(items, &self.likely_shape(items), spill, budget)
    }

    pub(super) fn number(&self, id: Id) -> Option<Number> {
        let (value, typed) = match self.get(id) {
            Object::Bool(flag) => (Some(Value::Int(flag.into())), Some((DType::Bool, flag.into()))),
            Object::Int(number) => (number.map(Value::Int), None),
            Object::Float(number) => (Some(Value::Real(number)), None),
            Object::Call(Call {
                function: ("builtins", "complex"), arguments: &[re, im], ..
            }) => (Some(Value::Complex(self.real(re)?, self.real(im)?)), None),
            Object::Call(Call { function: SCALAR, arguments, .. }) => {
                let (dtype, code, value) = self.numpy_scalar(arguments)?;
                (Some(value), Some((dtype, code)))
            }
            _ => return None,
        };
        Some(Number { value, typed })
    }

    /// The shape that `items` have if they are all like the first.
    fn likely_shape<'a>(&'a self, mut items: &'a [Id]) -> Vec<usize> {
        let mut shape = vec![items.len()];
        while let Some(inner) = items.first().and_then(|&first| self.items(first))
            && shape.len() < limits::RANK
        {
            shape.push(inner.len());
            items = inner;
        }
        shape
    }

    /// Hands over each row as `None` and each number, while the items have the shape `inner`.
    fn each_number(
        &self,
        items: &[Id],
        inner: &[usize],
        take: &mut dyn FnMut(Option<Number>) -> Result<()>,
    ) -> Result<bool> {
        for &item in items {
            let fits = match inner {
                [] => self.number(item).map(|number| take(Some(number))).transpose()?.is_some(),
                [len, inner @ ..] => match self.items(item).filter(|row| row.len() == *len) {
                    Some(row) => take(None).and_then(|()| self.each_number(row, inner, take))?,
                    None => false,
                },
            };
            if !fits {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn numbers(
        &self,
        items: &[Id],
        shape: &[usize],
        spill: &mut Spill,
        budget: &mut Budget,
    ) -> Found {
        let inner = shape.get(1..).unwrap_or_default();
        let (mut demands, mut has_long, mut common) = (Demands::default(), false, None);
        let mut survey = |number| {
            if let Some(Number { value, typed }) = number {
                value.into_iter().for_each(|value| demands.add(value));
                has_long |= value.is_none();
                let own = typed.map(|(dtype, _)| dtype);
                common = Some(own.filter(|_| common.is_none_or(|common| common == own)));
            }
            budget.visit(1)
        };
        if !self.each_number(items, inner, &mut survey)? {
            return Ok(None);
        }
        let is_typed = common.flatten().is_some();
        // As in NumPy, no numbers at all make an array of f64.
        let dtype = common.unwrap_or(Some(DType::F64)).or(demands.dtype()).filter(|_| !has_long);
        let inexact = || invalid("no element type holds all of its numbers exactly");
        let Some(dtype) = dtype else { return Ok(Some(Err(inexact()))) };

        let encoder = (!is_typed).then(|| Encoder::new(dtype)).transpose()?;
        let bytes = spill.add(|spill| {
            let mut push = |number| {
                let Some(Number { value, typed }) = number else { return Ok(()) };
                let code = match &encoder {
                    Some(encoder) => value.and_then(|value| encoder.code(value)),
                    None => typed.map(|(_, code)| code),
                };
                spill.push(&code.ok_or_else(inexact)?.to_le_bytes()[..dtype.size()])
            };
            self.each_number(items, inner, &mut push).map(drop)
        })?;
        let stored = Stored::new(dtype, shape, Backing::Spill, bytes);
        Ok(Some(Ok(Stored { packed: false, ..stored })))
    }
}
