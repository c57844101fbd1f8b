//! The steps that bring actual's tensors into expected's shapes. None of them copies.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{DType, Error, ErrorCode, Result, TensorView};

/// More slices than this are no model's layers or experts.
const MOST_UNSTACKED: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Step {
    /// With no axes, it reverses them.
    Transpose(Option<Vec<usize>>),
    /// One extent may be −1.
    Reshape(Vec<i64>),
    Slice {
        axis: usize,
        start: usize,
        stop: Option<usize>,
    },
    /// The parts' extents are in the ratio of `sizes`.
    Split {
        axis: usize,
        sizes: Vec<usize>,
    },
    Join(usize),
    Unstack(usize),
    Stack(usize),
}

/// Tensors on their way through some steps: a row for each layer that is stacked or unstacked, and
/// in it a tensor for each part that is joined or split.
pub(crate) struct Arranged<'a> {
    pub rows: Vec<Vec<TensorView<'a>>>,
    /// What slices have left out, as in `[:, 100:128]`.
    pub cut_off: Vec<String>,
}

impl<'a> Arranged<'a> {
    pub(crate) fn by(steps: &[Step], rows: Vec<Vec<TensorView<'a>>>) -> Result<Self> {
        let mut own = Self { rows, cut_off: Vec::new() };
        steps.iter().try_for_each(|step| own.take(step))?;
        own.cut_off.dedup();
        Ok(own)
    }

    /// For steps that each keep to one tensor.
    pub(crate) fn one(
        steps: &[Step],
        tensor: &TensorView<'a>,
    ) -> Result<(TensorView<'a>, Vec<String>)> {
        let Self { mut rows, cut_off } = Self::by(steps, vec![vec![tensor.clone()]])?;
        Ok((rows.swap_remove(0).swap_remove(0), cut_off))
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let Self { rows, cut_off } = self;
        match *step {
            Step::Transpose(Some(ref axes)) => each(rows, |tensor| tensor.transposed(axes))?,
            Step::Transpose(None) => {
                each(rows, |x| x.transposed(&Vec::from_iter((0..x.shape().len()).rev())))?;
            }
            Step::Reshape(ref extents) => each(rows, |tensor| reshaped(tensor, extents))?,
            Step::Slice { axis, start, stop } => each(rows, |tensor| {
                let whole = extent(tensor, axis)?;
                let kept = start..stop.unwrap_or(whole);
                let rest = [0..kept.start, kept.end..whole].into_iter().filter(|x| !x.is_empty());
                cut_off.extend(rest.map(|range| subscript(axis, &range)));
                tensor.sliced(axis, kept)
            })?,
            Step::Split { axis, ref sizes } => {
                for row in rows {
                    *row = split(&row[0], axis, sizes)?;
                }
            }
            Step::Join(axis) => {
                for row in rows {
                    *row = vec![join(row, axis)?];
                }
            }
            Step::Unstack(axis) => {
                let count = extent(&rows[0][0], axis)?;
                let is_ragged = rows[0].iter().any(|part| part.shape().get(axis) != Some(&count));
                if is_ragged || !(1..=MOST_UNSTACKED).contains(&count) {
                    return Err(misfit(&rows[0][0], format_args!("unstacked on axis {axis}")));
                }
                let row = |k| rows[0].iter().map(|part| layer(part, axis, k)).collect();
                *rows = (0..count).map(row).collect::<Result<_>>()?;
            }
            Step::Stack(axis) => {
                let stack = |k: usize| {
                    let layers = rows.iter().map(|row| with_axis(&row[k], axis));
                    join(&layers.collect::<Result<Vec<_>>>()?, axis)
                };
                *rows = vec![(0..rows[0].len()).map(stack).collect::<Result<_>>()?];
            }
        }
        Ok(())
    }
}

fn each<'a>(
    rows: &mut [Vec<TensorView<'a>>],
    mut change: impl FnMut(&TensorView<'a>) -> Result<TensorView<'a>>,
) -> Result<()> {
    rows.iter_mut().flatten().try_for_each(|tensor| change(tensor).map(|new| *tensor = new))
}

fn misfit(tensor: &TensorView, what: fmt::Arguments) -> Error {
    Error::new(ErrorCode::InvalidLayout, format!("shape {:?} cannot be {what}", tensor.shape()))
}

fn extent(tensor: &TensorView, axis: usize) -> Result<usize> {
    let lacking = || misfit(tensor, format_args!("cut on axis {axis}"));
    tensor.shape().get(axis).copied().ok_or_else(lacking)
}

/// As NumPy has it.
pub(crate) fn subscript(axis: usize, range: &Range<usize>) -> String {
    format!("[{}{}:{}]", ":, ".repeat(axis), range.start, range.end)
}

fn reshaped<'a>(tensor: &TensorView<'a>, extents: &[i64]) -> Result<TensorView<'a>> {
    let given = extents.iter().filter_map(|&extent| usize::try_from(extent).ok());
    let rest = tensor.len() / given.fold(1, usize::saturating_mul).max(1);
    tensor.reshaped(&Vec::from_iter(extents.iter().map(|&n| usize::try_from(n).unwrap_or(rest))))
}

pub(crate) fn split<'a>(
    tensor: &TensorView<'a>,
    axis: usize,
    sizes: &[usize],
) -> Result<Vec<TensorView<'a>>> {
    let whole = extent(tensor, axis)? as u128;
    let (total, mut end) = (sizes.iter().map(|&size| size as u128).sum::<u128>(), 0);
    let part = |&size: &usize| {
        if !(size as u128 * whole).is_multiple_of(total) {
            return Err(misfit(tensor, format_args!("split on axis {axis} as {}", ratio(sizes))));
        }
        let start = end;
        end += (size as u128 * whole / total) as usize;
        tensor.sliced(axis, start..end)
    };
    sizes.iter().map(part).collect()
}

/// A quantiser may leave some of the parts as floats.
pub(crate) fn join<'a>(parts: &[TensorView<'a>], axis: usize) -> Result<TensorView<'a>> {
    let is_quantized = parts.iter().any(|part| part.format().is_some());
    let widened = parts.iter().map(|part| match part.dtype() {
        DType::F16 | DType::Bf16 if is_quantized => {
            TensorView::summed(vec![part.clone()], 0.0, DType::F32)
        }
        _ => Ok(part.clone()),
    });
    TensorView::joined(&widened.collect::<Result<Vec<_>>>()?, axis)
}

/// The `k`-th of the tensors that are stacked along `axis`.
pub(crate) fn layer<'a>(tensor: &TensorView<'a>, axis: usize, k: usize) -> Result<TensorView<'a>> {
    let slice = tensor.sliced(axis, k..k + 1)?;
    slice.reshaped(&[&slice.shape()[..axis], &slice.shape()[axis + 1..]].concat())
}

fn with_axis<'a>(tensor: &TensorView<'a>, axis: usize) -> Result<TensorView<'a>> {
    let lacking = || misfit(tensor, format_args!("stacked on axis {axis}"));
    let (before, after) = tensor.shape().split_at_checked(axis).ok_or_else(lacking)?;
    tensor.reshaped(&[before, &[1], after].concat())
}

fn ratio(sizes: &[usize]) -> String {
    sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(":")
}

impl Step {
    pub(crate) fn keeps_to_one(&self) -> bool {
        matches!(self, Self::Transpose(_) | Self::Reshape(_) | Self::Slice { .. })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transpose(None) => write!(f, "transpose"),
            Self::Transpose(Some(axes)) => write!(f, "transpose {axes:?}"),
            Self::Reshape(extents) => write!(f, "reshape {extents:?}"),
            Self::Slice { axis, start, stop } => {
                let stop = stop.map(|stop| stop.to_string()).unwrap_or_default();
                write!(f, "slice [{}{start}:{stop}]", ":, ".repeat(*axis))
            }
            Self::Split { axis, sizes } => write!(f, "split axis {axis} as {}", ratio(sizes)),
            Self::Join(axis) => write!(f, "join axis {axis}"),
            Self::Unstack(axis) => write!(f, "unstack axis {axis}"),
            Self::Stack(axis) => write!(f, "stack axis {axis}"),
        }
    }
}
