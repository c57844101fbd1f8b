//! The checks that turn codes and scales into a view.

use std::sync::{Arc, OnceLock};

use super::blocks::{joined_axes, swizzled, swizzled_len};
use crate::{
    DType, Error, ErrorCode, Result, TensorView, Value,
    tensor::{Levels, Method, Scaled},
};

/// Describes how scales apply to codes. See [`TensorView::quantized`].
#[derive(Clone)]
#[must_use]
pub struct QuantizedBuilder<'a> {
    scaled: Scaled<'a>,
    block: Option<Vec<usize>>,
    swizzled: bool,
    format: Option<String>,
    method: Method,
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidLayout, message)
}

impl<'a> TensorView<'a> {
    /// Starts to describe a quantised tensor: a view, in f32, of `(code − zero point) · scale`.
    /// It is decoded as it is compared, and its default criterion is
    /// [`Quantized`](crate::criteria::Quantized).
    ///
    /// ```
    /// use tensorcmp::TensorView;
    ///
    /// let codes = TensorView::from_slice(&[127_i8, -64, 10, 127], &[2, 2])?;
    /// let scales = TensorView::from_slice(&[0.01_f32, 0.1], &[2, 1])?;
    /// let weight = TensorView::quantized(codes, scales).block(&[1, 2]).build()?;
    /// let original = TensorView::from_slice(&[1.27_f32, -0.643, 1.04, 12.7], &[2, 2])?;
    /// tensorcmp::assert_close!(weight, original);
    /// # Ok::<(), tensorcmp::Error>(())
    /// ```
    pub fn quantized(codes: Self, scales: Self) -> QuantizedBuilder<'a> {
        let scaled = Scaled {
            codes,
            scales,
            zero_points: None,
            axes: Vec::new(),
            swizzle: None,
            groups: None,
            columns_by_group: OnceLock::new(),
            levels: None,
            zero: 0.0,
            scale_offset: 0.0,
            global_scale: 1.0,
            empty_blocks: OnceLock::new(),
        };
        QuantizedBuilder {
            scaled,
            block: None,
            swizzled: false,
            format: None,
            method: Method::Unknown,
        }
    }
}

impl<'a> QuantizedBuilder<'a> {
    /// A block's extent along each of the last axes; along any others it is 1. Blocks at the edges
    /// may be partial. By default the blocks are those that the scales cut the codes into evenly.
    pub fn block(self, block: &[usize]) -> Self {
        Self { block: Some(block.into()), ..self }
    }

    /// The code that stands for zero: one for each block, or one for all.
    pub fn zero_points(mut self, zero_points: TensorView<'a>) -> Self {
        self.scaled.zero_points = Some(zero_points);
        self
    }

    /// A factor for every scale, as NVFP4 has.
    pub fn global_scale(mut self, factor: f64) -> Self {
        self.scaled.global_scale = factor;
        self
    }

    /// The scales are in the 128x4 order that tensor cores read, with its padding, in any shape.
    pub fn swizzled(self, swizzled: bool) -> Self {
        Self { swizzled, ..self }
    }

    /// What reports call it.
    pub(crate) fn format(self, name: &str) -> Self {
        Self { format: Some(name.into()), ..self }
    }

    pub(crate) fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// A number that is added to every zero point.
    pub(crate) fn zero(mut self, zero: f32) -> Self {
        self.scaled.zero = zero;
        self
    }

    /// A number that is added to every scale.
    pub(crate) fn scale_offset(mut self, offset: f32) -> Self {
        self.scaled.scale_offset = offset;
        self
    }

    /// What each code stands for. The codes must be u4 or u8, each below the number of levels.
    pub(crate) fn levels(mut self, levels: &[f32]) -> Self {
        let mut own =
            Levels { values: [f32::NAN; _], steps: [0.0; _], largest: 0.0, len: levels.len() };
        let mut rising = Vec::from_iter(levels.iter().copied().filter(|level| !level.is_nan()));
        rising.sort_unstable_by(f32::total_cmp);
        for (k, &level) in levels.iter().take(256).enumerate() {
            let below = rising[..rising.partition_point(|&other| other < level)].last();
            let above = rising.get(rising.partition_point(|&other| other <= level));
            let gaps = below.into_iter().chain(above).map(|other| (other - level).abs());
            (own.values[k], own.steps[k]) = (level, gaps.fold(0.0, f32::max));
            own.largest = own.largest.max(level.abs());
        }
        self.scaled.levels = Some(Arc::new(own));
        self
    }

    /// For a matrix, the block of each column within its row, if those are not in order.
    pub(crate) fn groups(mut self, groups: Vec<u32>) -> Self {
        self.scaled.groups = (!groups.is_empty()).then(|| groups.into());
        self
    }

    /// Checks the scales against the codes.
    pub fn build(mut self) -> Result<TensorView<'a>> {
        let shape = self.scaled.codes.shape().to_vec();
        let block = self.full_block(&shape)?;
        self.check_types(&block)?;
        let counts = Vec::from_iter(shape.iter().zip(&block).map(|(n, size)| n.div_ceil(*size)));
        let Self { mut scaled, swizzled, format, method, .. } = self;
        let check = |what: &str, part: &TensorView| {
            let long = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&n| n != 1));
            // A tensor of no elements may still have a scale for each channel.
            let fits = counts.contains(&0) || long(part.shape()) == long(&counts);
            fits.then_some(()).ok_or_else(|| {
                invalid(format!(
                    "codes of shape {shape:?} in blocks of {block:?} need {what} of shape \
                     {counts:?}, not {:?}",
                    part.shape()
                ))
            })
        };
        match swizzled {
            true => scaled.swizzle = Some(swizzled_matrix(&counts, scaled.scales.len())?),
            false => check("scales", &scaled.scales)?,
        }
        if let Some(zeros) = &mut scaled.zero_points {
            match zeros.len() {
                1 => *zeros = zeros.broadcast(&vec![1; counts.len()], &counts),
                _ => check("zero points", zeros)?,
            }
        }
        scaled.axes = joined_axes(&shape, &block);
        if let Some(groups) = scaled.groups.take() {
            check_groups(&groups, &shape, &block)?;
            if !groups.is_sorted() {
                scaled.axes = vec![[shape[0], 1], [shape[1], block[1]]];
                scaled.groups = Some(groups);
            }
        }
        let format = format.unwrap_or_else(|| format_of(&scaled, &block));
        TensorView::of_scaled(scaled, &format, method)
    }

    /// With an extent for each axis.
    fn full_block(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let scales = self.scaled.scales.shape();
        let whole = |extent: &usize| (*extent).max(1);
        let even = |(extent, count): (&usize, &usize)| match extent.checked_rem(*count) {
            Some(0) => Some(whole(&(extent / count))),
            _ => (*extent == 0).then_some(1),
        };
        match &self.block {
            _ if scales.is_empty() => Ok(shape.iter().map(whole).collect()),
            None if self.swizzled => Err(invalid("swizzled scales need a block's shape".into())),
            None if self.scaled.scales.len() == 1 => Ok(shape.iter().map(whole).collect()),
            None => Option::<Vec<_>>::from_iter(shape.iter().zip(scales).map(even))
                .filter(|_| scales.len() == shape.len())
                .ok_or_else(|| {
                    invalid(format!(
                        "scales of shape {scales:?} do not cut codes of shape {shape:?} evenly \
                         along each axis; give the block's shape"
                    ))
                }),
            Some(block) => {
                let (spare, own) = block.split_at(block.len().saturating_sub(shape.len()));
                if block.contains(&0) || spare.iter().any(|&size| size != 1) {
                    let message = format!("shape {shape:?} cannot be cut into blocks of {block:?}");
                    return Err(invalid(message));
                }
                let full = vec![1; shape.len() - own.len()].into_iter().chain(own.iter().copied());
                Ok(full.zip(shape).map(|(size, extent)| size.min(whole(extent))).collect())
            }
        }
    }

    fn check_types(&mut self, block: &[usize]) -> Result<()> {
        let refuse = |message| Err(Error::new(ErrorCode::UnsupportedDtype, message));
        let Scaled { codes, scales, zero_points, levels, global_scale, .. } = &mut self.scaled;
        let (code, is_mx) = (codes.dtype(), block.iter().product::<usize>() == 32);
        // Few frameworks have a type for the scales of the MX formats.
        if scales.dtype() == DType::U8 && code.float_format().is_some() && is_mx {
            *scales = scales.retyped(DType::F8E8M0);
        }
        let is_number = |dtype: DType| !dtype.is_complex() && dtype != DType::Bool;
        let is_index = matches!(code, DType::U4 | DType::U8);
        match (scales.dtype(), zero_points.as_ref().map_or(code, TensorView::dtype)) {
            _ if !is_number(code) || code == DType::F64 || levels.is_some() && !is_index => {
                refuse(format!("codes cannot be {code}"))
            }
            (scale, _) if scale.is_integer() || scale.is_complex() => refuse(format!(
                "scales must be floats, not {scale}; view bytes as the type that they hold, and \
                 two 4-bit codes in a byte as a packed type"
            )),
            (_, zero) if !is_number(zero) => refuse(format!("zero points cannot be {zero}")),
            _ if !global_scale.is_finite() => {
                Err(invalid(format!("the global scale is {}", Value::Real(*global_scale))))
            }
            _ => Ok(()),
        }
    }
}

/// The matrix of scales that is swizzled as one: the last two axes, or else all the rows together.
fn swizzled_matrix(counts: &[usize], given: usize) -> Result<[usize; 2]> {
    let (&columns, leading) = counts.split_last().unwrap_or((&1, &[]));
    let (&rows, batch) = leading.split_last().unwrap_or((&1, &[]));
    let batch: usize = batch.iter().product();
    let needed = swizzled_len([rows, columns]).saturating_mul(batch);
    match [batch * rows, columns] {
        _ if given == needed => Ok([rows, columns]),
        all if given == swizzled_len(all) => Ok(all),
        _ => Err(invalid(format!(
            "scales of shape {counts:?} take {needed} elements in the 128x4 order, which pads them \
             to 128 rows and 4 columns, but there are {given}"
        ))),
    }
}

/// Each block must have as many columns as it would if they were in order.
fn check_groups(groups: &[u32], shape: &[usize], block: &[usize]) -> Result<()> {
    let mut sorted = groups.to_vec();
    sorted.sort_unstable();
    let in_order = |size| sorted.iter().enumerate().all(|(k, &own)| own as usize == k / size);
    match (shape, block) {
        (&[_, columns], &[1, size]) if columns == groups.len() && in_order(size) => Ok(()),
        _ => Err(invalid(format!(
            "its indices of groups do not cut shape {shape:?} into blocks of {block:?}"
        ))),
    }
}

fn format_of(scaled: &Scaled, block: &[usize]) -> String {
    let (codes, scales) = (scaled.codes.dtype(), scaled.scales.dtype());
    match (codes, scales, block.iter().product::<usize>()) {
        (_, DType::F8E8M0, 32) if codes.float_format().is_some() => {
            format!("MXFP{}", codes.bits())
        }
        (DType::F4E2M1, DType::F8E4M3Fn | DType::F8UE4M3, 16) => "NVFP4".into(),
        _ => format!("scaled {codes}"),
    }
}

impl<'a> Scaled<'a> {
    /// The same as it would be read if its scales were in the other order, plain or 128x4. `None`
    /// if that order would take another number of them.
    pub(crate) fn in_other_order(&self, shape: &[usize]) -> Option<TensorView<'a>> {
        let rows = shape.split_last()?.1.iter().product::<usize>();
        let matrix = [rows, self.block_count().checked_div(rows)?];
        let last = swizzled(self.block_count().checked_sub(1)?, matrix.map(|n| n.max(1)));
        let fits = swizzled_len(matrix) == self.scales.len()
            && rows * matrix[1] == self.block_count()
            && last < self.scales.len();
        let swizzle = self.swizzle.xor(Some(matrix));
        let other = Self { swizzle, empty_blocks: OnceLock::new(), ..self.clone() };
        TensorView::of_scaled(other, "", Method::Unknown).ok().filter(|_| fits)
    }
}
