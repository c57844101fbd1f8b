//! Holding each extra operand to what its role demands.

use crate::{
    DType, Error, ErrorCode, Operands, Result, Role, TensorView, criteria::Allclose, engine,
    operands::ShapeRule, scan::Pair,
};

/// The view broadcast to `shape`. It reads no element.
pub(crate) fn fit<'a>(
    role: Role,
    view: &TensorView<'a>,
    shape: &[usize],
) -> Result<TensorView<'a>> {
    let (demands, own, dtype) = (role.demands(), view.shape(), view.dtype());
    let noun = demands.noun;
    if !(demands.takes_type)(dtype) {
        let message = format!("{noun} is {dtype}, but must be {}", demands.types);
        return Err(Error::new(ErrorCode::UnsupportedDtype, message));
    }
    let Some(aligned) = demands.shape.align(own, shape) else {
        let rule = match demands.shape {
            ShapeRule::Same => "",
            ShapeRule::Leading => "; its extents must be the leading ones, or 1",
            ShapeRule::Trailing => "; its extents must be the last ones, or 1",
            ShapeRule::Indexed => "; all its extents but the last must be the leading ones",
        };
        let message = format!("{noun} is {own:?}, but expected is {shape:?}{rule}");
        return Err(Error::new(ErrorCode::ShapeMismatch, message));
    };
    let is_ready = own == shape || demands.shape == ShapeRule::Indexed;
    Ok(if is_ready { view.clone() } else { view.broadcast(&aligned, shape) })
}

/// Refuses values that mean nothing. `given` are the pair's operands before they were broadcast.
///
/// Each test is put as a comparison, so that it runs wherever the operand is.
pub(crate) fn check_values(pair: &Pair, given: &Operands<&TensorView>) -> Result<()> {
    let refuse = |role: Role, view: &TensorView, index: usize, demand: &str| {
        let (noun, value, index) = (role.demands().noun, view.value(index), view.unravel(index));
        Err(Error::new(ErrorCode::Usage, format!("{noun} is {value} at {index:?}, but {demand}")))
    };
    if let Some(&mask) = given.get(Role::Where).filter(|mask| mask.dtype() != DType::Bool) {
        let half = 0.5_f32.to_le_bytes();
        let halves = &TensorView::constant(&half, DType::F32, mask.shape())?;
        let test = &pair.with_operands(Operands::of(mask, halves));
        if let Some(index) = engine::first_rejected(test, Allclose::new().atol(0.5)) {
            return refuse(
                Role::Where,
                mask,
                index,
                "must be 0 or 1; a list of indices is no mask",
            );
        }
    }
    let Some((&own, broadcast)) = given.get(Role::Atol).zip(pair.extra(Role::Atol)) else {
        return Ok(());
    };
    // A tolerance is sound if equal values pass under it.
    let first_unsound = |atol, mask: Option<&TensorView>| {
        let zeros = &TensorView::constant(&[0; 4], DType::F32, TensorView::shape(atol)).ok()?;
        let operands = Operands::of(zeros, zeros).with(Role::Atol, atol);
        let operands = mask.map_or(operands, |mask| operands.with(Role::Where, mask));
        Some((atol, engine::first_rejected(&pair.with_operands(operands), Allclose::new())?))
    };
    let found = match (first_unsound(own, None), pair.extra(Role::Where)) {
        (Some(_), mask @ Some(_)) => first_unsound(broadcast, mask),
        (found, _) => found,
    };
    found.map_or(Ok(()), |(atol, index)| {
        refuse(Role::Atol, atol, index, "must not be negative or NaN")
    })
}
