//! NumPy's arrays and scalars, with the types of ml_dtypes.

use tensorcmp::{DType, Result, TensorView, Value};

use super::{
    budget::Budget,
    objects::{Call, Id, Object, Pickle, malformed},
};
use crate::{
    error::unsupported,
    npy,
    spill::Spill,
    stored::{Backing, Order, Stored, Strided, element_count},
};

const ARRAY: (&str, &str) = ("numpy._core.multiarray", "_reconstruct");
const BUFFER: (&str, &str) = ("numpy._core.numeric", "_frombuffer");
pub(super) const SCALAR: (&str, &str) = ("numpy._core.multiarray", "scalar");

struct Array {
    data: Id,
    dtype: Id,
    shape: Id,
    order: Id,
    /// The array is what `shape` describes, with its axes in this order.
    axes: Option<Id>,
}

impl Pickle<'_> {
    /// `None` if the call is not meant to make an array.
    pub(crate) fn numpy_array(
        &self,
        call: Call,
        spill: &mut Spill,
        budget: &Budget,
    ) -> Option<Result<Stored>> {
        let array = || self.array_parts(call).ok_or_else(malformed);
        matches!(call.function, ARRAY | BUFFER).then(|| self.copy_array(array()?, spill, budget))
    }

    /// Whether it makes a string, or an array of them.
    pub(crate) fn is_numpy_text(&self, call: Call) -> bool {
        let code = || {
            let dtype = match call.function {
                SCALAR => *call.arguments.first()?,
                _ => self.array_parts(call)?.dtype,
            };
            self.word(*self.call(dtype)?.arguments.first()?)
        };
        code().is_some_and(|code| code.starts_with(['U', 'S']))
    }

    /// The type, the bits and the value of a [`SCALAR`], if it is a number.
    pub(super) fn numpy_scalar(&self, arguments: &[Id]) -> Option<(DType, u128, Value)> {
        let &[dtype, data] = arguments else { return None };
        let (dtype, big_endian) = self.numpy_type(dtype).ok()?;
        let data = self.data(data).filter(|data| data.written.len() <= 2 * dtype.size())?;
        let mut bytes = Vec::new();
        let keep = |piece: &[u8]| {
            bytes.extend(piece);
            Ok(())
        };
        data.decode(keep).ok()?;
        let view = TensorView::builder(&bytes, dtype, &[]).big_endian(big_endian).build().ok()?;
        let little_endian = view.chunks().next()?.ok()?;
        let code = little_endian.iter().rfold(0, |code, &byte| code << 8 | u128::from(byte));
        Some((dtype, code, view.get(&[])?))
    }

    /// The type, and whether it is big-endian.
    fn numpy_type(&self, id: Id) -> Result<(DType, bool)> {
        let Some(Call { arguments: &[code, ..], state, .. }) = self.call(id) else {
            return Err(malformed());
        };
        let dtype = match self.global(code) {
            Some(("ml_dtypes", name)) => name
                .parse()
                .map_err(|_| unsupported(format!("its type ml_dtypes.{name} cannot be compared"))),
            _ => npy::dtype_of(self.word(code).ok_or_else(malformed)?),
        };
        let order = state.and_then(|state| self.word(*self.items(state)?.get(1)?));
        Ok((dtype?, order == Some(">")))
    }

    fn array_parts(&self, call: Call) -> Option<Array> {
        match (call.function, call.arguments, call.state.and_then(|state| self.items(state))) {
            (ARRAY, _, Some(&[_, shape, dtype, order, data])) => {
                Some(Array { data, dtype, shape, order, axes: None })
            }
            (BUFFER, &[data, dtype, shape, order, ref axes @ ..], None) if axes.len() <= 1 => {
                let axes = axes.first().copied().filter(|_| self.word(order) == Some("K"));
                Some(Array { data, dtype, shape, order, axes })
            }
            _ => None,
        }
    }

    fn copy_array(&self, array: Array, spill: &mut Spill, budget: &Budget) -> Result<Stored> {
        let ((dtype, big_endian), shape) =
            (self.numpy_type(array.dtype)?, self.counts(array.shape)?);
        let data = self.data(array.data).ok_or_else(malformed)?;
        let (backing, bytes) = match data.in_place().filter(|_| self.is_whole_file) {
            Some(bytes) => (Backing::Here, bytes),
            None => (Backing::Spill, data.copy_to(spill, budget)?),
        };
        let is_fortran = matches!(self.get(array.order), Object::Bool(true) | Object::Text(b"F"));
        let stored = Stored {
            order: if is_fortran { Order::ColumnMajor } else { Order::RowMajor },
            packed: false,
            big_endian,
            ..Stored::new(dtype, shape, backing, bytes)
        };
        match array.axes {
            Some(axes) => permuted(stored, &self.counts(axes)?),
            None => Ok(stored),
        }
    }
}

/// As `numpy.transpose`, of a row-major array.
fn permuted(stored: Stored, axes: &[usize]) -> Result<Stored> {
    let Stored { shape, dtype, bytes, .. } = &stored;
    let is_permutation = axes.len() == shape.len() && (0..axes.len()).all(|k| axes.contains(&k));
    if !is_permutation || element_count(shape)? * dtype.size() != bytes.len() {
        return Err(malformed());
    }
    let stride = |&axis: &usize| Ok(element_count(&shape[axis + 1..])? as isize);
    let strides = axes.iter().map(stride).collect::<Result<_>>()?;
    let shape = axes.iter().map(|&axis| shape[axis]).collect();
    let view = Strided {
        first: 0,
        strides,
        lanes: 1,
        negated: false,
        conjugated: false,
        is_widened: false,
    };
    Ok(Stored { shape, ..stored }.strided(view))
}
