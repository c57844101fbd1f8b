//! NumPy's arrays in a pickle, as checkpoints hold them beside their tensors.

use tensorcmp::{Result, unstable::Watcher};

use super::{
    pickle::{Id, Object},
    tensors::{Rebuilder, malformed},
};
use crate::{
    entry::{Home, Order, Stored},
    limits, npy,
};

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
        let item = |id, k: usize| pickle.items(id)?.get(k).copied();
        let Object::Call { arguments, filling, .. } = pickle.get(dtype) else {
            return Err(malformed());
        };
        let code = item(*arguments, 0).and_then(|code| pickle.text(code)).ok_or_else(malformed)?;
        let byte_order = filling.as_ref().and_then(|filling| pickle.text(item(filling.state?, 1)?));
        let (dtype, shape) = (npy::dtype_of(code)?, self.counts(shape)?);

        // Before protocol 3, bytes are text with a character for each.
        let (data, is_text) = match *pickle.get(data) {
            Object::Bytes(bytes) | Object::Text(bytes) => (bytes, false),
            Object::Call { arguments, .. } => match item(arguments, 0).map(|id| pickle.get(id)) {
                Some(Object::Text(text)) => (*text, true),
                Some(Object::Bytes(bytes)) => (*bytes, false),
                _ => (&[][..], false),
            },
            _ => return Err(malformed()),
        };
        limits::check(self.spill.len(), self.file.len() * 1024, "bytes of repeated arrays")?;
        let bytes = self.spill.add(|spill| {
            let mut lead = 0;
            for piece in data.chunks(1 << 16).inspect(|piece| self.pickle_file.reading(piece)) {
                let decode = |&byte: &u8| match byte {
                    ..0x80 => Some(byte),
                    0x80..0xc0 => Some(lead << 6 | byte & 0x3f),
                    _ => {
                        lead = byte;
                        None
                    }
                };
                match is_text {
                    true => spill.push(&piece.iter().filter_map(decode).collect::<Vec<_>>())?,
                    false => spill.push(piece)?,
                }
            }
            Ok(())
        })?;
        let is_fortran = matches!(pickle.get(order), Object::Bool(true) | Object::Text(b"F"));
        Ok(Stored {
            order: if is_fortran { Order::ColumnMajor } else { Order::RowMajor },
            big_endian: byte_order == Some(">"),
            ..Stored::new(dtype, shape, Home::Spill, bytes)
        })
    }
}
