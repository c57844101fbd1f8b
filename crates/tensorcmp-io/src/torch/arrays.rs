//! NumPy's arrays and scalars in a pickle, as checkpoints hold them beside their tensors.

use tensorcmp::{DType, Result, TensorView, unstable::Watcher};

use super::{
    numbers::Number,
    pickle::{Id, Object, Pickle},
    tensors::{Rebuilder, malformed},
};
use crate::{
    npy,
    stored::{Backing, Order, Stored},
};

impl<'a> Pickle<'a> {
    fn item(&self, id: Id, k: usize) -> Option<Id> {
        self.items(id)?.get(k).copied()
    }

    /// The type, and whether it is big-endian.
    fn numpy_type(&self, id: Id) -> Result<(DType, bool)> {
        let Object::Call { arguments, filling, .. } = self.get(id) else { return Err(malformed()) };
        let code = self.item(*arguments, 0).and_then(|code| self.text(code));
        let order = filling.as_ref().and_then(|filling| self.text(self.item(filling.state?, 1)?));
        Ok((npy::dtype_of(code.ok_or_else(malformed)?)?, order == Some(">")))
    }

    pub(super) fn is_numpy_text(&self, dtype: Id) -> bool {
        let Object::Call { arguments, .. } = self.get(dtype) else { return false };
        let code = self.item(*arguments, 0).and_then(|code| self.text(code));
        code.is_some_and(|code| code.starts_with(['U', 'S']))
    }

    /// Bytes, and whether they need [`from_text`].
    fn data(&self, id: Id) -> Option<(&'a [u8], bool)> {
        Some(match *self.get(id) {
            Object::Bytes(bytes) | Object::Text(bytes) => (bytes, false),
            Object::Call { arguments, .. } => {
                match self.item(arguments, 0).map(|id| self.get(id)) {
                    Some(Object::Text(text)) => (text, true),
                    Some(Object::Bytes(bytes)) => (bytes, false),
                    _ => (&[], false),
                }
            }
            _ => return None,
        })
    }

    /// `None` for one that is no number, such as a string.
    pub(super) fn numpy_scalar(&self, [dtype, data]: [Id; 2]) -> Option<Number> {
        let ((dtype, big_endian), (data, is_text)) =
            (self.numpy_type(dtype).ok()?, self.data(data)?);
        let data = Some(data).filter(|data| data.len() <= 2 * dtype.size())?;
        let data = if is_text { &from_text(data, &mut 0) } else { data };
        let view = TensorView::builder(data, dtype, &[]).big_endian(big_endian).build().ok()?;
        let bytes = view.chunks().next()?.ok()?;
        let code = bytes.iter().rfold(0, |code, &byte| code << 8 | u128::from(byte));
        Some(Number { value: view.get(&[]), typed: Some((dtype, code)) })
    }
}

/// Before protocol 3, bytes are text with a character for each. `lead` is the first half of a
/// character that the piece before ended in.
fn from_text(piece: &[u8], lead: &mut u8) -> Vec<u8> {
    let decode = |&byte: &u8| match byte {
        ..0x80 => Some(byte),
        0x80..0xc0 => Some(*lead << 6 | byte & 0x3f),
        _ => {
            *lead = byte;
            None
        }
    };
    piece.iter().filter_map(decode).collect()
}

impl Rebuilder<'_, '_> {
    /// `None` if the call does not make an array.
    pub(super) fn array(
        &mut self,
        function: Id,
        arguments: Id,
        state: Option<Id>,
    ) -> Option<Result<Stored>> {
        let pickle = self.pickle;
        let (module, function) = pickle.global(function)?;
        let module = module.strip_prefix("numpy.core.").or(module.strip_prefix("numpy._core."))?;
        let parts = match (module, function) {
            ("multiarray", "_reconstruct") => match state.and_then(|state| pickle.items(state)) {
                Some(&[_, shape, dtype, order, data]) => Some([data, dtype, shape, order]),
                _ => None,
            },
            ("numeric", "_frombuffer") => {
                pickle.items(arguments).and_then(|all| all.try_into().ok())
            }
            _ => return None,
        };
        Some(parts.ok_or_else(malformed).and_then(|parts| self.copy_array(parts)))
    }

    fn copy_array(&mut self, [data, dtype, shape, order]: [Id; 4]) -> Result<Stored> {
        let pickle = self.pickle;
        let ((dtype, big_endian), shape) = (pickle.numpy_type(dtype)?, self.counts(shape)?);
        let (data, is_text) = pickle.data(data).ok_or_else(malformed)?;
        self.check_spill()?;
        let bytes = self.spill.add(|spill| {
            let mut lead = 0;
            for piece in data.chunks(1 << 16).inspect(|piece| self.pickle_file.reading(piece)) {
                match is_text {
                    true => spill.push(&from_text(piece, &mut lead))?,
                    false => spill.push(piece)?,
                }
            }
            Ok(())
        })?;
        let is_fortran = matches!(pickle.get(order), Object::Bool(true) | Object::Text(b"F"));
        Ok(Stored {
            order: if is_fortran { Order::ColumnMajor } else { Order::RowMajor },
            big_endian,
            ..Stored::new(dtype, shape, Backing::Spill, bytes)
        })
    }
}
