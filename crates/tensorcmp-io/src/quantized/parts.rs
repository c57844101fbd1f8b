//! What the schemes share in reading their parts.

use tensorcmp::{DType, QuantizedBuilder, Result, TensorView, unstable::ViewExt};

use crate::{error::invalid, limits, stored::Part};

/// `what` is such as "its scales".
pub(super) fn matrix(part: &Part, what: &str) -> Result<[usize; 2]> {
    let shape = &part.stored.shape;
    shape[..]
        .try_into()
        .map_err(|_| invalid(format!("{what} have shape {shape:?}, not a matrix's")))
}

/// All the numbers in a part that is known to be short.
pub(super) fn numbers(part: &Part, most: usize, what: &str) -> Result<Vec<f64>> {
    let view = part.view()?;
    let view = view.reshaped(&[limits::check(view.len(), most, what)?])?;
    let all = Vec::from_iter((0..view.len()).filter_map(|k| Some(view.get(&[k])?.real())));
    view.check_reads().map(|()| all)
}

/// The group of each column. An index that is none becomes one that no group has.
pub(super) fn groups(part: &Part) -> Result<Vec<u32>> {
    const MOST_COLUMNS: usize = 1 << 20;
    let view = part.view()?;
    limits::check(view.len(), MOST_COLUMNS, "indices of groups")?;
    let size = match view.dtype() {
        dtype @ (DType::I32 | DType::I64) => dtype.size(),
        other => return Err(invalid(format!("its indices of groups are {other}"))),
    };
    let mut groups = Vec::with_capacity(view.len());
    for chunk in view.chunks() {
        groups.extend(chunk?.chunks_exact(size).map(|index| match index.split_first_chunk() {
            Some((low, high)) if high.iter().all(|&byte| byte == 0) => u32::from_le_bytes(*low),
            _ => u32::MAX,
        }));
    }
    Ok(groups)
}

/// Scales that are stored as bytes are the exponents of the MX formats.
pub(super) fn scales<'a>(part: &Part<'a, '_>) -> Result<TensorView<'a>> {
    match part.stored.dtype {
        DType::U8 => part.view_as(DType::F8E8M0, &part.stored.shape),
        _ => part.view(),
    }
}

/// With one scale for all, one for each row, or the first of the `declared` blocks that fits.
pub(super) fn with_blocks<'a>(
    codes: TensorView<'a>,
    scales: TensorView<'a>,
    declared: &[[usize; 2]],
) -> QuantizedBuilder<'a> {
    let (shape, own) = (codes.shape().to_vec(), scales.shape().to_vec());
    let fits = |block: &&[usize; 2]| match (shape.last_chunk::<2>(), own.last_chunk::<2>()) {
        (Some(shape), Some(own)) => (0..2).all(|k| shape[k].div_ceil(block[k].max(1)) == own[k]),
        _ => false,
    };
    let (is_single, builder) = (scales.len() == 1, TensorView::quantized(codes, scales));
    match (declared.iter().find(fits), shape.split_last()) {
        (Some(block), _) => builder.block(block),
        _ if is_single => builder,
        (_, Some((&columns, rows))) if own == rows || own.strip_suffix(&[1]) == Some(rows) => {
            builder.block(&[columns.max(1)])
        }
        // The builder then says what is wrong.
        _ => declared.first().map_or(builder.clone(), |block| builder.block(block)),
    }
}

/// The block that gives each index along `axis` a scale of its own.
pub(crate) fn per_axis(shape: &[usize], axis: usize) -> Vec<usize> {
    shape.iter().enumerate().map(|(k, &extent)| if k == axis { 1 } else { extent.max(1) }).collect()
}
