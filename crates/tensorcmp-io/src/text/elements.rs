//! Numbers that were read from text, as the elements of a tensor in the spill.

use tensorcmp::{DType, Error, ErrorCode, Result, Value};

use crate::{
    encode::Encoder,
    error::excerpt,
    hints::Hints,
    spill::Spill,
    stored::{Backing, Order, Stored, element_count},
};

pub(crate) struct Elements<'a> {
    dtype: DType,
    encoder: Encoder,
    spill: &'a mut Spill,
}

impl Elements<'_> {
    /// `cell` is the text of the value, and `fault` says where that is.
    #[inline]
    pub(crate) fn push(
        &mut self,
        value: Value,
        cell: &[u8],
        fault: impl FnOnce(String) -> Error,
    ) -> Result<()> {
        let misfit = || fault(format!("{} cannot hold {:?}", self.dtype, excerpt(cell)));
        let code = self.encoder.code(value).ok_or_else(misfit)?;
        self.spill.push(&code.to_le_bytes()[..self.dtype.size()])
    }
}

/// What `fill` pushes. The `hints` may give it another shape, and a layout.
pub(crate) fn store(
    dtype: DType,
    shape: Vec<usize>,
    hints: &Hints,
    spill: &mut Spill,
    fill: impl FnOnce(&mut Elements) -> Result<()>,
) -> Result<Stored> {
    let encoder = Encoder::new(dtype)?;
    let bytes = spill.add(|spill| fill(&mut Elements { dtype, encoder, spill }))?;
    let (shape, count) = (hints.shape.clone().unwrap_or(shape), bytes.len() / dtype.size());
    if hints.layout.is_none() && element_count(&shape)? != count {
        let message = format!("it has {count} values, which do not make the shape {shape:?}");
        return Err(Error::new(ErrorCode::InvalidLayout, message));
    }
    let order = hints.layout.clone().map_or(Order::RowMajor, Order::Tag);
    Ok(Stored { order, packed: false, ..Stored::new(dtype, shape, Backing::Spill, bytes) })
}

/// The `parts`, joined.
pub(crate) fn store_text<'a>(
    parts: impl IntoIterator<Item = &'a [u8]>,
    spill: &mut Spill,
) -> Result<Stored> {
    let mut pieces = parts.into_iter().flat_map(|part| part.chunks(1 << 16));
    let bytes = spill.add(|spill| pieces.try_for_each(|piece| spill.push(piece)))?;
    Ok(Stored::new(DType::U8, vec![bytes.len()], Backing::Spill, bytes))
}
