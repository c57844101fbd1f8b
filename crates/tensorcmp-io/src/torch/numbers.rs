//! Plain numbers and rectangular lists of them, as the tensors that the Python package makes of them.

use tensorcmp::{DType, Result, Value};

use super::{
    pickle::{Id, Object, Pickle},
    tensors::Rebuilder,
};
use crate::{
    encode::{Demands, Encoder},
    error::invalid,
    limits,
    stored::{Backing, Stored},
};

pub(super) struct Number {
    /// `None` for an integer beyond 64 bits.
    pub value: Option<Value>,
    /// The type and the bits of a `bool`, or of one of NumPy's scalars.
    pub typed: Option<(DType, u128)>,
}

impl Pickle<'_> {
    pub(super) fn number(&self, id: Id) -> Option<Number> {
        let plain = |value| Some(Number { value, typed: None });
        match *self.get(id) {
            Object::Bool(flag) => Some(Number {
                value: Some(Value::Int(flag.into())),
                typed: Some((DType::Bool, flag.into())),
            }),
            Object::Int(number) => plain(Some(Value::Int(number.into()))),
            Object::Long(number) => plain(number.map(|number| Value::Int(number.into()))),
            Object::Float(number) => plain(Some(Value::Real(number))),
            Object::Call { function, arguments, .. } => {
                match (self.global(function)?, self.items(arguments)?) {
                    (("builtins" | "__builtin__", "complex"), &[re, im]) => {
                        plain(Some(Value::Complex(self.real(re)?, self.real(im)?)))
                    }
                    (("numpy.core.multiarray" | "numpy._core.multiarray", "scalar"), parts) => {
                        self.numpy_scalar(parts.try_into().ok()?)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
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

    /// Hands over the numbers in `items`, while each item has the shape `inner`. Lists may be
    /// shared, so each item counts as a visit.
    fn each_number(
        &self,
        items: &[Id],
        inner: &[usize],
        visits: &mut usize,
        take: &mut dyn FnMut(Number) -> Result<()>,
    ) -> Result<bool> {
        for &item in items {
            super::walk::count_visit(visits)?;
            let fits = match (inner, self.items(item)) {
                ([], _) => self.number(item).map(&mut *take).transpose()?.is_some(),
                ([len, inner @ ..], Some(row)) if row.len() == *len => {
                    self.each_number(row, inner, visits, take)?
                }
                _ => false,
            };
            if !fits {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The outer error is the whole file's, and `None` means that there is more than numbers.
type Found = Result<Option<Result<Stored>>>;

impl Rebuilder<'_, '_> {
    pub(super) fn scalar(&mut self, id: Id) -> Found {
        self.numbers(&[id], &[], &mut 0)
    }

    pub(super) fn rectangle(&mut self, items: &[Id], visits: &mut usize) -> Found {
        self.numbers(items, &self.pickle.likely_shape(items), visits)
    }

    fn numbers(&mut self, items: &[Id], shape: &[usize], visits: &mut usize) -> Found {
        let (pickle, inner) = (self.pickle, shape.get(1..).unwrap_or_default());
        let (mut demands, mut has_long, mut common) = (Demands::default(), false, None);
        let mut survey = |Number { value, typed }| {
            value.into_iter().for_each(|value| demands.add(value));
            has_long |= value.is_none();
            let own = typed.map(|(dtype, _)| dtype);
            common = Some(own.filter(|_| common.is_none_or(|common| common == own)));
            Ok(())
        };
        if !pickle.each_number(items, inner, visits, &mut survey)? {
            return Ok(None);
        }
        let is_typed = common.flatten().is_some();
        // As in NumPy, no numbers at all make an array of f64.
        let dtype = common.unwrap_or(Some(DType::F64)).or(demands.dtype()).filter(|_| !has_long);
        let inexact = || invalid("no element type holds all of its numbers exactly");
        let Some(dtype) = dtype else { return Ok(Some(Err(inexact()))) };

        let encoder = (!is_typed).then(|| Encoder::new(dtype)).transpose()?;
        let bytes = self.spill.add(|spill| {
            let mut push = |Number { value, typed }| {
                let code = match &encoder {
                    Some(encoder) => value.and_then(|value| encoder.code(value)),
                    None => typed.map(|(_, code)| code),
                };
                spill.push(&code.ok_or_else(inexact)?.to_le_bytes()[..dtype.size()])
            };
            pickle.each_number(items, inner, &mut 0, &mut push).map(drop)
        })?;
        Ok(Some(Ok(Stored::new(dtype, shape.into(), Backing::Spill, bytes))))
    }
}
